"""Steps from other libraries, and the user's own, get exact values only where they work column by column."""

import pickle
from types import SimpleNamespace

import category_encoders as ce
import numpy as np
import pandas as pd
import pytest
from feature_engine import encoding, imputation, outliers, selection
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import table
from scipy import sparse
from scipy.special import comb, expit
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor, VotingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import naze
from naze.data import palette
from naze.data.table import Table
from naze.models.model import Model
from naze.models.sklearn.probing import Tried
from naze.models.sklearn.trials import Trials

pytestmark = pytest.mark.filterwarnings("ignore:::feature_engine")


def customers(n=400):
    rng = np.random.default_rng(2)
    X = table(n).assign(city=rng.choice(list("pqrst"), n), city_size=rng.choice(["big", "small"], n))
    return X, X["a"] * X["b"] + X["c"] + (X["city"] == "q") * (2 + X["a"]) + (X["city_size"] == "big")


def boosted(*steps, X, y):
    return make_pipeline(*steps, GradientBoostingRegressor(n_estimators=25, random_state=0)).fit(X, y)


def brute_force(model, row, background):
    n, p = background.shape
    present = (np.arange(2**p)[:, None] >> np.arange(p) & 1).astype(bool)
    cells = np.where(present[:, None], row.to_numpy(object), background.to_numpy(object)).reshape(-1, p)
    payoffs = model.predict(pd.DataFrame(cells, columns=row.columns).astype(row.dtypes)).reshape(-1, n).mean(1)
    without = [np.flatnonzero(~present[:, j]) for j in range(p)]
    gains = [
        (payoffs[rows + 2**j] - payoffs[rows]) / comb(p - 1, present[rows].sum(1)) for j, rows in enumerate(without)
    ]
    return np.sum(gains, 1) / p


class Cleaner(TransformerMixin, BaseEstimator):
    """Gives a bare array, in another order than it was given."""

    def fit(self, X, y=None):
        self.shares_ = X["city"].value_counts(normalize=True)
        return self

    def transform(self, X):
        flags = [X["city"] == "q", X["city_size"] == "big"]
        return np.column_stack([X["city"].map(self.shares_), *flags, np.exp(X["c"]), X["a"].clip(-1, 1), 3 * X["b"]])


def tidy(rows):
    return rows.assign(a=np.tanh(rows["a"]), city=rows["city"].str.upper())


def one_hot():
    return make_column_transformer((OneHotEncoder(), ["city", "city_size"]), remainder="passthrough")


def library_steps():
    first = [outliers.Winsorizer(tail="both", add_indicators=True, fold=2), imputation.CategoricalImputer()]
    return [*first, selection.DropFeatures(["b"]), encoding.MeanEncoder()]


STEPS = {
    "target": lambda: [ce.TargetEncoder()],
    "binary": lambda: [ce.BinaryEncoder()],
    "names that overlap": lambda: [ce.OneHotEncoder(use_cat_names=True)],
    "feature-engine": library_steps,
    "own class": lambda: [Cleaner()],
    "function, then one-hot": lambda: [FunctionTransformer(tidy), one_hot()],
    "sparse output": lambda: [one_hot(), FunctionTransformer(sparse.csr_array)],
    "function in a branch": lambda: [
        make_column_transformer((FunctionTransformer(lambda rows: rows**3), ["c", "a"]), (OneHotEncoder(), ["city"]))
    ],
}


@pytest.mark.parametrize("name", STEPS)
def test_a_step_that_works_column_by_column_keeps_tree_shap(name):
    X, y = customers()
    model = boosted(*STEPS[name](), X=X, y=y)
    why = naze.shap(model, X[-2:], background=X[:40])
    assert why.method == "tree"
    np.testing.assert_allclose(why.values[1], brute_force(model, X[-1:], X[:40]), atol=1e-9)
    assert naze.shap(model, X).method == "tree"


def test_without_a_background_each_column_gets_the_values_of_what_was_made_of_it():
    X, y = customers()
    model = boosted(Cleaner(), X=X, y=y)
    inner = naze.shap(model[-1], model[0].transform(X)).values
    expected = np.column_stack([inner[:, 4], inner[:, 5], inner[:, 3], inner[:, :2].sum(1), inner[:, 2]])
    np.testing.assert_allclose(naze.shap(model, X).values, expected, atol=1e-9)
    with pytest.raises(naze.UnsupportedModelError, match="background="):
        naze.shap(model, X[:1])  # one label shows nothing


