"""What the checks share: running any method, and comparing what comes out."""

from typing import Any

import numpy as np
from scipy.stats import rankdata

from naze.inputs.detect import is_tensor
from naze.masking.image import grid_labels
from naze.results.attribution import Attribution
from naze.results.items import ImageAttribution
from naze.runtime.arrays import Array


def as_array(values: Any) -> Array:
    return np.asarray(values.detach().cpu() if is_tensor(values) else values, float)


def predicted_outputs(a: Attribution, like: Attribution | None = None) -> Array:
    """(rows, features) of a table's attribution; of several outputs, each row's highest, in ``like`` if given."""
    a = a.main_values().as_rows()
    return np.asarray(
        a.values[np.arange(len(a)), :, (like or a).as_rows().prediction.argmax(1)] if "output" in a.axes else a.values
    )


def heat_seen(one: ImageAttribution) -> Array:
    """One image's values by position, without the margins that the model never saw."""
    heat = (
        np.abs(one.values).sum(2 if one.is_photo else 0) if not one.info.signed and one.values.ndim == 3 else one.heat()
    )
    if not one.is_photo:
        return np.asarray(heat)
    top, bottom, left, right = one.diagnostics["box"].round().astype(int)
    return np.asarray(heat[top:bottom, left:right])


def vectors(result: Any, cells: int | None = None, like: Any = None) -> list[Array]:
    """Each input's values as one vector. With ``cells``, an image's are the means of about so many."""
    if not isinstance(result, Attribution):
        values = result.values if hasattr(result, "feature_names") else result
        found = [np.ravel(values)] if hasattr(result, "feature_names") else [as_array(each) for each in values]
    elif "item" not in result.axes:
        return list(predicted_outputs(result, like))
    else:
        found = [heat_seen(one) if isinstance(one, ImageAttribution) else one.values for one in result.as_rows()]
    if cells is None or found[0].ndim == 1:
        return [each.ravel()[:: each.size // 100_000 + 1] for each in found]
    maps = [each.sum(0) if each.ndim == 3 else each for each in found]
    labels = [grid_labels(each.shape, cells).ravel() for each in maps]
    return [np.bincount(at, each.ravel()) / np.bincount(at) for at, each in zip(labels, maps, strict=True)]


def similarity(a: Array, b: Array) -> float:
    """Spearman's rank correlation; 0 if either is flat."""
    return float(np.corrcoef(rankdata(a), rankdata(b))[0, 1]) if np.ptp(a) and np.ptp(b) else 0.0
