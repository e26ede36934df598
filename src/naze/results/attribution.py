"""Credit for single predictions, shared among the features of each input."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from naze.data.column import cell_text
from naze.data.dates import Part, Period
from naze.data.index import by_label, from_fields
from naze.results import summaries
from naze.results.base import Result, is_mask, positions
from naze.results.cohorts import Cohorts, cohorts_of
from naze.results.counterfactuals import Counterfactuals
from naze.results.diagnostics import along
from naze.results.importance import Importance
from naze.results.indexing import BY_OUTPUT, ByLabel, is_everything, key_for_each_axis, take_features, take_outputs
from naze.results.methods import MethodInfo, method_info
from naze.runtime.arrays import Array
from naze.runtime.errors import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from shap import Explanation

    from naze.plots.style import GivenAxes
    from naze.results.difference import Difference

BY_ROW = ("values", "std_error", "base_values", "prediction", "data", "index")


@dataclass(frozen=True, eq=False, repr=False)
class Attribution(Result):
    """Each feature's share in each prediction.

    Index it as its ``values``, with names allowed: ``a[0]``, ``a[:, "age"]``, ``a["age"]``, ``a[..., "setosa"]``.
    Numbers are positions; `loc` goes by the data's index, and so does a boolean Series. One attribution less another,
    ``why_new - why_old``, is a `Difference`.

    Attributes:
        values: (n, p), or (n, p, k) for several outputs. Interactions are (n, p, p[, k]).
        base_values: The output with every feature absent: (n,) or (n, k).
        prediction: The output explained. For SHAP it is ``base_values`` plus the sum of ``values``.
        data: The features' own values, (n, p). A group's value is a tuple.
        output_names: The class or output behind each of the k columns.
        scale: The unit of the values, such as ``"log-odds"`` or ``"probability"``.
        method: The algorithm that ran.
        target: The class or output chosen, one for all rows or one for each; None if all are kept.
        absent: What it means for a feature to be absent.
        std_error: Of each value: zero when exact.
        diagnostics: Figures about the run. The arrays among them have one entry per row.
        index: The row labels of a pandas frame or Series.
        axes: What each axis of ``values`` runs over.
        index_names: The name of that index, or of each of its levels.
        function: What was explained, if the target was a function, for the checks. It is neither saved nor pickled.
    """

    values: Array
    base_values: Array
    prediction: Array
    data: Array
    feature_names: tuple[str, ...]
    output_names: tuple[str, ...]
    scale: str
    method: str
    target: Any
    absent: str | None
    std_error: Array
    diagnostics: dict[str, Any] = field(default_factory=dict)
    index: Array | None = None
    axes: tuple[str, ...] = ("row", "feature")
    index_names: tuple[Any, ...] = ()
    function: Any = field(default=None, metadata={"saved": False})
    is_difference: ClassVar[bool] = False

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"function": None}

    @property
    def loc(self) -> ByLabel:
        """Select rows by the labels of the data's index, as in pandas: ``a.loc["A-1042"]``, ``a.loc[[3, 7], "age"]``.

        Returns:
            An object to index. One label gives an attribution of shape (p,); a list, slice or mask gives (rows, p).
            Any axes for interactions or outputs follow those.
        """
        return ByLabel(self)

    def row_labels(self) -> pd.Index:
        """The labels of the rows explained.

        Returns:
            The data's pandas index, of length n; or 0, 1, 2 and so on, if it had none.
        """
        full = self.as_rows()
        return from_fields(full.index, self.index_names, len(full))

    def _row_positions(self, key: Any, noun: str = "row") -> Any:
        if is_mask(key) and self.index is not None:
            key = by_label(key, self.row_labels(), "the mask")
        return positions(key, len(self), noun)

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.values)

    @property
    def info(self) -> MethodInfo:
        return method_info(self.method)

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Self]:
        return (self[i] for i in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype=dtype, copy=copy)

    def __sub__(self, old: "Attribution") -> "Difference":
        from naze.results.difference import subtract

        return subtract(self, old) if isinstance(old, Attribution) else NotImplemented

    def __getitem__(self, key: Any) -> Self:
        keys = key_for_each_axis(self, key)
        result = self
        if "output" in self.axes:
            result = take_outputs(result, keys.pop())
        if "row" in self.axes:
            result = result._take_rows(keys.pop(0))
        return result._take_features(keys) if not all(map(is_everything, keys)) else result

    def _map_rows(self, function: Callable[[Any], Any], **changes: Any) -> Self:
        """Apply ``function`` to everything that has one entry per row."""
        fields = {}
        for name in BY_ROW:
            value = getattr(self, name)
            if value is not None:
                fields[name] = function(value)
        notes = along(self.diagnostics, "row", function)
        target = function(self.target) if isinstance(self.target, np.ndarray) else self.target
        return replace(self, **fields, diagnostics=notes, target=target, **changes)

    def _take_rows(self, key: Any) -> Self:
        if is_everything(key):
            return self
        rows = self._row_positions(key)
        if np.ndim(rows):
            return self._map_rows(lambda array: array[rows])
        names = (str(self.target[rows]),) if isinstance(self.target, np.ndarray) else self.output_names
        return self._map_rows(lambda array: array[rows, ...], axes=self.axes[1:], output_names=names)._with_scalars()

    def _with_scalars(self) -> Self:
        return replace(self, base_values=self.base_values[()], prediction=self.prediction[()])

    def _take_features(self, keys: list[Any]) -> Self:
        return take_features(self, keys)

    def as_rows(self) -> Self:
        """Put back the row and feature axes, where indexing removed them.

        Returns:
            An attribution of shape (n, p), followed by any axes for interactions or outputs.
        """
        result = self
        if "row" not in self.axes:
            result = result._map_rows(lambda array: np.asarray(array)[None], axes=("row", *self.axes))
        if "feature" not in self.axes:
            fields = {name: getattr(result, name)[:, None] for name in ("values", "std_error", "data")}
            notes = along(result.diagnostics, "feature", lambda figure: figure[:, None])
            result = replace(result, **fields, diagnostics=notes, axes=("row", "feature", *result.axes[1:]))
        return result

    def main_values(self) -> Self:
        """Sum interactions to each feature's SHAP value.

        Returns:
            An attribution of shape (n, p[, k]) for one of (n, p, p[, k]). Any other is returned as it is.
        """
        if self.axes.count("feature") < 2:
            return self
        axis = self.axes.index("feature")
        errors = np.sqrt((self.std_error**2).sum(axis))
        return replace(
            self, values=self.values.sum(axis), std_error=errors, axes=self.axes[:axis] + self.axes[axis + 1 :]
        )

    def predicted(self) -> Self:
        """Of several outputs, keep that of each row's predicted class, or else the row's highest.

        Returns:
            An attribution of shape (n, p) for one of (n, p, k), whose ``target`` names the output kept for each row.
            An attribution of one output is returned as it is.
        """
        if "output" not in self.axes:
            return self
        full = self.as_rows()
        rows = np.arange(len(full))
        k = full.decided_outputs()
        fields = {name: getattr(full, name)[rows, ..., k] for name in BY_OUTPUT}
        fields["diagnostics"] = along(full.diagnostics, "output", lambda figure: figure[rows, ..., k])
        return replace(
            full, **fields, output_names=("target",), target=np.array(full.output_names)[k], axes=full.axes[:-1]
        )

    def decided_outputs(self) -> Array:
        """Of several outputs, find each row's predicted class, or else its highest output.

        Returns:
            Positions in ``output_names``, of shape (n,).
        """
        full = self.as_rows()
        highest = (-full.prediction if self.scale == "distance" else full.prediction).argmax(1)
        if "decision" not in full.diagnostics:
            return np.asarray(highest)
        decided = pd.Index(self.output_names).get_indexer(full.diagnostics["decision"].astype(str))
        return np.asarray(np.where(decided < 0, highest, decided))

    def reasons(
        self,
        n: int = 4,
        *,
        target: Any = None,
        toward: Literal["higher", "lower"] | None = None,
        ways: Counterfactuals | None = None,
    ) -> pd.DataFrame:
        """For each row, list up to n features that push toward the outcome explained, the strongest first.

        Args:
            n: The most reasons for one row.
            target: Which of several outputs; by default each row's predicted class.
            toward: Whether a reason pushes the output ``"higher"`` or ``"lower"``. By default higher; but lower for
                a distance from a cluster, and for an outlier detector, whose reasons say what makes a row odd.
            ways: The `counterfactuals` of these rows. They add the column ``what_would_change_it``: the row's best
                option that changes the reason's feature, or else its best of all. It is missing if the row has none.

        Returns:
            A pandas frame of shape (reasons of all rows, 7), under the data's index: ``outcome``, ``rank``,
            ``feature``, its ``value``, its ``contribution`` and ``std_error``, and whether it is ``tied`` with the
            feature before or after it, within 1.96 standard errors of their difference. A value within 1.96 standard
            errors of zero is no reason. Among several logits, a contribution is to the log-odds against the rest.
        """
        from naze.results.reasons import Reasons

        return Reasons.of(self, n, target, toward).long(ways)

    def describe(self, j: int) -> str:
        """Put one feature of a single row into words.

        Args:
            j: The position of the feature.

        Returns:
            The feature with its value, such as ``"age = 42"``; for LIME, the condition that its weight belongs to.
        """
        if "conditions" in self.diagnostics:
            return str(self.diagnostics["conditions"][j])
        return f"{self.feature_names[j]} = {cell_text(self.data[j])}"

    def importance(self) -> Importance:
        """Measure each feature by its mean absolute value over the rows.

        Returns:
            An `Importance` of shape (p,), or (p, k) for several outputs, with the standard error of each mean.
        """
        sizes = np.abs(self.main_values().as_rows().values)
        error = sizes.std(0, ddof=1) / np.sqrt(len(sizes)) if len(sizes) > 1 else np.full(sizes.shape[1:], np.nan)
        label = "mean |SHAP value|" if self.info.function == "shap" else "mean |value|"
        return Importance(sizes.mean(0), error, self.feature_names, self.output_names, label, self.scale)

    def by(
        self, keys: Any, *, every: Period | None = None, part: Part | None = None, bins: int | None = None
    ) -> Cohorts:
        """Average each feature's values within cohorts or periods.

        Args:
            keys: A feature's name, or the index's; or a key for each row, such as ``X["region"]``, which is matched by
                its index. A frame, or a list of names, gives a cohort for each combination.
            every: For dates, the periods: ``"hour"``, ``"day"``, ``"week"``, ``"month"``, ``"quarter"`` or ``"year"``.
                By default the shortest of which the dates span up to 60.
            part: For dates, a part that recurs, in place of periods: ``"hour"``, ``"weekday"`` or ``"month"``.
            bins: For numbers, how many ranges of equal counts. By default 5, if there are over 60 distinct numbers.

        Returns:
            `Cohorts`, with means and standard errors of shape (cohorts, p), or (cohorts, p, k) for several outputs.
        """
        return cohorts_of(self, keys, every, part, bins)

    def to_frame(self) -> pd.DataFrame:
        """Lay the values out as a table.

        Returns:
            A pandas frame of shape (n, p), under the data's own index. Several outputs, and the other feature of an
            interaction, become further levels of the index: k outputs give (n * k, p).
        """
        full = self.as_rows()
        values = np.moveaxis(full.values, 1, -1).reshape(-1, len(self.feature_names))
        return pd.DataFrame(values, index=full._frame_index(), columns=list(self.feature_names), copy=True)

    def _frame_index(self) -> pd.Index:
        """The rows' labels, with a level for each axis after the row and the feature."""
        labels = self.row_labels()
        further_axes = self.axes[2:]
        if not further_axes:
            return labels
        levels = [self.output_names if axis == "output" else self.feature_names for axis in further_axes]
        lines = pd.MultiIndex.from_product([range(len(self)), *levels])
        repeated = labels[lines.get_level_values(0)]
        arrays = [repeated.get_level_values(level) for level in range(repeated.nlevels)]
        arrays += [lines.get_level_values(level) for level in range(1, lines.nlevels)]
        row_names = [name or "row" for name in repeated.names]
        return pd.MultiIndex.from_arrays(arrays, names=[*row_names, *further_axes])

    def to_shap(self) -> "Explanation":
        """Convert to the result type of the shap library, for its plots. That library must be installed.

        Returns:
            A ``shap.Explanation`` of the same shape, with copies of the values, the base values and the data.
        """
        return require("shap", "to_shap").Explanation(
            values=np.array(self.values),
            base_values=np.array(self.base_values)[()],
            data=np.array(self.data),
            feature_names=list(self.feature_names),
            output_names=list(self.output_names) if "output" in self.axes else None,
        )

    def plot(self, *, ax: "Axes | GivenAxes" = None, **options: Any) -> Any:
        """Draw the figure of `naze.plots` that suits the shape.

        Of a table, one row gives `waterfall`, or `weights` if its values do not add up; interactions, `heatmap`; one
        feature, `scatter`; several outputs, `bar`; and anything else, `beeswarm`. One image gives `overlay`, and
        several, `grid`. One text gives `highlight`, and several, `bar`.

        Args:
            ax: The axes to draw on; for several images, an array of them. By default a new figure is made.
            **options: That figure's own arguments, such as ``max_features``.

        Returns:
            The axes drawn on; for several images, an array of shape (panels,).
        """
        from naze import plots

        draw = plots.choose(self)
        return draw(self, ax=ax, **options)

    def __repr__(self) -> str:
        return summaries.of_table(self)