def rare_mixers(X):
    """Each gives a condition under which the column a is replaced, which one row meets or none."""
    return {
        "one odd value": lambda rows: rows["b"] == X["b"][300],
        "two extremes that no row has": lambda rows: (rows["b"] >= X["b"].max()) & (rows["c"] <= X["c"].min()),
        "two labels that no row has": lambda rows: (rows["city"] == "z") & (rows["city_size"] == "tiny"),
    }


@pytest.mark.parametrize("name", ["one odd value", "two extremes that no row has", "two labels that no row has"])
def test_a_step_that_rarely_mixes_columns_is_not_taken_for_one_that_never_does(name):
    X, y = customers(2000)
    X.loc[700, "city"], X.loc[900, "city_size"] = "z", "tiny"
    condition = rare_mixers(X)[name]
    model = boosted(
        FunctionTransformer(lambda rows: rows.assign(a=rows["a"].mask(condition(rows), 9))), one_hot(), X=X, y=y
    )
    with pytest.raises(naze.UnsupportedModelError, match="may mix"):
        naze.shap(model, X[:3], background=X, method="tree")


def zero_where_b_is_999(rows):
    return rows.assign(a=rows["a"].mask(rows["b"] == 999, 0))


def test_a_prepared_explainer_notices_a_row_on_which_its_step_mixes():
    X, y = customers()
    model = boosted(FunctionTransformer(zero_where_b_is_999), one_hot(), X=X, y=y)
    explainer = pickle.loads(pickle.dumps(naze.Explainer(model, background=X[:30])))
    for b, method in ((0.5, "tree"), (999.0, "exact"), (0.7, "tree")):
        row = X[-1:].assign(a=2.0, b=b)
        why = explainer(row.iloc[0].to_dict())
        assert why.method == method
        np.testing.assert_allclose(why.values[0], brute_force(model, row, X[:30]), atol=1e-9)


@pytest.mark.parametrize("method", ["auto", "exact"])
@pytest.mark.parametrize("columns", [["a"], ["a", "b"]])
def test_a_step_that_fills_a_rare_gap_from_its_batch_is_refused(columns, method):
    X = table(1000)
    X.loc[501, "a"] = np.nan
    fill = make_column_transformer((FunctionTransformer(lambda rows: rows.fillna(rows.mean())), columns))
    with pytest.raises(naze.ModelError, match="depends on the other rows"):
        naze.shap(boosted(fill, X=X, y=X["a"].fillna(0)), X, background=X[:20], method=method)


def test_a_member_of_a_vote_has_its_step_tried_too():
    X = table()
    members = [("own", boosted(FunctionTransformer(zero_where_b_is_999), X=X, y=X["a"])), ("line", LinearRegression())]
    model = VotingRegressor(members).fit(X, X["a"] * X["c"] + X["a"])
    why = naze.shap(model, X[-1:], background=X[:30])
    assert why.method == "tree"
    np.testing.assert_allclose(why.values[0], brute_force(model, X[-1:], X[:30]), atol=1e-9)
    odd = X[-1:].assign(a=2.0, b=999.0)
    explainer = pickle.loads(pickle.dumps(naze.Explainer(model, background=X[:30])))
    explainer(X[:1])
    for why in (naze.shap(model, odd, background=X[:30]), explainer(odd)):
        np.testing.assert_allclose(why.values[0], brute_force(model, odd, X[:30]), atol=1e-9)


def test_what_a_step_reads_from_the_index_is_credited_to_no_column():
    X = table().set_axis(range(10**6, 10**6 + 400))
    risk = pd.Series(np.arange(400.0) % 7, X.index)
    model = boosted(FunctionTransformer(lambda rows: rows.assign(risk=risk).fillna(0)), X=X, y=risk + X["a"])
    for explain in (naze.shap, lambda model, rows, **options: naze.Explainer(model, **options)(rows)):
        with pytest.raises(naze.ModelError):
            explain(model, X[-9:], background=X[:50])


ACROSS_ROWS = {
    "the commonest value for a code": lambda column: column.mask(column == 7, column.mode()[0]),
    "a cap at a quantile": lambda column: column.clip(upper=column.quantile(0.6)),
    "the row before": lambda column: column.mask(column == 7).ffill().fillna(0),
}


@pytest.mark.parametrize("name", ACROSS_ROWS)
@pytest.mark.parametrize("n_more", [0, 20])
def test_a_step_that_looks_across_rows_for_one_rare_cell_is_refused(name, n_more):
    X = table(1000).assign(a=[0, 0, 0, 0, 1] * 200)
    X = X.join(pd.DataFrame(np.random.default_rng(0).normal(size=(1000, n_more))).add_prefix("more"))
    X.loc[501, "a"] = 7
    step = FunctionTransformer(lambda rows: rows.assign(a=ACROSS_ROWS[name](rows["a"])))
    model = make_pipeline(step, LinearRegression().fit(X, X["a"]))
    with pytest.raises(naze.ModelError, match="other rows"):
        naze.shap(model, X, background=X)


