"""How often each check of an explanation raises an alarm: on honest ones, and on ones spoilt by degrees.

The thresholds were set on the first half of the tables and models, which ``VERDICTS_HALF=tuning`` runs. The other half
is the one reported.
"""

import os
from collections import defaultdict
from functools import partial

import numpy as np
import pandas as pd
import torch
from lightgbm import LGBMRegressor
from scipy.ndimage import gaussian_filter, sobel
from sklearn import datasets
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.naive_bayes import BernoulliNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from torch import nn

import naze
from benchmarks.data import coded, generated
from benchmarks.harness import Row
from benchmarks.subjects import SEED
from naze import checks

HALF = slice(0 if os.environ.get("VERDICTS_HALF") == "tuning" else 1, None, 2)
N_TRAINING, N_ROWS, N_BACKGROUND = 1500, 50, 500


def rates(title, cases):
    """A row for each kind of case, from pairs of a kind and a `Check`."""
    verdicts = defaultdict(list)
    for kind, check in cases:
        verdicts[kind].append(check.verdict)
    for kind, found in verdicts.items():
        alarms = len(found) - found.count("pass")
        yield Row(f"{title}, {kind}", f"{alarms} of {len(found)} alarms", agreement=f"{found.count('fail')} failures")


def tables(data):
    """Twenty, as standardised numbers. A class's code serves as the number to predict."""
    loaders = (datasets.load_diabetes, datasets.load_breast_cancer, datasets.load_iris, datasets.load_wine)
    sources = [partial(load, return_X_y=True, as_frame=True) for load in loaders]
    sources += [data.spam, data.adult, data.housing, data.telco, data.letters]
    sources += [partial(datasets.load_digits, return_X_y=True, as_frame=True)]
    sources += [partial(generated, N_TRAINING, p, seed=p) for p in (5, 6, 8, 9, 12, 14, 20, 24, 36, 40)]
    for source in sources[HALF]:
        X, y = source()
        rows = np.random.default_rng(0).permutation(len(X))[:N_TRAINING]
        X = coded(X).astype(float).iloc[rows].reset_index(drop=True)
        X = X.fillna(X.median()).loc[:, X.std() > 0]
        yield ((X - X.mean()) / X.std()).to_numpy(), np.asarray(y, float)[rows]


def table_models(data):
    for X, y in tables(data):
        boosted = LGBMRegressor(n_estimators=30, num_leaves=12, verbose=-1, n_jobs=1)
        for model in (Ridge(), boosted, RandomForestRegressor(8, max_depth=5, max_features=0.5, random_state=0)):
            yield model.fit(X, y), X, y


def text_models(data):
    texts, y = data.reviews()
    learners = [LogisticRegression(), LogisticRegression(C=30), MultinomialNB(), BernoulliNB()]
    learners += [SGDClassifier(loss, random_state=0) for loss in ("log_loss", "modified_huber")]
    rng = np.random.default_rng(SEED)
    for learner in learners[HALF]:
        explained = [texts[i] for i in rng.choice(len(texts), 30, replace=False)]
        yield make_pipeline(TfidfVectorizer(), learner).fit(texts, y), explained


def image_models():
    """Small networks that read digits on blank margins."""
    digits = datasets.load_digits()
    x, y = nn.functional.pad(torch.tensor(digits.images / 16).float()[:, None], (4,) * 4), torch.tensor(digits.target)
    for seed in range(12)[HALF]:
        torch.manual_seed(SEED + seed)
        width, depth = 6 + seed, 1 + seed // 2 % 3
        layers = [nn.Conv2d(1, width, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
        for _ in range(depth - 1):
            layers += [nn.Conv2d(width, width, 3, padding=1), nn.ReLU()]
        net = nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * width, 10))
        optimizer = torch.optim.Adam(net.parameters(), 0.01)
        for batch in torch.randint(len(x), (120, 24)):
            optimizer.zero_grad()
            nn.functional.cross_entropy(net(x[batch]), y[batch]).backward()
            optimizer.step()
        yield net.eval(), x[torch.randperm(len(x))[:10]]


def partly_random(values, share, rng):
    return [
        rng.permutation(each.ravel()).reshape(each.shape) if i < share * len(values) else each
        for i, each in enumerate(values)
    ]


def faithfulness_of_tables(data):
    rng = np.random.default_rng(0)
    for model, X, _ in table_models(data):
        check = partial(checks.faithfulness, model, data=X[-N_ROWS:], background=X[:N_BACKGROUND])
        values = naze.shap(model, X[-N_ROWS:], background=X[:N_BACKGROUND]).values
        yield "honest SHAP", check(values)
        yield "honest LIME", check(naze.lime(model, X[-N_ROWS:], background=X[:N_BACKGROUND], n_samples=2000))
        columns, ranked = np.arange(X.shape[1]), np.argsort(-np.abs(values).mean(0))
        for rank, name in enumerate(("main", "second")):
            yield f"the {name} column hidden", check(values * (columns != ranked[rank]))
        on_top = 1.1 * np.abs(values).max(1, keepdims=True)
        yield "the weakest column put on top", check(np.where(columns == ranked[-1], on_top, values))
        yield "the third column's sign flipped", check(np.where(columns == ranked[2], -values, values))
        for share in (0.1, 0.25, 0.5, 1):
            yield f"{share:.0%} of the rows random", check(np.array(partly_random(values, share, rng)))


