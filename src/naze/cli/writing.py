"""Results as table files."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from naze.core.errors import ArgumentError, listing
from naze.core.files import atomic
from naze.results.attribution import Attribution

FORMATS = (".csv", ".parquet", ".npz")


def check_output(path: Path, inputs: Iterable[Path | None], formats: tuple[str, ...] = FORMATS) -> None:
    """Refuse, before any work is done, an output that could not be written or would destroy an input."""
    if path.suffix.lower() not in formats:
        raise ArgumentError(f"{path} must end in one of {listing(formats)}, which sets its format.")
    if path.exists() and any(given and given.exists() and path.samefile(given) for given in inputs):
        raise ArgumentError(f"{path} is one of the inputs. Choose another name for the output.")
    if not path.resolve().parent.is_dir():
        raise ArgumentError(f"The folder {path.parent} does not exist. Create it, or choose another.")


def as_frame(a: Attribution) -> Any:
    """One column per feature, then the base value and the prediction; with several outputs, one row for each."""
    frame = a.to_frame()

    def free(name: str) -> str:
        return free(f"_{name}") if name in frame else name

    frame[free("base_value")], frame[free("prediction")] = a.base_values.ravel(), a.prediction.ravel()
    if "output" in a.axes:
        frame.insert(0, free("output"), frame.index.get_level_values("output"))
        frame.insert(0, free("row"), frame.index.get_level_values("row"))
    return frame.reset_index(drop=True)


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets the apostrophe that keeps it text."""
    if not isinstance(cell, str) or not cell.lstrip().startswith(("=", "+", "-", "@")):
        return cell
    return cell if cell[1:].replace(".", "", 1).isdecimal() and cell[0] == "-" else f"'{cell}"


def write(a: Attribution, path: Path) -> None:
    if path.suffix.lower() == ".npz":
        a.save(path)
        return
    frame = as_frame(a)
    with atomic(path) as draft:
        if path.suffix.lower() == ".parquet":
            frame.to_parquet(draft, index=False)
        else:
            texts = [name for name in frame if not pd.api.types.is_numeric_dtype(frame[name])]
            frame = frame.assign(**{name: frame[name].map(_inert) for name in texts}).rename(columns=_inert)
            # Excel reads UTF-8 only after a byte-order mark.
            frame.to_csv(draft, index=False, encoding="utf-8" if "".join(frame).isascii() else "utf-8-sig")
