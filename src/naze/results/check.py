"""Verdicts on explanations and models, and comparisons of methods."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from naze.results.attribution import Attribution
from naze.results.base import Result, printable, text_table
from naze.runtime.arrays import Array
from naze.runtime.language import tr

if TYPE_CHECKING:
    from naze.plots.style import AxesArray, GivenAxes

type Verdict = Literal["pass", "warn", "fail"]
SEVERITY = ("pass", "warn", "fail")
RATE_COLUMNS = ("attribute", "outcome", "group", "measure", "value", "low", "high", "rows", "too_small")


@dataclass(frozen=True, eq=False, repr=False)
class Chart(Result):
    """What one panel shows. ``series`` are lines over ``labels``, bars beside them, or one image each.

    ``intervals`` holds the low and high ends, (2, labels), for any series of bars that has them.
    """

    kind: Literal["lines", "bars", "images"]
    title: str
    labels: tuple[Any, ...]
    series: dict[str, Array]
    axis: str = ""
    threshold: float | None = None
    intervals: dict[str, Array] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class Check(Result):
    """Whether to believe something.

    Attributes:
        verdict: ``"pass"``, ``"warn"`` or ``"fail"``. Too little evidence is a ``"warn"``.
        summary: One plain sentence.
        figures: The numbers behind it.
        findings: Further sentences, the gravest first.
        grades: The verdicts of the first ``findings``, where a check judges each by itself.
    """

    name: str
    verdict: Verdict
    summary: str
    figures: dict[str, Any] = field(default_factory=dict)
    charts: tuple[Chart, ...] = ()
    findings: tuple[str, ...] = ()
    grades: tuple[Verdict, ...] = ()

    @property
    def groups(self) -> dict[str, list[str]]:
        """From `naze.checks.correlation`: the clusters of columns, ready for ``groups=``."""
        return dict(self.figures.get("groups", {}))

    @property
    def rates(self) -> pd.DataFrame:
        """From `naze.checks.fairness`: a row for each ``attribute``, ``outcome``, ``group`` and ``measure``.

        It holds the ``value``, the ``low`` and ``high`` ends of its 95% interval, the ``rows`` that it rests on, and
        whether those are ``too_small`` a number to judge by.
        """
        return pd.DataFrame(self.figures.get("rates", {}), columns=list(RATE_COLUMNS))

    def to_frame(self) -> pd.DataFrame:
        """Give the numbers that the lines and bars of `plot` show.

        Returns:
            A pandas frame of shape (points and bars, 4), with the columns ``chart``, ``series``, ``label`` and
            ``value``.
        """
        rows = [
            (chart.title, name, label, value)
            for chart in self.charts
            if chart.kind != "images"
            for name, values in chart.series.items()
            for label, value in zip(chart.labels, values, strict=True)
        ]
        return pd.DataFrame(rows, columns=["chart", "series", "label", "value"])

    def plot(self, *, ax: "GivenAxes" = None) -> "AxesArray":
        """Draw the charts behind the verdict, as `naze.plots.check` does.

        Args:
            ax: An array of axes, one for each panel. By default a new figure is made.

        Returns:
            The axes drawn on, as an array of shape (panels,).
        """
        from naze import plots

        return plots.check(self, ax=ax)

    def __repr__(self) -> str:
        lines = [f"Check {self.name!r}: {self.verdict}", self.summary, *self.findings]
        return "\n  ".join(printable(line) for line in lines)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """Several methods on the same inputs.

    Attributes:
        attributions: Each method's result, by name.
        checks: Each method's checks.
        agreement: The mean rank correlation between each two methods, in the order of ``attributions``.
        skipped: Why a method does not apply.
    """

    attributions: dict[str, Attribution]
    checks: dict[str, tuple[Check, ...]]
    agreement: Array
    skipped: dict[str, str]

    @property
    def held_up(self) -> list[str]:
        """The methods that passed every check."""
        return [name for name, checks in self.checks.items() if all(check.verdict == "pass" for check in checks)]

    def verdicts(self, method: str) -> str:
        """Put one method's verdicts into words.

        Args:
            method: The method's name, a key of ``attributions``.

        Returns:
            Each check with its verdict, such as ``"faithfulness: pass"``, separated by commas.
        """
        return ", ".join(f"{tr(check.name)}: {tr(check.verdict)}" for check in self.checks[method])

    def to_frame(self) -> pd.DataFrame:
        """Lay the comparison out as a table with one row for each method.

        Returns:
            A pandas frame of shape (methods, checks + methods): the verdicts, then the agreement with each method.
        """
        methods = list(self.attributions)
        verdicts = {method: {check.name: check.verdict for check in checks} for method, checks in self.checks.items()}
        agreement = pd.DataFrame(self.agreement, index=methods, columns=methods)
        return pd.DataFrame(verdicts).T.join(agreement)

    def plot(self, *, row: int = 0, ax: "GivenAxes" = None) -> "AxesArray":
        """Draw one input under each method, with that method's verdicts, as `naze.plots.comparison` does.

        Args:
            row: The position of the input to draw.
            ax: An array of axes, one for each method. By default a new figure is made.

        Returns:
            The axes drawn on, as an array of shape (methods,).
        """
        from naze import plots

        return plots.comparison(self, row=row, ax=ax)

    def __repr__(self) -> str:
        others = (self.agreement.sum(1) - np.diagonal(self.agreement)) / max(len(self.agreement) - 1, 1)
        rows = [
            [name, self.verdicts(name), f"agreement {each:.2f}"]
            for name, each in zip(self.attributions, others, strict=True)
        ]
        held = f"{', '.join(self.held_up)} held up" if self.held_up else "no method passed every check"
        skipped = [f"  {name}: {why}" for name, why in self.skipped.items()]
        return "\n".join([f"Comparison: {held}", text_table(rows), *skipped])
