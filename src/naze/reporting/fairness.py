"""The part of a report that compares protected groups."""

from typing import Any

import pandas as pd

from naze.checks.fairness.attributes import LEAST_ROWS
from naze.checks.fairness.gaps import value_text
from naze.data.glossary import Glossary
from naze.data.mentions import Mentions
from naze.reporting.content import Grid
from naze.reporting.page import Page
from naze.results.check import Check
from naze.runtime.language import tr


def write_groups(page: Page, check: Check, words: Glossary) -> None:
    """A table for each attribute and class. Of two classes the first is folded away, and of more, all are."""
    lead = tr(
        "Each figure is followed by its 95% interval. The ratio is a group's decision rate over the highest, and "
        "should be 0.80 or more. The calibration error is the mean probability less the true rate."
    )
    rates = check.rates
    if "ratio" not in set(rates["measure"]):
        lead = tr("Each figure is followed by its 95% interval. An error is the prediction less the true value.")
    blocks = page.section("groups", tr("How groups are treated"), lead)
    outcomes = rates["outcome"].unique()
    for (attribute, outcome), part in rates.groupby(["attribute", "outcome"], sort=False):
        title = tr("“{outcome}” by “{name}”", outcome=outcome, name=Mentions(words).in_label(str(attribute)))
        is_open = len(outcomes) <= 2 and outcome == outcomes[-1]
        blocks.append(Grid(title, *_cells(part, words), is_open))


def _cells(rates: pd.DataFrame, words: Glossary) -> tuple[list[str], list[list[list[str]]]]:
    header = [tr("Group"), tr("Rows"), *(tr(name).capitalize() for name in rates["measure"].unique())]
    rows = []
    for group, measures in rates.groupby("group", sort=False):
        size = measures["rows"].iloc[0]
        cells = [_cell(each) if size >= LEAST_ROWS else [tr("too small")] for each in measures.itertuples()]
        rows.append([[Mentions(words).in_label(str(group))], [f"{size:,}"], *cells])
    return header, rows


def _cell(measure: Any) -> list[str]:
    """The lines of one cell."""
    if pd.isna(measure.value):
        return ["—"]
    value, low, high = (value_text(measure.measure, each) for each in (measure.value, measure.low, measure.high))
    return [value] if measure.low == measure.high else [value, tr("{low} to {high}", low=low, high=high)]
