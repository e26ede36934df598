"""``naze explain`` on photos: one at a time, so that memory does not grow with the folder."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from naze.cli.presenting import as_frame, draw
from naze.cli.request import Request
from naze.cli.terminal import say
from naze.fileio.writers import json_text, table_writer
from naze.results.items import ImageAttribution
from naze.results.joining import concat
from naze.runtime.errors import ArgumentError
from naze.runtime.progress import Progress

SHOWN = 12
SIDE = 640
"""Of several photos, the first `SHOWN` are kept for the figure and the summary, at this many pixels either way."""


def explain_photos(request: Request, method: Callable[..., Any], options: dict[str, Any]) -> None:
    photos = request.loaded.data
    frames = []
    shown: list[ImageAttribution] = []
    with Progress(len(photos), "Explaining", None) as bar:
        for photo, name in zip(photos, request.loaded.ids, strict=True):
            result = method(request.fitted, [photo], **options)
            if not isinstance(result, ImageAttribution):
                raise ArgumentError("A tree surrogate has no values to write. Call naze.lime from Python for it.")
            frames.append(as_frame(result, [name]))
            if len(shown) < SHOWN:
                shown.append(result[0].shrunk(SIDE) if len(photos) > 1 else result)
            bar.advance(1)
    frame = pd.concat(frames, ignore_index=True)
    first = concat(shown)
    output = request.output
    if output.out:
        with table_writer(output.out) as writer:
            writer.write(frame)
    first = request.worded(first)
    draw(output.plot, first)
    if output.as_json:
        print(json_text({"method": first.method, "scale": first.scale, "values": frame.to_dict("records")}))
        return
    say(repr(first))
    if len(photos) > SHOWN:
        say(f"These are the first {SHOWN} of {len(photos):,} photos; --out or --json gives all.")