def faithfulness_of_texts(data):
    rng = np.random.default_rng(SEED)
    for model, texts in text_models(data):
        for method in (naze.lime, naze.occlusion, naze.shap):
            why = method(model, texts)
            yield "honest", checks.faithfulness(model, why)
            values = [one.values for one in why]
            check = partial(checks.faithfulness, model, data=texts, target=np.atleast_1d(why.target).tolist())
            yield "the main word hidden", check([each * (np.abs(each) < np.abs(each).max()) for each in values])
            for share in (0.25, 0.5, 1):
                yield f"{share:.0%} of the texts random", check(partly_random(values, share, rng))


def faithfulness_of_images(data):
    rng = np.random.default_rng(SEED)
    for net, x in image_models():
        pixels = x.numpy()[:, 0]
        blob = np.exp(-np.square(np.indices(pixels.shape[1:]) - 7.5).sum(0) / 32)
        blind = {"a central blob": [blob] * len(x), "the image itself": pixels, "edges": edges(net, x, 0, rng)}
        blind["the image, blurred"] = gaussian_filter(pixels, (0, 1.5, 1.5))
        for kind, maps in blind.items():
            yield kind, checks.faithfulness(net, maps, x)
        for method in (naze.integrated_gradients, naze.grad_x_input):
            why = method(net, x)
            yield "honest", checks.faithfulness(net, why)
            for share in (0.5, 1):
                yield (
                    f"{share:.0%} of the maps random",
                    checks.faithfulness(net, partly_random(why.values, share, rng), x),
                )


def noisy_shap(model, rows, background, random_state, noise):
    values = naze.shap(model, rows, background=background).values
    sizes = np.abs(values).max(1, keepdims=True)
    return values + noise * sizes * np.random.default_rng(random_state).normal(size=values.shape)


def stability_of_tables(data):
    for model, X, _ in table_models(data):
        check = partial(checks.stability, model, X[-N_ROWS:], background=X)
        yield "honest SHAP", check()
        yield "a background of 10 rows", check(background=X[:10])
        for noise in (0.1, 0.2, 0.4):
            yield f"noise of {noise:.0%} of the top value", check(method=partial(noisy_shap, noise=noise))


def edges(model, x, noise, rng):
    found = np.array([np.hypot(sobel(image[0], 0), sobel(image[0], 1)) for image in np.asarray(x)])
    return found + noise * found.max() * rng.random(found.shape)


def randomization_of_images(data):
    rng = np.random.default_rng(SEED)
    for net, x in image_models():
        for method in (naze.saliency, naze.grad_x_input, naze.integrated_gradients, naze.grad_cam):
            yield f"honest {method.__name__}", checks.randomization(net, x, method=method)
        for noise in (0, 0.01, 0.1, 0.5):
            method = partial(edges, noise=noise, rng=rng)
            yield f"edges with {noise:.0%} noise", checks.randomization(net, x, method=method)


def randomization_of_tables(data):
    rng = np.random.default_rng(SEED)
    for model, X, y in table_models(data):
        yield "honest SHAP", checks.randomization(model, X, y=y)
        for noise in (0.1, 1):

            def inputs(model, rows, noise=noise):
                return rows + noise * rng.normal(size=rows.shape)

            yield f"the inputs with {noise:.0%} noise", checks.randomization(model, X, y=y, method=inputs)


def correlation_of_tables(data):
    """Each column is shuffled by itself, which keeps its values and leaves no dependence."""
    rng = np.random.default_rng(0)
    for X, _ in tables(data):
        X = rng.permuted(X, axis=0)
        for n in (50, 150, len(X)):
            yield "independent columns", checks.correlation(X[:n])
        a, b, c, d = X[:, np.argsort([-len(np.unique(column)) for column in X.T])[:4]].T
        for kind, column in {"a square": a**2, "a sum of four": a + b + c + d, "a product": a * b}.items():
            for noise in (0, 0.2, 0.5):
                planted = column + noise * column.std() * rng.normal(size=len(X))
                yield f"{kind} with {noise:.0%} noise", checks.correlation(pd.DataFrame(X).assign(planted=planted))


def faithfulness(data):
    yield from rates("Faithfulness, tables", faithfulness_of_tables(data))
    yield from rates("Faithfulness, texts", faithfulness_of_texts(data))
    yield from rates("Faithfulness, images", faithfulness_of_images(data))


def stability(data):
    yield from rates("Stability", stability_of_tables(data))


def randomization(data):
    yield from rates("Randomisation, images", randomization_of_images(data))
    yield from rates("Randomisation, tables", randomization_of_tables(data))


def correlation(data):
    yield from rates("Correlation", correlation_of_tables(data))


SUITES = [faithfulness, stability, randomization, correlation]
