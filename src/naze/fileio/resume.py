"""A folder of Parquet parts that a killed run can finish.

Part i always holds batch i of the input, and appears whole or not at all. So the parts that exist are the record of
what is done. Names that start with an underscore are ones that Parquet readers pass over.
"""

import hashlib
import json
import sys
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pyarrow import parquet

import naze
from naze.cli.request import Request, is_import
from naze.fileio.sniffing import BLOCK_BYTES, BLOCK_ROWS
from naze.results.running_totals import Summary
from naze.runtime.errors import ArgumentError, FileError
from naze.runtime.files import atomic, make_folder, reading

SETTINGS = ("method", "target", "scale", "reasons", "identifier", "by", "settings", "seed", "decimal", "encoding")


def _files(path: Path) -> list[Path]:
    return sorted(each for each in path.rglob("*") if each.is_file()) if path.is_dir() else [path]


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    for each in _files(path):
        with reading(each, "file"), each.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _fingerprint(request: Request) -> dict[str, Any]:
    """The input may be too large to read twice, so it is known by its size and time."""
    assert request.data is not None
    model = request.model
    if is_import(model):  # its code, and what it predicts, which tells of weights that the code loads
        rows = request.wrapped.align(
            next(iter(request.table_file(request.data, request.identifier, request.by))).features[:200]
        )
        source = sys.modules[model.partition(":")[0]].__file__
        model += _digest(Path(source or "")) + hashlib.sha256(request.wrapped(rows).round(8).tobytes()).hexdigest()
    elif Path(model).exists():
        model = _digest(Path(model))
    with reading(request.data, "table file") as path:
        given = [[each.name, each.stat().st_size, each.stat().st_mtime_ns] for each in _files(path)]
    return {
        "model": model,
        "input": given,
        "background": request.background and _digest(request.background),
        "settings": {name: getattr(request, name) for name in SETTINGS},
        "version": [naze.__version__, pa.__version__, BLOCK_BYTES, BLOCK_ROWS],
    }


class Parts:
    def __init__(self, request: Request) -> None:
        assert request.out is not None
        self.folder, self.job = request.out, _fingerprint(request)
        for given in (request.data, request.background):
            if given and self.folder.resolve().is_relative_to(given.resolve()):
                raise ArgumentError(
                    f"{self.folder} is one of the inputs, or inside one. Choose another folder for the output."
                )

    def __enter__(self) -> Self:
        make_folder(self.folder)
        if (manifest := self.folder / "_naze.json").exists():
            with reading(manifest, "record of a run"):
                earlier = json.loads(manifest.read_bytes())
            if changed := [name for name, value in self.job.items() if earlier.get(name) != value]:
                raise FileError(
                    f"{self.folder} was begun with another {' and '.join(changed)}. "
                    "Repeat that command, or choose a new folder."
                )
            for draft in self.folder.glob(".*.part-*.parquet"):
                draft.unlink()
        elif any(not each.name.startswith(".") for each in self.folder.iterdir()):
            raise FileError(f"{self.folder} holds other files. Choose an empty or new folder for the output.")
        else:
            self._write_json(manifest, self.job)
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def _path(self, i: int) -> Path:
        return self.folder / f"part-{i:07}.parquet"

    def finished(self, i: int) -> Summary | None:
        if not self._path(i).exists():
            return None
        with reading(self._path(i), "finished part") as path:
            stored = json.loads(parquet.read_schema(path).metadata[b"naze"])
        return Summary(stored["about"], {name: np.array(sums) for name, sums in stored["sums"].items()})

    def write(self, i: int, summary: Summary, frame: Any) -> None:
        stored = json.dumps(
            {"about": summary.about, "sums": {name: sums.tolist() for name, sums in summary.sums.items()}}
        )
        table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata({"naze": stored})
        with atomic(self._path(i)) as draft:
            parquet.write_table(table, draft, use_dictionary=False)

    def close(self, summary: Summary) -> None:
        importance = summary.importance().to_frame().reset_index().to_dict("records")
        self._write_json(self.folder / "_SUCCESS", {"rows": len(summary), "importance": importance})

    def _write_json(self, path: Path, content: Any) -> None:
        with atomic(path) as draft:
            draft.write_text(json.dumps(content, indent=1))
