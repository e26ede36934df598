"""What an answer promises, whatever search found it."""

import inspect
from contextlib import suppress
from functools import partial

import matplotlib as mpl
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
import xgboost
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, OneClassSVM
from sklearn.tree import DecisionTreeClassifier

import naze

RNG = np.random.default_rng(0)
NUMBERS = pd.DataFrame({"amount": RNG.uniform(0, 10_000, 500).round(2), "rate": RNG.normal(size=500)})
NUMBERS["kids"] = RNG.integers(0, 5, 500)
LABELS = (NUMBERS["amount"] / 3000 + NUMBERS["rate"] > 2).astype(int)


def black_box(model):
    return lambda rows: model.predict_proba(rows)


@pytest.mark.parametrize("wrap", [lambda model: model, black_box], ids=["trees", "black box"])
def test_answers_are_possible_rows_in_the_users_own_frame(customers, pipeline, wrap):
    X = customers[0]
    extra = {} if wrap is black_box else {"note": "keep me"}
    rows = X[:20].assign(**extra) if wrap is black_box else X[:20].assign(**extra).iloc[:, ::-1]
    kept = rows.copy()
    ways = naze.counterfactuals(wrap(pipeline), rows, background=X, fixed="地域", n_options=3)
    pd.testing.assert_frame_equal(rows, kept)
    before, after = rows.iloc[ways.source], ways.rows
    assert ways.found.mean() > 0.8 and (pipeline.predict(after[X.columns]) != pipeline.predict(before[X.columns])).all()
    assert after.dtypes.equals(rows.dtypes) and after.index.equals(before.index)
    differs = (after != before) & after.notna()
    assert (differs[list(ways.feature_names)] == ways.changed).all(axis=None) and (
        differs.sum(axis=1) == ways.n_changes
    ).all()
    assert not differs["地域"].any() and after["plan"].isin(X["plan"]).all() and after["tenure"].between(0, 71).all()
    fees = after["monthly fee"].dropna()
    assert (fees == fees.round(2)).all() and fees.between(X["monthly fee"].min(), X["monthly fee"].max()).all()
    for i in range(len(rows)):
        sets = [set(np.flatnonzero(ways.changed[k])) for k in ways.options_of(i)]
        assert not any(first <= later for n, first in enumerate(sets) for later in sets[n + 1 :])
    alone = naze.counterfactuals(wrap(pipeline), rows[7:8], background=X, fixed="地域", n_options=3, batch_size=50)
    pd.testing.assert_frame_equal(alone.rows, after[ways.source == 7])


@pytest.mark.parametrize("wrap", [lambda model: model, black_box], ids=["trees", "black box"])
def test_a_value_is_as_round_as_the_threshold_allows(wrap):
    train = pd.DataFrame({"amount": [5178.31, 5178.33, 5190.0, 5190.02]})
    above, between = (DecisionTreeClassifier().fit(train, labels) for labels in ([0, 1, 1, 1], [0, 1, 1, 0]))
    wish = {"data": {"amount": 1000}, "background": NUMBERS[["amount"]], "target": 1}
    assert naze.counterfactuals(wrap(above), **wish).rows["amount"].item() == 5200
    assert naze.counterfactuals(between, **wish).rows["amount"].item() == 5180


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("model", [GradientBoostingClassifier(n_estimators=10), LogisticRegression(), SVC()])
@pytest.mark.parametrize(
    "make",
    [pl.from_pandas, pa.Table.from_pandas, np.array, lambda frame: frame.convert_dtypes()],
    ids=lambda f: f.__name__,
)
def test_every_container_comes_back_with_the_same_answer(model, make):
    model.fit(NUMBERS, LABELS)
    expected = naze.counterfactuals(model, NUMBERS[:4], background=NUMBERS).rows
    rows = naze.counterfactuals(model, make(NUMBERS[:4]), background=make(NUMBERS)).rows
    assert type(rows) is type(make(NUMBERS)) and len(expected) == 4
    np.testing.assert_array_equal(np.asarray(rows, float), expected)
    assert str(getattr(rows, "schema", "")) == str(getattr(make(NUMBERS[:4]), "schema", ""))


