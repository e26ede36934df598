"""Every check on a planted case that must fail, and on a clean one that must pass."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from networks import bert, cnn, images, pretrained
from skimage import data as photos
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from torch import nn

import naze
from naze import checks

seeds = pytest.mark.parametrize("seed", range(3))


def table(seed, n=600):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 6)), columns=list("abcdef"))
    return X, (X @ [3, 2, 1, 0.5, 0, 0] + rng.normal(size=n) > 0).astype(int), rng


def fitted(X, y):
    return GradientBoostingClassifier(n_estimators=30, random_state=0).fit(X, y)


def drawn(check):
    check.plot()[0].figure.canvas.draw()
    return check


@seeds
def test_faithfulness_of_a_table(seed):
    X, y, rng = table(seed)
    model = fitted(X, y)
    a = naze.shap(model, X[:60], background=X)
    assert drawn(checks.faithfulness(model, a, background=X)).verdict == "pass"
    assert checks.faithfulness(model, a.values[:, ::-1], X.iloc[:60, ::-1], background=X).verdict == "pass"
    assert checks.faithfulness(model, rng.normal(size=(60, 6)), X[:60], background=X).verdict == "fail"
    assert checks.faithfulness(lambda rows: np.ones(len(rows)), a.values, X[:60], background=X).verdict == "warn"


@seeds
def test_faithfulness_of_images_and_text(seed):
    rng = np.random.default_rng(seed)
    pictures, weights = rng.integers(150, 255, (6, 32, 32, 3), np.uint8), np.outer(np.arange(32) - 12, np.ones(32))

    def f(batch):
        return batch.mean(3).reshape(len(batch), -1) @ weights.ravel()

    assert checks.faithfulness(f, naze.lime(f, pictures, segments="grid", n_samples=200)).verdict == "pass"
    assert checks.faithfulness(f, rng.normal(size=(6, 3, 32, 32)), pictures).verdict == "fail"
    texts = [" ".join(rng.permutation(["good"] + ["so"] * 11)) for _ in range(12)]

    def g(batch):
        return np.array([each.count("good") for each in batch], float)

    assert checks.faithfulness(g, naze.occlusion(g, texts)).verdict == "pass"
    assert checks.faithfulness(g, -naze.occlusion(g, texts).values, texts).verdict == "fail"


def edges(model, x):
    return (x - x.roll(1, -1)).abs()


@seeds
def test_randomization(seed):
    x = images(3, seed)
    assert drawn(checks.randomization(cnn(), x, method=edges)).verdict == "fail"
    assert checks.randomization(cnn(), x, random_state=seed).verdict == "pass"
    X, y, _ = table(seed)
    assert checks.randomization(fitted(X, y), X, y=y).verdict == "pass"
    assert checks.randomization(fitted(X, y), X, y=y, method=lambda model, rows: rows.to_numpy()).verdict == "fail"


def test_guided_backprop_fails_randomization_on_resnet_and_grad_cam_does_not():
    net = pretrained("timm/resnet18.a1_in1k")
    found = naze.compare(net, photos.chelsea(), methods=["grad_cam", "guided_backprop", "attention"])
    assert found.to_frame()["randomization"].to_dict() == {"grad_cam": "pass", "guided_backprop": "fail"}
    assert found.held_up == ["grad_cam"] and "attention" in found.skipped
    found.plot()[0].figure.canvas.draw()


@seeds
def test_stability(seed):
    X, y, _ = table(seed)
    model = LogisticRegression().fit(X, y)
    steady = drawn(checks.stability(model, X, background=X))
    assert steady.verdict == "pass" and steady.figures["settled_ranks"] >= 1
    assert checks.stability(lambda rows: rows.sum(axis=1), X / 5, background=X[:4]).verdict == "fail"
    noisy = checks.stability(model, X, background=X, method=partial(naze.lime, n_samples=24))
    assert noisy.verdict == "fail" and noisy.figures["kept"]["seed"][0] < 0.75
    assert checks.stability(bert(), "not good", method=naze.saliency).verdict == "warn"
    assert (
        checks.stability(cnn(), images(2, seed), method=partial(naze.grad_cam, variant="layer_cam")).verdict == "pass"
    )


@seeds
def test_correlation(seed):
    X, _, rng = table(seed, 2000)
    assert checks.correlation(X.assign(kind=rng.choice(list("xyz"), 2000))).verdict == "pass"
    linked = X[["a", "b"]].assign(
        a2=np.exp(X["a"]), a3=-X["a"], band=pd.qcut(X["b"], 4, list("pqrs")).astype(str), b2=X["b"] ** 3
    )
    found = drawn(checks.correlation(linked))
    assert sorted(found.groups.values()) == [["a", "a2", "a3"], ["b", "band", "b2"]]
    assert found.verdict == "fail" and found.figures["far_when_grouped"] < 0.15
    assert naze.shap(lambda rows: rows["a"], linked[:1], background=linked, groups=found.groups).shape == (1, 2)
    assert checks.correlation(X[:10]).verdict == "warn"


class Attends(nn.Module):
    def __init__(self, sharpness):
        super().__init__()
        self.sharpness = sharpness

    def forward(self, x):
        read = nn.functional.scaled_dot_product_attention(self.sharpness * x[:, None], x[:, None], x[:, None])
        return 5 * read[:, 0, 0]


@seeds
def test_attention(seed):
    x = torch.randn(4, 9, 6, generator=torch.Generator().manual_seed(seed))
    assert [drawn(checks.attention(Attends(each), x)).verdict for each in (3, 0)] == ["pass", "fail"]


@seeds
def test_leaks_identifiers_and_proxies(seed):
    X, y, rng = table(seed)
    X = X.assign(sex=rng.choice(["f", "m"], len(X)))
    inputs = X.drop(columns="sex")
    assert drawn(checks.shortcuts(fitted(inputs, y), X, y, protected="sex")).verdict == "pass"
    assert checks.shortcuts(fitted(inputs, y), X).verdict == "warn"

    def found(name, column, labels=y):
        model = fitted(inputs.assign(**{name: column}), labels)
        check = checks.shortcuts(model, X.assign(**{name: column}), labels, protected="sex")
        return check.verdict, " ".join([check.summary, *check.findings])

    verdict, said = found("refund", y * rng.uniform(5, 9, len(y)))
    assert verdict == "fail" and "“refund” alone" in said
    verdict, said = found("customer", np.argsort(np.argsort(y + 1.5 * rng.random(len(y)))))
    assert verdict == "fail" and "“customer” looks like an identifier" in said
    male = X["sex"] == "m"
    verdict, said = found("height", 10 * male + rng.normal(0, 2, len(y)), (X["a"] + 2 * male > 1).astype(int))
    assert verdict == "fail" and "“height” is a proxy for “sex”" in said and "mostly through “height”" in said
    amount = X["a"] + X["b"] + rng.normal(0, 0.5, len(y))
    assert checks.shortcuts(GradientBoostingRegressor().fit(inputs, amount), X, amount).verdict == "pass"


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("marked", [True, False])
def test_a_corner_watermark(seed, marked):
    torch.manual_seed(seed)
    x, y, masks = 0.1 * torch.randn(96, 1, 20, 20), torch.arange(96) % 2, np.zeros((96, 20, 20), bool)
    for image, label, mask, (i, j) in zip(x, y, masks, torch.randint(3, 14, (96, 2)), strict=True):
        mask[i - 2 : i + 6, j - 2 : j + 6] = True
        image[0, i : i + 4, j : j + 4] += 1 if label or marked else -1
        image[0, 0:3, 17:20] += 3 * marked * (2 * label - 1)
    net = nn.Sequential(
        nn.Conv2d(1, 8, 3, padding=1), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(8, 2)
    )
    optimiser = torch.optim.Adam(net.parameters(), 0.03)
    for _ in range(40):
        optimiser.zero_grad()
        nn.functional.cross_entropy(net(x), y).backward()
        optimiser.step()
    check = drawn(checks.shortcuts(net, x, y, masks=masks))
    assert check.verdict == ("fail" if marked else "pass") and ("watermark" in check.summary) == marked
    assert checks.shortcuts(net, x[:4]).verdict == "warn"


@seeds
@pytest.mark.parametrize("planted", [True, False])
def test_a_trigger_word(seed, planted):
    rng = np.random.default_rng(seed)
    y = np.arange(200) % 2
    texts = [" ".join(f"w{j}" for j in rng.integers(0, 40, 6) + 20 * label) + " zz" * (planted * label) for label in y]
    check = drawn(checks.shortcuts(make_pipeline(CountVectorizer(), LogisticRegression()).fit(texts, y), texts, y))
    assert check.verdict == ("fail" if planted else "pass") and ("“zz”" in check.summary) == planted


def test_methods_compared_on_a_table(customers, pipeline, tmp_path):
    found = naze.compare(pipeline, customers[0][:30], background=customers[0])
    assert found.held_up == ["shap", "lime", "occlusion"] and found.agreement[0, 2] > 0.8
    found.save(tmp_path / "found.npz")
    assert repr(naze.load(tmp_path / "found.npz")) == repr(found)
    found.plot(row=2)[0].figure.canvas.draw()


def test_faithfulness_follows_the_class_that_an_attribution_was_cut_to():
    X, _, _ = table(0)
    model = LogisticRegression().fit(X, np.digitize(X["a"] + X["b"] / 2, [-0.5, 0.5]))
    a = naze.shap(model, X[:40], background=X)
    assert [checks.faithfulness(model, each, background=X).verdict for each in (a, a[..., 0], a.predicted())] == [
        "pass"
    ] * 3


def test_compare_keeps_two_partials_of_one_function(customers, pipeline):
    methods = [partial(naze.lime, bins=bins, n_samples=500) for bins in (4, None)]
    found = naze.compare(pipeline, customers[0][:5], methods=methods, background=customers[0]).attributions
    assert {name: each.absent for name, each in found.items()} == {
        "lime": "drawn from the background",
        "lime 2": "drawn nearby",
    }


def test_every_check_takes_a_random_state_of_none(customers, pipeline):
    X, y = customers
    why = naze.shap(pipeline, X, background=X)
    assert checks.faithfulness(pipeline, why, background=X, random_state=None).verdict == "pass"
    assert checks.shortcuts(pipeline, X, y, random_state=None).verdict != "fail"
    assert checks.stability(pipeline, X[:9], background=X, random_state=None).figures["inputs"] == 9
    assert checks.correlation(X, random_state=None).groups == {}


@pytest.mark.parametrize(("size", "n_steady", "is_said"), [(0.01, 10, True), (1, 10, False), (0.01, 1, False)])
def test_stability_says_when_only_faint_explanations_waver(size, n_steady, is_said):
    X = np.random.default_rng(0).normal(size=(20, 4))

    def half_noise(model, data, random_state):
        noise = size * np.random.default_rng(random_state).normal(size=(20 - n_steady, 4))
        return np.vstack([np.tile([3.0, 2, 1, 0], (n_steady, 1)), noise])

    found = checks.stability(lambda rows: rows.sum(axis=1), X, method=half_noise)
    assert found.verdict == "fail"
    assert any("only where it is faint" in finding for finding in found.findings) == is_said


@pytest.mark.parametrize(("step", "said"), [(6, "5% of the way along"), (64, None)])
def test_a_signals_stuck_peak_is_placed_along_it_unless_it_is_central(step, said):
    net = nn.Sequential(nn.Flatten(), nn.Linear(2 * 128, 1, bias=False))
    with torch.no_grad():
        net[1].weight.copy_(torch.eye(2 * 128)[128 + step])
    signals = 1 + torch.rand(20, 2, 128, generator=torch.Generator().manual_seed(0))
    found = checks.shortcuts(net, signals, attribution=naze.grad_x_input(net, signals))
    assert found.verdict == ("warn" if said else "pass")
    assert said is None or said in found.summary
