import json
from pathlib import Path

import pandas as pd
import pytest

import naze
from naze.data.mentions import Mentions

WORDS = {
    "tenure": {"name": "契約期間", "unit": "か月"},
    "plan": {"name": "料金プラン", "values": {"basic": "お手軽", "plus": "家族向け", "pro": "法人向け"}},
    "classes": {"stayed": "継続"},
}
TABLE = """column,name,unit,value,label
tenure,契約期間,か月,,
plan,料金プラン,,basic,お手軽
,,,plus,家族向け
plan,,,pro,法人向け
classes,,,stayed,継続
"""
TOML = """tenure = { name = "契約期間", unit = "か月" }
plan = { name = "料金プラン", values = { basic = "お手軽", plus = "家族向け", pro = "法人向け" } }
classes = { stayed = "継続" }
"""


@pytest.fixture
def files(run, customers, model_file):
    customers[0].to_csv("train.csv", index=False)
    customers[0][:12].assign(customer=[f"00{i}" for i in range(12)]).to_csv("new.csv", index=False)
    Path("words.csv").write_text(TABLE, "utf-8")
    return model_file, "new.csv", "--background", "train.csv", "--id", "customer", "--target", "stayed"


def test_every_format_gives_the_same_glossary(files):
    Path("words.json").write_text(json.dumps(WORDS), "utf-8-sig")
    Path("words.toml").write_text(TOML, "utf-8")
    Path("excel.csv").write_text(TABLE.replace(",", ";"), "cp932")
    pd.read_csv("words.csv").to_excel("words.xlsx", index=False)
    for path in ("words.json", "words.toml", "words.csv", "excel.csv", "words.xlsx"):
        assert naze.load_glossary(path) == naze.Glossary.of(WORDS)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("column,name\n", "has no entries"),
        ("feature,name\na,b\n", "needs 'column'"),
        ("column,name\na,b\na,c\n", "Row 3 .* says 'c' where an earlier one says 'b'"),
        ("column,value,label\na,1,\n", "Row 2 .* only one of a value and its label"),
    ],
)
def test_an_unclear_table_is_refused(tmp_path, table, message):
    (tmp_path / "words.csv").write_text(table)
    with pytest.raises(naze.FileError, match=message):
        naze.load_glossary(tmp_path / "words.csv")


def test_a_file_s_keys_match_numbers_but_codes_stay_apart():
    words = naze.Glossary.of({"old": {"values": {"1": "senior"}}, "zip": {"values": {"01": "north", "1": "south"}}})
    assert [words.value("old", cell) for cell in (1, 1.0, True, 2)] == ["senior", "senior", "senior", "2"]
    assert [words.value("zip", cell) for cell in ("01", "1", "001")] == ["north", "south", "001"]


def test_a_name_that_is_an_ordinary_word_leaves_the_sentence_alone():
    words = naze.Glossary.of({"rows": "Seats", "age": "Years"})
    sentence = "“{}” has too few rows for {} > 3 and net age > 3."
    assert Mentions(words).in_sentence(sentence.format("rows", "age")) == sentence.format("Seats", "Years")


def test_written_reasons_gain_words_and_still_join(run, files):
    run("explain", *files, "--reasons", 4, "--out", "plain.csv")
    done = run("explain", *files, "--reasons", 4, "--out", "worded.csv", "--glossary", "words.csv")
    assert "契約期間 (か月)" in done.out and "tenure" not in done.out
    plain, worded = (pd.read_csv(path, dtype=str) for path in ("plain.csv", "worded.csv"))
    pd.testing.assert_frame_equal(worded[plain.columns], plain)
    by_tenure = worded[worded.reason_1 == "tenure"]
    assert len(by_tenure) and (by_tenure.words_1 == "契約期間 = " + by_tenure.value_1 + " か月").all()
    assert set(worded.words_for) == {"継続"}


def test_written_changes_are_in_words_beside_the_data_s_own_values(run, files):
    plain, worded = (
        pd.DataFrame(json.loads(run("counterfactuals", *files, "--json", *more).out)["values"])
        for more in ([], ["--glossary", "words.csv"])
    )
    pd.testing.assert_frame_equal(worded.drop(columns="changes"), plain.drop(columns="changes"))
    assert plain.changes.str.contains("plan|tenure").any()
    assert not worded.changes.str.contains("plan|tenure|basic").any()


def test_a_column_that_the_file_lacks_is_refused_and_the_glossary_is_no_output(run, files):
    Path("typo.json").write_text('{"customer": "Number", "tenur": "Months"}')
    done = run("explain", *files, "--glossary", "typo.json")
    assert done.code == 2 and "'tenur', which the data lacks. Did you mean 'tenure'?" in done.err
    Path("twice.json").write_text('{"tenure": "Months", "TENURE": "Years"}')
    assert "spells one column in two ways" in run("explain", *files, "--glossary", "twice.json").err
    assert run("explain", *files, "--glossary", "words.csv", "--out", "words.csv").code
    assert Path("words.csv").read_text("utf-8") == TABLE