def test_sparse_rows_and_tensors_come_back_as_such():
    counts = sparse.csr_matrix(RNG.poisson(0.7, (300, 4)).astype(np.float32))
    model = xgboost.XGBClassifier(n_estimators=5, n_jobs=1).fit(counts, counts[:, 0].toarray()[:, 0] > 0)
    ways = naze.counterfactuals(model, counts[:6], background=counts)
    assert ways.optimal.all() and sparse.issparse(ways.rows) and ways.rows.dtype == np.float32
    assert (model.predict(ways.rows) != model.predict(counts[:6])).all() and ways.changed[:, 0].all()
    torch.manual_seed(0)
    net, rows = torch.nn.Linear(3, 2), torch.randn(200, 3)
    ways = naze.counterfactuals(net, rows[:4], background=rows)
    assert ways.rows.dtype == torch.float32 and (net(ways.rows).argmax(1) != net(rows[:4]).argmax(1)).all()


def test_a_group_takes_its_values_from_one_real_row():
    model = GradientBoostingClassifier(n_estimators=10).fit(NUMBERS, LABELS)
    ways = naze.counterfactuals(model, NUMBERS[:5], background=NUMBERS, groups={"loan": ["amount", "rate"]})
    assert (
        ways.optimal.all() and (ways.n_changes == 1).all() and len(ways.rows.merge(NUMBERS, on=["amount", "rate"])) == 5
    )
    other = model.predict(NUMBERS) != model.predict(NUMBERS[:1])
    ranks = NUMBERS[["amount", "rate"]].rank() / len(NUMBERS)
    assert ways.distance[0] == pytest.approx((ranks - ranks.iloc[0]).abs().sum(axis=1)[other].min())


@pytest.mark.parametrize("drop_first", [False, True])
def test_the_dummies_of_one_category_stay_one_category(customers, drop_first):
    X = pd.get_dummies(customers[0].fillna(70), drop_first=drop_first)
    model = LogisticRegression(max_iter=1000).fit(X, customers[1])
    ways = naze.counterfactuals(model, X[:40], background=X, fixed=["tenure", "monthly fee", "地域"])
    assert ways.found.any() and ways.rows.filter(like="plan_").sum(axis=1).isin([1, 1 - drop_first]).all()
    assert ways.rows.dtypes.equals(X.dtypes)


def test_dates_and_ranked_categories_move_one_way():
    grades = pd.CategoricalDtype(["low", "mid", "high"], ordered=True)
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=300), "grade": ["mid", "low", "high"] * 100})
    X = X.astype({"grade": grades})

    def score(rows):
        return rows["day"].dt.month + 20 * (rows["grade"] != "mid")

    ways = naze.counterfactuals(score, X[:1], background=X, target=(6, None), directions={"grade": "up"}, n_options=2)
    assert {ways.describe(0), ways.describe(1)} == {"grade: mid → high", "day: 2024-01-01 → 2024-06-01"}
    assert ways.rows.dtypes.equals(X.dtypes)
    wish = {"background": X, "target": (6, None), "fixed": "grade"}
    assert not naze.counterfactuals(score, X[:1], limits={"day": (None, "2024-05-31")}, **wish).found[0]


def test_the_models_own_rule_decides_even_where_its_scores_say_otherwise():
    class Cautious(LogisticRegression):
        def predict(self, rows):
            return super().predict(rows) * (np.asarray(rows["kids"]) < 2)

    model = Cautious().fit(NUMBERS, LABELS)
    ways = naze.counterfactuals(model, NUMBERS[:10], background=NUMBERS, target=1)
    assert ways.method == "search" and (ways.found | ways.already).all() and model.predict(ways.rows).all()


def test_a_probability_a_class_for_each_row_and_a_cluster():
    model = GradientBoostingClassifier(n_estimators=30).fit(NUMBERS, LABELS)
    ways = naze.counterfactuals(model, NUMBERS[:8], background=NUMBERS, target=1, threshold=0.9)
    assert ways.optimal.all() and (ways.already == (model.predict_proba(NUMBERS[:8])[:, 1] >= 0.9)).all()
    np.testing.assert_allclose(ways.prediction, model.predict_proba(ways.rows)[:, 1])
    assert ways.prediction.min() >= 0.9
    clusters = KMeans(3, random_state=0).fit(NUMBERS)
    wanted = (clusters.predict(NUMBERS[:4]) + 1) % 3
    assert (
        clusters.predict(naze.counterfactuals(clusters, NUMBERS[:4], background=NUMBERS, target=wanted).rows) == wanted
    ).all()


