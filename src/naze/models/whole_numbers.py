"""Whole numbers for code that tells 2002 from 2002.0, as a step that makes text of them does.

pandas makes floats of a whole column for one missing cell, which would change the answer for every other row. Its own
type for such a column breaks much ordinary code, so only a column that is shown to need it gets it.
"""

import warnings
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pandas as pd

from naze.data.needs import narrowed
from naze.data.table import Table
from naze.runtime.arrays import Array
from naze.runtime.errors import NazeError

TRIED_ROWS = 256


class WholeNumbers:
    """``example`` shows how the model's columns are written: those named in ``whole`` as integers.

    ``predict`` takes a pandas frame as it is. It is called only once a column comes written in the other way.
    """

    def __init__(self, example: Table, whole: Collection[str], predict: Callable[[Any], Array]) -> None:
        self._example, self._predict = example, predict
        self._is_whole = [name in whole for name in example.names]
        self._matters: dict[int, bool] = {}

    def miswritten(self, frame: Any) -> list[int]:
        """The columns that hold floats for integers, or the reverse, where the model tells them apart."""
        if not isinstance(frame, pd.DataFrame) or frame.shape[1] != len(self._is_whole):
            return []
        kinds = zip(frame.dtypes, self._is_whole, strict=True)
        unlike = [j for j, (dtype, is_whole) in enumerate(kinds) if dtype.kind in ("f" if is_whole else "iu")]
        for j in unlike:
            if j not in self._matters:
                self._matters[j] = self._tells_apart(j)
        return [j for j in unlike if self._matters[j]]

    def restored(self, frame: Any) -> Any:
        """With those columns written as in the example, as far as that changes no value."""
        for j in self.miswritten(frame):
            frame = frame.copy(deep=False)
            column = frame.iloc[:, j]
            whole_type = pd.Int64Dtype() if column.hasnans else np.int64
            frame.isetitem(j, narrowed(column, whole_type if self._is_whole[j] else np.float64))
        return frame

    def _tells_apart(self, j: int) -> bool:
        rows = self._example.to_pandas()
        filled = rows[rows.iloc[:, j].notna()]
        rows = (complete if len(complete := filled.dropna()) else filled).iloc[:TRIED_ROWS].copy()
        for k in np.flatnonzero(self._is_whole).tolist():
            rows.isetitem(k, narrowed(rows.iloc[:, k], np.int64))
        other = rows.copy()
        other.isetitem(j, narrowed(rows.iloc[:, j], np.float64 if self._is_whole[j] else np.int64))
        if rows.empty or other.dtypes.equals(rows.dtypes):
            return False
        answer = self._answer(rows)
        if answer is None or _agree(self._answer(other), answer):
            return False
        return _agree(self._answer(rows), answer)  # or else the model is random

    def _answer(self, rows: Any) -> Array | None:
        try:
            with warnings.catch_warnings(action="ignore"):
                return self._predict(rows)
        except NazeError:
            return None


def _agree(found: Array | None, answer: Array) -> bool:
    return found is not None and np.allclose(found, answer, rtol=1e-6, atol=1e-6 * np.ptp(answer))
