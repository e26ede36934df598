import dataclasses
import io

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier

import naze
from naze import plots

pytestmark = pytest.mark.filterwarnings("error")  # a missing glyph or a collapsed layout is a warning
FIGURES = [lambda a, **k: plots.waterfall(a[0], **k), plots.beeswarm, plots.bar, plots.scatter, plots.heatmap]


@pytest.fixture(scope="module")
def why(pipeline, customers):
    return naze.shap(pipeline, customers[0], background=customers[0])


def draw(plot, *args, **options):
    ax = Figure((9, 6), layout="constrained").subplots()
    assert plot(*args, ax=ax, **options) is ax
    ax.figure.savefig(io.BytesIO(), dpi=40)
    return ax, "\n".join(label.get_text() for label in ax.figure.findobj(Text))


@pytest.mark.parametrize("plot", FIGURES)
def test_unit_and_class_are_named_and_settings_left_alone(why, plot):
    before = dict(mpl.rcParams)
    _, words = draw(plot, dataclasses.replace(why, feature_names=tuple(f"$\\frac{{$ 料金{j}" for j in range(5))))
    assert "og-odds of “stayed”" in words and "$\\frac{$ 料金" in words
    assert dict(mpl.rcParams) == before


@pytest.mark.parametrize("plot", FIGURES)
@pytest.mark.parametrize("factor", [0, 1e-12, 1e15])
def test_any_magnitude(why, plot, factor):
    scaled = {name: getattr(why, name) * factor for name in ("values", "base_values", "prediction")}
    ax, _ = draw(plot, dataclasses.replace(why, scale="prediction", **scaled))
    axis = ax.yaxis if plot is plots.scatter else ax.xaxis
    ticks = [label.get_text() for label in axis.get_ticklabels()]
    assert len(set(ticks)) == len(ticks) > 1 and max(map(len, ticks)) < 14


def test_a_waterfall_runs_from_the_base_to_the_prediction(why, customers, pipeline):
    for row in (why[7], why[7, :2]):
        ax, words = draw(plots.waterfall, row, max_features=2)
        first, *_, last = ax.patches
        assert last.get_x() == pytest.approx(row.base_values)
        assert first.get_x() + first.get_width() == pytest.approx(row.prediction)
    assert f"plan = {customers[0]['plan'].iloc[7]}" in words
    assert f"probability {pipeline.predict_proba(customers[0])[7, 1]:.1%}" in words


def test_categories_dates_and_missing_values_are_readable(why):
    assert {"東京", "basic", "missing"} <= set(draw(plots.beeswarm, why)[1].split())
    assert {"missing", "札幌"} <= set(draw(plots.scatter, why, "monthly fee", color="地域")[1].split())
    data = why.data.copy()
    data[:, 0] = [np.nan, *pd.date_range("2020-01-01", periods=399, freq="W")]
    assert {"2024", "missing"} <= set(draw(plots.scatter, dataclasses.replace(why, data=data), "tenure")[1].split())


def test_several_classes_choose_one_and_say_which():
    data = load_iris()
    model = RandomForestClassifier(5, random_state=0).fit(data.data, data.target_names[data.target])
    a = naze.shap(model, data.data)
    assert "Probability of “virginica”" in draw(a[140].plot)[1]
    assert "“setosa”" in draw(plots.beeswarm, a, target="setosa")[1]
    assert "versicolor" in draw(a.plot)[1]
    assert "interaction" in draw(naze.shap_interactions(model, data.data).plot)[1]
    with pytest.raises(naze.ArgumentError, match="one row"):
        plots.waterfall(a)


def test_one_row_is_drawn_for_its_own_cluster_though_that_distance_is_the_lowest():
    rows = load_iris().data
    model = KMeans(3, n_init=1, random_state=0).fit(rows)
    a = naze.shap(model, rows[:1], background=rows[::10])
    assert draw(a[0].plot)[1] == draw(a[0].plot, target=a.output_names[model.predict(rows[:1])[0]])[1]


def test_a_distance_is_from_its_cluster():
    rows = load_iris().data
    a = naze.shap(KMeans(3, n_init=1, random_state=0).fit(rows), rows[:1], background=rows[::10])
    assert "istance from cluster 1" in draw(a[0].plot, target="cluster 1")[1]


def test_a_sample_is_declared(why):
    assert "of the 12,000 rows" in draw(naze.concat([why] * 30).plot)[1]
