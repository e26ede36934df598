"""Cohorts and periods are the means that pandas gives, whatever names them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

import naze


@pytest.fixture(scope="module")
def why(pipeline, customers):
    return naze.shap(pipeline, customers[0], background=customers[0])


@pytest.fixture(scope="module")
def dates(customers):
    hours = np.random.default_rng(0).integers(0, 24 * 700, len(customers[0]))
    return pd.Series(pd.Timestamp("2023-01-01") + pd.to_timedelta(hours, "h"), customers[0].index, name="joined")


def assert_groups_as(cohorts, why, keys):
    grouped = why.to_frame().groupby(keys, dropna=False, observed=True)
    np.testing.assert_allclose(cohorts.values, grouped.mean(), atol=1e-12)
    np.testing.assert_allclose(cohorts.std_error, grouped.sem(), atol=1e-12)
    np.testing.assert_array_equal(cohorts.counts, grouped.size())


def test_keys_come_by_name_by_index_or_by_position(why, customers):
    plan = customers[0]["plan"]
    for keys in ("plan", plan, plan[::-1], plan.to_numpy(), plan.tolist(), pl.Series(plan.tolist()), plan.to_frame()):
        assert_groups_as(why.by(keys), why, plan)
    cohorts = why.by(plan)
    assert list(cohorts.labels) == ["NA", "basic", "plus", "pro"]
    np.testing.assert_allclose(cohorts.values.sum(1) + why.base_values[0], cohorts.prediction)
    assert cohorts.to_frame().loc[("basic", "tenure"), "mean_abs"] == pytest.approx(
        np.abs(why[plan == "basic"]["tenure"].values).mean()
    )
    assert_groups_as(why.by(["plan", "地域"]), why, [plan, customers[0]["地域"]])


@given(st.lists(st.sampled_from(["a", "b", "c", None]), min_size=12, max_size=12))
def test_every_row_is_in_one_cohort(why, keys):
    assert_groups_as(why[:12].by(keys), why[:12], pd.Series(keys, why.row_labels()[:12]))


def test_many_numbers_are_cut_into_ranges_and_gaps_come_last(why, customers):
    fee = customers[0]["monthly fee"]
    cohorts = why.by("monthly fee", bins=4)
    assert_groups_as(cohorts, why, pd.qcut(fee, 4))
    assert cohorts.labels[0].startswith(f"{fee.min():g} – ") and np.isnan(cohorts.labels[-1])
    assert len(why.by(fee)) == 6 and len(why.by(fee.round().astype("category"))) == fee.round().nunique() + 1


def test_dates_give_periods_or_recurring_parts(why, dates):
    assert why.by(dates).every == "month"
    assert_groups_as(why.by(dates, every="quarter"), why, dates.dt.to_period("Q"))
    assert_groups_as(why.by(dates.dt.to_period("Q")), why, dates.dt.to_period("Q"))
    assert_groups_as(why.by(dates.dt.date, part="weekday"), why, dates.dt.day_of_week)
    local = dates.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    assert_groups_as(why.by(local, part="hour"), why, local.dt.hour)


@pytest.mark.parametrize("lang", ["en", "ja"])
def test_every_kind_saves_prints_and_draws(why, dates, lang, tmp_path):
    gaps = dates.where(dates.dt.day > 2)
    markup = np.where(dates.dt.day > 9, "<b>$x$", "_y")
    kinds = why.by(gaps), why.by(gaps, part="weekday"), why.by(gaps, part="hour"), why.by("tenure"), why.by(markup)
    for cohorts in (*kinds, why.by(gaps.dt.to_period("M")), why[0].by("plan")):
        cohorts.save(tmp_path / "c.npz")
        loaded = naze.load(tmp_path / "c.npz")
        pd.testing.assert_frame_equal(loaded.to_frame(), cohorts.to_frame())
        with naze.language(lang):
            assert repr(loaded) == repr(cohorts) and "<b>$" not in loaded._repr_html_()
            loaded.plot().figure.canvas.draw()


def test_a_line_over_time_holds_the_means(why, dates):
    cohorts = why.by(dates, every="quarter")
    np.testing.assert_allclose(cohorts.plot(features=["plan"]).lines[0].get_ydata(), cohorts.values[:, 1])


def test_several_classes_keep_their_axis():
    X = np.random.default_rng(0).normal(size=(60, 2))
    why = naze.shap(LogisticRegression().fit(X, np.digitize(X[:, 0], [-0.5, 0.5])), X, background=X)
    cohorts = why.by(X[:, 1] > 0)
    np.testing.assert_allclose(cohorts.one_output(2).values[1], why.values[X[:, 1] > 0, :, 2].mean(0))
    assert cohorts.to_frame().shape == (12, 4) and "class" in repr(cohorts)


@pytest.mark.parametrize(
    ("keys", "options", "said"),
    [
        ("pln", {}, "Did you mean 'plan'"),
        ([1, 2], {}, "2 entries for 400 rows"),
        (pd.Series(np.arange(400)), {}, "index of keys"),
        ("plan", {"every": "month"}, "holds no dates"),
        ("plan", {"bins": 3}, "holds no numbers"),
        (pd.date_range("2024", periods=400), {"part": "hour"}, "no times of day"),
        (pd.date_range("2024", periods=400), {"every": "M"}, "every must be one of"),
    ],
)
def test_refusals(why, keys, options, said):
    with pytest.raises(naze.NazeError, match=said):
        why.by(keys, **options)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("asked", [{"every": "month"}, {"part": "month"}, {}])
def test_lines_and_bands_break_at_empty_periods_and_are_whole(why, asked):
    months = np.r_[12, np.resize([1, 2, 3, 6, 9, 10, 11], len(why) - 1)]
    days = pd.DatetimeIndex([f"2024-{month:02}-05" for month in months])
    with naze.language("ja"):
        cohorts = why.by(days if asked else days.to_period("M"), **asked)
        ax = cohorts.plot(max_features=1)
    ax.figure.canvas.draw()
    assert np.flatnonzero(np.isnan(ax.lines[0].get_ydata())).tolist() == [3, 5]
    bands = [path.vertices for path in ax.collections[0].get_paths()]
    assert [len(set(band[:, 0])) for band in bands] == [3, 1, 3]
    low, high = ax.get_ylim()
    assert all(low < band[:, 1].min() and band[:, 1].max() < high for band in bands)
    assert not any(letter.isascii() and letter.isalpha() for tick in ax.get_xticklabels() for letter in tick.get_text())
