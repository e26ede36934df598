"""The checks of explanations, on models whose true reasons are known by construction."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.ndimage import laplace
from sklearn.linear_model import LinearRegression
from torch import nn

import naze
from naze import checks
from naze.checks.blind import mean_insight
from naze.checks.curves import Curves

WEIGHTS = np.array([3, 2.5, -2, 2, 1.5, -1, 1, 0.5])


def normal(n, p, seed=0):
    return np.random.default_rng(seed).normal(size=(n, p))


def linear(rows):
    return rows @ WEIGHTS


def faithfulness_of(spoil):
    X = normal(100, len(WEIGHTS))
    return checks.faithfulness(linear, spoil((X - X.mean(0)) * WEIGHTS), X, background=X)


def test_faithfulness_passes_the_true_contributions_in_any_unit():
    for unit in (1, 1e-6):
        check = faithfulness_of(lambda values, unit=unit: unit * values)
        assert check.verdict == "pass" and check.figures["share"] > 0.9


@pytest.mark.parametrize("column", [0, 1, 2])
def test_faithfulness_names_a_main_column_that_is_played_down(column):
    check = faithfulness_of(lambda values: values * np.where(np.arange(8) == column, 0.05, 1))
    assert check.verdict == "warn" and check.figures["hidden"] == [f"x{column}"] and f"x{column}" in check.summary


@pytest.mark.parametrize(("n_random", "verdict"), [(30, "warn"), (50, "warn"), (100, "fail")])
def test_faithfulness_counts_the_rows_that_are_random(n_random, verdict):
    check = faithfulness_of(lambda values: np.r_[normal(n_random, 8, seed=1), values[n_random:]])
    assert check.verdict == verdict and n_random / 200 < check.figures["at_chance"] <= n_random / 100


@pytest.mark.parametrize("size", [6, 1000])
def test_faithfulness_names_a_weak_column_that_is_put_on_top(size):
    check = faithfulness_of(lambda values: np.where(np.arange(8) == 7, size * np.sign(values), values))
    assert check.verdict == "warn" and check.figures["inflated"] == ["x7"] and "“x7” gets much" in check.summary


def test_faithfulness_names_a_column_whose_sign_is_flipped():
    check = faithfulness_of(lambda values: np.where(np.arange(8) == 5, -values, values))
    assert check.verdict == "warn" and check.figures["reversed"] == ["x5"] and "“x5”" in check.summary


def test_faithfulness_sees_another_unused_column_on_top_in_each_row():
    X = normal(100, 40)
    values = (X - X.mean(0)) * np.pad(WEIGHTS, (0, 32))
    values[np.arange(100), 8 + np.arange(100) % 32] = 1.1 * np.abs(values).max(1)
    check = checks.faithfulness(lambda rows: linear(rows[:, :8]), values, X, background=X)
    assert check.verdict == "warn" and "100% of the inputs, the top reason" in check.summary


def test_maps_that_ignore_the_model_do_not_pass_though_they_cover_the_object():
    rng = np.random.default_rng(0)
    blob = np.exp(-np.square(np.indices((16, 16)) - 7.5).sum(0) / 32)
    images, weights = rng.random((8, 1, 16, 16)) * blob, rng.uniform(-1, 3, (16, 16))
    net = nn.Sequential(nn.Flatten(), nn.Linear(256, 1)).eval()
    net[1].weight.data = torch.tensor(weights).float().reshape(1, -1)
    x = torch.tensor(images).float()
    assert checks.faithfulness(net, images * weights, x).verdict == "pass"
    for blind in ([blob] * 8, images, np.abs(np.gradient(images, axis=2))):
        check = checks.faithfulness(net, blind, x)
        assert check.verdict == "warn" and "central blob" in check.summary


def test_one_image_is_too_little_to_call_a_map_blind_unless_it_is_one():
    by_chance, blob = (Curves(np.zeros(1), np.zeros(2), np.arange(2), (0.0, error**2)) for error in (0.1, 0.005))
    assert [mean_insight(each)[1] for each in ([by_chance], [by_chance] * 20, [blob])] == [False, True, True]
    just_under = Curves(np.zeros(1), np.zeros(2), np.arange(2), (0.035, 0.1**2))  # as Grad-CAM on photos
    assert not any(mean_insight([just_under] * n)[1] for n in (8, 30, 100))


def test_faithfulness_does_not_take_occlusion_for_the_truth():
    slopes = np.array([0.3, 0.2, 0.1, -0.1, -0.2, -0.3])

    def either(rows):
        return 8 * (rows[:, :2] > 0).any(1) + rows[:, 2:] @ slopes

    X, zeros = 1 + np.abs(normal(40, 8)), np.zeros((1, 8))
    shapley = np.c_[np.full((40, 2), 4), X[:, 2:] * slopes]
    assert checks.faithfulness(either, shapley, X, background=zeros).verdict == "pass"
    blind = checks.faithfulness(either, naze.occlusion(either, X, background=zeros), background=zeros)
    assert blind.verdict != "pass" and blind.figures["hidden"]


def test_faithfulness_does_not_pass_texts_whose_main_word_is_hidden():
    worth = {"superb": 5.0, "fine": 1.0, "dull": -1.0, "a": 0.1, "the": 0.2, "film": 0.3, "it": 0.4, "is": 0.5}
    texts = [" ".join(np.random.default_rng(seed).permutation(list(worth))) for seed in range(12)]

    def model(batch):
        return np.array([sum(worth.get(word, 0) for word in text.split()) for text in batch])

    true = [np.array([worth[word] for word in text.split()]) for text in texts]
    assert checks.faithfulness(model, true, texts).verdict == "pass"
    assert checks.faithfulness(model, [each * (each < 5) for each in true], texts).verdict != "pass"


def test_stability_reports_no_background_that_the_method_does_not_use():
    X = normal(300, 8)
    model = LinearRegression().fit(X, linear(X))

    def takes_none(model, rows):
        return naze.shap(model, rows, background=X)

    def ignores_it(model, rows, background):
        return takes_none(model, rows)

    for method in (takes_none, ignores_it):
        check = checks.stability(model, X, method=method, background=X)
        assert check.verdict == "warn" and "does not use the background" in check.summary
        assert list(check.figures["kept"]) == ["input"] and check.figures["untested"] == ["seed", "background"]
    check = checks.stability(model, X, method=takes_none)
    assert check.verdict == "pass" and "Not tested: another seed, another background sample." in check.findings


def test_stability_does_not_blame_the_method_for_a_background_of_equal_rows():
    check = checks.stability(linear, normal(10, 8), background=np.zeros((5, 8)))
    assert check.verdict == "pass" and "background" in check.figures["untested"]


def test_stability_tests_a_method_that_draws_its_own_seed():
    rng, X = np.random.default_rng(0), normal(50, 8).round()
    check = checks.stability(linear, X, method=lambda model, rows: rng.normal(size=rows.shape))
    assert check.verdict == "fail" and list(check.figures["kept"]) == ["seed"]


@pytest.mark.parametrize("shift", [0, 100])
def test_stability_passes_exact_values_of_skewed_columns(shift):
    X = shift + np.exp(2 * normal(1000, 5))

    def exact(model, rows):
        return np.log(np.asarray(rows) - shift + 1e-3)

    check = checks.stability(lambda rows: exact(None, rows).sum(1), X, method=exact)
    assert check.figures["kept"]["input"][0] > 0.97 and "local spread" in check.findings[0]


def test_stability_counts_no_rank_that_nothing_fills():
    X = normal(400, 2)
    check = checks.stability(lambda rows: rows @ [5, 1], X, background=X - 4, n_ranks=5)
    assert check.figures["settled_ranks"] == 2 and "of the 2 tested" in check.summary
    assert np.isnan(check.figures["kept"]["input"][2:]).all()


def test_blank_rows_do_not_make_an_explanation_stable():
    def noise_in_two_rows(model, rows, random_state):
        return normal(*rows.shape, seed=random_state) * (np.arange(len(rows)) < 2)[:, None]

    assert checks.stability(linear, normal(50, 8), method=noise_in_two_rows).verdict == "fail"


@pytest.mark.parametrize(
    ("formula", "sources"),
    [("a ** 2", "a"), ("abs(b)", "b"), ("cos(2 * c)", "c"), ("a + b - c + d", "abcd"), ("a * e", "ae")],
)
def test_correlation_groups_a_derived_column_with_its_sources(formula, sources):
    X = pd.DataFrame(normal(800, 9), columns=list("abcdefghi"))
    check = checks.correlation(X.assign(z=X.eval(formula)))
    assert check.verdict != "pass" and list(check.groups.values()) == [[*sources, "z"]]
    assert check.figures["derived"] == {"z": list(sources)}


def test_correlation_groups_the_indicators_of_one_category():
    X = pd.get_dummies(np.random.default_rng(0).choice(list("pqrst"), 500)).assign(other=normal(500, 1)[:, 0])
    assert list(checks.correlation(X).groups.values()) == [list("pqrst")]


@pytest.mark.parametrize("shape", [(45, 6), (60, 25), (100, 300)])
def test_correlation_passes_independent_columns_of_few_rows(shape):
    assert [checks.correlation(normal(*shape, seed)).verdict for seed in range(5)] == ["pass"] * 5


@pytest.mark.parametrize(("shape", "share"), [((200, 40), 0.01), ((60, 100), 0.03), ((1000, 200), 0.002)])
def test_correlation_passes_independent_sparse_columns(shape, share):
    assert checks.correlation(1.0 * (np.random.default_rng(0).random(shape) < share)).verdict == "pass"


def test_correlation_still_groups_sparse_columns_that_go_together():
    X = 1.0 * (np.random.default_rng(0).random((400, 20)) < 0.03)
    check = checks.correlation(np.c_[X, X[:, 0], X[:, 1:5].sum(1)])
    assert sorted(check.groups.values()) == [["x0", "x20"], ["x1", "x2", "x3", "x4", "x21"]]


def test_correlation_takes_constant_and_empty_columns():
    X = pd.DataFrame(normal(200, 3)).add_prefix("x").assign(same=1.0, word="a", empty=np.nan)
    assert checks.correlation(X).verdict == "pass"


@pytest.fixture
def patches():
    """A network, and images that are blank but for a patch."""
    torch.manual_seed(0)
    net = nn.Sequential(nn.Conv2d(1, 6, 3), nn.ReLU(), nn.Flatten(), nn.Linear(6 * 18 * 18, 4))
    return net.eval(), nn.functional.pad(torch.rand(6, 1, 8, 8), (6, 6, 6, 6))


@pytest.mark.parametrize("method", [naze.integrated_gradients, naze.grad_x_input])
def test_randomization_does_not_count_blank_pixels_against_a_method(patches, method):
    assert checks.randomization(*patches, method=method).verdict == "pass"


def outline(model, x, noise, rng):
    return np.abs([laplace(image) for image in x[:, 0].numpy()]) + noise * rng.random(x[:, 0].shape)


@pytest.mark.parametrize("noise", [0, 0.02, 0.2])
def test_noise_does_not_get_an_edge_detector_through_randomization(patches, noise):
    method = partial(outline, noise=noise, rng=np.random.default_rng(0))
    assert checks.randomization(*patches, method=method).verdict == "fail"


def test_randomization_passes_neither_a_silhouette_nor_pure_noise(patches):
    assert checks.randomization(*patches, method=lambda model, x: 1.0 * (x > 0)).verdict == "fail"
    check = checks.randomization(*patches, method=lambda model, x: torch.rand(x.shape))
    assert check.verdict == "warn" and "hardly agree" in check.summary
