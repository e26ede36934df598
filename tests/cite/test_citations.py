"""The result's table, file and figure, and the command that makes them."""

import json
import sys

import pandas as pd
import pytest
from command import run  # noqa: F401

import naze

CHAT = """
def chat(prompt):
    said = {"nine": "We open at <b>nine</b>.", "五百円": "料金は五百円です。"}
    return " ".join([*(said[word] for word in said if word in prompt), "Goodbye!"])
"""
NOTES = {"<i>hours": "Open at nine.<script>x</script>", "pets": "Dogs cost $2 or $3.", "料金": "入場は五百円。"}


@pytest.fixture(scope="module")
def cited():
    exec(CHAT, names := {})
    return naze.cite(names["chat"], "Tell me.", sources=NOTES)


def test_it_is_saved_drawn_and_put_into_japanese(cited, tmp_path):
    cited.save(tmp_path / "cited.npz")
    loaded = naze.load(tmp_path / "cited.npz")
    pd.testing.assert_frame_equal(loaded.to_frame(), cited.to_frame())
    assert repr(loaded) == repr(cited) and loaded.to_html() == cited.to_html()
    assert cited.to_frame().query("cited")[["sentence", "source"]].values.tolist() == [[0, "<i>hours"], [1, "料金"]]
    with naze.language("ja"):
        ax = loaded.plot()
        assert "どの出典にも" in repr(loaded) and "どの出典にも" in loaded._repr_html_()
    ax.figure.canvas.draw()
    assert [bar.get_width() for bar in ax.patches] == [1, 1, 1, 1, 0]


def test_the_command(run, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.delitem(sys.modules, "hosted", raising=False)
    (tmp_path / "hosted.py").write_text(CHAT, "utf-8")
    (tmp_path / "notes.txt").write_text("\n".join([*NOTES.values(), "営業時間のご案内です。"]), "cp932")
    command = ["cite", "hosted:chat", "Tell me.", "--sources", "notes.txt", "--cache", "kept.json"]
    done = run(*command, "--out", "a.html", "--plot", "a.png")
    assert done.code == 0 and "[3] 入場は五百円。" in done.out and "Rests on no source" in done.out
    assert "naze-cite" in (tmp_path / "a.html").read_text("utf-8") and (tmp_path / "a.png").exists()
    assert "from the cache" in run(*command).out and "from the cache" not in done.out
    rows = json.loads(run(*command, "--json", "--out", "a.csv").out)["values"]
    assert [row["source"] for row in rows if row["cited"]] == ["1", "3"] and len(pd.read_csv("a.csv")) == 12
    monkeypatch.setattr(sys.modules["hosted"], "chat", lambda prompt: 1 / 0)
    for wrong in (["Why?", "--sources", "absent.txt"], [], ["Why?", "--out", "a.doc"], ["Why not?"]):
        failed = run("cite", "hosted:chat", *wrong)
        assert failed.code in (1, 2) and failed.err.startswith("naze: ") and "--date" not in failed.err
