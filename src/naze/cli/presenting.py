"""A result written, drawn and printed, as the output options ask."""

from pathlib import Path
from typing import Any

import numpy as np

from naze.cli.request import Request
from naze.cli.terminal import say
from naze.fileio.writers import json_text, table_writer
from naze.results.check import Check
from naze.runtime.files import atomic

_SENTENCES = ("changes", "rule", "movement")
"""The columns of a table that people read. A glossary leaves the others, so that they still join with the data."""


def present(request: Request, result: Any, ids: Any = None, drawn: Any = None, frame: Any = None) -> None:
    """``result`` may be a list of results, of which one is ``drawn``. ``frame`` is written in place of its own."""
    output = request.output
    several = isinstance(result, list)
    worded: Any = list(map(request.worded, result)) if several else request.worded(result)
    if output.glossary and not several and frame is None and (output.out or output.as_json):
        frame = _with_sentences(result.to_frame(), worded.to_frame())
    if output.out and output.out.suffix.lower() == ".npz":
        result.save(output.out)
    elif output.out:
        with table_writer(output.out) as writer:
            writer.write(as_frame(result, ids, frame))
    draw(output.plot, worded if drawn is None else request.worded(drawn))
    if not output.as_json:
        say("\n".join(map(repr, worded)) if several else repr(worded))
    elif several:
        print(
            json_text(
                [
                    _content(words if isinstance(own, Check) else own, ids)
                    for own, words in zip(result, worded, strict=True)
                ]
            )
        )
    else:
        print(json_text(_content(result, ids, frame)))


def _with_sentences(frame: Any, worded: Any) -> Any:
    if frame.index.names == ["rule"]:
        return frame.set_axis(worded.index)
    return frame.assign(**{name: worded[name].array for name in _SENTENCES if name in frame and name in worded})


def draw(path: Path | None, result: Any) -> None:
    if path is None:
        return
    from naze.plots import style

    with style.detached(), atomic(path) as draft:
        np.ravel(result.plot())[0].figure.savefig(draft, dpi=130)


def as_frame(result: Any, ids: Any, frame: Any = None) -> Any:
    """The result as plain columns, beside the name of each input."""
    frame = result.to_frame() if frame is None else frame
    if frame.index.names != [None] or frame.index.dtype.kind != "i":
        names = [f"_{name}" if name in frame else name or "name" for name in frame.index.names]
        return frame.reset_index(allow_duplicates=False, names=names)
    if ids is not None:
        frame.insert(0, "id", np.asarray(ids, object)[frame.get("text", frame.index)])
    return frame


def _content(result: Any, ids: Any, frame: Any = None) -> dict[str, Any]:
    if isinstance(result, Check):
        small = {name: value for name, value in result.figures.items() if "map" not in name and name != "association"}
        return {
            "check": result.name,
            "verdict": result.verdict,
            "summary": result.summary,
            "findings": result.findings,
            "figures": small,
        }
    names = [name for name in ("method", "scale", "fidelity", "held_up", "before", "after") if hasattr(result, name)]
    about = {name: getattr(result, name) for name in names}
    return about | {"values": as_frame(result, ids, frame).to_dict("records")}
