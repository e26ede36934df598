"""LIME beside the lime package: time at the same error between seeds, and the quality of each one's defaults."""

import contextlib
import io
import re
from functools import partial
from itertools import combinations

import numpy as np
import torch
from lime.lime_image import LimeImageExplainer
from lime.lime_tabular import LimeTabularExplainer
from lime.lime_text import IndexedString, LimeTextExplainer
from PIL import Image
from skimage.segmentation import slic
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import naze
from benchmarks.harness import Row, race, seconds, timed
from benchmarks.trees import booster, in_halves


def dense(explanation, label, p):
    """lime's intercept, then its weights."""
    found = np.zeros(p + 1)
    found[0] = explanation.intercept[label]
    for j, weight in explanation.local_exp[label]:
        found[j + 1] = weight
    return found


def between_seeds(runs):
    """The mean relative difference of the weights, over each two runs."""
    pairs = [pair for two in combinations(runs, 2) for pair in zip(*two, strict=True)]
    return np.mean([np.linalg.norm(a[1:] - b[1:]) / np.linalg.norm(a[1:] + b[1:]) * 2 for a, b in pairs])


def local_error(lines, neighbours):
    """The surrogates' root mean square error on fresh neighbours that keep each feature with a chance of 0.8."""
    return np.mean(
        [
            np.sqrt(np.mean((line[0] + bits @ line[1:] - y) ** 2))
            for line, (bits, y) in zip(lines, neighbours, strict=True)
        ]
    )


def quality(job, ours, theirs, neighbours):
    for name, measure in (
        ("error near the input", lambda runs: local_error(runs[0], neighbours)),
        ("change between seeds", between_seeds),
    ):
        mine, peer = measure(ours), measure(theirs)
        yield Row(f"{job}, defaults: {name}", f"{mine:.3f}", f"lime, {peer:.3f}", peer / mine, 1)


def table(name, X, y):
    X, rng = X.to_numpy(), np.random.default_rng(0)
    model, p, rows = booster(X, y), X.shape[1], X[rng.choice(len(X), 200)]

    def theirs(rows, seed=0):
        explainer = LimeTabularExplainer(X, random_state=seed)
        return [dense(explainer.explain_instance(row, model.predict_proba), 1, p) for row in rows]

    def ours(rows, **more):
        a = naze.lime(model, rows, background=X, **more)
        return np.c_[a.base_values, a.values]

    def correlation(a, b):
        return f"r = {np.corrcoef(a[:, 1:].ravel(), np.array(b)[:, 1:].ravel())[0, 1]:.2f}"

    for n, targets in ((1, (2, 5)), (10, (10, 30)), (200, (40, 100))):
        job = f"Table LIME, {name}, defaults, {n} row{'s' * (n > 1)}"
        yield from race(job, partial(ours, rows[:n]), {"lime": partial(theirs, rows[:n])}, *targets, correlation)
    bins, neighbours = LimeTabularExplainer(X).discretizer.discretize, []
    for row in rows[:40]:
        near = np.where(rng.random((500, p)) < 0.8, row, X[rng.integers(len(X), size=(500, p)), np.arange(p)])
        neighbours.append((bins(near) == bins(row), model.predict_proba(near)[:, 1]))
    runs = [ours(rows[:40], random_state=s) for s in (0, 1)], [theirs(rows[:40], s) for s in (0, 1)]
    yield from quality(f"Table LIME, {name}", *runs, neighbours)


def tables(data):
    for X, y in (data.adult(), data.spam(), in_halves(*data.wine()), in_halves(*data.houses())):
        yield from table(f"{X.shape[1]} columns", X, y)


def repeated(run, n_seeds):
    """The median time, and each seed's result."""
    times, results = zip(*(timed(partial(run, seed), most=0) for seed in range(n_seeds)), strict=True)
    return np.median(times), results


def with_defaults(job, ours, theirs, neighbours, n_seeds=3):
    """Each side is a function of the seed. Its time and its quality come from the same runs."""
    (mine, found), (taken, peer) = repeated(ours, n_seeds), repeated(theirs, n_seeds)
    yield from quality(job, found, peer, neighbours)
    yield Row(f"{job}, defaults", seconds(mine), f"lime, {seconds(taken)}", taken / mine, 1.3, 2)


def text(data):
    texts, y = data.reviews()
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LogisticRegression(C=10)).fit(texts, y)
    texts, rng, neighbours = [each for each in texts if len(each.split()) > 3][:40], np.random.default_rng(0), []
    indexed = [IndexedString(each) for each in texts]
    for words in indexed:
        bits = rng.random((300, words.num_words())) < 0.8
        neighbours.append((bits, model.predict_proba([words.inverse_removing(np.flatnonzero(~b)) for b in bits])[:, 1]))

    def theirs(seed):
        explain = LimeTextExplainer(random_state=seed).explain_instance
        return [dense(explain(words.raw, model.predict_proba), 1, words.num_words()) for words in indexed]

    def ours(seed):
        words = re.compile(r"\w+").findall
        a = naze.lime(model, texts, target=model.classes_[1], bag=True, tokenizer=words, random_state=seed)
        weights = a.to_frame().groupby(["text", "word"], sort=False)["value"].sum()
        return [np.r_[base, weights[i]] for i, base in enumerate(a.base_values)]

    yield from with_defaults("Text LIME, 40 reviews", ours, theirs, neighbours)


def image(data):
    """Each side draws as many samples as it does by default. Segments and fill are shared, so that weights compare.

    naze's default was set on ResNet-18 and the first photo, so neither is used here.
    """
    network = naze.load_model("timm/mobilenetv3_small_100.lamb_in1k").module
    mean, deviation = (torch.tensor(network.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))

    def prepare(pixels):
        return (torch.as_tensor(np.array(pixels)).movedim(-1, -3).contiguous() / 255 - mean) / deviation

    @torch.no_grad()
    def predict(batch):
        return network(prepare(batch)).softmax(1).numpy()

    cases, neighbours = [], []
    for photo in (np.array(each.resize((224, 224))) for each in data.photos()[1:4]):
        segments, label = slic(photo, 50, start_label=0), int(predict(photo[None]).argmax())
        bits = np.random.default_rng(0).random((100, segments.max() + 1)) < 0.8
        neighbours.append((bits, predict(np.where(bits[:, segments, None], photo, np.uint8(128)))[:, label]))
        cases.append((photo, segments, label))

    def theirs(photo, segments, label, seed):
        explain = LimeImageExplainer(random_state=seed).explain_instance
        with contextlib.redirect_stderr(io.StringIO()):
            found = explain(photo, predict, hide_color=128, top_labels=1, segmentation_fn=lambda _: segments)
        return dense(found, label, segments.max() + 1)

    def ours(photo, segments, _, seed, **more):
        a = naze.lime(network, Image.fromarray(photo), preprocess=prepare, segments=segments, random_state=seed, **more)
        return np.r_[a.base_values, a.diagnostics["weights"][0]]

    ours(*cases[0], 0, n_samples=20)
    sides = [lambda seed, side=side: [side(*case, seed) for case in cases] for side in (ours, theirs)]
    yield from with_defaults("Image LIME, MobileNetV3-Small, 3 photos", *sides, neighbours, n_seeds=2)


SUITES = [tables, text, image]
