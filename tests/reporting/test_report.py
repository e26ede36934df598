import ast
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from networks import cnn, to_tensor
from PIL import Image
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC

import naze
from naze.runtime.language import catalogue

MARKUP = '<img src=x onerror="alert(1)"></script>'


def test_a_table_report_keeps_markup_as_text(visit, customers, pipeline, tmp_path):
    from sklearn.base import clone

    X, y = customers[0].rename(columns={"tenure": MARKUP}).replace({"plan": {"basic": MARKUP}}), customers[1]
    page = visit(naze.report(clone(pipeline).fit(X, y), X, y, path=tmp_path / "r.html", title=MARKUP))
    assert page.title() == MARKUP and MARKUP in page.inner_text(".summary") and not page.locator("img[src=x]").count()
    assert "individual records from the data" in page.inner_text("header")
    assert "this data itself (400 rows)" in page.inner_text(".summary") and "Seed 0" in page.inner_text("footer")
    page.fill("#search", "１３９９")
    assert page.locator("#table tbody th").all_inner_texts() == ["1399"]
    page.fill("#search", f"plan = {MARKUP}")
    page.locator("#table tbody button").first.click()
    assert MARKUP in page.inner_text("#detail") and not page.locator("img[src=x]").count()


def english(page):
    page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
    return set(re.findall(r"\b(?:the|of|and|is|are|with|rows)\b", page.inner_text("body")))


def test_a_japanese_report_without_rows(visit, customers, pipeline, tmp_path):
    path = naze.report(
        pipeline,
        *customers,
        path=tmp_path / "r.html",
        lang="ja",
        include_rows=False,
        protected="地域",
        ids=["secret"] * 400,
    )
    page = visit(path)
    assert "保護対象の列「地域」" in page.inner_text("main") and not english(page)
    assert "secret" not in path.read_text() and not page.locator("table:not(.grid)").count()


def test_a_report_compares_groups_on_all_rows_and_names_no_single_person(visit, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, 2)), columns=["a", "b"])
    origin = pd.Series(np.where(X["a"] + rng.normal(size=600) > 0, MARKUP, "south"), name="origin")
    origin[0] = "secret"
    path = naze.report(
        lambda rows: 1.0 * (rows["a"] > 0), X, path=tmp_path / "r.html", protected=origin, include_rows=False
    )
    page = visit(path)
    rates = (X["a"] > 0).groupby(origin).mean()
    shown = page.inner_text("#groups details[open] .grid")
    assert all(each in shown for each in (MARKUP, f"{rates[MARKUP]:.1%}", f"{rates['south']:.1%}", "too small"))
    assert "under four fifths" in page.inner_text(".summary") and "secret" not in path.read_text()


def test_an_image_report_shows_errors_first(visit, tmp_path):
    rng, net = np.random.default_rng(0), naze.Network(cnn(), to_tensor, labels=["a", "b", "c", MARKUP])
    paths = [tmp_path / f"{i}.png" for i in range(4)]
    for path in paths:
        Image.fromarray(rng.integers(0, 255, (30, 40, 3), np.uint8)).save(path)
    y = naze.saliency(net, paths).target.tolist()
    y[2] = "a" if y[2] != "a" else "b"
    page = visit(naze.report(net, paths, y, path=tmp_path / "r.html", lang="ja"))
    assert page.locator(".caption").first.inner_text().startswith("誤り 2.png") and not english(page)
    page.select_option("#wrong", "0")
    assert page.locator("article:visible").count() == 3
    page.select_option("#wrong", "1")
    page.locator("article:visible button").press("Enter")
    assert page.locator("#enlarged img").bounding_box()["width"] > 600
    page.keyboard.press("Escape")
    page.go_back()
    assert page.locator("article:visible").count() == 3


def test_a_text_report(visit, tmp_path):
    texts = pd.Series([f"{word} thing {i} {MARKUP}" for i in range(10) for word in ("good", "bad")])
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(texts, [1, 0] * 10)
    page = visit(naze.report(model, texts, [1, 0] * 10, path=tmp_path / "r.html"))
    page.fill("#search", "BAD thing")
    assert (
        page.locator("article:visible").count() == 10 and MARKUP in page.locator("article:visible").first.inner_text()
    )


