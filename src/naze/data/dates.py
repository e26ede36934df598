"""Dates as people read them: periods such as March 2024, and recurring parts such as Mondays."""

import datetime
from typing import Any, Literal

import numpy as np
import pandas as pd

from naze.data.column import Column
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.runtime.language import tr
from naze.runtime.validation import check_choice, choices_of

type Part = Literal["hour", "weekday", "month"]
type Period = Literal["hour", "day", "week", "month", "quarter", "year"]

PART_VALUES: dict[Part, Array] = {
    "hour": np.arange(24),
    "weekday": np.array(["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"], object),
    "month": np.arange(1, 13),
}
_FREQUENCIES: dict[Period, str] = {"hour": "h", "day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}
MOST_PERIODS = 60


def part_name(name: str, part: str) -> str:
    """Such as ``joined (weekday)``."""
    return f"{name} ({tr(part)})"


def part_text(value: Any) -> str:
    """One of `PART_VALUES`, in the language in force."""
    return tr("missing") if value != value else tr(str(value))


def period_text(start: Any, every: str) -> str:
    """A period, given by its start. A week goes by its Monday."""
    if start != start:
        return tr("missing")
    if every == "quarter":
        return f"{start.year}Q{start.quarter}"
    return str(start.strftime({"hour": "%Y-%m-%d %H:00", "month": "%Y-%m", "year": "%Y"}.get(every, "%Y-%m-%d")))


def period_numbers(starts: Array, every: Period) -> Array:
    """Periods that follow each other have numbers that do."""
    return np.asarray(pd.DatetimeIndex(starts).to_period(_FREQUENCIES[every]).asi8)


class Dates:
    """A column of dates. ``times`` are those that a clock on the spot showed, with no time zone."""

    def __init__(self, column: Column, name: str) -> None:
        if not column.is_date:
            raise ArgumentError(f"{name!r} holds no dates. Convert it with pandas.to_datetime, or name another column.")
        self.name = name
        self._cells = column.cells
        if self._cells.dtype == object:  # plain dates, or moments in several zones
            local = self._cells.map(lambda cell: pd.Timestamp(cell).tz_localize(None), na_action="ignore")
            self.times = pd.to_datetime(local)
        else:
            self.times = self._cells.dt.tz_localize(None)

    @property
    def has_time_of_day(self) -> bool:
        known = self.times.dropna()
        return bool((known != known.dt.normalize()).any())

    def codes(self, part: Part) -> Array:
        """Each row's position among the part's values; -1 where it has no date."""
        check_choice("part", part, choices_of(Part))
        if part == "hour" and not self.has_time_of_day:
            raise ArgumentError(f"{self.name!r} holds no times of day, so it has no hours. Choose weekday or month.")
        numbers = self.times.dt.day_of_week if part == "weekday" else getattr(self.times.dt, part) - (part == "month")
        return np.asarray(numbers.fillna(-1).to_numpy(int))

    def parts(self, part: Part) -> Array:
        """Each row's hour, weekday or month; NaN where it has no date."""
        codes = self.codes(part)
        return np.asarray(np.array([*PART_VALUES[part].tolist(), np.nan], object)[codes])

    def starts(self, every: Period) -> Any:
        """A Series of the start of each row's period."""
        check_choice("every", every, choices_of(Period))
        return self.times.dt.to_period(_FREQUENCIES[every]).dt.start_time

    def fitting_period(self) -> Period:
        """The finest of which the dates span no more than a figure can show."""
        for every, frequency in _FREQUENCIES.items():
            span = self.times.max().to_period(frequency) - self.times.min().to_period(frequency)
            if span.n < MOST_PERIODS and (every != "hour" or self.has_time_of_day):
                return every
        return "year"

    def moved(self, rows: Array, part: Part, codes: Array) -> Array:
        """The cells of some rows with one part set to ``codes``. The other two parts and the year stay as they are."""
        times = self.times.iloc[rows].reset_index(drop=True)
        if part == "hour":
            moved = times + pd.to_timedelta(codes - times.dt.hour, "h")
        else:
            weekdays = codes if part == "weekday" else times.dt.day_of_week
            months = codes if part == "month" else times.dt.month - 1
            moved = times + pd.to_timedelta(_days_to(times, months, weekdays), "D")
        return self._as_cells(moved, rows)

    def _as_cells(self, times: Any, rows: Array) -> Array:
        if self._cells.dtype != object:
            is_summer = np.ones(len(times), bool)  # of the hour that a clock shows twice
            zoned = times.dt.tz_localize(self._cells.dt.tz, ambiguous=is_summer, nonexistent="shift_forward")
            return np.asarray(zoned.astype(object).where(zoned.notna(), np.nan).to_numpy())
        return np.fromiter(map(_like, times, self._cells.iloc[rows], strict=True), object, len(rows))


def _days_to(times: Any, months: Any, weekdays: Any) -> Any:
    """From each time to that weekday, in that month of its year (from 0), which is nearest to its day of the month."""
    days = times.dt.normalize()
    years = days.to_numpy().astype("datetime64[Y]")
    firsts = pd.Series(years + np.nan_to_num(months).astype("timedelta64[M]"))
    lengths = firsts.dt.days_in_month
    offsets = np.minimum(days.dt.day, lengths) - 1
    offsets += (weekdays - firsts.dt.day_of_week - offsets + 3) % 7 - 3
    offsets += 7 * (offsets < 0) - 7 * (offsets >= lengths)
    return (firsts - days).dt.days + offsets


def _like(time: Any, cell: Any) -> Any:
    if pd.isna(time):
        return np.nan
    return time.date() if type(cell) is datetime.date else time.replace(tzinfo=cell.tzinfo)
