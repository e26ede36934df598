"""A folder of Parquet parts that a killed run can finish.

Part i always holds batch i of the input, and appears whole or not at all. So the parts that exist are the record of
what is done. Names that start with an underscore are ones that Parquet readers pass over.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from naze import __version__
from naze.fileio.sniffing import BLOCK_BYTES, BLOCK_ROWS
from naze.fileio.writers import as_arrow
from naze.results.running_totals import Summary
from naze.runtime.errors import FileError
from naze.runtime.files import atomic, make_folder, reading


def _files(path: Path) -> list[Path]:
    return sorted(each for each in path.rglob("*") if each.is_file()) if path.is_dir() else [path]


def digest(path: Path) -> str:
    """Of the content of a file, or of every file in a folder."""
    total = hashlib.sha256()
    for each in _files(path):
        with reading(each, "file"), each.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()


def sizes_and_times(path: Path) -> list[list[Any]]:
    """What tells one input from another, where it may be too large to read twice."""
    with reading(path, "table file"):
        return [[each.name, each.stat().st_size, each.stat().st_mtime_ns] for each in _files(path)]


class Parts:
    """Begins a folder, or takes it up again. ``job`` is JSON of everything that the result depends on."""

    def __init__(self, folder: Path, job: dict[str, Any]) -> None:
        self.folder = folder
        job = job | {"version": [__version__, pa.__version__, BLOCK_BYTES, BLOCK_ROWS]}
        make_folder(folder)
        manifest = folder / "_naze.json"
        if manifest.exists():
            self._check_same(manifest, job)
            for draft in folder.glob(".*.part-*.parquet"):
                draft.unlink()
        elif any(not each.name.startswith(".") for each in folder.iterdir()):
            raise FileError(f"{folder} holds other files. Choose an empty or new folder for the output.")
        else:
            _write_json(manifest, job)

    def _check_same(self, manifest: Path, job: dict[str, Any]) -> None:
        with reading(manifest, "record of a run"):
            earlier = json.loads(manifest.read_bytes())
        changed = [name for name, value in job.items() if earlier.get(name) != value]
        if changed:
            raise FileError(
                f"{self.folder} was begun with another {' and '.join(changed)}. "
                "Repeat that command, or choose a new folder."
            )

    def _path(self, i: int) -> Path:
        return self.folder / f"part-{i:07}.parquet"

    def finished(self, i: int) -> Summary | None:
        if not self._path(i).exists():
            return None
        with reading(self._path(i), "finished part") as path:
            stored = json.loads(parquet.read_schema(path).metadata[b"naze"])
        return Summary(stored["about"], {name: np.array(sums) for name, sums in stored["sums"].items()})

    def write(self, i: int, summary: Summary, frame: Any) -> None:
        sums = {name: each.tolist() for name, each in summary.sums.items()}
        stored = json.dumps({"about": summary.about, "sums": sums})
        table = as_arrow(frame).replace_schema_metadata({"naze": stored})
        with atomic(self._path(i)) as draft:
            parquet.write_table(table, draft, use_dictionary=False)

    def close(self, summary: Summary) -> None:
        importance = summary.importance().to_frame().reset_index().to_dict("records")
        _write_json(self.folder / "_SUCCESS", {"rows": len(summary), "importance": importance})


def _write_json(path: Path, content: Any) -> None:
    with atomic(path) as draft:
        draft.write_text(json.dumps(content, indent=1))
