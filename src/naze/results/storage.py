"""The saved format: a NumPy archive of plain arrays, and a JSON entry that says how they fit together.

docs/format.md is its specification.
"""

import datetime
import json
from collections.abc import Mapping
from dataclasses import fields
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from naze.data.terms import Term
from naze.results.attribution import Attribution
from naze.results.base import Result
from naze.results.check import Chart, Check, Comparison
from naze.results.citations import Citations
from naze.results.cohorts import Cohorts
from naze.results.counterfactuals import Counterfactuals
from naze.results.difference import Difference
from naze.results.drift import Drift, Movement
from naze.results.effect import Effect, Effects
from naze.results.importance import Coefficients, Importance
from naze.results.items import ImageAttribution
from naze.results.sequences import SequenceAttribution
from naze.results.surrogate import Line, Surrogate, Tree
from naze.results.texts import TextAttribution
from naze.results.weak_spots import Condition, Spot, WeakSpots
from naze.runtime.arrays import Array, plain
from naze.runtime.errors import FileError
from naze.runtime.files import PathLike, atomic, check_archive, reading

VERSION = 2
"""Version 1 lacks only fields that have a default: an index's names, a tensor's channel axis, a chart's intervals."""

_RESULTS = {
    kind.__name__: kind
    for kind in (
        Attribution,
        Citations,
        Cohorts,
        Difference,
        Drift,
        Movement,
        WeakSpots,
        Spot,
        Condition,
        ImageAttribution,
        TextAttribution,
        SequenceAttribution,
        Importance,
        Coefficients,
        Effect,
        Effects,
        Check,
        Chart,
        Comparison,
        Counterfactuals,
        Surrogate,
        Tree,
        Line,
        Term,
    )
}


def save(result: Result, path: PathLike) -> None:
    arrays: dict[str, Any] = {}
    manifest = {"format": "naze", "version": VERSION, "result": _pack(result, arrays)}
    with atomic(path) as draft, draft.open("wb") as file:
        np.savez(file, naze=np.frombuffer(json.dumps(manifest).encode(), np.uint8), **arrays)


def load(path: PathLike) -> Any:
    """Open a saved result. No code in the file is run.

    Args:
        path: A file that a result's ``save`` method or the command line wrote.

    Returns:
        The result, of the class and shape that it was saved with: an `Attribution`, `Importance`, `Effect`,
        `Effects`, `Cohorts`, `Difference`, `Drift`, `WeakSpots`, `Counterfactuals`, `Surrogate`, `Check`,
        `Comparison` or `Citations`.

    Examples:
        >>> naze.shap(model, X[:5], background=X).save("why.npz")
        >>> naze.load("why.npz").shape
        (5, 3)
    """
    with reading(path, "saved naze result") as file:
        check_archive(file)
        with np.load(file, allow_pickle=False) as arrays:
            manifest = json.loads(arrays["naze"].tobytes())
            if manifest["version"] > VERSION:
                raise FileError(
                    f"{path} has format version {manifest['version']}, and this naze reads up to {VERSION}. "
                    "Upgrade naze to open it."
                )
            return _unpack(manifest["result"], arrays)


def _pack(value: Any, arrays: dict[str, Any]) -> Any:
    """JSON for ``value``: itself if it is simple, else ``[tag, ...]``. Plain arrays go into ``arrays``."""
    if isinstance(value, Result | Term):
        names = [each.name for each in fields(value) if each.metadata.get("saved", True)]
        return [type(value).__name__, {name: _pack(getattr(value, name), arrays) for name in names}]
    if isinstance(value, np.ndarray) and value.dtype == object:
        columns = value.reshape(len(value), -1).T if value.ndim > 1 and value.size else [value.ravel()]
        return ["objects", value.shape, [_pack_column(column, arrays) for column in columns]]
    if isinstance(value, np.ndarray) and value.size > 1 and not any(value.strides):
        return ["filled", value.shape, _pack(value.flat[0], arrays)]
    if isinstance(value, np.ndarray | np.generic) and not isinstance(value, str):
        key = str(len(arrays))
        arrays[key] = value
        return ["array" if isinstance(value, np.ndarray) else "scalar", key]
    if isinstance(value, dict):
        return ["dict", {key: _pack(item, arrays) for key, item in value.items()}]
    if isinstance(value, tuple | list):
        return ["tuple" if isinstance(value, tuple) else "list", [_pack(item, arrays) for item in value]]
    value = plain(value)
    if isinstance(value, str | int | float | None):
        return value
    return _pack_cell(value, arrays)


