import numpy as np
import oracles
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from lime.lime_tabular import LimeTabularExplainer
from lime.lime_text import LimeTextExplainer
from networks import bert, cnn, images, to_tensor
from scipy.special import expit
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, lars_path_gram
from sklearn.pipeline import make_pipeline

import naze
from naze.data.words import word_spans
from naze.masking.text import TextMasker
from naze.models.company import CROWD, FEW_TELLING
from naze.models.witness import WITNESSED_ROWS
from naze.solvers import sparse_fit

X = np.random.default_rng(0).normal(size=(4000, 6))


@given(st.integers(0, 9999), st.integers(1, 7))
def test_selection_matches_scikit_learn_and_brute_force(seed, k):
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(30, 8)) @ (np.eye(8) + rng.normal(size=(8, 8)))
    y = Z @ rng.normal(size=8) + rng.normal(size=30)
    path = lars_path_gram(Z.T @ y, Z.T @ Z, n_samples=30, method="lasso")[2].T
    between = np.abs(path[1:] + path[:-1]) > 1e-12
    expected = between[np.argmax(between.sum(1) > k) - 1]
    assert sorted(sparse_fit.choose(Z.T @ Z, Z.T @ y, k, "lasso")) == np.flatnonzero(expected).tolist()
    greedy = []
    for _ in range(k):
        greedy.append(min(set(range(8)) - set(greedy), key=lambda j: np.linalg.lstsq(Z[:, [*greedy, j]], y)[1][0]))
    assert sparse_fit.choose(Z.T @ Z, Z.T @ y, k, "forward").tolist() == greedy


@pytest.mark.parametrize("selection", sparse_fit.SELECTIONS)
def test_a_linear_function_is_recovered_in_its_own_units(selection):
    rows, slopes = X * [1, 10, 100, 1, 1, 1], np.array([2, -0.3, 0.01, 0, 0, 0])
    a = naze.lime(lambda z: z @ slopes + 5, rows[:3], background=rows, bins=None, n_features=3, selection=selection)
    np.testing.assert_allclose(a.diagnostics["slopes"], [slopes] * 3, atol=1e-6)
    np.testing.assert_allclose(a.diagnostics["local_prediction"], a.prediction, atol=1e-6)
    assert a.diagnostics["r2"] == pytest.approx(1)


def test_conditions_are_in_the_users_terms_and_missing_is_a_bin(customers):
    frame = customers[0].assign(constant=1)
    edge = int(np.quantile(frame["tenure"], 0.25, method="inverted_cdf"))

    def f(rows):
        return (
            3.0 * (rows["tenure"] <= edge)
            + 2 * rows["monthly fee"].isna()
            - (rows["地域"] == "大阪")
            + 7 * (rows["plan"] == "new")
        )

    row = {"tenure": 0, "plan": "new", "monthly fee": None, "地域": "大阪", "paperless": True, "constant": 1}
    a = naze.lime(f, row, background=frame)[0]
    np.testing.assert_allclose(a.values, [3, 7, 2, -1, 0, 0], atol=1e-5)
    assert a.diagnostics["conditions"][:4].tolist() == [
        f"tenure <= {edge}",
        "plan = new",
        "monthly fee is missing",
        "地域 = 大阪",
    ]
    (tree,) = naze.lime(f, row | {"plan": "pro"}, background=frame, surrogate="tree")
    assert tree.fidelity == pytest.approx(1) and tree.diagnostics["local_prediction"] == pytest.approx(4)
    assert any(f"if tenure <= {edge} and monthly fee is missing and 地域 = 大阪: 4 " in rule for rule in tree.rules())


def test_a_column_that_is_mostly_at_its_maximum_gets_its_credit():
    rng = np.random.default_rng(0)
    rows = np.c_[X[:, 0], np.where(rng.random(4000) < 0.8, 999, rng.integers(20, size=4000))]
    a = naze.lime(lambda r: 10.0 * (r[:, 1] < 999) + 0.1 * r[:, 0], np.array([[0, 3.0], [0, 999]]), background=rows)
    # Of the other rows, 15 in 95 are under 999 too.
    np.testing.assert_allclose(a.values[:, 1], [10 - 10 * 15 / 95, -10], atol=0.2)
    assert a.diagnostics["conditions"][1, 1] == "x1 = 999"


def test_a_small_amount_and_a_large_one_differ_in_a_column_of_mostly_zeros():
    rng = np.random.default_rng(0)
    rows = np.c_[X[:, 0], np.where(rng.random(4000) < 0.85, 0, rng.lognormal(8, 1, 4000).round())]
    a = naze.lime(lambda r: r[:, 0] + 3 * (r[:, 1] > 7000), np.array([[0.1, 300], [0.1, 30_000]]), background=rows)
    small, large = a.values[:, 1]
    assert abs(small) < 0.3 and large > 2  # the Shapley values are about -0.1 and 2.9