@pytest.mark.parametrize("model", [SVC(), LinearRegression()])
def test_other_models_and_too_few_rows(model, tmp_path):
    X = np.random.default_rng(0).normal(size=(80, 3))
    model.fit(X, y := np.digitize(X[:, 0], [-0.5, 0.5]))
    with pytest.raises(naze.DataError, match="too few"):
        naze.report(model, X[:9], path=tmp_path / "r.html")
    assert not list(tmp_path.iterdir())
    assert "<span>“x0” has" in naze.report(model, X[:9], y[:9], background=X, path=tmp_path / "r.html").read_text()


def test_the_catalogue_matches_the_code():
    root, japanese = Path(naze.__file__).parent, catalogue("ja")
    nodes = [node for path in root.rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))]
    calls = [node.args[0] for node in nodes if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "tr"]
    templates = "".join(path.read_text() for path in root.glob("*/web/*.html"))
    in_page = set(re.findall(r'tr\("(.*?)"\)', templates))
    assert {node.value for node in calls if isinstance(node, ast.Constant)} | in_page <= set(japanese)
    assert set(japanese) - in_page - {node.value for node in nodes if isinstance(node, ast.Constant)} <= {"accuracy"}
    for source, translation in japanese.items():
        assert sorted(re.findall(r"\{.*?}", source)) == sorted(re.findall(r"\{.*?}", translation))


def test_a_report_without_rows_names_nobody(tmp_path, monkeypatch):
    from matplotlib.text import Text

    drawn, set_text = [], Text.set_text
    monkeypatch.setattr(Text, "set_text", lambda self, text: drawn.append(str(text)) or set_text(self, text))
    X = pd.DataFrame({"who": [f"person {i}" for i in range(60)], "team": ["red", "blue"] * 30})
    model = make_pipeline(OneHotEncoder(), LinearRegression()).fit(X, np.arange(60.0) ** 3)
    page = naze.report(model, X, path=tmp_path / "r.html", include_rows=False).read_text()
    assert "“who” looks like an identifier" in page and "red" in drawn
    assert not re.search(r"person \d", page + " ".join(drawn))


def test_a_report_speaks_the_language_of_the_block_around_it(tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)), columns=["a", "b"])
    with naze.language("ja"):
        path = naze.report(LinearRegression().fit(X, X["a"]), X, path=tmp_path / "report.html")
    assert len(re.findall("[ぁ-ん]", path.read_text("utf-8"))) > 50


@pytest.mark.parametrize("kind", ["two classes", "three classes", "a quantity"])
def test_a_japanese_report_is_in_the_users_words(visit, kind, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"amt": rng.integers(100, size=200), "sts": rng.choice(["A11", "A14"], 200)})
    score = X["amt"] + 40 * (X["sts"] == "A14") + rng.normal(0, 9, 200)
    y = {"two classes": 1 * (score > 70), "three classes": score // 50 % 3, "a quantity": score}[kind].rename("tgt")
    encode = make_column_transformer((OneHotEncoder(), ["sts"]), remainder="passthrough")
    model = make_pipeline(encode, LinearRegression() if kind == "a quantity" else LogisticRegression(max_iter=999))
    glossary = {
        "amt": {"name": "金額", "unit": "円"},
        "sts": {"name": "口座", "values": {"A11": "赤字", "A14": "なし"}},
        "tgt": "結末",
    }
    options = {"glossary": glossary, "lang": "ja", "protected": "sts", "background": X[:99]}
    page = visit(naze.report(model.fit(X, y), X, y, path=tmp_path / "r.html", **options))
    page.fill("#search", "口座 = 赤字")
    assert str((X["sts"] == "A11").sum()) in page.inner_text("#count")
    page.locator("#table tbody button").first.click()
    assert "口座 = 赤字" in page.inner_text("#detail") and "「結末」" in page.inner_text("#says-predicts")
    assert not english(page)
    assert not re.findall(r"\b(?:amt|sts|tgt|A11|A14)\b", page.inner_text("body"), re.ASCII)
