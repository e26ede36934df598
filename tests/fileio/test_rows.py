"""Every row is read, counted as left out, or named in a refusal."""

from pathlib import Path

import openpyxl
import pandas as pd
import pytest
import skops.io
from file_models import assert_predicts, assert_refused, numbers, saved_booster
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

X = numbers()


@pytest.fixture
def model(run):
    return saved_booster()


@pytest.fixture
def explain(run, model):
    return lambda name, *options: run("explain", "m.json", name, "--out", "why.csv", *options)


def save_workbook(sheets, hidden=()):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        for row in [list(X), *rows]:
            sheet.append(list(row))
    book.save("a.xlsx")


@pytest.mark.parametrize("closing", ["ok", '"and" again', '5"'])
def test_a_stray_quote_is_named(explain, closing):
    notes = ["ok"] * len(X)
    notes[3], notes[20] = '"call back', closing
    lines = [f"{width},{depth},{note}\n" for (width, depth), note in zip(X.to_numpy(), notes, strict=True)]
    Path("a.csv").write_text("width,depth,note\n" + "".join(lines))
    assert_refused(explain("a.csv"), "Line 5", "quote")


def test_quoted_lines_and_long_cells_are_read(explain, model):
    X.assign(note=['Dear sir,\nthe "box", sadly,\nbroke', "word " * 30_000] * 20).to_csv("a.csv", index=False)
    assert_predicts(explain("a.csv"), model.predict(X))


def test_an_extra_cell_in_the_only_row_is_refused(explain):
    Path("a.csv").write_text("address,width,depth\nMill Lane,7,1.5,2.5\n")
    assert_refused(explain("a.csv"), "Row 2", "4 cells")


def test_rows_left_out_are_counted(explain, model):
    Path("a.csv").write_text("Shops\n" + X.to_csv(index=False) + ",\n,\n")
    result = explain("a.csv")
    assert_predicts(result, model.predict(X))
    assert "read 40 rows of a.csv, and left out 1 above the header and 2 empty" in result.err


@pytest.mark.parametrize(("name", "figures"), [("Total", X.mean()), ("Insgesamt", X.sum())])
def test_a_totals_row_is_known_by_its_name_or_its_sums(explain, name, figures):
    table = X.rename(index="shop {}".format)
    table.loc[name] = figures.round(2)
    table.to_csv("a.csv", index_label="id")
    assert_refused(explain("a.csv"), "Row 42", "total")
    assert not Path("why.csv").exists()


def test_a_company_called_total_is_a_case(explain, model):
    X.rename(index={3: "Total"}).to_csv("a.csv", index_label="id")
    assert_predicts(explain("a.csv", "--id", "id"), model.predict(X))


def test_a_grade_called_average_is_a_case(explain, model):
    X.assign(grade=["Good", "Average"] * 20).to_csv("a.csv", index=False)
    assert_predicts(explain("a.csv", "--by", "grade"), model.predict(X))


@pytest.mark.parametrize("text_first", [False, True])
def test_a_totals_row_among_texts(run, text_first):
    texts = ["good phone", "bad phone", "Total"]
    skops.io.dump(make_pipeline(CountVectorizer(), LogisticRegression()).fit(texts, [1, 0, 0]), "m.skops")
    table = pd.DataFrame({"id": ["a", "b", "c"], "review": texts}).iloc[:, :: -1 if text_first else 1]
    table.to_csv("a.csv", index=False)
    assert run("explain", "m.skops", "a.csv", "--id", "id", "--out", "why.csv").code == 0
    assert set(pd.read_csv("why.csv")["id"]) == {"a", "b", "c"}
    table.loc[3] = {"id": "Total", "review": "3"}
    table.to_csv("a.csv", index=False)
    assert_refused(run("explain", "m.skops", "a.csv", "--id", "id"), "Row 5", "total")


def test_sheets(explain, model):
    sheets = {"Old": X[:5].to_numpy(), "New": X[5:].to_numpy()}
    save_workbook(sheets, hidden=["Old"])
    assert_predicts(explain("a.xlsx"), model.predict(X[5:]))
    save_workbook(sheets)
    assert_refused(explain("a.xlsx"), "'Old', 'New'", "--sheet")
    assert_predicts(explain("a.xlsx", "--sheet", "Old"), model.predict(X[:5]))


@pytest.mark.parametrize("cell", ["=A2/2", "#REF!"])
def test_a_formula_without_a_value_is_not_missing(explain, cell):
    save_workbook({"Data": [[2, 1], [cell, 1]]})
    assert_refused(explain("a.xlsx"), "Row 3", cell, "'width'")


def test_a_cell_merged_over_rows_belongs_to_each(explain, model):
    save_workbook({"Data": X[:3].to_numpy()})
    book = openpyxl.load_workbook("a.xlsx")
    book["Data"].merge_cells("B2:B4")
    book.save("a.xlsx")
    assert_predicts(explain("a.xlsx"), model.predict(X[:3].assign(depth=X["depth"][0])))


def test_photos_of_a_folder(tmp_path):
    from naze import FileError
    from naze.fileio.photos import find_photos

    (tmp_path / ".cache").mkdir()
    for name in ("a.jpg", "b.jfif", "notes.doc", ".cache/a.jpg"):
        (tmp_path / name).touch()
    notes = []
    assert [path.name for path in find_photos(tmp_path, notes.append)] == ["a.jpg", "b.jfif"]
    assert "notes.doc" in notes[0]
    (tmp_path / "dogs").symlink_to(tmp_path / ".cache")
    find_photos(tmp_path, notes.append)
    assert "'dogs'" in notes[1]
    (tmp_path / "c.heic").touch()
    with pytest.raises(FileError, match=r"c\.heic"):
        find_photos(tmp_path, notes.append)


@pytest.mark.parametrize(
    ("names", "said"),
    [({5: "東京 計"}, "Row 7"), ({5: "East Total", 9: "West Total"}, "Row 7"), ({5: "Groupe Total"}, None)],
)
def test_a_groups_total_is_refused_and_a_company_is_not(explain, model, names, said):
    X.set_axis([names.get(i, f"shop {i}") for i in range(len(X))]).to_csv("a.csv", index_label="name")
    if said:
        assert_refused(explain("a.csv"), said, "total")
    else:
        assert_predicts(explain("a.csv"), model.predict(X))


def test_a_footnote_is_refused(explain):
    Path("a.csv").write_text(X.to_csv(index_label="name") + "Source: our own survey,,\n")
    assert_refused(explain("a.csv"), "Row 42", "note")
