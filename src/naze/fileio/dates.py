"""Cells as dates."""

import datetime
import re
import unicodedata
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import pandas as pd

from naze.fileio.cells import BadCell, convert_each, is_missing, spelled
from naze.fileio.sheet import Cells
from naze.runtime.errors import ArgumentError

_YEAR_FIRST = re.compile(r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?((?:[T ].*)?)")


class DateReader:
    """Reads every batch of one column alike. ``form`` is what follows the column's name in ``--date``."""

    def __init__(self, form: str) -> None:
        self.layout, _, zone = form.partition("@")
        if zone and zone not in available_timezones():
            raise ArgumentError(f"--date names the time zone {zone!r}, which is unknown. Write it as Asia/Tokyo.")
        self.zone = ZoneInfo(zone) if zone else None
        self._first: Any = None

    def __call__(self, cells: Cells) -> Any:
        return pd.to_datetime(pd.Series(convert_each(cells, self._moment)))

    def _moment(self, cell: Any) -> Any:
        moment = _to_date(cell, self.layout)
        if moment is pd.NaT:
            return moment
        if self.zone is not None:
            return self._in_zone(moment)
        if self._first is None:
            self._first = moment
        if moment.utcoffset() != self._first.utcoffset():
            raise BadCell(
                "whose offset from UTC is not that of the first date, so its hour depends on the time zone of "
                "training. Name that, as in --date COLUMN=@UTC or --date COLUMN=@Europe/Berlin"
            )
        return moment

    def _in_zone(self, moment: Any) -> Any:
        if moment.tzinfo is not None:
            return moment.tz_convert(self.zone)
        local = moment.tz_localize(self.zone, ambiguous="NaT", nonexistent="NaT")
        if local is pd.NaT:
            raise BadCell(f"which the clocks of {self.zone} show twice or never. Write its offset from UTC too")
        return local


def _to_date(cell: Any, layout: str) -> Any:
    """With no ``layout``, only a date that starts with its year is taken, since 01/02/2024 may be either."""
    if is_missing(cell):
        return pd.NaT
    if isinstance(cell, datetime.date):
        return pd.Timestamp(cell)
    text = unicodedata.normalize("NFKC", spelled(cell)).strip()
    year_first = _YEAR_FIRST.fullmatch(text)
    try:
        if layout:
            return pd.Timestamp(datetime.datetime.strptime(text, layout))
        if year_first:
            return pd.Timestamp(year_first.expand(r"\1-\2-\3\4"))
    except ValueError:
        pass
    expected = f"no date of the form {layout}" if layout else "no date that starts with its year"
    raise BadCell(f"which is {expected}. Correct it, or give the form, as in --date COLUMN=%d/%m/%Y")
