"""Every figure of a table, measured as it is drawn."""

import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.path import Path
from matplotlib.transforms import Affine2D, Bbox
from sklearn.tree import DecisionTreeClassifier

import naze
from naze import plots
from naze.plots import lettering, style

RATIO = "直近十二か月間における一世帯あたりの平均支出比率（税込）"
PAYMENT = "お支払い方法の区分（契約時点）"
PAYMENTS = [
    "クレジットカード（リボルビング払い）",
    "クレジットカード（一括払い）",
    "コンビニエンスストア払込票",
    "口座振替（ゆうちょ銀行）",
]
PLACES = [f"{first}{second}県" for first in "青岩宮秋山" for second in "森手城田"]
INCOME = "household_income_before_tax_in_the_last_calendar_year"
START = pd.Timestamp("2023-01-01", tz="Asia/Tokyo")


def risk(X):
    days = ((pd.to_datetime(X["申込日時"]) - START) / pd.Timedelta(days=600)).fillna(0)
    by_place = X["県"].isin(PLACES[::2]) * (1 + 6 * X[RATIO])
    return np.asarray(days + 6 * X[RATIO] + (X[PAYMENT] == PAYMENTS[0]) + 0.4 * by_place + X[INCOME] / 2e7, float)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    n = 400
    X = pd.DataFrame({RATIO: rng.beta(2, 20, n), PAYMENT: rng.choice(PAYMENTS, n), "県": rng.choice(PLACES, n)})
    X[INCOME] = rng.uniform(1e6, 2e7, n)
    X["申込日時"] = START + pd.to_timedelta(rng.uniform(0, 600, n), "D")
    X.loc[5:12, "申込日時"] = pd.NaT
    return X, naze.shap(risk, X[:60], background=X[:5])


def written(draw, lang="en"):
    """Each line of text that reaches the page, with its outline; and the figure."""
    lines = []

    class Recorder(RendererAgg):
        def draw_text(self, gc, x, y, s, prop, angle, ismath=False, mtext=None):
            width, height, descent = self.get_text_width_height_descent(s.strip(), prop, ismath)
            box = Bbox.from_bounds(0, -descent, width, height).padded(-0.5).corners()[[0, 1, 3, 2, 0]]
            placed = Affine2D().rotate_deg(angle).translate(x, self.height - y)
            lines.append((s, Path(placed.transform(box), closed=True)))

    with naze.language(lang), style.detached():
        figure = np.ravel(draw())[0].figure
    FigureCanvasAgg(figure)
    figure.draw(Recorder(*figure.bbox.size.astype(int), figure.dpi))
    return [line for line in lines if line[0].strip()], figure


def faults(draw, lang):
    lines, figure = written(draw, lang)
    found = [f"{a!r} lies on {b!r}" for (a, p), (b, q) in combinations(lines, 2) if p.intersects_path(q)]
    page = figure.bbox.padded(2)
    found += [f"{s!r} is cut off" for s, path in lines if not all(page.contains(*point) for point in path.vertices)]
    found += [f"{s!r} is raw" for s, _ in lines if re.search(r"\.0*[1-9]\d{4}|\d:\d\d:\d\d", s)]
    return found + [f"axes of {ax.bbox.width:.0f} px" for ax in figure.axes if ax.bbox.width < 2 * figure.dpi]


