"""What is written can be joined to the input, and read alone."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from file_models import numbers, saved_booster
from pyarrow import parquet

from naze.runtime.files import atomic


def written_ids(result, out):
    if out == "--json":
        return [row["id"] for row in json.loads(result.out)["values"]]
    if out.endswith(".csv"):
        return [cell or None for cell in pd.read_csv(out, dtype=str, keep_default_na=False)["id"]]
    if out.endswith(".xlsx"):
        return [cell.value for cell in openpyxl.load_workbook(out).active["A"][1:]]
    return parquet.read_table(out)["id"].to_pylist()


@pytest.mark.parametrize("out", ["why.csv", "why.xlsx", "why.parquet", "why", "--json"])
@pytest.mark.parametrize("ids", [[2**53 + 1, None, 2**62 + 1], ["+8190123", "007", None]])
@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl"])
def test_ids_come_out_as_they_went_in(run, name, ids, out):
    saved_booster()
    table = pa.table({"id": ids, **numbers(3).to_dict("list")})
    parquet.write_table(table, "a.parquet")
    Path("a.jsonl").write_text("\n".join(map(json.dumps, table.to_pylist())))
    result = run("explain", "m.json", name, "--id", "id", *([out] if out == "--json" else ["--out", out]))
    assert list(map(str, written_ids(result, out))) == list(map(str, ids))


def test_a_reasons_file_gives_the_decision_its_probability_and_the_unit(run, model_file, customers, pipeline):
    X = customers[0]
    X.to_csv("a.csv", index=False)
    assert run("explain", model_file, "a.csv", "--reasons", 2, "--out", "why.xlsx").code == 0
    written = pd.read_excel("why.xlsx")
    assert written["decision"].tolist() == pipeline.predict(X).tolist()
    np.testing.assert_allclose(written["decision_probability"], pipeline.predict_proba(X).max(1))
    assert set(written["unit"]) == {"log-odds"} and set(written["reasons_for"]) == {pipeline.classes_[1]}
    sheet = openpyxl.load_workbook("why.xlsx").active
    assert sheet.freeze_panes == "A2" and sheet.auto_filter.ref == sheet.dimensions
    assert sheet.column_dimensions["B"].width > len("decision_probability")
    header, *rows = sheet.values
    reason = header.index("reason_1")
    assert {type(row[reason + 1]) for row in rows if row[reason] == "tenure"} <= {int, float}


def test_an_output_inside_the_input_folder_is_refused(run):
    saved_booster()
    Path("data").mkdir()
    numbers().to_parquet("data/a.parquet")
    assert "inside one" in run("explain", "m.json", "data", "--out", "data/why.parquet").err


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGTERM")
def test_no_draft_outlives_a_run(run):
    Path("slow.py").write_text("import time\ndef predict(X):\n    open('started', 'w')\n    time.sleep(99)\n")
    numbers().to_csv("a.csv", index=False)
    arguments = ["explain", "slow:predict", "a.csv", "--background", "a.csv", "--out", "why.csv"]
    with subprocess.Popen([sys.executable, "-m", "naze.cli", *arguments]) as process:
        while process.poll() is None and not Path("started").exists():
            time.sleep(0.05)
        process.terminate()
    assert Path("started").exists() and not list(Path().glob("*why.csv"))
    abandoned = Path(".0123abcd.why.csv")
    abandoned.touch()
    os.utime(abandoned, (0, 0))
    saved_booster()
    assert run("explain", "m.json", "a.csv", "--out", "why.csv").code == 0 and not abandoned.exists()


@pytest.mark.skipif(sys.platform == "win32", reason="processes are not looked for there")
def test_the_next_run_removes_the_draft_of_a_killed_one_and_not_of_a_running_one(tmp_path):
    code = "from naze.runtime.files import atomic\nwith atomic('a.csv') as draft:\n    draft.touch(); print(); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", code], cwd=tmp_path, **pipes) as process:
        process.stdout.readline()
        with atomic(tmp_path / "a.csv") as draft:
            draft.touch()
        assert len(list(tmp_path.iterdir())) == 2
        process.kill()
    with atomic(tmp_path / "a.csv") as draft:
        draft.touch()
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]