OUTLIER_RULES = {
    "above": lambda column: column.clip(upper=column.mean() + 3 * column.std()),
    "below": lambda column: column.clip(lower=column.mean() - 3.5 * column.std()),
    "replaced": lambda column: column.mask((column - column.mean()).abs() > 4 * column.std(), 0),
}


@pytest.mark.parametrize("name", OUTLIER_RULES)
@pytest.mark.parametrize("prepared", [False, True])
def test_a_step_that_treats_the_outliers_of_its_batch_is_refused(name, prepared):
    X = table(300)
    step = FunctionTransformer(lambda rows: rows.assign(a=OUTLIER_RULES[name](rows["a"])))
    model = make_pipeline(step, LinearRegression()).fit(X, X["a"])
    with pytest.raises(naze.ModelError, match="other rows"):
        naze.Explainer(model, background=X[:100])(X) if prepared else naze.shap(model, X[150:], background=X[:100])


@pytest.mark.parametrize("name", [*OUTLIER_RULES, "gaps"])
@pytest.mark.parametrize("kind", ["function", "class"])
def test_a_function_or_a_class_that_treats_the_outliers_or_gaps_of_its_batch_is_refused(name, kind):
    X, rule = table(300), OUTLIER_RULES.get(name, lambda column: column.fillna(column.mean()))
    if name == "gaps":
        X.loc[7, "a"] = np.nan

    def predict(rows):
        return rule(rows["a"]) + rows["b"]

    with pytest.raises(naze.ModelError, match="other rows"):
        naze.shap(predict if kind == "function" else SimpleNamespace(predict=predict), X[150:], background=X[:100])


FROM_THE_BATCH = {
    "codes": lambda rows: rows["home"].astype("category").cat.codes,
    "days before the last": lambda rows: (rows["when"].max() - rows["when"]).dt.days / 100,
    "dummies": lambda rows: pd.get_dummies(rows["home"], drop_first=True).sum(axis=1),
}


@pytest.mark.parametrize("name", FROM_THE_BATCH)
@pytest.mark.parametrize("n", [3, 100])
@pytest.mark.parametrize("kind", ["function", "step"])
def test_code_that_takes_its_labels_or_its_origin_from_the_batch_is_refused(name, n, kind):
    rng = np.random.default_rng(0)
    X = table(300).assign(
        home=rng.choice(["own", "rent"], 300), when=pd.to_datetime(rng.integers(9, size=300), unit="D")
    )

    def model(rows):
        return FROM_THE_BATCH[name](rows) + rows["a"]

    if kind == "step":
        step = FunctionTransformer(lambda rows: rows[["a"]].assign(made=FROM_THE_BATCH[name](rows)))
        model = make_pipeline(step, LinearRegression()).fit(X, model(X))
    with pytest.raises(naze.ModelError, match="other rows"):
        naze.shap(model, X[:n], background=X[100:200])


@pytest.mark.parametrize("index", [range(200), range(199, -1, -1), [f"id {i}" for i in range(200)]])
@pytest.mark.parametrize("n", [1, 3, 200])
@pytest.mark.parametrize("strict", [False, True])
def test_a_function_that_reads_the_index_is_refused(index, n, strict):
    X = table(200).set_axis(index)
    risk = pd.Series(np.random.default_rng(0).uniform(1, 5, 200), X.index)

    def model(rows):
        return rows["a"] * (risk.loc[rows.index] if strict else risk.reindex(rows.index).fillna(0)) + rows["b"]

    with pytest.raises(naze.ModelError, match="its index"):
        naze.shap(model, X[:n], background=X)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("link", [lambda z: np.maximum(z - 25, 0), lambda z: expit(z - 48), np.zeros_like])
def test_a_function_that_is_flat_on_most_rows_is_not_refused(link, dtype):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X, weights = rng.normal(size=(300, 30)).astype(dtype), rng.uniform(size=30).astype(dtype)

        def model(rows, weights=weights):
            return link(rows @ weights)

        found = naze.partial_dependence(model, X, 0, grid=[30.0])
        np.testing.assert_allclose(found.average, model(np.c_[np.full(300, 30), X[:, 1:]]).mean(), atol=1e-5)


