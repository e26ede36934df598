"""Which features move the predictions, and which way."""

from functools import partial

import numpy as np
from scipy.stats import rankdata
from sklearn.isotonic import isotonic_regression

from naze import plots
from naze.data.column import Column
from naze.plots import style
from naze.reporting.content import Bar, Bars, Statement, Text
from naze.reporting.page import picture
from naze.reporting.privacy import RARE
from naze.reporting.study import Study
from naze.runtime.arrays import Array
from naze.runtime.language import tr

N_SAID, N_SHOWN = 3, 12
LEAST_SHARE = 0.005
"""A feature with less would be named at 0%."""
MONOTONE = 0.9
"""The share of the variation among a number's bins that one direction must account for."""
CONSISTENT = 0.2
"""The share of the variation in a feature's contributions that its own value must account for, to have a direction."""


def write_drivers(study: Study) -> None:
    page = study.page
    shares = list(study.shares.items())
    shown = [
        (name, share)
        for rank, (name, share) in enumerate(shares[:N_SHOWN])
        if share >= LEAST_SHARE or (share and not rank)
    ]
    if not shown:
        page.summary.drivers.append(Statement(tr("No feature changes its predictions on this data.")))
        return
    bars = [
        Bar(study.words.column(name), share / shown[0][1], f"{share:.1%}", _direction(study, name))
        for name, share in shown
    ]
    for bar, (_, share) in zip(bars[:N_SAID], shown, strict=False):
        text = tr("“{name}” has {share:.0%} of the influence.", name=bar.name, share=share)
        page.summary.drivers.append(Statement(f"{text} {bar.remark}".strip(), "drivers"))
    lead = tr("Each feature's share of all that moves the predictions away from the average.")
    blocks = page.section("drivers", tr("What matters most"), lead)
    blocks.append(Bars(bars))
    if rest := shares[len(shown) :]:
        text = "Other features: {n:,}, with {share:.1%} together. Of those, {unused:,} have no influence at all."
        unused = sum(not share for _, share in rest)
        blocks.append(Text(tr(text, n=len(rest), share=sum(share for _, share in rest), unused=unused)))
    if page.include_rows:
        text = tr("Below, each dot is one row. Dots to the right raise the output; the colour is the feature's value.")
        blocks += [Text(text), picture(partial(plots.beeswarm, study.worded(study.a)), tr("Each row's contributions"))]


def moved(study: Study, output: str | None) -> str:
    """What a contribution raises or lowers: one of several outputs, or else the one explained."""
    predictions = study.predictions
    name = predictions.focus_name if output is None else study.words.class_name(output)
    if predictions.is_chance:
        return tr("the chance of “{name}”", name=name)
    if name == "output" or study.problem.custom_target is not None:
        return tr("the prediction")
    return tr("the output for “{name}”" if predictions.decisions else "the predicted “{name}”", name=name)


def _direction(study: Study, feature: str) -> str:
    """Of several outputs, it speaks of the one that the feature moves most. A group has no direction."""
    a, positions = study.a, study.columns_of(feature)
    if len(positions) > 1:
        return ""
    values = a.values[:, a.feature_names.index(feature)]
    output = None
    if values.ndim == 2:
        k = int(np.abs(values).sum(0).argmax())
        values, output = values[:, k], a.output_names[k]
    what = moved(study, output)
    cells = study.rows.table.column(positions[0])[study.picked]
    column = Column(study.words.cells(feature, cells))
    if column.is_ordered and len(column.distinct_numbers) > 2:
        return _trend(column, values, what)
    codes, levels = column.factors
    counts = np.bincount(codes)
    common = np.flatnonzero(counts >= RARE)
    if len(common) < 2:
        return ""
    means = (np.bincount(codes, values) / counts)[common]
    if np.cov(means, fweights=counts[common], ddof=0) <= CONSISTENT * values[np.isin(codes, common)].var():
        return tr("It moves {what} in no single direction.", what=what)
    high, low = (style.name(levels[common[j]], 80) for j in (means.argmax(), means.argmin()))
    return tr("It puts {what} highest for “{high}”, and lowest for “{low}”.", what=what, high=high, low=low)


def _trend(column: Column, values: Array, what: str) -> str:
    """Ranks withstand outliers. The values themselves show an effect that only a few rows have."""
    is_rising = _rises(column.numbers, rankdata(values))
    if is_rising is None:
        is_rising = _rises(column.numbers, values)
    if is_rising is None:
        return tr("It moves {what} in no single direction.", what=what)
    if column.is_date:
        return tr("Later dates raise {what}." if is_rising else "Later dates lower {what}.", what=what)
    return tr("Higher values raise {what}." if is_rising else "Higher values lower {what}.", what=what)


def _rises(numbers: Array, values: Array) -> bool | None:
    """None if the values neither rise nor fall with the numbers."""
    known = ~np.isnan(numbers)
    _, bins = np.unique(rankdata(numbers[known]) * 10 // (known.sum() + 1), return_inverse=True)
    counts = np.bincount(bins)
    means = np.bincount(bins, values[known]) / counts
    spread = np.average((means - values[known].mean()) ** 2, weights=counts)
    if spread > 0.2 * values.var():
        for is_rising in (True, False):
            fitted = isotonic_regression(means, sample_weight=counts, increasing=is_rising)
            if np.average((means - fitted) ** 2, weights=counts) <= (1 - MONOTONE) * spread:
                return is_rising
    return None
