"""Several findings, gathered into one verdict."""

from typing import Any

from naze.results.check import SEVERITY, Chart, Check, Verdict
from naze.runtime.language import tr


class Findings:
    def __init__(self) -> None:
        self.found: list[tuple[Verdict, str]] = []
        self.figures: dict[str, Any] = {}
        self.charts: list[Chart] = []

    def add(self, verdict: Verdict, text: str, /, **fields: Any) -> None:
        """A ``"pass"`` is for the reader's information only."""
        self.found.append((verdict, tr(text, **fields)))

    def check(self, name: str, clean: str) -> Check:
        """``clean`` is the summary if nothing was found."""
        ordered = sorted(self.found, key=lambda each: -SEVERITY.index(each[0]))
        if not ordered or ordered[0][0] == "pass":
            ordered.insert(0, ("pass", clean))
        (verdict, summary), *rest = ordered
        return Check(name, verdict, summary, self.figures, tuple(self.charts), tuple(text for _, text in rest))
