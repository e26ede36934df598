"""What a report was made from, so that it can be matched with a model and data later."""

import hashlib
import inspect
import sys
from collections.abc import Iterable, Iterator
from datetime import date
from importlib import metadata
from os import PathLike
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

from naze import __version__
from naze.methods.counterfactuals.goal import threshold_wrapper
from naze.models.bridge import is_bridge
from naze.problem import Problem
from naze.runtime.language import tr
from naze.runtime.libraries import is_tensor


def record(problem: Problem, seed: int) -> dict[str, str]:
    versions = [f"naze {__version__}", *(f"{name} {metadata.version(name)}" for name in ("numpy", "scikit-learn"))]
    entries = {
        tr("Model"): model_name(problem),
        tr("Library"): _library(problem),
        tr("Hash of the model"): _model_hash(problem),
        tr("Hash of the data"): _sha256(_data_parts(problem)),
    }
    if problem.background is not None:
        columns = map(problem.background.column, range(problem.background.width))
        entries[tr("Hash of the background")] = _sha256(map(_column_bytes, columns))
    made = "Seed {seed}. Made on {day} with {versions}."
    return entries | {tr("Run"): tr(made, seed=seed, day=date.today(), versions=", ".join(versions))}


def model_name(problem: Problem) -> str:
    """With any wrapper that decides by a threshold of its own."""
    wrapper = threshold_wrapper(problem.model.given)
    return problem.model.name if wrapper is None else f"{type(wrapper).__name__}({problem.model.name})"


def _core(problem: Problem) -> Any:
    """The network, or the estimator inside any Pipeline."""
    adapter = problem.model.adapter
    core: Any = getattr(adapter, "estimator", problem.model.given)
    return core.model if is_bridge(core) else core


def _library(problem: Problem) -> str:
    """The first of the model's classes whose package has a version."""
    for kind in type(_core(problem)).__mro__:
        package = kind.__module__.partition(".")[0]
        if version := getattr(sys.modules.get(package), "__version__", None):
            return f"{'scikit-learn' if package == 'sklearn' else package} {version}"
    return tr("not known")


def _model_hash(problem: Problem) -> str:
    """A function is pickled by its name alone, which says nothing of what it does."""
    model = problem.model.given
    if inspect.isroutine(model):
        return tr("not known")
    try:
        if problem.is_network:
            return _sha256(map(_item_bytes, _core(problem).state_dict().values()))
        return f"joblib-sha1:{joblib.hash(model, 'sha1')}"
    except Exception:  # an object's own pickling may raise anything
        return tr("not known")


def _data_parts(problem: Problem) -> Iterator[bytes | memoryview]:
    if not problem.is_table:
        for item in problem.inputs.data:
            is_file = isinstance(item, str) and not problem.inputs.has_words
            yield _item_bytes(Path(item) if is_file else item)
        return
    for j, name in enumerate(problem.rows.players.columns):
        yield name.encode(errors="replace")
        yield _column_bytes(problem.rows.table.column(j))


def _column_bytes(cells: Any) -> bytes:
    cells = np.asarray(cells)
    if cells.dtype.kind not in "biuf":
        cells = np.array([ascii(str(cell)) for cell in cells], object)
    return bytes(pd.util.hash_array(cells).tobytes())


def _item_bytes(item: Any) -> bytes | memoryview:
    """Of a text, a photo or a tensor. A photo's file stands for it."""
    if is_tensor(item):
        is_narrow = item.is_floating_point() and item.element_size() < 4  # NumPy lacks most of these types
        return memoryview((item.float() if is_narrow else item).numpy(force=True).ravel().view(np.uint8))
    if isinstance(item, PathLike):
        return Path(item).read_bytes()
    if isinstance(item, str):
        return item.encode(errors="replace")
    array = np.asarray(item)
    return str(joblib.hash(item)).encode() if array.dtype == object else array.tobytes()


def _sha256(parts: Iterable[bytes | memoryview]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(len(part).to_bytes(8))
        digest.update(part)
    return f"sha256:{digest.hexdigest()}"