def test_a_column_of_lists_is_no_obstacle():
    X = table(50).assign(words=[["a"] * (i % 3) for i in range(50)])
    found = naze.partial_dependence(lambda rows: rows["a"] * rows["words"].map(len), X, "a", grid=[0.0, 2.0])
    np.testing.assert_allclose(found.average, [0, 2 * X["words"].map(len).mean()])


class Capping(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.is_fitted_ = True
        return self

    def predict(self, X):
        return OUTLIER_RULES["above"](pd.DataFrame(X).iloc[:, 0]).to_numpy()


@pytest.mark.parametrize("place", ["a small output", "a member", "a sequence"])
def test_a_cap_on_the_batchs_outliers_is_found_wherever_it_is(place):
    X = table(300).to_numpy()
    model = {
        "a small output": lambda rows: np.c_[1e5 * rows[:, 1], Capping().predict(rows)],
        "a member": VotingRegressor([("own", Capping()), ("line", LinearRegression())]).fit(X, X[:, 0]),
        "a sequence": lambda rows: Capping().predict(rows[:, 0]),
    }[place]
    X = np.stack([X, X], 1) if place == "a sequence" else X
    with pytest.raises(naze.ModelError, match="other rows"):
        naze.shap(model, X[150:], background=X[:100])


def test_columns_that_a_step_mixes_stay_exact_as_one_group():
    X = table()
    model = boosted(FunctionTransformer(lambda rows: rows.assign(ab=rows["a"] * rows["b"])), X=X, y=X.prod(axis=1))
    assert naze.shap(model, X[:3], background=X[:20]).method == "exact"
    options = {"background": X[:20], "groups": {"ab": ["a", "b"]}}
    why = naze.shap(model, X[:3], **options)
    assert why.method == "tree"
    np.testing.assert_allclose(why.values, naze.shap(model.predict, X[:3], **options, method="exact").values, atol=1e-9)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 399), st.floats(0.9, 1), st.permutations("abc"))
def test_values_are_right_wherever_a_step_begins_to_mix(row, quantile, names):
    X, (changed, first, second) = table(), names

    def step(rows):
        both_high = (rows[first] >= X[first].quantile(quantile)) & (rows[second] >= X[second][row])
        return rows.assign(**{changed: rows[changed].mask(both_high, -5)})

    model = boosted(FunctionTransformer(step), X=X, y=X.sum(axis=1))
    why = naze.shap(model, X[row : row + 1], background=X)
    np.testing.assert_allclose(why.values[0], brute_force(model, X[row : row + 1], X), atol=1e-9)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(2, 90), st.integers(0, 1000), st.booleans())
def test_each_output_of_a_wide_step_is_traced_to_its_own_inputs(width, seed, mixes):
    rng = np.random.default_rng(seed)
    X, order, pair = rng.normal(size=(200, width)), rng.permutation(width), rng.permutation(width)[:2]
    calls = []

    def step(rows):
        calls.append(len(rows))
        last = rows[:, pair[0]] * rows[:, pair[1]] if mixes else rows[:, pair[0]] == X[7, pair[0]]
        return np.column_stack([np.tanh(rows[:, order]), last])

    model = Model(make_pipeline(FunctionTransformer(step), LinearRegression()).fit(X, X[:, 0]), "raw")
    calls.clear()
    (rule,) = Trials(model, Table(X), Table(X[:20])).rules
    assert rule.sources(width) == [*order[:, None].tolist(), sorted(pair[: 1 + mixes])]
    assert mixes or len(calls) == 3


def test_any_two_columns_of_a_palette_meet_in_every_way():
    rows = palette.all_pairs(palette.SIZE)
    assert all(len(np.unique(rows[:, [j, 52]], axis=0)) == palette.SIZE**2 for j in range(52))


def test_gains_pass_a_library_step_without_rows_and_the_users_own_with_them():
    X, y = customers()
    model = boosted(ce.BinaryEncoder(cols=["city"]), encoding.OrdinalEncoder(), X=X, y=y)
    own = pd.Series(model[-1].feature_importances_, model[-1].feature_names_in_)
    shares = naze.impurity_importance(model).details["share"]
    assert shares[3] == pytest.approx(own.filter(regex=r"city_\d").sum())
    model = boosted(Cleaner(), X=X, y=y)
    with pytest.raises(naze.UnsupportedModelError, match="data="):
        naze.impurity_importance(model)
    shares = naze.impurity_importance(model, X).details["share"]
    assert shares[3] == pytest.approx(model[-1].feature_importances_[:2].sum())


