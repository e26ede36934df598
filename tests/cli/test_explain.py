import gzip
import pickle
import subprocess
import sys
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost
from samples import model_of_missing_cells
from sklearn.datasets import load_iris
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import naze


def test_the_installed_command_writes_what_the_api_gives(model_file, customers, pipeline, tmp_path):
    X, y = customers
    X.assign(outcome=y).to_csv(tmp_path / "rows.csv")
    command = [Path(sys.executable).with_name("naze"), "explain", model_file, "rows.csv", "--background", "rows.csv"]
    subprocess.run([*command, "--out", "why.csv"], cwd=tmp_path, check=True)
    written, expected = pd.read_csv(tmp_path / "why.csv"), naze.shap(pipeline, X, background=X)
    assert list(written) == [*X, "base_value", "prediction"]
    np.testing.assert_allclose(written, np.c_[expected.values, expected.base_values, expected.prediction], atol=1e-12)


def csv(X, **options):
    return X.to_csv(index=False, **options)


SAVED_AS = {
    "bom.csv": lambda X: csv(X, lineterminator="\r\n").encode("utf-8-sig"),
    "sjis.csv": lambda X: csv(X).encode("cp932"),
    "unicode.txt": lambda X: csv(X, sep="\t").encode("utf-16"),
    "european.csv": lambda X: csv(X, sep=";", decimal=",").encode(),
    "packed.csv.gz": lambda X: gzip.compress(csv(X).encode()),
    "titled.csv": lambda X: f"Customers, March\n\nA1,A2,A3,A4,A5\n{csv(X)}\n,,,,\n  \n".encode(),
    "spaced.csv": lambda X: csv(X.rename(columns=str.upper), na_rep="?").replace(",", ", ").encode(),
    "trailing.csv": lambda X: (
        csv(X.iloc[:, ::-1].assign(note='a, "b"\nc'), lineterminator="\r\n").replace("\r\n", ",\n").encode()
    ),
    "rows.jsonl": lambda X: X.to_json(orient="records", lines=True).encode(),
    "rows.parquet": lambda X: X.to_parquet(),
    "rows.xlsx": lambda X: X.to_excel("rows.xlsx", startrow=2) or Path("rows.xlsx").read_bytes(),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_a_file_as_users_save_it_gives_the_same_values(run, model_file, customers, pipeline, name):
    X = customers[0][:40]
    Path(name).write_bytes(SAVED_AS[name](X))
    assert run("explain", model_file, name, "--out", "why.npz").code == 0
    result = naze.load("why.npz")
    assert result.feature_names == tuple(X)
    np.testing.assert_allclose(result.values, naze.shap(pipeline, X).values, atol=1e-12)


def test_codes_stay_what_the_model_was_trained_on(run):
    X = pd.DataFrame({"=code": ["007", "7", "NA", np.nan], "n": [20, 7, 20, 7]})
    skops.io.dump(make_pipeline(OneHotEncoder(), DecisionTreeRegressor()).fit(X, [1, 2, 3, 4]), "m.skops")
    Path("rows.csv").write_text("=code,n\n007,020\n7,7.0\nNA,20\n,7\n")
    run("explain", "m.skops", "rows.csv", "--out", "why.csv")
    written = pd.read_csv("why.csv")
    assert written["prediction"].tolist() == [1, 2, 3, 4]
    assert written.columns[0] == "'=code"


@pytest.mark.parametrize("name", ["x.json", "x.ubj", "lightgbm.txt", "c.cbm", "c.json"])
def test_native_model_files(run, customers, name):
    X, y = customers[0].astype({"plan": "category"}).drop(columns="地域"), customers[1] == "left"
    if name.startswith("x"):
        model = xgboost.XGBClassifier(enable_categorical=True, early_stopping_rounds=5)
        model.fit(X[:200], y[:200], eval_set=[(X[200:], y[200:])], verbose=False).save_model(name)
    elif name.startswith("l"):
        (model := lightgbm.LGBMClassifier(verbose=-1).fit(X, y)).booster_.save_model(name)
    else:
        model = catboost.CatBoostClassifier(20, cat_features=["plan"], verbose=0, allow_writing_files=False).fit(X, y)
        model.save_model(name, format=name[2:])
    Path("rows.csv").write_text(csv(X).replace(",", ", "))
    assert run("explain", name, "rows.csv", "--out", "why.parquet").code == 0
    np.testing.assert_allclose(pd.read_parquet("why.parquet")[list(X)], naze.shap(model, X).values, atol=1e-9)


def test_several_classes_get_a_row_each_and_a_target_picks_one(run):
    X = np.arange(12.0).reshape(6, 2)
    Path("m.pkl").write_bytes(pickle.dumps(DecisionTreeClassifier().fit(X, [5, 5, 7, 7, 0, 0])))
    np.savetxt("rows.csv", X, delimiter=",")
    refused = run("explain", "m.pkl", "rows.csv")
    assert refused.code == 1 and "--trust-pickle" in refused.err
    run("explain", "m.pkl", "rows.csv", "--trust-pickle", "--out", "why.csv")
    assert pd.read_csv("why.csv").query("row == 2 and prediction == 1")["output"].tolist() == [7]
    run("explain", "m.pkl", "rows.csv", "--trust-pickle", "--out", "why.csv", "--target", "0")
    assert pd.read_csv("why.csv")["prediction"].tolist() == [0, 0, 0, 0, 1, 1]


def test_a_skops_file_that_names_foreign_code_needs_trust(tmp_path):
    skops.io.dump(FunctionTransformer(np.load), tmp_path / "m.skops")
    with pytest.raises(naze.FileError, match=r"numpy\.load"):
        naze.load_model(tmp_path / "m.skops")


HEADER = "tenure,plan,monthly fee,地域,paperless\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            HEADER + "3,pro,20.5,東京,true\n\n3,pro,twenty,東京,true\n",
            "Row 4 of rows.csv has 'twenty' in column 'monthly fee'",
        ),
        (HEADER + "3,gold,20,東京,true\n", "Row 2 of rows.csv has 'gold' in column 'plan', an unknown category"),
        (HEADER + '3,pro,"1,234",東京,true\n', "--decimal"),
        (HEADER + "3,pro,20,東京,true\n" * 2 + "3,pro,20,5,東京,true\n", "Row 4 of rows.csv has 6 cells"),
        (HEADER, "no rows"),
        ("", "is empty"),
        ("tenure,plan\n3,pro\n", "lacks columns that the model needs: 'monthly fee'"),
        ("plan," + HEADER + "pro,3,pro,20,東京,true\n", "duplicate columns"),
    ],
)
def test_bad_data_is_one_line_and_leaves_no_output(run, model_file, content, message):
    Path("rows.csv").write_text(content, "utf-8")
    result = run("explain", model_file, "rows.csv", "--out", "why.csv")
    assert result.code == 1 and message in result.err and result.err.count("\n") == 1
    assert [path.name for path in Path().iterdir()] == ["rows.csv"]