FIGURES = {
    "waterfall": lambda X, why: why[0].plot(),
    "beeswarm": lambda X, why: why.plot(),
    "bar": lambda X, why: plots.bar(why),
    "heatmap": lambda X, why: plots.heatmap(why),
    "long categories": lambda X, why: plots.scatter(why, PAYMENT, color="申込日時"),
    "many categories": lambda X, why: plots.scatter(why, "県", color=RATIO),
    "dates": lambda X, why: plots.scatter(why, "申込日時", color=PAYMENT),
    "cohorts": lambda X, why: why.by(PAYMENT).plot(),
    "ranges": lambda X, why: why.by(RATIO, bins=3).plot(),
    "lime": lambda X, why: naze.lime(risk, X[:1], background=X, n_samples=300)[0].plot(),
    "effects": lambda X, why: naze.partial_dependence(risk, X[:40]).plot(),
    "surface": lambda X, why: naze.partial_dependence(risk, X[:20], ("申込日時", RATIO)).plot(),
    "pairs": lambda X, why: naze.friedman_h(risk, X[:15]).plot(max_features=6),
    "rules": lambda X, why: naze.surrogate(risk, X).plot(),
    "weak spots": lambda X, why: naze.weak_spots(risk, X, risk(X) + (X[PAYMENT] == PAYMENTS[0]) * 3).plot(),
    "drift": lambda X, why: naze.drift(risk, X[:15], X[X[PAYMENT] == PAYMENTS[0]][:15]).plot(),
    "changes": lambda X, why: naze.counterfactuals(risk, X[:1], background=X, target=(3.5, None)).plot(),
    "fairness": lambda X, why: naze.checks.fairness(risk, X[:200], protected=PAYMENT).plot(),
}


@pytest.mark.parametrize("lang", ["en", "ja"])
@pytest.mark.parametrize("kind", FIGURES)
def test_no_text_overlaps_or_is_cut_off_or_raw(table, kind, lang):
    assert faults(lambda: FIGURES[kind](*table), lang) == []


def test_the_measure_finds_an_overlap():
    def crowded():
        ax = style.axes(None, 3, 3)
        ax.set_xticks(range(len(PLACES)), PLACES, **style.text())
        return ax

    assert "'青森県' lies on '青手県'" in faults(crowded, "ja")


def test_a_dot_has_the_colour_of_its_value_on_the_bar(table):
    _, why = table
    _, figure = written(lambda: plots.scatter(why, RATIO, color=INCOME))
    (ax,) = figure.axes
    (bar,) = ax.child_axes
    dots = ax.collections[0]
    colours = {x: colour for (x, _), colour in zip(dots.get_offsets(), dots.get_facecolor(), strict=True)}
    assert len(bar.get_yticks()) == 5
    for tick, label in zip(bar.get_yticks(), bar.get_yticklabels(), strict=True):
        row = np.abs(why[INCOME].data.astype(float) - float(label.get_text())).argmin()
        shade = np.interp(tick, bar.get_ylim(), (0, 1))
        np.testing.assert_allclose(colours[why[RATIO].data[row]][:3], style.LOW_TO_HIGH(shade)[:3], atol=0.01)


@pytest.mark.parametrize(
    ("draw", "caption"),
    [
        (FIGURES["pairs"], "The strongest 6 of the 10 pairs measured"),
        (lambda X, why: plots.beeswarm(why, max_features=2), "The largest 2 of 5 features"),
        (lambda X, why: plots.heatmap(why, max_features=2), "The largest 2 of 5 features"),
    ],
)
def test_a_caption_says_what_is_left_out(table, draw, caption):
    assert caption in [line for line, _ in written(lambda: draw(*table))[0]]


def test_years_take_no_comma_and_classes_share_one_key_beside_the_curves():
    X = pd.DataFrame({"built": np.arange(1900, 2010), "rooms": np.arange(110) % 7})
    model = DecisionTreeClassifier(random_state=0).fit(X, np.array(["low", "mid", "top"])[(X.built - 1900) // 40])
    lines, figure = written(naze.partial_dependence(model, X).plot)
    assert "1950" in [line for line, _ in lines]
    (key,) = [ax.get_legend() for ax in figure.axes if ax.get_legend()]
    assert not any(key.get_window_extent().overlaps(ax.bbox) for ax in figure.axes)


def test_edges_are_short_but_stay_apart_and_a_code_stays_whole():
    assert lettering.conditions(["0.0780612 < x <= 0.25", "code = 250.0131"]) == [
        "0.0781 < x <= 0.25",
        "code = 250.0131",
    ]
    assert lettering.conditions(["1.00012 < x <= 1.00034"]) == ["1.0001 < x <= 1.0003"]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text("ab _-1.（）あ漢、", max_size=40))
def test_breaking_lines_loses_nothing(label):
    broken = lettering.wrapped(label, 1.5, most_lines=40)
    assert "…" in broken or "".join(broken.split()) == "".join(label.split())
    assert lettering.inches(broken) <= 1.5