@pytest.mark.parametrize("with_rows", [False, True])
def test_coefficients_undo_a_function_that_rescales(with_rows):
    X = table()
    step = FunctionTransformer(lambda rows: rows.assign(a=rows["a"] / 1000 + 3, c=np.abs(rows["c"])))
    model = make_pipeline(step, LinearRegression()).fit(X, 2 * X["a"] + X["b"] - X["c"].abs())
    found = naze.coefficients(model, X if with_rows else None)
    assert found.feature_names == ("a", "b", "FunctionTransformer(c)")
    np.testing.assert_allclose(found.values, [2, 1, -1], atol=1e-6)


@pytest.mark.parametrize("library", [ce, encoding])
def test_coefficients_name_the_levels_of_another_librarys_one_hot_encoder(library):
    X = customers()[0][["a", "city"]]
    model = make_pipeline(library.OneHotEncoder(), LinearRegression()).fit(X, X["a"] + 3 * (X["city"] == "q"))
    found = naze.coefficients(model)
    weights = dict(zip(found.feature_names, found.values, strict=True))
    assert (weights["a"], weights["city = q"] - weights["city = p"]) == pytest.approx((1, 3))


@pytest.mark.parametrize("n_background", [100, 3000])
@pytest.mark.parametrize("cells", [["b"], ["b", "city"]])
def test_a_rule_that_only_the_row_and_one_background_row_meet_together_is_found(n_background, cells):
    X, y = customers(n_background)
    row = X[:1].assign(c=0.123, city="p", a=0.5)
    X.loc[77, "city"] = "q"

    def step(rows):
        return rows.assign(a=rows["a"].mask((rows["c"] == 0.123) & (rows[cells] == X.loc[77, cells]).all(axis=1), 500))

    model = make_pipeline(FunctionTransformer(step), one_hot(), LinearRegression()).fit(X, y + X["a"])
    expected = brute_force(model, row, X)
    for why in (naze.shap(model, row, background=X), naze.Explainer(model, background=X)(row)):
        assert "tried_steps" not in why.diagnostics and why.method != "linear"
        np.testing.assert_allclose(why.values[0], expected, atol=1e-9)


@pytest.mark.parametrize("rule", ["one odd value", "an extreme"])
@pytest.mark.parametrize("in_a_vote", [False, True])
def test_sampled_values_hold_a_rare_rule_that_the_trial_found(rule, in_a_vote):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, 10)), columns=list("abcdefghij"))
    row, odd = X[:1].assign(c=5.0), X["b"][77] if rule == "one odd value" else X["b"].max()

    def step(rows):
        return rows.assign(a=rows["a"].mask((rows["c"] > 2.5) & (rows["b"] == odd), 500))

    model = make_pipeline(FunctionTransformer(step), LinearRegression())
    model = (VotingRegressor([("own", model), ("twin", model)]) if in_a_vote else model).fit(X, X.sum(axis=1))
    expected = (row - X.mean()).to_numpy()[0].copy()
    expected[:3] = brute_force(
        SimpleNamespace(predict=lambda rows: step(rows).sum(axis=1).to_numpy()),
        row[["a", "b", "c"]],
        X[["a", "b", "c"]],
    )
    why = naze.shap(model, row, background=X)
    assert why.method == "kernel" and (np.abs(why.values[0] - expected) <= 4 * why.std_error[0] + 1e-9).all()


def test_a_trial_that_fails_leaves_no_background_row_out(monkeypatch):
    X = table(3000)
    model = boosted(FunctionTransformer(lambda rows: rows.assign(ab=rows["a"] * rows["b"])), X=X, y=X.sum(axis=1))
    monkeypatch.setattr(Tried, "mixes_rarely", property(lambda _: 1 / 0))
    assert naze.shap(model, X[:1] + 2, background=X).diagnostics["background_sampled"] == len(X)


def test_a_step_that_always_mixes_leaves_the_background_to_a_sample():
    X = table(3000)
    model = boosted(FunctionTransformer(lambda rows: rows.assign(ab=rows["a"] * rows["b"])), X=X, y=X.sum(axis=1))
    assert naze.shap(model, X[:1] + 2, background=X).diagnostics["background_sampled"] < len(X)


def test_values_that_rest_on_a_trial_say_so():
    X, y = customers()
    why = naze.shap(boosted(Cleaner(), X=X, y=y), X[:2], background=X[:20])
    assert why.diagnostics["tried_steps"] == "Cleaner" and "tried, not proved" in repr(why)
    assert "tried" not in repr(naze.shap(boosted(one_hot(), X=X, y=y), X[:2], background=X[:20]))
