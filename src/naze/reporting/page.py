"""A report's content, as sections of blocks that the template lays out."""

import base64
import io
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import date
from importlib import metadata, resources
from pathlib import Path
from typing import Any, Self

import numpy as np
from jinja2 import Environment, StrictUndefined

from naze import __version__
from naze.data.index import beside_rows
from naze.inputs.base import Inputs
from naze.plots import style
from naze.results.check import SEVERITY, Check
from naze.runtime.errors import DataError, UnsupportedModelError
from naze.runtime.files import atomic
from naze.runtime.language import current, tr
from naze.runtime.progress import Progress

DPI = 125
STEPS = 10
"""About how many sections and checks a report has, for the progress bar."""


@dataclass
class Section:
    title: str
    lead: str
    blocks: list[dict[str, Any]] = field(default_factory=list)


def picture(draw: Callable[[], Any], description: str, kind: str = "png") -> dict[str, Any]:
    """A figure as an embedded image, in which users' text can only be pixels."""
    with style.detached():
        figure = np.ravel(draw())[0].figure
    figure.savefig(file := io.BytesIO(), format=kind, dpi=DPI if kind == "png" else 80)
    source = f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
    return {"kind": "figure", "source": source, "alt": description, "width": round(figure.get_figwidth() * 96)}


def _is_note(check: Check) -> bool:
    """Most real tables have dependent columns. That bears on how credit is read, and is no fault of the model."""
    return check.name == "correlation" and check.verdict != "pass"


class Page:
    def __init__(self, title: str | None, include_rows: bool, seed: int, progress: bool | None) -> None:
        self.title, self.include_rows, self.seed, self._show = title, include_rows, seed, progress
        self.subtitle = ""
        self.summary: list[tuple[str, list[str]]] = []
        self.sections: list[Section] = []
        self.checks: list[Check] = []
        self.notes: list[str] = []

    def __enter__(self) -> Self:
        self._stack = ExitStack()
        self.bar = self._stack.enter_context(Progress(STEPS, "Report", self._show))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def section(self, title: str, lead: str) -> list[dict[str, Any]]:
        self.bar.advance(1)
        self.sections.append(Section(title, lead))
        return self.sections[-1].blocks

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

    def conclude(self, relies: list[str], basis: list[str]) -> None:
        """The summary, and the section of the checks that it rests on."""
        doubts = [check for check in self.checks if check.name in ("shortcuts", "fairness")]
        remarks = [check for check in self.checks if _is_note(check)]
        trust = [check for check in self.checks if check not in doubts + remarks]
        worst = max((check.verdict for check in trust), key=SEVERITY.index)
        overall = {
            "pass": tr("The explanations passed every check."),
            "warn": tr("Read the explanations with some care."),
            "fail": tr("The explanations failed a check: do not rely on them alone."),
        }[worst]
        self.summary = [
            (tr("What the model relies on"), relies),
            (
                tr("What looks wrong"),
                [check.summary for check in doubts if check.verdict != "pass" or check.name != "correlation"],
            ),
            (
                tr("How far to trust this"),
                [overall, *(check.summary for check in trust + remarks if check.verdict != "pass"), *basis],
            ),
        ]
        blocks = self.section(
            tr("Checks"),
            tr("Tests of the model and of the explanations. A warning also stands for too little evidence."),
        )
        for check in self.checks:
            figure = picture(check.plot, check.summary) if check.charts else None
            badge = "note" if _is_note(check) else check.verdict
            blocks.append({"kind": "check", "check": check, "badge": badge, "figure": figure})

    def save(self, path: Path) -> Path:
        template = resources.files("naze.reporting").joinpath("report.html").read_text("utf-8")
        versions = [f"naze {__version__}", *(f"{name} {metadata.version(name)}" for name in ("numpy", "scikit-learn"))]
        self.notes.append(
            tr(
                "Seed {seed}. Made on {day} with {versions}.",
                seed=self.seed,
                day=date.today(),
                versions=", ".join(versions),
            )
        )
        environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
        html = environment.from_string(template).render(page=self, tr=tr, lang=current.get())
        with atomic(path) as draft:
            draft.write_text(html, "utf-8", errors="replace")
        return path