@pytest.mark.parametrize("bins", [4, None])
def test_grouped_columns_stay_possible(bins):
    linked = np.c_[X[:, :2], 2 * X[:, 0]]

    def f(rows):
        assert (rows[:, 2] == 2 * rows[:, 0]).all()
        return rows[:, 1]

    assert naze.lime(f, linked[:2], background=linked, groups={"pair": [0, 2]}, bins=bins).feature_names == (
        "pair",
        "x1",
    )


def curved(rows):
    return np.tanh(rows[:, 0] + rows[:, 1] * rows[:, 2]) + rows[:, 3] / 3


def test_with_limes_settings_the_weights_are_limes_and_the_errors_hold():
    theirs = LimeTabularExplainer(X, mode="regression", random_state=0).explain_instance(
        X[0], curved, num_samples=40_000
    )
    options = {"background": X, "kernel_width": 0.75 * np.sqrt(2 * 6)}
    a = naze.lime(curved, X[:1], **options, n_samples=40_000)[0]
    expected = np.array([weight for _, weight in sorted(theirs.local_exp[1])])
    assert (np.abs(a.values - expected) < 3 * np.sqrt(2) * a.std_error).all()
    runs = naze.concat([naze.lime(curved, X[:1], **options, n_samples=500, random_state=s) for s in range(60)])
    assert 0.9 <= np.mean(np.abs(runs.values - runs.values.mean(0)) < 1.96 * runs.std_error) <= 0.99


def test_a_poor_fit_is_said_and_a_constant_model_is_no_trouble():
    a = naze.lime(lambda rows: np.sin(40 * rows.sum(1)), X[:1], background=X)
    assert "poor fit" in repr(a) and "Poor fit" in a.plot().get_title(loc="left")
    flat = naze.lime(lambda rows: np.full(len(rows), 0.3), X[:1], background=X)
    assert not flat.values.any() and flat.base_values[0] == 0.3 and flat.diagnostics["r2"][0] == 1


def test_an_additive_model_is_never_a_poor_fit():
    rows = np.c_[X[:, :5], np.exp(2 * X[:, 5]), np.arange(4000) < 20]
    a = naze.lime(lambda r: np.sin(40 * r[:, 0]) + r[:, 1:].sum(1), rows[:30], background=rows)
    assert np.median(a.diagnostics["r2"]) < 0.5 and not a.diagnostics["poor_fit"].any()
    np.testing.assert_allclose(a.diagnostics["additivity"], 1)
    assert "held-out R²" in repr(a) and "additivity 1.00" in repr(a)


def test_a_rare_large_term_does_not_hide_that_interactions_rule():
    a = naze.lime(lambda r: np.sign(r[:, 1] * r[:, 2]) + 100 * (r[:, 0] > 2.5), X[:30], background=X)
    assert a.diagnostics["poor_fit"].mean() > 0.9


def test_weights_that_a_heavy_tail_drowns_are_called_noisy():
    rows = np.c_[np.exp(2 * X[:, 0]), X[:, 1:4]]
    a = naze.lime(lambda r: r[:, 0] ** 2 + r[:, 1], rows[:30], background=rows)
    assert a.diagnostics["noisy"].all() and not a.diagnostics["poor_fit"].any()
    assert "from noise for 30 of 30" in repr(a) and "from noise" in a[0].plot().get_title(loc="left")
    assert not naze.lime(lambda r: r.sum(1), X[:30], background=X).diagnostics["noisy"].any()


@pytest.mark.parametrize("share", [0.2, 0.8])
def test_additivity_is_the_share_of_the_variance_outside_interactions(share):
    def f(rows):
        return np.sqrt(share) * rows[:, 0] + np.sqrt(1 - share) * rows[:, 1] * rows[:, 2]

    a = naze.lime(f, X[:1], background=X, kernel_width=100, n_samples=100_000)[0]
    assert a.diagnostics["additivity"] == pytest.approx(share, abs=0.08)
    assert a.diagnostics["poor_fit"] == (share < 0.5)


def test_many_rows_share_the_models_calls_and_several_classes_get_their_axis():
    asked = []
    a = naze.lime(lambda rows: asked.append(len(rows)) or rows[:, :3], X[:50], background=X, n_samples=1000)
    witnessed = 4 * WITNESSED_ROWS  # naze's call and the user's, on the data and on the background
    probed = 2 * (CROWD * len(FEW_TELLING) + 2)  # a function's trial on extremes
    assert sum(asked) - witnessed - probed <= 1050
    assert a.shape == (50, 6, 3) and a[0, :, 1].diagnostics["r2"].shape == ()


