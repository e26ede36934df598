"""The explorer in a browser, against pandas and the model's own predictions."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import naze
from naze.reporting import explorer

THRESHOLD = 0.7


@pytest.fixture(scope="module")
def path(customers, pipeline, tmp_path_factory):
    path = tmp_path_factory.mktemp("explorer") / "r.html"
    return naze.report(pipeline, *customers, path=path, target="left", threshold=THRESHOLD)


def chances(pipeline, X):
    return pd.Series(pipeline.predict_proba(X)[:, 0], X.index)


def found(page):
    return int(page.inner_text("#count").split()[-1].replace(",", ""))


def listed(page):
    return list(map(int, page.locator("#table tbody th").all_inner_texts()))


def test_filters_sorting_and_the_comparison(visit, path, customers, pipeline):
    X, y = customers
    chance = chances(pipeline, X)
    page = visit(path)
    assert np.allclose(chance[listed(page)], chance.nlargest(15))
    page.fill("#search", "tenure = 1")
    assert sorted(listed(page)) == X.index[X["tenure"] == 1].tolist()
    page.fill("#search", "")
    page.select_option("#column", label="monthly fee")
    page.select_option("#relation", "≤")
    page.fill("#number", "50.5")
    page.press("#number", "Enter")
    page.select_option("#column", label="plan")
    page.select_option("#level", "NA")
    page.click("#filter button")
    chosen = (X["monthly fee"] <= 50.5) & (X["plan"] == "NA")
    assert found(page) == chosen.sum()
    means = page.locator("#comparison tr", has_text="Chance of").locator("td").all_inner_texts()[1:]
    assert means == [f"{chance[chosen].mean():.1%}", f"{chance[~chosen].mean():.1%}"]
    page.select_option("#sort", label="tenure ↑")
    assert X.loc[listed(page), "tenure"].tolist() == X.loc[chosen, "tenure"].nsmallest(15).tolist()
    page.locator("#chips button").first.click()
    page.select_option("#wrong", label="wrong")
    assert found(page) == (((chance >= THRESHOLD) != (y == "left")) & (X["plan"] == "NA")).sum()


def test_a_row_by_keyboard_then_back_and_by_its_link(visit, path, customers, pipeline):
    X, _ = customers
    page = visit(path)
    page.fill("#search", "1007")
    page.focus("#sort-wrong")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    detail, link = page.inner_text("#detail"), page.url
    assert f"{chances(pipeline, X)[1007]:.1%}" in detail
    figures = [float(text.replace("−", "-")) for text in page.locator(".waterfall .figure").all_inner_texts()]
    why = naze.shap(pipeline, X.loc[[1007]], background=X, target="left")
    assert figures[1] == pytest.approx(max(why.values[0], key=abs), abs=1e-3)
    assert [sum(figures[:-1]), figures[-1]] == pytest.approx([-pipeline.decision_function(X)[7]] * 2, abs=0.01)
    page.keyboard.press("Escape")
    page.wait_for_function("() => !location.hash.includes('row=')")
    assert page.evaluate("document.activeElement.textContent") == "1007"
    page.goto("about:blank")
    page.go_back()
    assert page.input_value("#search") == "1007" and listed(page) == [1007]
    page.goto("about:blank")
    page.goto(link)
    assert page.inner_text("#detail") == detail


@pytest.mark.parametrize("decision", ["left", "stayed"])
def test_the_changes_shown_cross_the_threshold(visit, path, customers, pipeline, decision):
    page = visit(path)
    page.select_option("#decision", label=decision)
    row = customers[0].loc[listed(page)[:1]].copy()
    page.locator("#table tbody button").first.click()
    for move in page.locator("#moves li").all_inner_texts():
        name, value = re.fullmatch("(.*?): .* → (.*)", move).groups()
        row[name] = value if name in ("plan", "地域") else value == "True" if name == "paperless" else float(value)
    chance = chances(pipeline, row).item()
    assert (chance >= THRESHOLD) == (decision == "stayed")
    assert f"Chance of “left”: {chance:.1%}." in page.inner_text("#detail")


def test_without_scripts_and_in_print_the_summary_and_figures_remain(browser, path):
    for scripts, media in ((False, "screen"), (True, "print")):
        page = browser.new_page(java_script_enabled=scripts, viewport={"width": 1200, "height": 900})
        page.emulate_media(media=media)
        page.goto(path.as_uri())
        assert page.is_visible(".verdict") and page.is_visible("#drivers .bars") and not page.is_visible("#search")
        assert page.locator("#examples img:visible").count() >= 2
        page.close()


def test_past_its_limits_it_says_what_it_holds(visit, tmp_path, monkeypatch):
    monkeypatch.setattr(explorer, "MOST_ROWS", 300)
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)), columns=["a", "b"])
    model = LinearRegression().fit(X, X["a"] - X["b"])
    page = visit(naze.report(lambda rows: model.predict(rows), X, path=tmp_path / "r.html"))
    assert found(page) == 300
    page.select_option("#has", "reasons")
    assert found(page) == 200
    page.fill("#search", "nobody")
    assert re.fullmatch("No row matches.*300 of the 400 rows.*random 200 of them.", page.inner_text("#count"))


def test_the_search_takes_whole_categories_and_joined_conditions(visit, tmp_path):
    rng = np.random.default_rng(0)
    sex, net = rng.choice(["Male", "Female"], 120), rng.choice(["No", "TV and DSL", "<5"], 120)
    X = pd.DataFrame({"sex": sex, "<b>net</b>": net, "tenure": rng.integers(20, size=120)})
    page = visit(naze.report(lambda rows: 1.0 * rows["tenure"], X, path=tmp_path / "r.html"))
    between = X["tenure"].between(4, 9)
    for search, chosen in {
        "Male": sex == "Male",
        "fem": sex == "Female",
        "11": X.index == 11,
        "<5": net == "<5",
        "tenure > 3 and tenure < 10": between,
        "3 < tenure ≤ 9": between,
        "<b>net</b> = No": net == "No",
        "<b>net</b> = TV and DSL and sex != Male": (net == "TV and DSL") & (sex != "Male"),
    }.items():
        page.fill("#search", search)
        assert found(page) == chosen.sum(), search
    for search in ("tenur > 3", "e < 1", "tenure > three", "sex = Male or tenure > 3"):
        page.fill("#search", search)
        assert "not understood" in page.inner_text("#count")
