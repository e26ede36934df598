"""The rows, and any offset, inside XGBoost's DMatrix, LightGBM's Dataset and CatBoost's Pool."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from naze.runtime.errors import DataError
from naze.runtime.libraries import lineage

MOST_DENSE_CELLS = 1 << 24
"""A larger DMatrix stays sparse, if it has no names to lose by that."""


class Unpacked(NamedTuple):
    rows: Any
    offset: Any  # None if the container has none


def unpack(data: Any, role: str = "data") -> Unpacked | None:
    """None for anything but those three containers."""
    if "DMatrix" in lineage(data, "xgboost"):
        return _of_matrix(data, role)
    if "Dataset" in lineage(data, "lightgbm"):
        return _of_dataset(data, role)
    if "Pool" in lineage(data, "catboost"):
        return _of_pool(data, role)
    return None


def weights_in(data: Any) -> Any:
    """The weights that one of those containers holds; None if there are none, or all are equal."""
    if "Dataset" in lineage(data, "lightgbm"):
        weights = _field(data, "weight")
    elif "DMatrix" in lineage(data, "xgboost") or "Pool" in lineage(data, "catboost"):
        weights = data.get_weight()
    else:
        return None
    if weights is None or len(np.unique(weights)) < 2:
        return None
    if "DMatrix" in lineage(data, "xgboost") and len(weights) != data.num_row():  # one for each query
        weights = weights[queries_in(data)]
    return np.asarray(weights, float)


def queries_in(data: Any) -> Any:
    """Each row's query, if one of those containers holds them."""
    if "Pool" in lineage(data, "catboost"):
        return data.get_group_id_hash()
    if "DMatrix" in lineage(data, "xgboost"):
        sizes = data.get_group()
    elif "Dataset" in lineage(data, "lightgbm"):
        sizes = data.group if data._handle is None else data.get_group()
    else:
        return None
    return None if sizes is None or not len(sizes) else np.arange(len(sizes)).repeat(np.asarray(sizes, int))


def offset_refused(container: Any, role: str = "data") -> DataError:
    return DataError(
        f"The {role} is a {type(container).__name__} with an offset, which would go unused here. Offsets are taken "
        "from the rows explained by shap, shap_interactions, partial_dependence, ale and permutation_importance. "
        "To do without them, pass the rows alone."
    )


def _holds_no_rows(role: str, what: str, offset: str, other_way: str = "") -> DataError:
    return DataError(
        f"The {role} is {what}. Pass the frame or array that it was made from, with any {offset} as offset={other_way}."
    )


def _by_row(offset: Any, n: int, order: Any = "C") -> Any:
    """The libraries may keep the offsets of several outputs in one flat array."""
    if offset is None or not np.size(offset):
        return None
    return np.asarray(offset).reshape((n, -1), order=order) if np.size(offset) % n == 0 else np.asarray(offset)


def _of_matrix(matrix: Any, role: str) -> Unpacked:
    if lineage(matrix, "xgboost") & {"QuantileDMatrix", "ExtMemQuantileDMatrix"}:
        raise _holds_no_rows(role, "a QuantileDMatrix, which keeps only the bins of its values", "base_margin")
    stored, names = matrix.get_data(), matrix.feature_names
    offset = _by_row(matrix.get_base_margin(), matrix.num_row())
    if not names and np.prod(stored.shape) > MOST_DENSE_CELLS > stored.nnz:
        return Unpacked(stored, offset)
    cells = np.full(stored.shape, np.nan, np.float32)  # an absent entry is a missing one
    entries = stored.tocoo()
    cells[entries.row, entries.col] = entries.data
    labels = _labels_of(matrix)
    if not names or labels is None:
        return Unpacked(cells, offset)
    frame = pd.DataFrame(cells, columns=names)
    for j, known in labels.items():
        frame.isetitem(j, pd.Categorical.from_codes(np.nan_to_num(cells[:, j], nan=-1).astype(int), known))
    return Unpacked(frame, offset)


def _labels_of(matrix: Any) -> dict[int, list[Any]] | None:
    """None where it holds only codes, or labels beyond ASCII, which some releases damage."""
    columns = [j for j, kind in enumerate(matrix.feature_types or ()) if kind == "c"]
    if not columns:
        return {}
    try:
        stored = matrix.get_categories(export_to_arrow=True).to_arrow()
        labels = {j: stored[j][1].to_pylist() for j in columns}
    except AttributeError, IndexError, TypeError, ValueError:
        return None
    return labels if all(str(label).isascii() for known in labels.values() for label in known) else None


def _of_dataset(dataset: Any, role: str) -> Unpacked:
    rows = dataset.data
    if rows is None:
        what = "a Dataset that has freed its rows, or a subset of another"
        raise _holds_no_rows(role, what, "init_score", "; or make the Dataset with free_raw_data=False")
    if isinstance(rows, str | Path) or not hasattr(rows, "shape"):
        raise _holds_no_rows(role, "a Dataset that reads its rows from elsewhere", "init_score")
    return Unpacked(rows, _by_row(_field(dataset, "init_score"), rows.shape[0], "F"))


def _field(dataset: Any, name: str) -> Any:
    """Once a Dataset is constructed, its attributes may lack what it holds, as after ``subset`` or ``set_field``."""
    return getattr(dataset, name) if dataset._handle is None else dataset.get_field(name)


def _of_pool(pool: Any, role: str) -> Unpacked:
    if pool.is_quantized():
        raise _holds_no_rows(role, "a quantized Pool, which keeps only the bins of its values", "baseline")
    if pool.get_cat_feature_indices() or pool.get_text_feature_indices() or pool.get_embedding_feature_indices():
        raise _holds_no_rows(role, "a Pool with categories or texts, which CatBoost does not give back", "baseline")
    cells, names = pool.get_features(), pool.get_feature_names()
    is_named = all(names) and names != [str(j) for j in range(len(names))]
    return Unpacked(pd.DataFrame(cells, columns=names) if is_named else cells, _by_row(pool.get_baseline(), len(cells)))
