"""The checks, and the one verdict that follows from all their findings."""

from functools import partial
from typing import Any

import numpy as np

from naze.plots import style
from naze.reporting.content import GRAVEST_FIRST, Level, Statement, Verdict
from naze.reporting.page import Page, picture
from naze.results.check import Check
from naze.runtime.language import tr

OF_THE_MODEL = ("performance", "shortcuts", "fairness")
"""The other checks are of the explanations."""


def level_of(check: Check) -> Level:
    """Most real tables have dependent columns. That bears on how credit is read, and is no fault of the model."""
    return "note" if check.name == "correlation" and check.verdict != "pass" else check.verdict


def _alarms(check: Check) -> list[Statement]:
    """Every finding that is no pass."""
    graded: list[tuple[Level, str]] = [(level_of(check), check.summary)]
    graded += zip(check.grades, check.findings, strict=False)
    return [Statement(text, "checks", level) for level, text in graded if level != "pass"]


def _gravest_first(statements: list[Statement]) -> list[Statement]:
    return sorted(dict.fromkeys(statements), key=lambda each: GRAVEST_FIRST.index(each.level or "pass"))


def conclude(page: Page, basis: list[str]) -> None:
    """``basis`` says what the report rests on."""
    summary = page.summary
    faults = [each for check in page.checks if check.name in OF_THE_MODEL for each in _alarms(check)]
    doubts = [each for check in page.checks if check.name not in OF_THE_MODEL for each in _alarms(check)]
    summary.level, summary.verdict = _verdict(faults, doubts)
    summary.wrong = _gravest_first(faults + summary.wrong)
    summary.wrong += [
        Statement(check.summary, "checks", "pass")
        for check in page.checks
        if check.name in OF_THE_MODEL and check.verdict == "pass"
    ]
    summary.trust = _gravest_first(doubts)
    if all(each.level == "note" for each in doubts):
        summary.trust.insert(0, Statement(tr("The reasons given here held up when they were tested."), "checks"))
    summary.trust += map(Statement, [*basis, tr("All this describes the model, not causes in the world.")])

    lead = tr("Tests of the model and of the explanations. A warning also stands for too little evidence.")
    blocks = page.section("checks", tr("Checks"), lead)
    for check in sorted(page.checks, key=lambda check: GRAVEST_FIRST.index(level_of(check))):
        drawn = picture(partial(_drawn, check), check.summary) if check.charts else None
        blocks.append(Verdict(tr(check.name).capitalize(), level_of(check), check.summary, check.findings, drawn))


def _drawn(check: Check) -> Any:
    """Under the level that the report gives it."""
    ax = np.ravel(check.plot())[0]
    ax.figure.suptitle(f"{tr(check.name).capitalize()}: {tr(level_of(check))}", **style.text())
    return ax


def _verdict(faults: list[Statement], doubts: list[Statement]) -> tuple[Level, str]:
    levels = [each.level for each in faults + doubts]
    counts = {"failures": levels.count("fail"), "warnings": levels.count("warn")}
    if any(each.level == "fail" for each in faults):
        text = "Do not rely on this model until its faults are explained. Failures: {failures}. Warnings: {warnings}."
        return "fail", tr(text, **counts)
    if counts["failures"]:
        text = "Do not rely on the reasons in this report alone. Failures: {failures}. Warnings: {warnings}."
        return "fail", tr(text, **counts)
    if counts["warnings"]:
        return "warn", tr("Look into the warnings before you rely on this model. Warnings: {warnings}.", **counts)
    return "pass", tr("The checks that were run found no fault.")
