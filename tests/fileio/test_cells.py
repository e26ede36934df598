"""A cell reaches the model as it did in training."""

from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from file_models import (
    assert_predicts,
    assert_refused,
    encoded,
    hour_of_joining,
    kind_as_text,
    month_of_joining,
    numbers,
    saved_booster,
    with_kinds,
)
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import StackingRegressor, VotingRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

WRAPPERS = {
    "bare": encoded,
    "target": lambda: TransformedTargetRegressor(encoded(), func=np.log, inverse_func=np.exp),
    "voting": lambda: VotingRegressor([("a", encoded()), ("b", encoded())]),
    "stacking": lambda: StackingRegressor([("a", encoded())], cv=2),
    "function": lambda: encoded(FunctionTransformer(pd.DataFrame.copy)),
}


def save(frame, name):
    writers = {
        "csv": lambda: frame.to_csv(name, index=False, na_rep="NA"),
        "xlsx": lambda: frame.to_excel(name, index=False),
        "parquet": lambda: frame.to_parquet(name),
        "jsonl": lambda: frame.to_json(name, orient="records", lines=True, date_format="iso"),
    }
    writers[name.partition(".")[2]]()


@pytest.fixture
def explain(run):
    def command(model, name, *options):
        joblib.dump(model, "m.pkl")
        return run("explain", "m.pkl", name, "--background", name, "--trust-pickle", "--out", "why.csv", *options)

    return command


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.parquet", "a.jsonl"])
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_categories_are_matched_behind_any_wrapper_in_any_format(explain, wrapper, name):
    X, y = with_kinds(["low", "high", np.nan])
    model = WRAPPERS[wrapper]().fit(X, y)
    save(X[:6].assign(kind=X["kind"].str.upper()), name)
    assert_predicts(explain(model, name), model.predict(X[:6]))


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_na_stays_a_label_if_it_was_one(explain, wrapper):
    X, y = with_kinds(["NA", "EU"])
    model = WRAPPERS[wrapper]().fit(X, y)
    save(X[:6], "a.csv")
    assert_predicts(explain(model, "a.csv"), model.predict(X[:6]))


@pytest.mark.parametrize("levels", [[20, 60], [True, False], [0.5, 2.0]])
def test_a_step_that_turns_numbers_into_text_gets_their_own_type(explain, levels):
    X, y = with_kinds(levels)
    model = encoded(FunctionTransformer(kind_as_text)).fit(X, y)
    save(X[:6], "a.csv")
    assert_predicts(explain(model, "a.csv"), model.predict(X[:6]))


def test_leading_zeros_go_where_training_dropped_them(explain):
    X, y = with_kinds([20, 120])
    model = encoded(FunctionTransformer(kind_as_text)).fit(X, y)
    save(X[:6].assign(kind=X["kind"].map("{:03}".format)), "a.csv")
    assert_predicts(explain(model, "a.csv"), model.predict(X[:6]))


@pytest.mark.parametrize("step", [[], [FunctionTransformer(kind_as_text)]])
def test_a_mostly_unseen_column_is_refused_unless_it_is_allowed(explain, step):
    X, y = with_kinds([20, 60])
    model = encoded(*step).fit(X, y)
    new = X[:3].assign(kind=[7, 8, 20])
    save(new, "a.csv")
    assert_refused(explain(model, "a.csv"), "never saw most of column 'kind'", "--allow-unseen")
    assert_predicts(explain(model, "a.csv", "--allow-unseen", "kind"), model.predict(new))


@pytest.mark.parametrize("levels", [["low", "high"], ["low", "mid", "high"], [" low", " mid", " high"]])
def test_catboost_labels_are_looked_up_among_its_hashes(explain, levels):
    X, y = with_kinds(levels)
    model = CatBoostRegressor(20, cat_features=["kind"], verbose=0, allow_writing_files=False).fit(X, y)
    for kinds in (X["kind"], X["kind"].where(X["kind"].str.startswith(" "), X["kind"] + "  ")):
        save(X.assign(kind=kinds), "a.csv")
        result = explain(model, "a.csv")
        assert_predicts(result, model.predict(X))
        assert "'kind'" not in result.err
    save(X.assign(kind=X["kind"].str.upper()), "a.csv")
    assert_refused(explain(model, "a.csv"), "never saw most of column 'kind'")


@pytest.mark.parametrize("cell", ["=A2", "#REF!"])
def test_a_broken_formula_is_no_text_unless_the_model_drops_its_column(explain, cell):
    X, y = with_kinds(["good phone", "bad phone"])
    X["note"] = "none"
    model = make_pipeline(make_column_transformer((CountVectorizer(), "kind")), Ridge()).fit(X, y)
    save(X[:2].assign(note=cell), "a.xlsx")
    assert_predicts(explain(model, "a.xlsx"), model.predict(X[:2]))
    save(X[:2].assign(kind=["good phone", cell]), "a.xlsx")
    assert_refused(explain(model, "a.xlsx"), "Row 3", cell, "'kind'")