def _pack_column(column: Array, arrays: dict[str, Any]) -> Any:
    kinds = set(map(type, column))
    if len(kinds) == 1 and kinds <= {float, int, bool}:
        typed = np.array(column.tolist())
        if typed.dtype != object:  # an integer may be too large for NumPy
            return [_pack(typed, arrays), None]
    if kinds <= {str, float}:
        codes, levels = pd.factorize(column, use_na_sentinel=False)
        return [_pack(list(levels), arrays), _pack(codes.astype(np.min_scalar_type(len(levels))), arrays)]
    return [_pack(list(column), arrays), None]


def _pack_cell(value: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(value, datetime.datetime):
        zone = getattr(value.tzinfo, "key", None) or getattr(value.tzinfo, "zone", None)
        return ["timestamp", value.isoformat(), zone]
    if isinstance(value, datetime.date | datetime.time):
        return [type(value).__name__, value.isoformat()]
    if isinstance(value, datetime.timedelta):
        return ["timedelta", pd.Timedelta(value).isoformat()]
    if isinstance(value, pd.Interval):
        return ["interval", _pack((value.left, value.right, value.closed), arrays)]
    if isinstance(value, pd.Period):
        return ["period", str(value), value.freqstr]
    if isinstance(value, bytes):
        return ["bytes", value.hex()]
    return ["decimal", str(value)] if isinstance(value, Decimal) else str(value)


def _unpack(packed: Any, arrays: Mapping[str, Array]) -> Any:
    match packed:
        case ["array", key]:
            return arrays[key]
        case ["scalar", key]:
            return arrays[key][()]
        case ["filled", shape, value]:
            return np.broadcast_to(_unpack(value, arrays), shape)
        case ["objects", shape, columns]:
            return np.stack([_unpack_column(items, codes, arrays) for items, codes in columns], -1).reshape(shape)
        case ["dict", items]:
            return {key: _unpack(item, arrays) for key, item in items.items()}
        case ["tuple" | "list" as kind, items]:
            values = [_unpack(item, arrays) for item in items]
            return tuple(values) if kind == "tuple" else values
        case [name, dict() as items]:
            return _RESULTS[name](**_unpack(["dict", items], arrays))
        case list():
            return _unpack_cell(packed, arrays)
    return packed


def _unpack_column(packed: Any, codes: Any, arrays: Mapping[str, Array]) -> Array:
    items = _unpack(packed, arrays)
    column = items.astype(object) if isinstance(items, np.ndarray) else np.fromiter(items, object, len(items))
    return column if codes is None else np.asarray(column[_unpack(codes, arrays)])


def _unpack_cell(packed: list[Any], arrays: Mapping[str, Array]) -> Any:
    readers: dict[str, Any] = {
        "timestamp": lambda text, zone: pd.Timestamp(text).tz_convert(zone) if zone else pd.Timestamp(text),
        "date": datetime.date.fromisoformat,
        "time": datetime.time.fromisoformat,
        "timedelta": pd.Timedelta,
        "interval": lambda ends: pd.Interval(*_unpack(ends, arrays)),
        "period": pd.Period,
        "bytes": bytes.fromhex,
        "decimal": Decimal,
    }
    return readers[packed[0]](*packed[1:])
