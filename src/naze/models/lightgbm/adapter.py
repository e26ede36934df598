"""LightGBM's wrappers and its native booster."""

from __future__ import annotations

import pickle
import re
import weakref
from copy import deepcopy
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from naze.data.needs import Need
from naze.data.table import Table
from naze.models.booster import BoosterAdapter
from naze.models.recent import remembered_trees
from naze.models.sklearn.adapter import check_fitted
from naze.models.units import Unit
from naze.runtime.arrays import Array
from naze.runtime.batching import batches
from naze.runtime.errors import DataError
from naze.runtime.libraries import lineage
from naze.runtime.threads import allowed, safe_from_fork

if TYPE_CHECKING:
    from naze.trees.ensemble import TreeEnsemble

MOST_SIGNED_LEAVES = 256
"""With more leaves to a tree, LightGBM's own SHAP values cost as much as reading the trees."""
STRETCH_LEAVES = 2048
"""LightGBM takes each row through every tree. Trees of so many leaves in all stay in the cache from row to row."""


class LightGBMAdapter(BoosterAdapter):
    binary_losses = ("binary", "cross_entropy ")
    multiclass_losses = ("multiclass",)
    logarithmic_losses = ("poisson", "gamma", "tweedie")
    ranking_losses = ("lambdarank", "rank_xendcg")
    score_losses = ("cross_entropy_lambda", "custom", "multiclassova")

    @classmethod
    def accepts(cls, estimator: Any) -> bool:
        return bool(lineage(estimator, "lightgbm") & {"LGBMModel", "Booster"})

    def __init__(self, estimator: Any, threads: int) -> None:
        super().__init__(estimator, threads)
        check_fitted(estimator)
        self.booster = getattr(estimator, "booster_", estimator)
        self.first_round = self.booster.model_to_string(num_iteration=1)  # as a text model
        self._stored_labels: list[list[Any]] = self.booster.pandas_categorical or []

    def setting(self, name: str) -> str | None:
        """A line of the text model's header."""
        header = self.first_round.partition("\nTree=")[0]
        found = re.search(rf"^{name}(?:=(.*))?$", header, re.MULTILINE)
        return found and (found[1] or "")

    @cached_property
    def loss(self) -> str:
        return f"{self.setting('objective') or 'custom'} "

    @cached_property
    def n_outputs(self) -> int:
        return int(self.booster.num_model_per_iteration())

    @cached_property
    def raw_unit(self) -> Unit:
        steepness = re.search(r"sigmoid:(\S+)", self.loss)
        if (steepness and float(steepness[1]) != 1) or " sqrt" in self.loss:
            return "score"
        return super().raw_unit

    @cached_property
    def unit(self) -> Unit:
        if " sqrt" in self.loss or self.loss.startswith("cross_entropy_lambda"):
            return "prediction"
        return super().unit

    @cached_property
    def n_rounds(self) -> int:
        """Those that it predicts with."""
        return int(max(self.booster.best_iteration, 0) or self.booster.current_iteration())

    @cached_property
    def most_leaves(self) -> int | None:
        found = re.search(r"\[num_leaves: (\d+)]", self.first_round)
        return int(found[1]) if found else None

    @cached_property
    def divisor(self) -> int:
        """Forest mode averages its rounds, but leaves the raw score undivided."""
        return 1 if self.setting("average_output") is None else self.n_rounds

    @cached_property
    def feature_names(self) -> list[str] | None:
        names = self.booster.feature_name()
        return None if names == [f"Column_{j}" for j in range(len(names))] else list(names)

    @cached_property
    def n_features(self) -> int | None:
        return int(self.booster.num_feature())

    def spelling(self, name: str) -> str:
        return name.replace(" ", "_")

    @cached_property
    def _split_as_categories(self) -> set[int]:
        ranges = (self.setting("feature_infos") or "").split()
        columns = {j for j, span in enumerate(ranges) if span[0] != "[" and span != "none"}
        if declared := re.search(r"\[categorical_feature: ([\d,]+)]", self.first_round):
            columns |= {int(j) for j in declared[1].split(",")}
        return columns

    @cached_property
    def categories(self) -> dict[int, list[Any] | None]:
        """LightGBM lists the labels of each column of the category dtype, but not which columns those were.

        They are the columns that it splits as categories, unless the user declared others, or some were ordered.
        Either shows as a count or a code that does not fit, and then only a typed frame can place them.
        """
        ranges = (self.setting("feature_infos") or "").split()
        columns = self._split_as_categories
        if len(columns) != len(self._stored_labels):
            return {}
        placed = dict(zip(sorted(columns), self._stored_labels, strict=True))
        highest = {j: max(map(int, re.findall(r"-?\d+", ranges[j])), default=-1) for j in placed}
        return {**placed} if all(highest[j] < len(labels) for j, labels in placed.items()) else {}

    @property
    def _all_placed(self) -> bool:
        return len(self.categories) == len(self._stored_labels)

    def need(self, column: int) -> Need:
        need = super().need(column) if self._all_placed else Need("anything")
        return replace(need, is_coded=column in self._split_as_categories)

    def labels(self, table: Table) -> dict[int, list[Any] | None]:
        stored = self._stored_labels
        if not stored or not table.labelled:
            return {}
        typed = table.category_columns
        if len(typed) == len(stored):  # LightGBM's own rule
            return dict(zip(typed, stored, strict=True))
        if self._all_placed:
            return self.categories
        not_numbers = [j for j, dtype in enumerate(table.to_pandas().dtypes) if dtype.kind not in "biuf"]
        if len(not_numbers) != len(stored):
            raise DataError(
                f"This LightGBM model was trained with {len(stored)} category columns, but the data has "
                f"{len(not_numbers)}. Give those columns the category dtype, as in training."
            )
        return dict(zip(not_numbers, stored, strict=True))

    def rows_for(self, table: Table) -> Any:
        if table.labelled and self.booster.pandas_categorical is None:
            return table.numbers()
        return super().rows_for(table)

    @cached_property
    def method(self) -> str | None:
        if self.booster is self.estimator or (self.is_classifier and self.unit != "probability"):
            return None
        return "predict_proba" if self.is_classifier else "predict"

    def predict(self, rows: Any) -> Any:
        return getattr(self.estimator, self.method)(rows) if self.method else self.booster.predict(rows)

    @property
    def predict_gives_labels(self) -> bool:
        return self.is_classifier and self.unit == "probability"  # with a custom objective it gives scores

    def predict_raw(self, rows: Any) -> Any:
        return self.booster.predict(rows, raw_score=True) / self.divisor

    def raw_with_offset(self, rows: Any, offset: Array) -> Any:
        return self.predict_raw(rows) + offset  # its predict takes none

    def raw(self, table: Table) -> Any:
        rows = self._quick_rows(table)
        predict = partial(self.booster.predict, rows, raw_score=True, num_threads=allowed(self.threads))
        stretches = batches(max(self.n_rounds, 1), self._rounds_at_once(rows))
        scores = sum(predict(start_iteration=each.start, num_iteration=each.stop - each.start) for each in stretches)
        return scores / self.divisor

    def _rounds_at_once(self, rows: Any) -> int:
        """Each call reads the rows again, which is cheap only for an array that is narrow beside the trees."""
        if not isinstance(rows, np.ndarray) or len(rows) < 1000 or not self.most_leaves:
            return self.n_rounds
        return max(STRETCH_LEAVES // self.most_leaves, rows.shape[1]) // self.n_outputs + 1

    def response(self, table: Table) -> Any:
        return self.booster.predict(self._quick_rows(table), num_threads=allowed(self.threads))

    def snapshot(self) -> Any:
        booster = pickle.loads(pickle.dumps(self.booster))  # its own deep copy forgets the best round
        return deepcopy(self.estimator, {id(self.booster): booster})

    def trees(self) -> TreeEnsemble:
        from naze.models.lightgbm.trees import read

        return remembered_trees(self, safe_from_fork(self._signature), lambda: read(self))

    def _signature(self) -> Any:
        """Its own SHAP values for one row, which depend on every leaf and every count."""
        booster = self.booster
        if hasattr(booster, "train_set"):  # once it has given them, it would abort the process after a further round
            return None
        if not self.most_leaves or self.most_leaves > MOST_SIGNED_LEAVES or "[linear_tree: 1]" in self.first_round:
            return None
        values = booster.predict(np.zeros((1, booster.num_feature())), pred_contrib=True, num_threads=1)
        return weakref.ref(booster), booster.num_trees(), self.first_round, values.tobytes()

    def gains(self) -> tuple[Array, str]:
        return self.booster.feature_importance("gain"), "total gain"
