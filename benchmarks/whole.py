"""Effects and importance, beside scikit-learn on every core."""

import numpy as np
from sklearn import inspection
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import naze
from benchmarks.data import pipeline_for
from benchmarks.harness import Row, race, seconds, timed
from benchmarks.trees import booster, forest, in_halves, leafwise


def dependence(job, model, X, feature, n_points, *targets):
    """scikit-learn's "brute" is the mean prediction over the rows, as naze's is.

    For a forest its default is "recursion", which weighs branches by their training counts and never reads the rows.
    That is another curve wherever features depend on each other.
    """
    grid = np.linspace(*X[feature].quantile([0.05, 0.95]), n_points)

    def theirs(method):
        return inspection.partial_dependence(model, X, [feature], custom_values={feature: grid}, method=method)

    def ours():
        return naze.partial_dependence(model, X, feature, grid=grid).average

    job, peers = f"Partial dependence, {job}", {"scikit-learn": lambda: theirs("brute")["average"][0]}
    if not isinstance(model, RandomForestRegressor):
        yield from race(job, ours, peers, *targets)
        return
    yield from race(f'{job}; against `method="brute"`, the same mean over the rows', ours, peers, *targets)
    by_default = {"scikit-learn": lambda: theirs("auto")["average"][0]}
    yield from race(f"{job}; against its default, another curve from the trees' counts", ours, by_default)


def shuffled(job, model, X, y, *targets):
    def theirs(n_jobs):
        return lambda: inspection.permutation_importance(model, X, y, random_state=0, n_jobs=n_jobs).importances_mean

    peers = {"scikit-learn": min(theirs(None), theirs(-1), key=lambda each: timed(each, most=1)[0])}
    yield from race(
        f"Permutation importance, {job}", lambda: naze.permutation_importance(model, X, y).values, peers, *targets
    )


def trees(data):
    X, y = (each[:20_000] for each in data.adult())
    model = booster(X, y)
    yield from dependence("XGBoost, 20,000 rows, 100 points", model, X, X.columns[0], 100, 15, 50)
    yield from shuffled("XGBoost, 20,000 rows", model, X, y, 2, 5)
    for name, call in (
        ("Partial dependence of all 14 features", lambda: naze.partial_dependence(model, X)),
        ("ALE", lambda: naze.ale(model, X, 0)),
        ("Friedman's H", lambda: naze.friedman_h(model, X)),
        ("Impurity importance", lambda: naze.impurity_importance(model)),
        ("Surrogate tree", lambda: naze.surrogate(model, X)),
        ("Local sensitivity", lambda: naze.sensitivity(model, X)),
        ("Sobol indices", lambda: naze.sensitivity(model, X, method="sobol")),
        ("Occlusion", lambda: naze.occlusion(model, X, background=X)),
    ):
        yield Row(f"{name}, the same model and rows", seconds(timed(call)[0]))
    X, y = (each[:20_000] for each in data.housing())
    for job, model in (("LightGBM", leafwise(X, y)), ("forest 50 × depth 12", forest(X, y, 12))):
        yield from dependence(f"{job}, 20,000 rows, 100 points", model, X, X.columns[-1], 100, 15, 50)
        yield from shuffled(f"{job}, 20,000 rows", model, X, y, 2, 5)
    X, y = data.wine()
    yield from shuffled("LightGBM, 4,898 wines", leafwise(X, y), X, y, 2, 5)
    X, y = in_halves(*data.houses())
    yield from shuffled("XGBoost, 2,930 houses", booster(X, y), X, y, 2, 5)


def black_box(data):
    X, y = (each[:20_000] for each in data.adult())
    model = make_pipeline(StandardScaler(), MLPClassifier(max_iter=5, random_state=0)).fit(X, y)
    yield from dependence("MLP, 20,000 rows, 100 points", model, X, X.columns[0], 100, 1, 2)
    yield from shuffled("MLP, 20,000 rows", model, X, y, 1, 2)
    X, y = data.letters()
    model = make_pipeline(StandardScaler(), MLPClassifier(max_iter=5, random_state=0)).fit(X, y)
    yield from shuffled("MLP, 20,000 letters", model, X, y, 1, 2)
    X, y = data.telco()
    model = pipeline_for(X, LogisticRegression()).fit(X, y)
    yield from dependence(
        "Pipeline on strings, 7,043 rows, 50 points", model, X, X.select_dtypes(float).columns[0], 50, 1, 2
    )
    yield from shuffled("Pipeline on strings, 7,043 rows", model, X, y, 1, 2)
    yield Row("Coefficients of that Pipeline", seconds(timed(lambda: naze.coefficients(model, X))[0]))


SUITES = [trees, black_box]
