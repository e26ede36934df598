"""A report while it is being written: its content, its checks and its progress."""

import base64
import io
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Self

import numpy as np

from naze.data.index import beside_rows
from naze.inputs.base import Inputs
from naze.plots import style
from naze.reporting.content import Block, Content, Picture, Section, Topic
from naze.results.check import Check
from naze.runtime.errors import DataError, UnsupportedModelError
from naze.runtime.language import tr
from naze.runtime.progress import Progress

DPI = 125


def picture(draw: Callable[[], Any], description: str, kind: str = "png") -> Picture:
    """A figure as an embedded image, in which users' text can only be pixels."""
    with style.detached():
        figure = np.ravel(draw())[0].figure
    file = io.BytesIO()
    figure.savefig(file, format=kind, dpi=DPI if kind == "png" else 100)
    source = f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
    return Picture(source, description, round(figure.get_figwidth() * 96))


class Page:
    def __init__(self, title: str | None, include_rows: bool, seed: int, progress: bool | None, steps: int) -> None:
        """``steps`` is about how many sections and checks it will have, for the progress bar."""
        self.content = Content(title or tr("Why the model predicts what it does"), include_rows)
        self.summary = self.content.summary
        self.notes = self.content.notes
        self.include_rows = include_rows
        self.seed = seed
        self.checks: list[Check] = []
        self._show, self._steps = progress, steps

    def __enter__(self) -> Self:
        self._stack = ExitStack()
        self.bar = self._stack.enter_context(Progress(self._steps, "Report", self._show))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def section(self, topic: Topic, title: str, lead: str) -> list[Block]:
        self.bar.advance(1)
        self.content.sections.append(Section(topic, title, lead))
        return self.content.sections[-1].blocks

    def names(self, inputs: Inputs, ids: Any, default: Any) -> Any:
        """What each input is called: by ``ids``, by its pandas index, or else by ``default``."""
        if ids is None:
            ids = default if inputs.index is None else inputs.index
        names = np.array(
            [str(each) for each in beside_rows(ids, inputs.index, "ids")] if np.iterable(ids) else [], object
        )
        if len(names) != len(inputs):
            raise DataError(f"ids has {len(names):,} entries for {len(inputs):,} inputs. Give one for each.")
        return names

    def check(self, name: str, run: Callable[[], Check]) -> None:
        try:
            self.checks.append(run())
        except UnsupportedModelError as error:
            self.checks.append(Check(name, "warn", tr("This check could not run: {cause}", cause=error)))
        self.bar.advance(1)
