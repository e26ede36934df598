"""Several findings, gathered into one verdict."""

from typing import Any

from naze.results.check import SEVERITY, Chart, Check, Verdict
from naze.runtime.language import tr

MUCH, SOME = 0.05, 0.01
"""Shares of all attribution."""


class Findings:
    def __init__(self) -> None:
        self.found: list[tuple[Verdict, str]] = []
        self.questions: dict[str, str] = {}  # by the column that each is about
        self.accused: set[str | None] = set()
        self.remarks: list[str] = []  # on what was sampled
        self.figures: dict[str, Any] = {}
        self.charts: list[Chart] = []

    def add(self, verdict: Verdict, text: str, /, **fields: Any) -> None:
        """A ``"pass"`` is for the reader's information only."""
        self.found.append((verdict, tr(text, **fields)))
        if verdict != "pass":
            self.accused.update(fields.get(key) for key in ("name", "one", "other"))

    def ask(self, text: str, /, *, name: str, **fields: Any) -> None:
        """What only the reader can know of a column. It changes no verdict, and yields to an alarm about that one."""
        self.questions[name] = tr(text, name=name, **fields)

    def check(self, name: str, not_found: str) -> Check:
        """``not_found`` is the sentence of a pass, which names what was looked for."""
        ordered = sorted(self.found, key=lambda each: -SEVERITY.index(each[0]))
        if not ordered or ordered[0][0] == "pass":
            ordered.insert(0, ("pass", " ".join([not_found, *self.questions.values()])))
        else:
            ordered += [("pass", text) for column, text in self.questions.items() if column not in self.accused]
        (verdict, summary), *rest = ordered
        others = (*(text for _, text in rest), *self.remarks)
        grades = tuple(grade for grade, _ in rest)
        return Check(name, verdict, summary, self.figures, tuple(self.charts), others, grades)