PHOTO = np.random.default_rng(0).integers(150, 255, (40, 60, 3), np.uint8)


def corner(photos):
    assert photos.dtype == np.uint8
    return photos[:, :20, 40:].mean((1, 2, 3))


@pytest.mark.parametrize("method", [naze.lime, naze.shap, naze.occlusion])
def test_a_planted_region_is_recovered(method):
    a = method(corner, PHOTO, segments="grid", n_segments=6)
    expected = np.zeros((1, 40, 60))
    expected[:, :20, 40:] = corner(PHOTO[None]) - 128
    np.testing.assert_allclose(a.values, expected, atol=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"segments": "quickshift", "fill": "mean"},
        {"segments": "felzenszwalb", "fill": "blur"},
        {"segments": np.eye(40, 60), "fill": (9, 0, 0)},
        {"segments": np.ones((40, 60))},
    ],
)
def test_segmenters_fills_and_figures(options):
    a = naze.lime(naze.Network(cnn(), link="softmax"), PHOTO, preprocess=to_tensor, n_samples=200, **options)
    assert a.shape == (1, 40, 60) and np.isfinite(a.values).all() and a.scale == "probability"
    for figure in (naze.plots.overlay, naze.plots.segments, naze.plots.regions, naze.plots.neighbours):
        np.ravel(figure(a))[0].figure.canvas.draw()


def test_shap_of_an_image_tensor_is_brute_force_and_regions_hold_their_owen_values():
    net, x, segments = cnn(), images(1), np.arange(6).reshape(2, 3).repeat(8, 0).repeat(8, 1)
    a = naze.shap(net, x, segments=segments, target=1)
    payoffs = net(x * torch.tensor(oracles.coalitions(6)[:, None, segments]))[:, 1].detach().double().numpy()
    np.testing.assert_allclose(a.diagnostics["weights"][0], oracles.shapley(payoffs), atol=1e-6)
    whole, split = (naze.shap(net, x, segments=segments, groups="regions", owen=owen)[0] for owen in (False, True))
    regions = whole.diagnostics["segments"][::8, ::8].ravel()
    np.testing.assert_allclose(
        np.bincount(regions, split.diagnostics["weights"]), whole.diagnostics["weights"], atol=1e-6
    )


def test_min_kept():
    kept = []
    naze.lime(
        lambda batch: kept.extend((batch[:, ::10, ::10, 0] != 128).sum((1, 2))) or corner(batch),
        PHOTO,
        segments="grid",
        n_segments=24,
        min_kept=20,
    )
    assert set(kept) == {20, 21, 22, 23, 24}


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("業績は大きく改善しました。", "改善"),
        ("这部电影很好看", "电影"),
        ("यह फ़िल्म अच्छी है", "अच्छी"),
        ("😀 it's good!", "good"),
        ("one", "one"),
    ],
)
@pytest.mark.parametrize("method", [naze.lime, naze.shap, naze.occlusion])
def test_a_planted_word_is_recovered_in_any_script(method, text, word):
    seen = []
    a = method(lambda texts: seen.extend(texts) or np.array([2.0 * (word in each) for each in texts]), text)[0]
    assert dict(zip(a.feature_names, a.values, strict=True)) == pytest.approx(
        dict.fromkeys(a.feature_names, 0) | {word: 2}, abs=1e-6
    )
    assert len(seen) <= 2 ** len(a.values) + 3  # each coalition, the two ends again, and the witness


@given(st.text(min_size=1).filter(str.strip))
def test_keeping_every_word_gives_the_text_back(text):
    masker = TextMasker(text, word_spans(text))
    assert masker(np.ones((1, masker.n_players), bool)) == [text]


def test_removal_runs_no_words_together():
    masker = TextMasker(text := "well-made, not bad", word_spans(text))
    assert masker(np.array([[1, 0, 1, 0, 0, 1]], bool)) == ["well made bad"]


def test_a_text_pipeline_agrees_with_lime():
    texts = pd.Series(["good film and good cast", "bad film", "not good at all", "fine cast and story", "bad story"])
    model = make_pipeline(TfidfVectorizer(), LogisticRegression(C=30)).fit(texts, ["up", "down", "down", "up", "down"])
    text = "not a good film and a bad cast but a fine story at all"
    theirs = dict(
        LimeTextExplainer(random_state=0)
        .explain_instance(text, model.predict_proba, num_features=20, num_samples=20_000)
        .as_list()
    )
    a = naze.lime(
        model, text, target="up", bag=True, min_kept=0, n_features=20, n_samples=20_000, kernel_width=0.25 * np.sqrt(2)
    )
    assert a.to_frame().groupby("word")["value"].sum().to_dict() == pytest.approx(theirs, abs=0.02)
    assert naze.lime(model, texts, tokenizer=str.split).target.tolist() == model.predict(texts).tolist()


