"""Tree SHAP, from the fitted model to the finished result."""

from functools import partial

import catboost
import lightgbm
import numpy as np
import shap
import xgboost
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer

import naze
from benchmarks.data import generated, pipeline_for
from benchmarks.harness import Row, difference, latencies, race, seconds, timed


def booster(X, y):
    return xgboost.XGBClassifier(n_estimators=300, max_depth=6, learning_rate=0.1).fit(X, y)


def in_halves(X, y):
    """A regression's table as a task of two classes. One that has two already keeps them."""
    return X, (y > np.median(np.unique(y) if len(np.unique(y)) == 2 else y)).astype(int)


def leafwise(X, y):
    return lightgbm.LGBMRegressor(n_estimators=300, num_leaves=63, verbose=-1).fit(X, y)


def forest(X, y, depth, trees=50):
    return RandomForestRegressor(trees, max_depth=depth, n_jobs=-1, random_state=0).fit(X, y)


def ours(model, X, **options):
    return lambda: naze.shap(model, X, **options).values


def by_shap(model, X, background=None):
    masker = None if background is None else shap.maskers.Independent(background, max_samples=len(background))
    return lambda: shap.TreeExplainer(model, masker).shap_values(X, check_additivity=False)


def by_xgboost(model, X, **kind):
    return lambda: model.get_booster().predict(xgboost.DMatrix(X), **kind)


def by_woodelf(model, X, background):
    from woodelf import WoodelfExplainer

    return lambda: WoodelfExplainer(model, background).shap_values(X, verbose=False)


def cover(data):
    X, y = data.adult()
    model, rows = booster(X, y), X[:10_000]
    peers = {"xgboost": lambda: by_xgboost(model, rows, pred_contribs=True)()[:, :-1]}
    yield from race("XGBoost 300 × depth 6, 10,000 rows", ours(model, rows), peers, 16, 40)

    model = catboost.CatBoostClassifier(iterations=500, depth=6, verbose=0, allow_writing_files=False).fit(X, y)
    rows = X[:20_000]
    peers = {"catboost": lambda: model.get_feature_importance(catboost.Pool(rows), type="ShapValues")[:, :-1]}
    yield from race("CatBoost 500 × depth 6, 20,000 rows", ours(model, rows), peers, 9, 20)

    X, y = data.housing()
    model, rows = leafwise(X, y), X[:5_000]
    peers = {"shap": by_shap(model, rows)}
    yield from race("LightGBM 300 × 63 leaves, 5,000 rows", ours(model, rows), peers, 65, 100)

    wines, quality = data.wine()
    model = leafwise(wines, quality)
    job = "LightGBM 300 × 63 leaves, 4,898 wines"
    yield from race(job, ours(model, wines), {"shap": by_shap(model, wines)}, 65, 100)

    for depth, trees in ((12, 50), (None, 10)):
        model, rows = forest(X, y, depth, trees), X[:500]
        job = f"Forest {trees} × depth {depth or 'unlimited'}, 500 rows"
        yield from race(job, ours(model, rows), {"shap": by_shap(model, rows)}, 52, 100)


def background(data):
    X, y = data.adult()
    model, rows, reference = booster(X, y), X[:2_000], X[-100:]
    peers = {"shap": by_shap(model, rows, reference), "woodelf": by_woodelf(model, rows, reference)}
    yield from race("XGBoost, 2,000 rows, 100 background", ours(model, rows, background=reference), peers, 100, 250)

    rows, reference = X[:20_000], X[-20_000:]
    peers = {"woodelf": by_woodelf(model, rows, reference)}
    yield from race("XGBoost, 20,000 rows, 20,000 background", ours(model, rows, background=reference), peers, 5, 20)

    X, y = data.housing()
    model, rows, reference = leafwise(X, y), X[:2_000], X[-100:]
    peers = {"shap": by_shap(model, rows, reference)}
    yield from race("LightGBM, 2,000 rows, 100 background", ours(model, rows, background=reference), peers, 100, 250)

    model, rows, reference = forest(X, y, 12), X.sample(500, random_state=0), X.sample(100, random_state=1)
    peers = {"shap": by_shap(model, rows, reference)}
    yield from race(
        "Forest, depth 12, 500 rows, 100 background", ours(model, rows, background=reference), peers, 25, 100
    )

    X, y = data.telco()
    model = pipeline_for(X, GradientBoostingClassifier(random_state=0)).fit(X, y)
    ours(model, X, background=X)()
    yield Row("Pipeline on raw strings, 7,043 rows, 7,043 background", seconds(timed(ours(model, X, background=X))[0]))


def interactions(data):
    yield from pairs("XGBoost", *data.adult())


def pairs(name, X, y):
    model, rows = booster(X, y), X[:2_000]
    peers = {"xgboost": lambda: by_xgboost(model, rows, pred_interactions=True)()[:, :-1, :-1]}
    job = f"Interactions, {name}, 2,000 rows"
    yield from race(job, lambda: naze.shap_interactions(model, rows).values, peers, 20, 50)


def one_row(data):
    yield from prepared("One row", *data.adult())
    yield from prepared("One of Ames's houses", *in_halves(*data.houses()))