@pytest.mark.parametrize(
    ("cell", "said"),
    [("19.0000%", "as 19 or as 0.19"), ("-２.５ ％", "as -2.5 or as -0.025"), ("¥4,461,037", "no currency sign")],
)
def test_a_number_with_a_sign_of_its_unit_is_refused_with_the_reason(explain, cell, said):
    X = pd.DataFrame({"rate": [0.1, 0.2, 0.4], "size": [1.5, 3.5, 2.5]})
    X.assign(rate=[0.1, cell, 0.4]).to_csv("a.csv", index=False)
    assert_refused(explain(Ridge().fit(X, [1, 2, 3]), "a.csv"), "Row 3", "'rate'", said, "plain numbers")


def test_dates(explain):
    X, y = with_kinds(["a", "b"])
    X["joined"] = pd.date_range("2024-01-02", periods=len(X), freq="17D")
    model = encoded(FunctionTransformer(month_of_joining)).fit(X, y + 3 * X["joined"].dt.month)
    expected = model.predict(X[:6])
    for name in ("a.xlsx", "a.parquet"):
        save(X[:6], name)
        assert_predicts(explain(model, name), expected)
    save(X[:6], "a.csv")
    assert_refused(explain(model, "a.csv"), "--date")
    assert_predicts(explain(model, "a.csv", "--date", "joined"), expected)
    X[:6].to_csv("a.csv", index=False, date_format="%d/%m/%Y")
    assert_refused(explain(model, "a.csv", "--date", "joined"), "Row 2", "02/01/2024")
    assert_predicts(explain(model, "a.csv", "--date", "joined=%d/%m/%Y"), expected)


@pytest.mark.parametrize("name", ["a.xlsx", "a.jsonl"])
def test_text_with_a_decimal_comma_leaves_typed_numbers_alone(run, name):
    model = saved_booster()
    save(pd.DataFrame({"width": [1.125, 1.375], "depth": ["0,5", 2]}), name)
    expected = model.predict(pd.DataFrame({"width": [1.125, 1.375], "depth": [0.5, 2]}))
    assert_predicts(run("explain", "m.json", name, "--out", "why.csv"), expected)


@pytest.mark.parametrize("name", ["a.xlsx", "a.jsonl"])
def test_text_with_a_decimal_comma_leaves_typed_labels_alone(run, name):
    saved_booster()
    table = numbers().assign(cost=lambda X: (X.sum(axis=1) + 1.001).round(3))
    table.to_csv("point.csv", index=False)
    save(table.assign(depth=[f"{depth:.2f}".replace(".", ",") for depth in table["depth"]]), name)
    options = ("--method", "permutation", "--label", "cost", "--json")
    point, typed = (run("importance", "m.json", each, *options) for each in ("point.csv", name))
    assert point.code == 0 and typed.out == point.out, typed.err


def test_labels_follow_the_decimal_mark_of_the_file(run):
    saved_booster()
    table = numbers().assign(cost=lambda X: (X.sum(axis=1) + 1.001).round(3))
    table.to_csv("point.csv", index=False)
    table.to_csv("comma.csv", index=False, sep=";", decimal=",")
    options = ("--method", "permutation", "--label", "cost", "--json")
    point, comma = (run("importance", "m.json", name, *options) for name in ("point.csv", "comma.csv"))
    assert point.code == 0 and comma.out == point.out


@pytest.mark.parametrize("encoding", ["cp932", "euc_jp"])
@pytest.mark.parametrize("levels", [["男性", "女性"], ["東京", "大阪"], ["法人", "個人"], ["良", "可", "不可"]])
def test_one_japanese_column_under_english_headers(explain, levels, encoding):
    X, y = with_kinds(levels)
    model = encoded().fit(X, y)
    Path("a.csv").write_bytes(X.to_csv(index=False).encode(encoding))
    result = explain(model, "a.csv")
    assert_predicts(result, model.predict(X))
    assert "--encoding" in result.err


@pytest.mark.parametrize("zone", ["Europe/Berlin", "UTC"])
def test_summer_time_reaches_the_model_in_the_zone_of_training(explain, zone):
    X, y = with_kinds(["a", "b"])
    moments = pd.Series(pd.date_range("2024-03-01", periods=len(X), freq="29h", tz="Europe/Berlin"))
    X["joined"] = moments.dt.tz_convert(zone)
    model = encoded(FunctionTransformer(hour_of_joining)).fit(X, y + 3 * X["joined"].dt.hour)
    X.assign(joined=moments).to_csv("a.csv", index=False)
    assert_refused(explain(model, "a.csv", "--date", "joined"), "Row 27", "+02:00", "@UTC")
    assert "time zone" in explain(model, "a.csv", "--date", "joined=@Berlin").err
    assert_predicts(explain(model, "a.csv", "--date", f"joined=@{zone}"), model.predict(X))
    X.assign(joined=X["joined"].dt.tz_localize(None)).to_csv("a.csv", index=False)
    assert_predicts(explain(model, "a.csv", "--date", f"joined=@{zone}"), model.predict(X))
