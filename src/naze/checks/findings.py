"""Several findings, gathered into one verdict."""

from typing import Any

from naze.results.check import SEVERITY, Chart, Check, Verdict
from naze.runtime.language import tr

MUCH, SOME = 0.05, 0.01
"""Shares of all attribution."""


class Findings:
    def __init__(self) -> None:
        self.found: list[tuple[Verdict, str]] = []
        self.questions: list[str] = []
        self.remarks: list[str] = []  # on what was sampled
        self.figures: dict[str, Any] = {}
        self.charts: list[Chart] = []

    def add(self, verdict: Verdict, text: str, /, **fields: Any) -> None:
        """A ``"pass"`` is for the reader's information only."""
        self.found.append((verdict, tr(text, **fields)))

    def ask(self, text: str, /, **fields: Any) -> None:
        """What only the reader can know. It changes no verdict, but a pass is not given without it."""
        self.questions.append(tr(text, **fields))

    def check(self, name: str, not_found: str) -> Check:
        """``not_found`` is the sentence of a pass, which names what was looked for."""
        ordered = sorted(self.found, key=lambda each: -SEVERITY.index(each[0]))
        if not ordered or ordered[0][0] == "pass":
            ordered.insert(0, ("pass", " ".join([not_found, *self.questions])))
        (verdict, summary), *rest = ordered
        others = (*(text for _, text in rest), *self.remarks)
        return Check(name, verdict, summary, self.figures, tuple(self.charts), others)
