"""Adapters for XGBoost, LightGBM and CatBoost: their wrappers and their native boosters alike."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from naze.data.table import Table
from naze.models.adapter import Adapter
from naze.runtime.arrays import plain


class BoosterAdapter(Adapter):
    """What the three share: a loss that fixes the unit, and categories that must arrive typed."""

    binary_losses: tuple[str, ...]
    multiclass_losses: tuple[str, ...]
    logarithmic_losses: tuple[str, ...]
    score_losses: tuple[str, ...]

    @cached_property
    def loss(self) -> str:
        raise NotImplementedError

    @cached_property
    def raw_unit(self) -> str:
        units = {
            "log-odds": self.binary_losses,
            "logit": self.multiclass_losses,
            "log": self.logarithmic_losses,
            "score": self.score_losses,
        }
        otherwise = "score" if hasattr(self.estimator, "predict_proba") else "prediction"
        return next((unit for unit, losses in units.items() if self.loss.startswith(losses)), otherwise)

    def _classes(self, n_outputs: int) -> list[Any] | None:
        """A wrapper's labels, or the codes that a native booster was trained on."""
        if n_outputs > 1 and self.raw_unit == "log-odds":
            return None  # several yes-or-no outputs, not one choice
        labels = getattr(self.estimator, "classes_", None)
        if labels is not None and len(labels):
            return [plain(label) for label in labels]
        return list(range(max(n_outputs, 2))) if self.raw_unit in ("log-odds", "logit") else None

    def labels(self, table: Table) -> dict[int, list[Any] | None]:
        return self.categories if table.labelled else {}

    def _typed(self, table: Table) -> Any:
        """The table as the library takes it: a pandas frame with typed categories, or an array."""
        if not table.labelled:
            return table.native
        frame, labels = table.to_pandas().copy(deep=False), self.labels(table)
        for j, dtype in enumerate(frame.dtypes):
            if (known := labels.get(j)) is not None:
                codes = pd.Index(known).get_indexer(frame.iloc[:, j].astype(object))
                self.check_known(table, j, codes)
                frame.isetitem(j, pd.Categorical.from_codes(codes, known))
            elif j not in labels and dtype.kind not in "biuf":
                frame.isetitem(j, table.numbers(np.array([j]))[:, 0])
        return frame