def test_bad_paths(run, model_file):
    Path("rows.csv").write_text(HEADER, "utf-8")
    Path("cut.txt").write_text("tree\nversion=v4\n")
    assert "one of the inputs" in run("explain", model_file, "rows.csv", "--out", "./rows.csv").err
    assert "must end in" in run("explain", model_file, "rows.csv", "--out", "why.doc").err
    assert "does not exist" in run("explain", "none.json", "rows.csv").err
    assert "damaged" in run("explain", "cut.txt", "rows.csv").err


@pytest.mark.parametrize("missing", [np.nan, None])
def test_missing_strings_and_booleans_of_a_parquet_file_are_those_of_training(missing, run):
    model, X = model_of_missing_cells(missing)
    skops.io.dump(model, "model.skops")
    X.to_parquet("rows.parquet")
    assert run("explain", "model.skops", "rows.parquet", "--out", "why.csv").code == 0
    np.testing.assert_allclose(pd.read_csv("why.csv")["prediction"], model.predict(X), atol=1e-9)


def test_reasons_for_one_of_three_classes_are_those_of_the_library(run):
    X, y = load_iris(return_X_y=True, as_frame=True)
    model = GradientBoostingClassifier(n_estimators=5).fit(X, y)
    skops.io.dump(model, "model.skops")
    X.to_csv("rows.csv", index=False)
    assert run("explain", "model.skops", "rows.csv", "--reasons", 1, "--target", 2, "--out", "why.csv").code == 0
    written = pd.read_csv("why.csv")
    expected = naze.shap(model, X).reasons(1, target=2)
    assert (written["reasons_for"] == 2).all() and list(written["decision"]) == list(model.predict(X))
    assert list(written["reason_1"].dropna()) == list(expected["feature"])


def test_a_refusal_ends_the_process_after_its_exit_handlers(tmp_path):
    """It does not wait for Python's shutdown, in which a thread of Arrow's could hang. An endless one stands in."""
    (tmp_path / "mine.py").write_text(
        "import atexit, time\n"
        "atexit.register(print, 'cleaned up')\n"
        "class Endless:\n"
        "    def __del__(self, sleep=time.sleep):\n"
        "        sleep(600)\n"
        "kept = Endless()\n"
        "def model(rows):\n"
        "    return rows.sum(axis=1)\n"
    )
    command = [sys.executable, "-m", "naze.cli", "explain", "mine:model", "absent.csv"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 2 and "needs reference" in done.stderr and "cleaned up" in done.stdout
