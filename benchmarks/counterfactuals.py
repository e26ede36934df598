"""Counterfactuals against DiCE.

DiCE requires the xgboost distribution, which would overwrite xgboost-cpu. So the bench extra has only what else it
needs, and it is installed with ``pip install --no-deps dice-ml``. Without it, naze is timed alone.
"""

import io
from contextlib import redirect_stderr, redirect_stdout
from importlib.util import find_spec

import lightgbm
import numpy as np
import xgboost
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

import naze
from benchmarks.data import pipeline_for
from benchmarks.harness import Row, seconds, timed

N_ROWS = 30
TREES, ANY_MODEL = (20, 100), (3, 10)


def meets(model, rows, target):
    said = model.predict(rows)
    return (target[0] <= said) & (said <= target[1]) if isinstance(target, tuple) else said == target


def by_dice(model, X, rows, target, fixed, method):
    """A function that gives each row's changed row, or None. DiCE's set-up is left out of its time."""
    import dice_ml
    from raiutils.exceptions import UserConfigValidationException

    numbers = [name for name in X if X[name].dtype.kind in "if"]
    X, rows = (each.astype({name: object for name in X if name not in numbers}) for each in (X, rows))
    data = dice_ml.Data(dataframe=X.assign(said=model.predict(X)), continuous_features=numbers, outcome_name="said")
    kind = "regressor" if isinstance(target, tuple) else "classifier"
    dice = dice_ml.Dice(data, dice_ml.Model(model, backend="sklearn", model_type=kind), method)
    wish = {"desired_range": list(target)} if kind == "regressor" else {"desired_class": target}
    wish |= {"features_to_vary": [name for name in X if name not in fixed]}
    wish |= {"random_seed": 0} if method == "random" else {}

    def find():
        try:
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                found = dice.generate_counterfactuals(rows, total_CFs=1, **wish).cf_examples_list
        except UserConfigValidationException:  # it found none
            return [None] * len(rows)
        frames = [each.final_cfs_df if each.final_cfs_df_sparse is None else each.final_cfs_df_sparse for each in found]
        return [None if frame is None or frame.empty else frame[X.columns][:1] for frame in frames]

    return find


def sizes(model, X, rows, target, answers):
    """(rows, 2): the count of changes and the distance of each answer that the model confirms; else NaN."""
    found = np.full((len(rows), 2), np.nan)
    ranks = {name: X[name].rank(pct=True).groupby(X[name]).first() for name in X if X[name].dtype.kind in "if"}
    for i, answer in enumerate(answers):
        if answer is None or not meets(model, answer := answer.astype(X.dtypes), target)[0]:
            continue
        moves = {name: (rows[name].iloc[i], answer[name].iloc[0]) for name in X}
        steps = [
            np.ptp(np.interp(move, ranks[name].index, ranks[name])) if name in ranks else 1
            for name, move in moves.items()
            if move[0] != move[1]
        ]
        found[i] = len(steps), sum(steps)
    return found


def race(job, model, X, target, aims, fixed=(), methods=("random",), n_rows=N_ROWS):
    rows = X[~meets(model, X, target)][:n_rows]
    naze.counterfactuals(model, rows, background=X, target=target, fixed=fixed)  # any row may need a further kernel
    mine, ways = timed(lambda: naze.counterfactuals(model, rows, background=X, target=target, fixed=fixed), budget=1)
    ours = sizes(
        model, X, rows, target, [ways.rows.iloc[ways.options_of(i)] if ways.found[i] else None for i in range(n_rows)]
    )
    for method in methods if find_spec("dice_ml") else ():
        spent, answers = timed(by_dice(model, X, rows, target, fixed, method), budget=0.5)
        theirs = sizes(model, X, rows, target, answers)
        both = ~np.isnan(ours + theirs)[:, 0]
        (changes, distance), (their_changes, their_distance) = ours[both].mean(0), theirs[both].mean(0)
        agreement = (
            f"found {np.isfinite(ours[:, 0]).sum()} : {np.isfinite(theirs[:, 0]).sum()}; "
            f"changes {changes:.2f} : {their_changes:.2f}; distance {distance:.2f} : {their_distance:.2f}; "
            f"{ways.optimal.sum()} proven"
        )
        floor, goal = aims if method == methods[0] else (None, None)
        yield Row(job, seconds(mine), f"DiCE {method}, {seconds(spent)}", spent / mine, floor, goal, agreement)
    if not find_spec("dice_ml"):
        yield Row(job, seconds(mine), agreement=f"found {ways.found.sum()}; {ways.optimal.sum()} proven")


