"""Mean contributions in each cohort or period."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from naze.data.cohorts import Grouping, crossed, grouping_of
from naze.data.column import cell_text
from naze.data.dates import Part, Period, part_name, part_text, period_text
from naze.data.index import beside_rows
from naze.results.base import number, positions
from naze.results.tabular import Tabular, View, and_more, quantity, with_margin
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, DataError
from naze.runtime.language import tr
from naze.runtime.libraries import without_tensor
from naze.runtime.validation import listing, refuse, suggestion

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from naze.results.attribution import Attribution

SHOWN_COHORTS = 24
SHOWN_FEATURES = 4


@dataclass(frozen=True, eq=False, repr=False)
class Cohorts(Tabular):
    """Each feature's mean contribution in each cohort or period, as `Attribution.by` gives it.

    Attributes:
        values: The mean contributions: (cohorts, p), or (cohorts, p, k) for several outputs.
        std_error: Of each mean, over the cohort's rows and any sampling of their values. NaN for a single row.
        magnitudes: The mean absolute contributions, which do not cancel within a cohort.
        prediction: The mean output explained: (cohorts,) or (cohorts, k).
        counts: The rows of each cohort.
        labels: Of the cohorts, in order; of a period, its start. Rows without a key come last, under NaN.
        name: What the rows were sorted by.
        is_ordered: Whether the cohorts follow each other, as periods and ranges do.
        every: The length of the periods, if the cohorts are such.
        part: The recurring part of a date, if the cohorts are such.
        is_difference: Whether the values are those of a `Difference`.
    """

    values: Array
    std_error: Array
    magnitudes: Array
    prediction: Array
    counts: Array
    labels: Array
    name: str
    feature_names: tuple[str, ...]
    output_names: tuple[str, ...]
    scale: str
    is_ordered: bool = False
    every: Period | None = None
    part: Part | None = None
    is_difference: bool = False

    def __len__(self) -> int:
        return len(self.labels)

    def one_output(self, target: Any = None) -> Self:
        """Keep one of several outputs.

        Args:
            target: The name of the output. By default the one with the largest contributions.

        Returns:
            Cohorts whose ``values`` are of shape (cohorts, p).
        """
        if target is not None and str(target) not in self.output_names:
            raise ArgumentError(f"target must be one of {listing(self.output_names)}; got {target!r}.")
        if self.values.ndim == 2:
            return self
        k = self.magnitudes.sum((0, 1)).argmax() if target is None else self.output_names.index(str(target))
        fields = {name: getattr(self, name)[..., k] for name in ("values", "std_error", "magnitudes", "prediction")}
        return replace(self, **fields, output_names=(self.output_names[k],))

    def ranking(self) -> Array:
        """Order the features by how much their means differ between the cohorts, each weighted by its rows.

        Returns:
            Positions in ``feature_names``, of shape (p,). With one cohort, the largest contributions come first.
        """
        gaps = self.values - np.average(self.values, 0, self.counts) if len(self) > 1 else self.magnitudes
        spread = np.average(gaps**2, 0, self.counts).reshape(len(self.feature_names), -1).sum(1)
        return np.argsort(-spread, kind="stable")

    def _margins(self) -> Array:
        """Of one output: half of each 95% interval, by Student's t; zero where it is unknown."""
        from scipy.special import stdtrit

        return np.asarray(np.nan_to_num(stdtrit(self.counts - 1, 0.975)[:, None] * self.std_error))

    def _texts(self) -> list[str]:
        if self.every:
            return [period_text(label, self.every) for label in self.labels]
        return [part_text(label) if self.part or label != label else cell_text(label, 48) for label in self.labels]

    def _heading(self) -> str:
        return part_name(self.name, unit) if (unit := self.part or self.every) else self.name

    def _quantity(self) -> str:
        explained = quantity(self.scale, self.output_names)
        return tr("difference in the {quantity}", quantity=explained) if self.is_difference else explained

    def to_frame(self) -> pd.DataFrame:
        """Lay the means out as a table. ``to_frame()["mean"].unstack()`` has a column for each feature.

        Returns:
            A pandas frame of shape (cohorts * p * outputs, 4), indexed by cohort, feature and, if there are several,
            output: the ``mean``, its ``std_error``, the ``mean_abs`` of the values, and the cohort's ``rows``.
        """
        levels = {"cohort": pd.Index(self.labels.tolist(), tupleize_cols=False), "feature": self.feature_names}
        if self.values.ndim == 3:
            levels["output"] = self.output_names
        columns = {
            "mean": self.values.ravel(),
            "std_error": self.std_error.ravel(),
            "mean_abs": self.magnitudes.ravel(),
            "rows": self.counts.repeat(self.values[0].size),
        }
        return pd.DataFrame(columns, pd.MultiIndex.from_product(list(levels.values()), names=list(levels)))

    def plot(self, *, ax: Axes | None = None, **options: Any) -> Axes:
        """Draw the features that differ most between the cohorts, as `naze.plots.cohorts` does.

        Args:
            ax: The axes to draw on. By default a new figure is made.
            **options: ``features`` or ``max_features``, those to show; and ``target``, the name of the output to draw.

        Returns:
            The axes drawn on.
        """
        from naze import plots

        return plots.cohorts(self, ax=ax, **options)

    def _view(self) -> View:
        one = self.one_output()
        margins = one._margins()
        leading = one.ranking()[:SHOWN_FEATURES]
        table = [["", tr("rows"), tr("mean"), *(cell_text(one.feature_names[j]) for j in leading)]]
        for i, label in enumerate(one._texts()[:SHOWN_COHORTS]):
            means = [with_margin(one.values[i, j], margins[i, j]) for j in leading]
            table.append([label, f"{one.counts[i]:,}", number(one.prediction[i]), *means])
        title = tr("Cohorts by {name}; {quantity}", name=one._heading(), quantity=one._quantity())
        note = tr("Mean contributions of the features that differ most, with 95% margins")
        return View(title, [note], table, and_more(len(one), SHOWN_COHORTS))


