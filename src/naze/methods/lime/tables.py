"""LIME for tables: neighbours are drawn from the background's columns."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from naze.data.column import Column
from naze.data.terms import Term
from naze.masking.lime_samples import Binned, Nearby, Neighbourhood
from naze.methods.lime.fitter import Fitter, Line, Neighbours, check_width
from naze.problem import Problem
from naze.results.attribution import Attribution
from naze.results.explained import Predicted
from naze.results.surrogate import Surrogate
from naze.runtime.arrays import Array
from naze.runtime.batching import batches
from naze.runtime.errors import ArgumentError

BATCH_CELLS = 1 << 18


def table_lime(problem: Problem, fitter: Fitter, n_bins: int | None, n: int) -> Attribution | list[Surrogate]:
    check_width(len(problem.rows.players), "Use groups=, or pass the texts and the whole Pipeline.")
    if fitter.distance == "cosine" and n_bins is None:
        raise ArgumentError("The cosine distance needs bins, as the row itself is the origin without them.")
    neighbourhoods = _neighbourhoods(problem, n_bins, n)
    if fitter.surrogate == "tree":
        return [_tree(problem, fitter, *each) for each in neighbourhoods]
    return _lines(problem, fitter, neighbourhoods, n_bins, n)


def _neighbourhoods(problem: Problem, n_bins: int | None, n: int) -> Iterator[tuple[int, Neighbourhood, Array]]:
    """Each row's, with its neighbours' outputs as (the target's columns, neighbours)."""
    background, table, players = problem.reference("LIME"), problem.rows.table, problem.rows.players
    source: Binned | Nearby
    if n_bins is None:
        source = Nearby(problem.mixer(), players, background, n, problem.run.seed)
    else:
        source = Binned(problem.mixer(), players, background, n_bins, n, problem.run.seed)
    own, outputs = None, np.empty(0)
    with problem.progress(len(table), "LIME") as progress:
        for part in batches(len(table), BATCH_CELLS // table.width):
            for row, near in enumerate(source.of(table.rows(part)), part.start):
                if near.outputs is not own:  # with bins, most rows share them
                    own, outputs = near.outputs, problem.target.of(near.outputs).T.copy()
                yield row, near, outputs
                progress.advance(1)


def _lines(
    problem: Problem,
    fitter: Fitter,
    neighbourhoods: Iterator[tuple[int, Neighbourhood, Array]],
    n_bins: int | None,
    n: int,
) -> Attribution:
    fits: list[list[Line]] = []
    conditions, units = [], []
    for row, near, outputs in neighbourhoods:
        pick = problem.target.pick
        weights = fitter.weights(near.samples, near.point)
        wanted = outputs if pick is None else outputs[[pick[row]]]
        around = partial(Neighbours, near.samples, near.point, n_crossed=near.n_crossed, by_count=n_bins is not None)
        fits.append([fitter.line(around(each, weights)) for each in wanted])
        conditions.append(near.conditions)
        units.append(near.units)

    def gathered(figure: Any) -> Array:
        """(rows, ...[, outputs])."""
        array = np.array([[figure(fit) for fit in of_row] for of_row in fits])
        return np.moveaxis(array, 1, -1) if array.shape[1] > 1 else array[:, 0]

    values = gathered(lambda fit: fit.values)
    notes = {name: gathered(lambda fit, name=name: fit.quality[name]) for name in fits[0][0].quality}
    notes |= {"conditions": np.array(conditions, object), "model_rows": np.full(len(fits), n)}
    if n_bins is None:
        notes["slopes"] = (values.T / np.array(units).T).T
    return problem.table_result(
        "lime",
        values,
        base_values=gathered(lambda fit: fit.intercept),
        std_error=gathered(lambda fit: fit.std_error),
        absent="drawn from the background" if n_bins else "drawn nearby",
        notes=notes,
    )


def _tree(problem: Problem, fitter: Fitter, row: int, near: Neighbourhood, outputs: Array) -> Surrogate:
    target, rows = problem.target, problem.rows
    if target.pick is not None:
        column, label = target.pick[row], target.label[row]
    else:
        column = problem.decided[row] if len(target) > 1 else 0
        label = target.names[column]
    terms = [Term(text, "given", True) for text in near.conditions]
    for j in np.flatnonzero(~np.isnan(near.units)):
        own, unit = Column(rows.table.row(row)[rows.players.members[j][:1]]), near.units[j]
        shift = -float(own.numbers[0]) / unit
        terms[j] = Term(rows.players.names[j], "date" if own.is_date else "number", scale=1 / unit, shift=shift)
    neighbours = Neighbours(near.samples, near.point, outputs[column], fitter.weights(near.samples, near.point))
    return fitter.tree(neighbours, terms, Predicted(problem.prediction[row, column], label), problem.unit)
