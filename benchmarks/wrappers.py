"""What wraps a model, and probabilities of trees."""

import numpy as np
from interpret.glassbox import ExplainableBoostingRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    GradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
    StackingClassifier,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.feature_selection import RFE
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRegressor

import naze
from benchmarks.coverage import covered
from benchmarks.data import pipeline_for
from benchmarks.harness import Row, race, seconds, timed
from benchmarks.trees import in_halves, ours

WITHIN, NEAR = 0.67, 0.91
"""1.5 and 1.1 times the members' time."""


def scaled(model):
    return make_pipeline(StandardScaler(), model)


def sums(data):
    X, y = data.housing()
    X, y = X[::3], y[::3]
    rows, background = X[:1000], X[-100:]

    def of_members(model, combine):
        return lambda: combine([ours(member, rows, background=background)() for member in model.estimators_])

    def side_by_side(values):
        return np.stack(values, -1)

    members = [("a", LGBMRegressor(verbose=-1)), ("b", RandomForestRegressor(30, max_depth=8)), ("c", scaled(Ridge()))]
    cases = {
        "Three outputs": (MultiOutputRegressor(XGBRegressor()).fit(X, np.c_[y, y**2, np.sin(y)]), side_by_side),
        "One against the rest": (OneVsRestClassifier(XGBClassifier()).fit(X, y.round().clip(1, 4)), side_by_side),
        "A vote of trees and a line": (VotingRegressor(members).fit(X, y), lambda values: np.mean(values, 0)),
    }
    for name, (model, combine) in cases.items():
        peers = {"its members": of_members(model, combine)}
        yield from race(f"{name}, 1,000 rows", ours(model, rows, background=background), peers, WITHIN, NEAR)

    selector = RFE(XGBRegressor(), n_features_to_select=6, step=2).fit(X, y)
    peers = {"its member": ours(selector.estimator_, selector.transform(rows))}
    yield from race(
        "RFE, 1,000 rows", lambda: ours(selector, rows)()[:, selector.support_], peers, floor=WITHIN, goal=NEAR
    )

    ebm = ExplainableBoostingRegressor(outer_bags=1, max_rounds=100, n_jobs=1).fit(X, y)
    yield from race(
        "EBM, 6,880 rows",
        lambda: (why := naze.shap(ebm, X)).values.sum(1) + why.base_values,
        {"its explain_local": lambda: ebm.explain_local(X)},
        compare=lambda totals, _: f"{np.abs(totals - ebm.predict(X)).max():.0e}",
    )


def relative_errors(result):
    return result.std_error.max(1) / np.abs(result.values).max(1)


def no_sums(data):
    X, y = data.adult()
    X, y = X[:6000], y[:6000]
    members = [("a", LGBMClassifier(verbose=-1)), ("b", scaled(LogisticRegression()))]
    forest = RandomForestClassifier(50, max_depth=8, random_state=0)
    houses, prices = data.housing()
    logarithmic = TransformedTargetRegressor(XGBRegressor(), func=np.arcsinh, inverse_func=np.sinh)
    cases = {
        "Calibrated XGBoost": (CalibratedClassifierCV(XGBClassifier(learning_rate=0.1), cv=3).fit(X, y), X),
        "A soft vote": (VotingClassifier([*members, ("c", XGBClassifier())], voting="soft").fit(X, y), X),
        "A stack": (StackingClassifier([*members, ("c", forest)], cv=2).fit(X, y), X),
        "A transformed target": (logarithmic.fit(houses[::3], prices[::3]), houses[::3]),
    }
    for name, (model, table) in cases.items():
        yield from race(
            f"{name}, 30 rows",
            lambda model=model, table=table: naze.shap(model, table[:30], background=table),
            {"a black box": lambda model=model, X=table: naze.shap(model, X[:30], background=X, method="kernel")},
            floor=5,
            goal=20,
            compare=lambda *both: "errors " + ", ".join(f"{np.median(relative_errors(each)):.2%}" for each in both),
        )


def probability(name, model, X, y):
    """The intervals are held against a run with other draws and many times as many."""
    rows, options = X.sample(200, random_state=0), {"background": X, "scale": "probability"}
    naze.shap(model.fit(X, y), rows[:1], **options)
    taken, why = timed(lambda: naze.shap(model, rows, **options))
    converged = f"{why.diagnostics['converged'].mean():.0%} of rows converged"
    yield Row(f"Probability, {name}, a row of 200", seconds(taken / len(rows)), agreement=converged, aim="9 ms")
    many = max(2_000_000, 20 * int(why.diagnostics["model_rows"][:15].mean()))
    truth = naze.shap(model, rows[:15], **options, n_samples=many, random_state=1).values
    yield covered(f"Its coverage, {name}", [why[:15]], truth)


def probabilities(data):
    telco, churn = data.telco()
    cases = {
        "telco, a boosted Pipeline": (pipeline_for(telco, GradientBoostingClassifier(random_state=0)), telco, churn),
        "adult, LightGBM": (LGBMClassifier(verbose=-1), *data.adult()),
        "adult, XGBoost": (XGBClassifier(), *data.adult()),
        "spam, LightGBM": (LGBMClassifier(verbose=-1), *data.spam()),
        "Ames, LightGBM": (LGBMClassifier(verbose=-1), *in_halves(*data.houses())),
    }
    for name, case in cases.items():
        yield from probability(name, *case)


SUITES = [sums, no_sums, probabilities]
