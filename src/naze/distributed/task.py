"""What each worker does with a batch of rows, whatever the engine."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from naze.methods.shap.explainer import Explainer
from naze.results.reasons import flat, flat_columns
from naze.runtime.errors import ArgumentError, DataError
from naze.runtime.threads import limited
from naze.runtime.validation import listing


class Task:
    """Everything that can be refused is refused here, before a job starts."""

    def __init__(self, explainer: Explainer, columns: list[str], keep: list[str], prefix: str) -> None:
        if unnamed := [name for name in columns if not isinstance(name, str)]:
            raise DataError(f"The frame's columns must be named by strings, unlike {listing(unnamed)}. Rename them.")
        if explainer.interactions:
            raise ArgumentError("Interactions do not fit one column per feature. Make the Explainer without them.")
        if missing := [name for name in keep if name not in columns]:
            raise DataError(f"The frame has no column {listing(missing)} to keep. It has {listing(columns)}.")
        self.explainer, self.keep = explainer, keep
        self.inputs = explainer.columns_among(columns, besides=keep)
        self.columns = [prefix + name for name in self.new_columns(explainer, columns)]
        self.copies = len(explainer.output_names)
        if twice := {name.casefold() for name in keep} & {name.casefold() for name in self.columns}:
            raise ArgumentError(f"{listing(twice)} would be both kept and new. Pass prefix=, such as 'shap_'.")
        self.needed = list(dict.fromkeys([*keep, *self.inputs]))

    @staticmethod
    def new_columns(explainer: Explainer, given: list[str]) -> list[str]:
        return flat_columns(explainer.features_as_in(given), len(explainer.output_names) > 1, explainer.is_sampled)

    def __call__(self, rows: Any, cores: int, whole: Collection[str] = ()) -> tuple[Any, Any]:
        """The new columns for a pandas frame, and the row that each of their rows belongs to.

        The columns ``whole`` hold integers in the engine's own schema.
        """
        if not len(rows):
            texts = dict.fromkeys(self.columns[: self.copies > 1], object)
            return pd.DataFrame(columns=self.columns, dtype=float).astype(texts), np.zeros(0, int)
        with limited(cores):
            a = self.explainer(self.explainer.as_trained(rows[self.inputs], whole))
        return flat(a, self.explainer.is_sampled).set_axis(self.columns, axis=1), np.arange(len(rows)).repeat(
            self.copies
        )