def churn(data):
    X, y = data.telco()
    complete = X.notna().all(axis=1)  # DiCE takes no missing value
    return X[complete], y[complete]


def trees(data):
    X, y = data.adult()
    model = xgboost.XGBClassifier(n_estimators=300, max_depth=6, learning_rate=0.1).fit(X, y)
    yield from race("Adult, XGBoost 300 × depth 6", model, X, 1, TREES, methods=("random", "genetic"))
    yield from race("The same, every other column fixed", model, X, 1, TREES, fixed=list(X.columns[::2]))
    strongest = list(X.columns[np.argsort(-model.feature_importances_)[:4]])
    yield from race("The same, its four strongest columns fixed", model, X, 1, TREES, fixed=strongest)
    given = list(X.columns[[0, 2, 5, 8, 9, 10, 11, 13]])  # some rows then need many changes, or have no way
    yield from race("The same, age, origin, marriage and capital fixed", model, X, 1, TREES, fixed=given)
    yield from race("The same, one row", model, X, 1, (None, None), n_rows=1)
    X, y = churn(data)
    model = pipeline_for(X, RandomForestClassifier(100, min_samples_leaf=3, random_state=0)).fit(X, y)
    yield from race("Telco, Pipeline with a forest of 100", model, X, 0, TREES, fixed=list(X.columns[:4]))
    X, y = data.housing()
    target = tuple(np.quantile(y, [0.6, 0.8]).tolist())
    model = HistGradientBoostingRegressor(random_state=0).fit(X, y)
    yield from race("Housing, boosted regressor into a range", model, X, target, TREES)


def untuned_trees(data):
    X, y = data.wine()
    model = lightgbm.LGBMRegressor(verbose=-1).fit(X, y)
    yield from race(
        "Wine, LightGBM into a range", model, X, tuple(np.quantile(y, [0.85, 1]).tolist()), TREES, n_rows=20
    )
    X, y = data.letters()
    model = xgboost.XGBClassifier(n_estimators=20).fit(X, y)
    yield from race("Letters, XGBoost, to one class of 26", model, X, 0, TREES, n_rows=20)
    X, y = data.houses()
    model = RandomForestClassifier(100, random_state=0).fit(X, (y > np.median(y)).astype(int))
    yield from race("Ames, forest of 100 on 36 columns", model, X, 1, TREES, n_rows=20)
    X, y = data.spam()
    model = RandomForestClassifier(100, random_state=0).fit(X, y)
    yield from race("Spambase, forest of 100 on 57 columns, to spam", model, X, 1, TREES, n_rows=20)
    yield from race("The same, to no spam", model, X, 0, TREES, n_rows=20)


def other_models(data):
    X, y = churn(data)
    fixed = list(X.columns[:4])
    model = pipeline_for(X, LogisticRegression()).fit(X, y)
    yield from race("Telco, Pipeline with logistic regression", model, X, 0, ANY_MODEL, fixed, n_rows=10)
    model = pipeline_for(X, SVC(probability=True, random_state=0)).fit(X[:1000], y[:1000])
    yield from race("Telco, Pipeline with an SVM", model, X, 0, ANY_MODEL, fixed, n_rows=10)
    X, y = data.adult()
    model = pipeline_for(X, MLPClassifier((64, 32), max_iter=15, random_state=0)).fit(X, y)
    yield from race("Adult, MLP", model, X, 1, ANY_MODEL, n_rows=10)
    yield from race("The same, every other column fixed", model, X, 1, ANY_MODEL, list(X.columns[::2]), n_rows=10)
    X, y = data.spam()
    model = pipeline_for(X, MLPClassifier((64,), max_iter=30, random_state=0)).fit(X, y)
    yield from race("Spambase, MLP on 57 columns", model, X, 0, ANY_MODEL, n_rows=5)
    X, y = data.wine()
    model = pipeline_for(X, MLPClassifier((32,), max_iter=30, random_state=0)).fit(X, (y > np.median(y)).astype(int))
    yield from race("Wine, MLP", model, X, 1, ANY_MODEL, n_rows=10)


SUITES = [trees, untuned_trees, other_models]
