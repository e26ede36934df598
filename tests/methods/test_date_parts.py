"""The effect of a date's hour, weekday or month, against a model whose parts are known."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import naze
from naze.data.column import Column
from naze.data.dates import Dates

RNG = np.random.default_rng(0)
X = pd.DataFrame({"at": pd.Timestamp("2023-01-01") + pd.to_timedelta(RNG.integers(0, 10**6, 300), "min")})
X["size"] = RNG.normal(size=300)
FORMATS = {"hour": "%H", "weekday": "%u", "month": "%m"}
CURVES = {"hour": np.arange(24.0) ** 2, "weekday": 10.0 * (np.arange(7) >= 5), "month": np.sqrt(np.arange(1, 13))}


def demand(rows):
    rows = rows.to_pandas() if isinstance(rows, pl.DataFrame) else rows
    at = pd.to_datetime(rows["at"]).dt
    return (at.hour**2 + 10 * (at.day_of_week >= 5) + np.sqrt(at.month) + at.year).fillna(0) + rows["size"]


@pytest.mark.parametrize("part", CURVES)
@pytest.mark.parametrize("rows", [X, X.assign(at=X["at"].dt.tz_localize("Asia/Tokyo")), pl.from_pandas(X)])
def test_an_effect_is_that_of_the_part_alone(part, rows):
    expected = CURVES[part] - CURVES[part][0]
    for effect in (naze.partial_dependence(demand, rows, "at", part=part), naze.ale(demand, rows, "at", part=part)):
        np.testing.assert_allclose(effect.average - effect.average[0], expected, atol=1e-9)
        np.testing.assert_array_equal(effect.density, X.groupby(X["at"].dt.strftime(FORMATS[part])).size())
        assert f"the {part} of 'at'" in repr(effect)


def test_plain_dates_and_gaps(tmp_path):
    rows = X.assign(at=X["at"].dt.date.where(X.index >= 30))
    effect = naze.partial_dependence(demand, rows, "at", part="weekday", individual=True, centered=True)
    np.testing.assert_allclose(effect.average, 0.9 * CURVES["weekday"], atol=1e-9)
    assert not effect.individual[:30].any() and "30 rows lack a date" in repr(effect)
    effect.save(tmp_path / "e.npz")
    with naze.language("ja"):
        assert [tick.get_text() for tick in naze.load(tmp_path / "e.npz").plot().get_xticklabels()] == [
            *"月火水木金土日"
        ]
    why = naze.shap(demand, rows, background=rows[:5])
    dots = why["at"].plot(part="month").collections[0].get_offsets()[:, 0]
    assert sorted(dots.round())[:270] == sorted(X["at"].dt.month[30:] - 1)


@given(st.datetimes(pd.Timestamp("1950"), pd.Timestamp("2100")), st.sampled_from(list(CURVES)), st.integers(0, 23))
def test_a_move_changes_one_part_only(moment, part, code):
    code %= len(CURVES[part])
    (moved,) = Dates(Column(np.array([moment])), "at").moved(np.array([0]), part, np.array([code]))
    before, after = (
        {"hour": at.hour, "weekday": at.weekday(), "month": at.month - 1, "rest": (at.year, at.minute)}
        for at in (moment, moved)
    )
    assert after == before | {part: code}


@pytest.mark.parametrize(
    ("feature", "part", "said"), [("size", "hour", "no dates"), (None, "hour", "one column"), ("at", "day", "one of")]
)
def test_refusals(feature, part, said):
    with pytest.raises(naze.ArgumentError, match=said):
        naze.partial_dependence(demand, X, feature, part=part)
