"""LightGBM's wrappers and its native booster alike."""

import re
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from naze.data.table import Table
from naze.models.booster import BoosterAdapter
from naze.runtime.errors import DataError
from naze.runtime.threads import allowed


class LightGBMAdapter(BoosterAdapter):
    binary_losses = ("binary", "cross_entropy ")
    multiclass_losses = ("multiclass",)
    logarithmic_losses = ("poisson", "gamma", "tweedie")
    score_losses = ("lambdarank", "rank_xendcg", "cross_entropy_lambda", "custom", "regression sqrt")

    def __init__(self, estimator: Any, threads: int) -> None:
        super().__init__(estimator, threads)
        self.booster = getattr(estimator, "booster_", estimator)
        self.header = self.booster.model_to_string(num_iteration=1)

    def setting(self, name: str) -> str | None:
        found = re.search(rf"^{name}(?:=(.*))?$", self.header.partition("\nTree=")[0], re.MULTILINE)
        return found and (found[1] or "")

    @cached_property
    def loss(self) -> str:
        return f"{self.setting('objective') or 'custom'} "

    @cached_property
    def raw_unit(self) -> str:
        steepness = re.search(r"sigmoid:(\S+)", self.loss)
        return "score" if (steepness and float(steepness[1]) != 1) or " sqrt" in self.loss else super().raw_unit

    @cached_property
    def divisor(self) -> int:
        """Forest mode averages its rounds, but leaves the raw score undivided."""
        if self.setting("average_output") is None:
            return 1
        return int(max(self.booster.best_iteration, 0) or self.booster.current_iteration())

    @cached_property
    def feature_names(self) -> list[str] | None:
        names = self.booster.feature_name()
        return None if names == [f"Column_{j}" for j in range(len(names))] else list(names)

    @cached_property
    def n_features(self) -> int | None:
        return int(self.booster.num_feature())

    @cached_property
    def classes(self) -> list[Any] | None:
        return self._classes(self.booster.num_model_per_iteration())

    def spelling(self, name: str) -> str:
        return name.replace(" ", "_")

    @cached_property
    def categories(self) -> dict[int, list[Any] | None]:
        """LightGBM lists the labels of each typed column, but not which columns those were."""
        stored = self.booster.pandas_categorical or []
        ranges = (self.setting("feature_infos") or "").split()
        declared = re.search(r"\[categorical_feature: ([\d,]+)]", self.header)
        columns = {j for j, span in enumerate(ranges) if span[0] != "[" and span != "none"}
        columns |= {int(j) for j in declared[1].split(",")} if declared else set()
        return dict(zip(sorted(columns), stored, strict=True)) if len(columns) == len(stored) else {}

    @property
    def has_unplaced_categories(self) -> bool:
        return len(self.categories) != len(self.booster.pandas_categorical or ())

    def labels(self, table: Table) -> dict[int, list[Any] | None]:
        stored = self.booster.pandas_categorical or []
        if not stored or not table.labelled:
            return {}
        if not self.has_unplaced_categories:
            return self.categories
        dtypes = table.to_pandas().dtypes
        columns = [j for j, dtype in enumerate(dtypes) if dtype.kind not in "biuf"]
        if len(columns) != len(stored):
            raise DataError(
                f"This LightGBM model was trained with {len(stored)} category columns, but the data has "
                f"{len(columns)}. Give those columns the category dtype, as in training."
            )
        return dict(zip(columns, stored, strict=True))

    def _predict(self, table: Table, raw: bool) -> Any:
        data = self._typed(table)
        if isinstance(data, pd.DataFrame) and self.booster.pandas_categorical is None:
            data = table.numbers(np.arange(table.width))
        return self.booster.predict(data, raw_score=raw, num_threads=allowed(self.threads))

    def raw(self, table: Table) -> Any:
        return self._predict(table, raw=True) / self.divisor

    def response(self, table: Table) -> Any:
        return self._predict(table, raw=False)
