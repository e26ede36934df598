"""The true labels that a file or its folders hold, as the model names them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from naze.cli.terminal import note
from naze.data.needs import Need
from naze.data.spelling import fold
from naze.fileio import cells
from naze.fileio.categories import ListedCategories
from naze.fileio.reader import File, Rows
from naze.runtime.errors import DataError
from naze.runtime.validation import listing, refuse, suggestion


def _listed(file: File, rows: Rows, name: str, column: Any, labels: list[Any], hint: str = "") -> Any:
    convert = ListedCategories(Need("category", labels, strict=True, refuses_missing=True), file.notation)
    with file.naming_bad_cell(name, rows.numbers, hint):
        return pd.Series(convert(column)).infer_objects().to_numpy()


def as_classes(file: File, rows: Rows, name: str, classes: list[Any]) -> Any:
    hint = " If one label stands for class 1, name it with --positive." if classes == [0, 1] else ""
    return _listed(file, rows, name, rows.cells(name), classes, hint)


def as_events(file: File, rows: Rows, name: str) -> Any:
    return _listed(file, rows, name, rows.cells(name), [False, True]).astype(float)


def as_zeros_and_ones(
    file: File, rows: Rows, name: str, classes: list[Any] | None, positive: str
) -> tuple[Any, tuple[str, str]]:
    """Whether each row's label is ``positive``, and names for the two classes."""
    if classes not in (None, [0, 1]):
        refuse(f"a model whose classes are {listing(classes or ())}", **{"--positive": True})
    column = rows.cells(name)
    texts = list(map(cells.spelled, column))
    chosen = np.array([fold(text) == fold(positive) for text in texts])
    if not chosen.any():
        raise DataError(f"No row has {positive!r} in column {name!r}. {suggestion(positive, dict.fromkeys(texts))}")
    others = dict.fromkeys(text.strip() for text, is_positive in zip(texts, chosen, strict=True) if not is_positive)
    names = next(iter(others)) if len(others) == 1 else f"≠ {positive}", positive
    digits = np.where(cells.blank(column), "", chosen.astype(int).astype(str)).astype(object)
    return _listed(file, rows, name, digits, classes or [0, 1]), names


def of_folders(photos: list[Path], labels: Sequence[str]) -> list[str] | None:
    """The label that each photo's folder is named after, if all are."""
    known = {fold(synonym): label for label in labels for synonym in (label, *label.split(", "))}
    folders = [fold(photo.parent.name) for photo in photos]
    if all(folder in known for folder in folders):
        return [known[folder] for folder in folders]
    if any(folders):
        note("the subfolders are not all named as the model's labels, so they are not used as such.")
    return None