def cohorts_of(a: Attribution, keys: Any, every: Period | None, part: Part | None, bins: int | None) -> Cohorts:
    if "item" in a.axes or not len(a.as_rows()):
        raise ArgumentError("by takes a table's Attribution with at least one row, such as naze.shap returns.")
    a = a.main_values().as_rows()
    columns = _key_columns(a, keys)
    if len(columns) == 1:
        grouping = grouping_of(columns[0], str(columns[0].name), every, part, bins)
    else:
        refuse("several keys", every=every, part=part, bins=bins)
        grouping = crossed([grouping_of(each, str(each.name), None, None, None) for each in columns])
    return _averaged(a, grouping)


def _key_columns(a: Attribution, keys: Any) -> list[Any]:
    """Named Series, each with an entry for each row. A list of strings is one of names unless it has that length."""
    if isinstance(keys, str):
        return [_named_column(a, keys)]
    lists_strings = isinstance(keys, list) and keys and all(isinstance(key, str) for key in keys)
    if lists_strings and len(keys) != len(a) and len(keys) <= len(a.feature_names) + len(a.index_names):
        return [_named_column(a, key) for key in keys]
    keys = without_tensor(keys)
    if not isinstance(keys, pd.Series | pd.DataFrame | pd.Index) and hasattr(keys, "to_pandas"):
        keys = keys.to_pandas()
    elif a.index is not None:
        keys = beside_rows(keys, a.row_labels(), "keys")
    if np.ndim(keys) not in (1, 2) or len(keys) != len(a):
        entries = len(keys) if np.ndim(keys) else 1
        raise DataError(
            f"keys has {entries:,} entries for {len(a):,} rows. Give one for each row, or a feature's name."
        )
    if np.ndim(keys) == 2:
        return [column for _, column in pd.DataFrame(keys).items()]
    series = pd.Series(keys)
    return [series.rename("cohort") if series.name is None else series]


def _named_column(a: Attribution, name: str) -> Any:
    if name in a.feature_names:
        return pd.Series(a.data[:, positions(name, len(a.feature_names), "feature", a.feature_names)], name=name)
    if name in a.index_names:
        return pd.Series(a.row_labels().get_level_values(name))
    raise ArgumentError(
        f"There is no feature {name!r}. {suggestion(name, a.feature_names)} For a column that the model does not take, "
        f"pass its values, as in by(data[{name!r}])."
    )


def _averaged(a: Attribution, grouping: Grouping) -> Cohorts:
    counts = np.bincount(grouping.codes)

    def grouped(array: Array) -> Any:
        return pd.DataFrame(array.reshape(len(a), -1)).groupby(grouping.codes)

    def shaped(frame: Any, like: Array) -> Array:
        return np.array(frame.to_numpy(float)).reshape(len(counts), *like.shape[1:])

    values = grouped(a.values)
    # Rows may share one sample of the background, so their errors are not taken to cancel.
    error = np.hypot(values.sem(), grouped(a.std_error).mean().fillna(0))
    return Cohorts(
        values=shaped(values.mean(), a.values),
        std_error=shaped(error, a.values),
        magnitudes=shaped(grouped(np.abs(a.values)).mean(), a.values),
        prediction=shaped(grouped(a.prediction).mean(), a.prediction),
        counts=counts,
        labels=grouping.labels,
        name=grouping.name,
        feature_names=a.feature_names,
        output_names=a.output_names,
        scale=a.scale,
        is_ordered=grouping.is_ordered,
        every=grouping.every,
        part=grouping.part,
        is_difference=a.is_difference,
    )