def test_flat_outputs_are_crossed_by_rows_of_the_background():
    rows = RNG.integers(0, 2, (600, 8))
    ways = naze.counterfactuals(lambda rows: rows[:, :5].all(1), np.zeros((1, 8), int), background=rows, target=(1, 1))
    assert ways.rows.tolist() == [[1, 1, 1, 1, 1, 0, 0, 0]]
    limited = naze.counterfactuals(
        lambda rows: rows[:, :5].all(1), 0 * rows[:1], background=rows, target=(1, 1), max_changes=4
    )
    assert not limited.found[0] and not limited.optimal[0] and limited.rows.shape == (0, 8)


def test_typicality_and_survival_tell_a_sound_answer_from_a_frail_one():
    line = np.linspace(0, 1, 400).round(3)
    X = pd.DataFrame({"a": line, "b": (line + RNG.normal(0, 0.01, 400)).round(3), "c": RNG.choice(["x", "y"], 400)})
    row = X[X["c"] == "x"][20:21]
    ways = naze.counterfactuals(
        lambda rows: rows["a"] + (rows["c"] == "y"), row, background=X, target=(0.8, None), n_options=2
    )
    assert ways.changed.tolist() == [[True, False, False], [False, False, True]]
    assert ways.typicality[0] == 0 < ways.typicality[1] and 0.4 < ways.survival[0] < 0.7 and ways.survival[1] == 1


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"background": None}, "needs reference rows"),
        ({"target": "gone"}, "one of the model's classes"),
        ({"target": (0.5, None)}, "pass threshold="),
        ({"threshold": 0.5}, "Name that class"),
        ({"fixed": ["tenur"]}, "Did you mean 'tenure'"),
        ({"fixed": range(5)}, "Leave some out"),
        ({"fixed": 2.5}, "fixed must list"),
        ({"limits": {"tenure": (100, None)}}, "values from 0 to 71"),
        ({"limits": {"tenure": ("a", None)}}, "cannot limit"),
        ({"limits": {"tenure": [1.5]}}, "List values among"),
        ({"limits": {"tenure": 3}}, "tuple"),
        ({"limits": {"plan": ["gold"]}}, "'gold'"),
        ({"directions": {"plan": "up"}}, "no order"),
        ({"directions": {"tenure": "more"}}, "'up', 'down'"),
        ({"costs": {"tenure": 0}}, "above 0"),
        ({"costs": ["tenure"]}, "must be a dict"),
        ({"n_options": 0}, "n_options"),
        ({"budget": -1}, "budget"),
    ],
)
def test_a_bad_argument_is_named(customers, pipeline, options, said):
    with pytest.raises(naze.ArgumentError, match=said):
        naze.counterfactuals(pipeline, customers[0][:1], **{"background": customers[0]} | options)


def test_a_regressor_needs_a_range():
    call = partial(naze.counterfactuals, lambda rows: rows["rate"], NUMBERS[:1], background=NUMBERS)
    for target in (None, 3, (2, 1), (None, None)):
        with pytest.raises(naze.ArgumentError, match="must be a range"):
            call(target=target)


@pytest.fixture(scope="module")
def ways(customers, pipeline):
    X = customers[0]
    return naze.counterfactuals(
        pipeline, X[:14], background=X, target="stayed", n_options=2, limits={"tenure": (0, 30)}, max_changes=1
    )


