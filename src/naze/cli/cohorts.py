"""``--by``: each row's cohort as a batch passes, and the cohorts once all have."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from naze.data.column import Column
from naze.data.dates import PART_VALUES, Dates, Part, Period
from naze.data.spelling import fold_name
from naze.fileio.dates import DateReader
from naze.fileio.reader import Rows, TableFile
from naze.results.cohorts import Cohorts
from naze.results.running_totals import Summary
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.runtime.validation import check_choice, choices_of


@dataclass(frozen=True)
class By:
    """``column`` may name the form of its dates, as in ``joined=%d/%m/%Y``."""

    column: str
    every: Period | None
    part: Part | None

    def __post_init__(self) -> None:
        check_choice("--every", self.every, (None, *choices_of(Period)))
        check_choice("--part", self.part, (None, *choices_of(Part)))
        if self.every and self.part:
            raise ArgumentError("Give either --every, for periods one after another, or --part, for ones that recur.")

    @property
    def is_dated(self) -> bool:
        return bool(self.every or self.part)

    @property
    def name(self) -> str:
        return self.column.partition("=")[0] if self.is_dated else self.column

    def keys(self, file: TableFile, rows: Rows) -> Array:
        """For dates, texts that sort in the order of time."""
        if not self.is_dated:
            return np.asarray(rows.carried[self.name].to_numpy(object))
        column = self._dates(file, rows)
        if not column.is_date:  # this batch has none
            return np.full(len(column.cells), "", object)
        dates = Dates(column, self.name)
        if self.every:
            return np.asarray(dates.starts(self.every).dt.strftime("%Y-%m-%dT%H").to_numpy(object))
        assert self.part is not None
        return np.array([f"{code:02}" if code >= 0 else "" for code in dates.codes(self.part).tolist()], object)

    @cached_property
    def _read_dates(self) -> DateReader:
        return DateReader(self.column.partition("=")[2])

    def _dates(self, file: TableFile, rows: Rows) -> Column:
        for name, feature in rows.features.items():
            if fold_name(name) == fold_name(self.name) and feature.dtype.kind == "M":
                return Column(feature.reset_index(drop=True))
        with file.naming_bad_cell(self.name, rows.numbers, " For this column, write --by in place of --date."):
            return Column(self._read_dates(rows.cells(self.name)))

    def cohorts(self, summary: Summary) -> Cohorts:
        found = summary.cohorts(self.name)
        if not self.is_dated:
            return found
        labels = [self._label(key) if key == key else np.nan for key in found.labels]
        return replace(found, labels=np.array(labels, object), is_ordered=True, every=self.every, part=self.part)

    def records(self, summary: Summary) -> list[dict[str, Any]]:
        """For JSON: one for each cohort, and for each of several outputs."""
        cohorts = self.cohorts(summary)
        records = []
        for i, (label, text) in enumerate(zip(cohorts.labels, cohorts._texts(), strict=True)):
            for output in cohorts.output_names:
                one = cohorts.one_output(output)
                record = {"cohort": "" if label != label else text if self.every else label, "rows": int(one.counts[i])}
                if len(cohorts.output_names) > 1:
                    record["output"] = output
                for name, figures in (("mean", one.values), ("std_error", one.std_error)):
                    record[name] = dict(zip(one.feature_names, figures[i].tolist(), strict=True))
                records.append(record)
        return records

    def _label(self, key: str) -> object:
        return PART_VALUES[self.part].tolist()[int(key)] if self.part else pd.Timestamp(key)