def test_a_hugging_face_pipeline_and_sentences():
    from transformers import pipeline

    net, text = bert(), "The film was good. Not bad. Unbelievable."
    reader = pipeline("text-classification", net.module, tokenizer=net.tokenizer)
    a = naze.occlusion(reader, text, scale="probability", fill="[MASK]", target=1)[0]
    scores = [
        each[0]["score"] if each[0]["label"] == "LABEL_1" else each[1]["score"]
        for each in reader([text, text.replace("good", "[MASK]")], top_k=2)
    ]
    assert a.values[3] == pytest.approx(scores[0] - scores[1], abs=1e-5)
    assert len(naze.shap(reader, text, groups="sentences")[0].feature_names) == 3


def test_occlusion_of_a_table(customers, pipeline):
    frame = customers[0]
    a = naze.occlusion(pipeline, frame[:2], background=frame)
    payoffs = np.array(list(oracles.marginal_payoffs(pipeline.decision_function, frame[:2], frame)))
    expected = payoffs[:, [31]] - payoffs[:, 31 - (1 << np.arange(5))]
    assert (np.abs(a.values - expected) <= 3 * a.std_error + 1e-9).all() and not a.std_error[:, 1].any()


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("  ", {}, "no words"),
        ("a b", {"segments": "slic"}, "cannot apply to text"),
        ("a b", {"min_kept": 2}, "nothing to remove"),
        (PHOTO, {"fill": "plaid"}, "fill must be"),
        (PHOTO, {"segments": np.eye(3)}, "one label for each pixel"),
        (X[:1], {}, "Pass background="),
        ("none.png", {}, "does not exist"),
    ],
)
def test_bad_input(data, options, message):
    with pytest.raises(naze.NazeError, match=message):
        naze.lime(lambda inputs: np.ones(len(inputs)), data, **options)


def test_the_control_variate_steadies_an_images_weights_and_keeps_their_aim():
    slopes = np.random.default_rng(0).normal(0.5, 1, 24)

    def weights(factor, n, seed=0):
        def f(batch):
            return factor * expit((batch[:, ::10, ::10, 0] != 128).reshape(len(batch), -1) @ slopes - slopes.sum())

        a = naze.lime(f, PHOTO, segments="grid", n_segments=24, n_samples=n, random_state=seed)
        return a.diagnostics["weights"][0] / factor

    aim = weights(9, 40_000)  # nine times a probability is none, so it is fitted plainly
    steady, plain = ([np.linalg.norm(weights(factor, 500, seed) - aim) for seed in range(4)] for factor in (1, 9))
    assert np.mean(steady) < 0.5 * np.mean(plain)


@pytest.mark.parametrize("distance", sparse_fit.DISTANCES)
@pytest.mark.parametrize(("p", "n", "most"), [(1, 50, 10), (14, 3000, 10), (70, 1000, 12), (20, 700, 15)])
def test_a_fit_by_counting_bits_is_the_fit_by_products(p, n, most, distance):
    rng = np.random.default_rng(p)
    bits = rng.random((p, n)) < rng.uniform(0.05, 0.95, (p, 1))
    y = 100 + rng.normal(size=p) @ bits + rng.normal(size=n)
    fits = []
    for samples in (bits, bits.astype(float)):
        weights = sparse_fit.kernel_weights(samples, np.ones(p), distance, 2.0)
        fits.append(sparse_fit.fit(samples, y, weights, most, "lasso", by_count=samples is bits))
    for name, by_bits in vars(fits[0]).items():
        np.testing.assert_allclose(by_bits, getattr(fits[1], name), rtol=1e-7, atol=1e-10)


def test_bools_with_any_weights_get_weighted_least_squares():
    rng = np.random.default_rng(0)
    bits, y, weights = rng.random((4, 300)) < 0.5, rng.normal(size=300), rng.random(300) ** 4
    root = np.sqrt(weights)
    expected = np.linalg.lstsq(np.c_[bits.T, np.ones(300)] * root[:, None], y * root)[0]
    np.testing.assert_allclose(sparse_fit.fit(bits, y, weights, 4, "lasso").weights, expected[:4], atol=1e-8)
