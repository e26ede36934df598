"""Explanations as vectors, and how alike two of them are."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import rankdata

from naze.masking.image import grid_labels
from naze.results.attribution import Attribution
from naze.results.importance import Importance
from naze.results.items import ImageAttribution
from naze.runtime.arrays import Array
from naze.runtime.libraries import without_tensor

MOST_VALUES = 100_000


def as_array(values: Any) -> Array:
    return np.asarray(without_tensor(values), float)


def predicted_outputs(a: Attribution, like: Attribution | None = None) -> Array:
    """(rows, features) of a table's attribution; of several outputs, each row's predicted one, in ``like`` if given."""
    a = a.main_values().as_rows()
    if "output" not in a.axes:
        return a.values
    return np.asarray(a.values[np.arange(len(a)), :, (like or a).decided_outputs()])


def strength(one: ImageAttribution) -> Array:
    """One image's values by position; their sizes, where a single value's sign means nothing."""
    return (one if one.info.signed else replace(one, values=np.abs(one.values))).heat()


def heat_seen(one: ImageAttribution) -> Array:
    """`strength` without the margins that the model never saw."""
    if not one.is_photo:
        return strength(one)
    top, bottom, left, right = one.diagnostics["box"].round().astype(int)
    return strength(one)[top:bottom, left:right]


def vectors(result: Any, cells: int | None = None, like: Any = None) -> list[Array]:
    """Each input's values as one vector. With ``cells``, an image's are the means of about so many."""
    if isinstance(result, Importance):
        return [result.values.ravel()]
    if not isinstance(result, Attribution):
        found = [as_array(each) for each in result]
    elif "item" in result.axes:
        found = [heat_seen(one) if isinstance(one, ImageAttribution) else one.values for one in result.as_rows()]
    else:
        return list(predicted_outputs(result, like))
    if cells is None or found[0].ndim == 1:
        return [each.ravel()[:: each.size // MOST_VALUES + 1] for each in found]
    return [_cell_means(each.sum(0) if each.ndim == 3 else each, cells) for each in found]


def _cell_means(heat: Array, cells: int) -> Array:
    labels = grid_labels(heat.shape, cells).ravel()
    return np.asarray(np.bincount(labels, heat.ravel()) / np.bincount(labels))


def similarity(a: Array, b: Array) -> float:
    """Spearman's rank correlation; 0 if either is flat."""
    return float(np.corrcoef(rankdata(a), rankdata(b))[0, 1]) if np.ptp(a) and np.ptp(b) else 0.0