def prepared(name, X, y):
    model, rows = booster(X, y), [X[i : i + 1] for i in range(1000)]
    for reference, targets in ((None, (10, 30)), (X[-100:], ())):
        explain, peer = naze.Explainer(model, background=reference), shap.TreeExplainer(model, reference)
        theirs = np.median(latencies(peer.shap_values, rows[:200]))
        gap = difference(explain(rows[0]).values, peer.shap_values(rows[0]))
        for kind, items in (("frame", rows), ("dict", X[:1000].to_dict("records"))):
            middle, slow = np.quantile(latencies(explain, items), [0.5, 0.99])
            job = f"{name} as a {kind}, prepared" + ("" if reference is None else ", 100 background")
            mine = f"{seconds(middle)} (99th percentile {seconds(slow)})"
            yield Row(job, mine, f"shap, {seconds(theirs)}", theirs / middle, *targets, agreement=gap)


def small_calls(data):
    X, y = data.spam()
    yield from xgboost_loops("XGBoost, 57 columns", booster(X, y), X)
    leaves = leafwise(X, y)
    yield from loops("LightGBM, 57 columns", leaves, X, "lightgbm", partial(leaves.predict, pred_contrib=True))
    symmetric = catboost.CatBoostClassifier(iterations=500, verbose=0, allow_writing_files=False).fit(X, y)

    def by_catboost(rows):
        return symmetric.get_feature_importance(catboost.Pool(rows), type="ShapValues")

    yield from loops("CatBoost, 57 columns", symmetric, X, "catboost", by_catboost)


def xgboost_loops(name, model, X):
    targets = {1: (0.5, 1), 100: (2, 5)}
    return loops(name, model, X, "xgboost", lambda rows: by_xgboost(model, rows, pred_contribs=True)(), targets)


def loops(name, model, X, library, own, targets=None):
    for n in (1, 100):
        calls = [X[i : i + n] for i in range(0, 3000, 100)]
        first, values = timed(ours(model, calls[0]))
        mine, theirs = (np.median(latencies(call, calls)) for call in (partial(naze.shap, model), own))
        yield Row(
            f"{name}, a loop of plain calls on {n} row{'s' * (n > 1)}",
            f"{seconds(mine)} (the first {seconds(first)})",
            f"{library}, {seconds(theirs)}",
            theirs / mine,
            *(targets[n] if targets else ()),
            agreement=difference(values, own(calls[0])[:, :-1]),
        )


def deep_forests(data):
    """The error is the median over 40 rows of each one's worst, as a share of its largest exact value."""
    for (X, y), kind in ((data.adult(), RandomForestClassifier), (data.wine(), RandomForestRegressor)):
        X = X[:30_000]
        model = kind(n_jobs=-1, random_state=0).fit(X, y[:30_000]).set_params(n_jobs=None)
        job = f"Default {kind.__name__}, {len(X):,} rows and as many background"
        taken, why = timed(partial(naze.shap, model, X, background=X), most=0)
        exact = naze.shap(model, X[:40], background=X, method="tree").values
        misses = np.abs(why.values[:40] - exact)
        error = np.median(misses.max(1) / np.abs(exact).max(1))
        covered = np.mean(misses <= 1.96 * why.std_error[:40])
        agreement = f"error {error:.1%}; intervals cover {covered:.0%}"
        yield Row(job, seconds(taken), agreement=agreement, aim="limit 90 s, 2%")
        background = X[:20_000]
        naze.shap(model, X[1:2], background=background)  # it may have to compile
        taken, _ = timed(ours(model, X[:1], background=background))
        yield Row(f"The same forest, one row against {len(background):,}", seconds(taken), aim="limit 0.5 s")


def other_shapes(data):
    X, y = data.spam()
    model = xgboost.XGBClassifier(n_estimators=5000, max_depth=1).fit(X, y)
    peers = {"xgboost": lambda: by_xgboost(model, X, pred_contribs=True)()[:, :-1]}
    yield from race("5,000 stumps, 4,601 rows", ours(model, X), peers)

    X, y = generated(3000, 2000)
    model = lightgbm.LGBMRegressor(verbose=-1, max_bin=31).fit(X, y)
    yield from race("LightGBM, 2,000 columns, 3,000 rows", ours(model, X), {"shap": by_shap(model, X)})

    texts, y = data.reviews()
    words = TfidfVectorizer(ngram_range=(1, 2)).fit_transform(texts)
    model = lightgbm.LGBMClassifier(min_child_samples=3, verbose=-1).fit(words, y)
    peers = {"lightgbm": lambda: model.predict(words, pred_contrib=True).toarray()[:, :-1]}
    yield from race(f"LightGBM, {words.shape[1]:,} sparse text columns, 1,000 rows", ours(model, words), peers)

    X, y = data.letters()
    model = RandomForestClassifier(20, n_jobs=-1, random_state=0).fit(X, y)
    yield from race("Forest, 26 classes, 200 rows", ours(model, X[:200]), {"shap": by_shap(model, X[:200])})


SUITES = [cover, background, interactions, one_row, small_calls, deep_forests, other_shapes]