@pytest.mark.parametrize("lang", ["en", "ja"])
def test_a_result_is_saved_shown_and_drawn(ways, lang, tmp_path):
    ways.save(tmp_path / "ways.npz")
    loaded = naze.load(tmp_path / "ways.npz")
    frame = ways.to_frame()
    pd.testing.assert_frame_equal(loaded.to_frame(), frame)
    pd.testing.assert_frame_equal(loaded.rows, ways.rows, check_dtype=False)
    assert set(frame["status"]) == {"found", "already", "impossible"} and frame.index.unique().tolist() == [
        *range(1000, 1014)
    ]
    assert frame["changes"].dropna().tolist() == [ways.describe(k) for k in range(len(ways.source))]
    with naze.language(lang):
        assert (
            repr(loaded) == repr(ways) and ways.describe(0) in repr(ways) and ("Proven" in repr(ways)) == (lang == "en")
        )
        assert ways.describe(0) in ways._repr_html_()
        for row in (None, ways.source[0], int(np.argmin(ways.found))):
            loaded.plot(row=row).figure.canvas.draw()


def test_the_users_text_stays_text():
    X = pd.DataFrame({"<b>$x^$": ["<script>", "$\\no$"] * 10})
    ways = naze.counterfactuals(lambda rows: rows.iloc[:, 0] != "<script>", X[:1], background=X, target=(1, None))
    assert "&lt;script&gt;" in ways._repr_html_() and "<script>" not in ways._repr_html_()
    with mpl.rc_context():
        ways.plot().figure.canvas.draw()


def test_reasons_carry_what_would_change_them(ways, customers, pipeline):
    X = customers[0]
    why = naze.shap(pipeline, X[:14][::-2], background=X, target="left")
    reasons = why.reasons(2, ways=ways)
    frame = ways.to_frame()
    for label, reason in reasons.iterrows():
        options = frame.loc[[label], "changes"].dropna().tolist()
        fitting = [text for text in options if text.startswith(reason["feature"])] or options or [pd.NA]
        assert reason["what_would_change_it"] is fitting[0] or reason["what_would_change_it"] == fitting[0]
    assert reasons["what_would_change_it"].notna().any()
    with pytest.raises(naze.ArgumentError, match="other rows"):
        naze.shap(pipeline, X[:14].assign(tenure=1), background=X).reasons(ways=ways)


@pytest.mark.parametrize(("dtype", "own"), [(np.float32, 0.3), (np.float64, 1234567.25)])
def test_a_number_is_shown_as_it_was_written(dtype, own):
    rows = np.array([[own], [0], [0.1], [0.2]], dtype)
    ways = naze.counterfactuals(lambda rows: rows[:, 0], rows[:1], background=rows, target=(None, 0.105))
    assert ways.describe(0) == f"x0: {own:,} → 0.1" and ways.rows.dtype == dtype


def test_a_detector_is_turned_either_way():
    model = make_pipeline(StandardScaler(), OneClassSVM(nu=0.4)).fit(NUMBERS)
    ways = naze.counterfactuals(model, NUMBERS[:10], background=NUMBERS)
    assert (model.predict(ways.rows) == -model.predict(NUMBERS[:10])).all() and set(ways.target) == {
        "inlier",
        "outlier",
    }


@pytest.mark.parametrize("value", [None, "False", -1, ["zz"], [["zz"]]])
def test_an_option_of_the_wrong_type_is_taken_or_refused_with_no_raw_exception(value):
    given = {"model": LogisticRegression().fit(NUMBERS, LABELS), "data": NUMBERS[:1], "background": NUMBERS[:40]}
    for option in inspect.signature(naze.counterfactuals).parameters:
        with suppress(naze.NazeError):
            assert len(naze.counterfactuals(**given | {option: value}).to_frame()) == 1


@pytest.mark.parametrize("last", [LogisticRegression(), DecisionTreeClassifier(max_depth=3, random_state=0)])
def test_a_column_that_the_pipeline_drops_may_be_absent(last):
    steps = make_column_transformer((StandardScaler(), ["amount", "rate"]))
    model = make_pipeline(steps, last).fit(NUMBERS[["kids", "amount", "rate"]], LABELS)
    kept = NUMBERS.drop(columns="kids")
    full = naze.counterfactuals(model, NUMBERS[:5], background=NUMBERS)
    without = naze.counterfactuals(model, kept[:5], background=kept)
    pd.testing.assert_frame_equal(without.rows, full.rows[kept.columns])
    assert without.optimal.all()
