"""Whether each column of a table gets about the credit that its measured effects earn. An order does not show that."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from naze.checks.curves import Curves
from naze.runtime.arrays import Array
from naze.runtime.language import tr

LEAST_ROWS = 8
"""In fewer, a column's effect may be the luck of the rows that stood in for it."""
MAIN_FROM, OUT_OF_PROPORTION = 0.1, 4
"""A column with this share of the effects is hidden if it has so many times less of the credit. The reverse is
inflated."""
SIGNED_FROM, OPPOSED = 0.03, -0.5
"""A column with this share of the effects is reversed if its signs agree with theirs so little, from -1 to 1."""
IDLE_UNDER, MOST_IDLE = 0.1, 0.5
"""A top reason is idle under this part of its row's largest effect. It may be so in this share of the rows."""


@dataclass(frozen=True)
class Credit:
    """The names of the columns at fault, the largest first, and a sentence for each kind of fault."""

    hidden: list[str] = field(default_factory=list)
    inflated: list[str] = field(default_factory=list)
    reversed: list[str] = field(default_factory=list)
    complaints: list[str] = field(default_factory=list)


def credit_of(curves: list[Curves], names: Sequence[str], may_exceed: bool) -> Credit:
    """With ``may_exceed``, credit beyond a column's effects is no fault."""
    values = np.array([each.values for each in curves])
    effects = np.array([each.effects for each in curves])
    if len(curves) < LEAST_ROWS or not effects.any() or not values.any():
        return Credit()
    credited = np.abs(values).sum(0) / np.abs(values).sum()
    measured = np.abs(effects).sum(0) / np.abs(effects).sum()
    hidden = _far_above(measured, credited)
    inflated = [] if may_exceed else _far_above(credited, measured)
    products = values * effects
    is_reversed = (products.sum(0) < OPPOSED * np.abs(products).sum(0)) & (measured >= min(SIGNED_FROM, measured.max()))
    opposed = [j for j in np.argsort(-measured) if is_reversed[j]]

    complaints = []
    if hidden:
        complaints.append(
            tr("“{name}” moves the prediction much, yet gets little or no credit.", name=names[hidden[0]])
        )
    if inflated:
        complaints.append(tr("“{name}” gets much credit, yet moves the prediction far less.", name=names[inflated[0]]))
    if hidden and inflated and _is_inflation_worse(credited, measured, [hidden[0], inflated[0]]):
        complaints.reverse()
    if opposed:
        complaints.append(tr("“{name}” moves the prediction against the sign of its credit.", name=names[opposed[0]]))
    if not may_exceed and (idle := _idle_share(values, effects)) > MOST_IDLE:
        complaints.append(tr("For {share:.0%} of the inputs, the top reason hardly moves the prediction.", share=idle))
    return Credit([names[j] for j in hidden], [names[j] for j in inflated], [names[j] for j in opposed], complaints)


def _far_above(shares: Array, others: Array) -> list[int]:
    """The main columns by ``shares`` that have far less of ``others``."""
    is_main = shares >= min(MAIN_FROM, shares.max())
    return [int(j) for j in np.argsort(-shares) if is_main[j] and shares[j] > OUT_OF_PROPORTION * others[j]]


def _is_inflation_worse(credited: Array, measured: Array, pair: list[int]) -> bool:
    """Either fault makes the other shares look like the opposite one. The remaining columns show which is real."""
    rest_credited, rest_measured = 1 - credited[pair].sum(), 1 - measured[pair].sum()
    return bool(credited[pair].prod() * rest_measured**2 > measured[pair].prod() * rest_credited**2)


def _idle_share(values: Array, effects: Array) -> float:
    of_top = np.abs(effects)[np.arange(len(values)), np.abs(values).argmax(1)]
    return float(np.mean(values.any(1) & (of_top < IDLE_UNDER * np.abs(effects).max(1))))
