"""What XGBoost, LightGBM and CatBoost share: a loss that fixes the unit, and categories that must arrive typed."""

from functools import cached_property
from typing import Any

import pandas as pd

from naze.data.needs import Need
from naze.data.table import SparseTable, Table
from naze.models.adapter import Adapter
from naze.models.units import Task, Unit
from naze.runtime.arrays import Array, plain


class BoosterAdapter(Adapter):
    """Serves a library's scikit-learn wrappers and its native booster alike. Losses are known by how they start."""

    binary_losses: tuple[str, ...]
    multiclass_losses: tuple[str, ...]
    logarithmic_losses: tuple[str, ...]
    ranking_losses: tuple[str, ...]
    score_losses: tuple[str, ...]

    @cached_property
    def loss(self) -> str:
        raise NotImplementedError

    @cached_property
    def n_outputs(self) -> int:
        raise NotImplementedError

    @property
    def is_classifier(self) -> bool:
        """Whether it is the wrapper whose ``predict`` gives labels."""
        return hasattr(self.estimator, "predict_proba")

    @cached_property
    def raw_unit(self) -> Unit:
        return self._unit_of_loss

    @property
    def _unit_of_loss(self) -> Unit:
        if self.loss.startswith(self.ranking_losses + self.score_losses):
            return "score"
        if self.loss.startswith(self.binary_losses):
            return "log-odds"
        if self.loss.startswith(self.multiclass_losses):
            return "logit"
        if self.loss.startswith(self.logarithmic_losses):
            return "log"
        return "score" if self.is_classifier else "prediction"

    @cached_property
    def unit(self) -> Unit:
        if self.loss.startswith(self.binary_losses + self.multiclass_losses):
            return "probability"
        return "prediction" if self.raw_unit == "log" else self.raw_unit

    @cached_property
    def task(self) -> Task | None:
        if self.loss.startswith(self.ranking_losses):
            return "ranking"
        if self.loss.startswith(("survival:", "Cox", "SurvivalAft")):
            return "survival"
        if "Regressor" in "".join(kind.__name__ for kind in type(self.estimator).__mro__):
            return "regression"
        return "classification" if self.is_classifier or self.unit == "probability" else None

    @cached_property
    def classes(self) -> list[Any] | None:
        """A wrapper's labels, or the codes that a native booster was trained on."""
        if self.n_outputs > 1 and self.raw_unit == "log-odds":
            return None  # several yes-or-no outputs, not one choice
        labels = getattr(self.estimator, "classes_", None)
        if labels is not None and len(labels):
            return [plain(label) for label in labels]
        return list(range(max(self.n_outputs, 2))) if self.unit == "probability" else None

    @property
    def predicts_times(self) -> bool:
        return self.loss.startswith(("survival:aft", "SurvivalAft"))

    @property
    def predict_gives_labels(self) -> bool:
        return self.is_classifier

    @property
    def decides_by_highest(self) -> bool:
        library = type(self.estimator).__module__.partition(".")[0]
        return library in ("xgboost", "lightgbm", "catboost")  # a subclass may decide otherwise

    @property
    def wants_names(self) -> bool:
        return False

    def need(self, column: int) -> Need:
        if column not in self.categories:
            return Need("number")
        return Need("category", self.categories[column], is_coded=self.categories[column] is None)

    def labels(self, table: Table) -> dict[int, list[Any] | None]:
        return self.categories if table.labelled else {}

    def takes_as_is(self, table: Table) -> bool:
        labelled = {j for j, known in self.labels(table).items() if known is not None}
        typed = set(table.category_columns) if labelled else set()
        return labelled <= typed  # any other column's labels would be read as codes

    def rows_for(self, table: Table) -> Any:
        """A pandas frame with typed categories, or an array."""
        if not table.labelled:
            return table.native
        frame = table.to_pandas().copy(deep=False)
        labels = self.labels(table)
        for j, dtype in enumerate(frame.dtypes):
            if (known := labels.get(j)) is not None:
                codes = pd.Index(known).get_indexer(frame.iloc[:, j].astype(object))
                self.check_known(table, j, codes)
                frame.isetitem(j, pd.Categorical.from_codes(codes, known))
            elif j not in labels and dtype.kind not in "biuf":
                frame.isetitem(j, table.column_numbers(j))
        return frame

    @property
    def takes_offset(self) -> bool:
        return True

    def raw_of_container(self, container: Any, positions: Array) -> Any:
        """The raw score for some rows of the library's own container; None if it predicts on no such thing."""
        return None

    def _quick_rows(self, table: Table) -> Any:
        """Each library takes milliseconds to look through a frame, so plain numbers go as an array."""
        is_plain = table.named and not isinstance(table, SparseTable) and not self.labels(table)
        return table.cells if is_plain and table.cells.dtype.kind == "f" else self.rows_for(table)

    @property
    def uses_openmp(self) -> bool:
        return True

    @property
    def has_trees(self) -> bool:
        return True
