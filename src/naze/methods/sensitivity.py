"""Sensitivity: how the output moves when an input moves."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from naze.data.column import Column
from naze.data.groups import Groups
from naze.data.table import Table
from naze.methods.global_sensitivity import SCRAMBLES, Cube, morris, sobol
from naze.models.units import Scale
from naze.problem import Problem
from naze.results.attribution import Attribution
from naze.results.importance import Importance
from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS, batches
from naze.runtime.errors import DataError
from naze.runtime.options import RunOptions
from naze.runtime.validation import check_choice, check_count, check_positive, listing, refuse


def sensitivity(
    model: Any,
    data: Any,
    *,
    method: Literal["local", "morris", "sobol"] = "local",
    step: float | None = None,
    background: Any = None,
    groups: Groups | None = None,
    n_samples: int | None = None,
    target: Any = None,
    scale: Scale | None = None,
    batch_size: int | None = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Attribution | Importance:
    """How much the output depends on each input: near each row, or over the whole range of the data.

    Args:
        model: A fitted model or Pipeline, or a function from rows to numbers.
        data: A table: an array, a pandas, polars or Arrow frame, or a sparse matrix. Columns are matched by name.
        method: ``"local"`` gives each row's change per step in each numeric column, with the change per unit as
            ``diagnostics["slopes"]``. ``"morris"`` gives the mean absolute elementary effect, with ``details`` "mean"
            and "sigma". ``"sobol"`` gives total indices, with ``details`` "first_order" and its standard error. Both of
            those draw the features independently, each from its own values in ``data``.
        step: For ``"local"``, in standard deviations; 0.1 by default, and at least 1 for whole numbers.
        background: For ``"local"``, the rows that give the standard deviations, if ``data`` has too few.
        groups: For Morris and Sobol, names for sets of columns that are drawn together.
        n_samples: Starting points: 1,024 for Morris and 16,384 for Sobol, each costing one row per feature. By
            default Sobol takes more while an error is over 0.05, up to 4 million rows. It warns if one still is.
        target: A class label, an output's index or name, or a function of the outputs. By default the positive class of
            a binary classifier, and otherwise every output.
        scale: ``"raw"``, ``"probability"`` or ``"prediction"``. By default the probability of a classifier, the
            prediction of a regressor, and otherwise the raw score.
        batch_size: The most inputs in one call of the model. By default, as many as fit a fixed amount of memory.
        random_state: The seed of any sampling. None draws a new one.
        n_jobs: Threads; by default all cores.
        progress: Whether to show a bar. By default it appears on a terminal or in a notebook, after two seconds.

    Returns:
        For ``"local"``, an `Attribution` of shape (n, numeric columns); otherwise an `Importance` of shape (p,). Either
        has a last axis for several outputs.

    Examples:
        >>> naze.sensitivity(model, X).feature_names
        ('age', 'income')
        >>> naze.sensitivity(model, X, method="sobol", n_samples=1024).scale
        'share of the variance'
    """
    check_choice("method", method, ("local", "morris", "sobol"))
    check_count("n_samples", n_samples, least=2 * SCRAMBLES)
    check_positive("step", step)
    run = RunOptions(batch_size=batch_size, n_jobs=n_jobs, progress=progress, random_state=random_state)
    problem = Problem.of_table(model, data, target=target, scale=scale, background=background, groups=groups, run=run)
    if method == "local":
        refuse("method='local'", groups=groups, n_samples=n_samples)
        return _local(problem, step or 0.1)
    refuse(f"method={method!r}", step=step, background=background)
    n = n_samples or (1024 if method == "morris" else 16_384)
    with problem.progress(n, "Sensitivity") as bar:
        cube, rng = Cube(problem.as_a_whole(), bar), np.random.default_rng(run.seed)
        found = morris(cube, n, rng) if method == "morris" else sobol(cube, n, rng, may_grow=n_samples is None)
    return problem.rows.in_users_order(found)


@dataclass(frozen=True)
class _Step:
    """One column's cells moved down and up, and how far apart those are in its own unit."""

    size: float
    ends: Any
    spans: Array


def _step(own: Array, background: Column, share: float) -> _Step | None:
    """Kept within the range of the background, beyond which the model may not be defined."""
    size = share * float(np.nanstd(background.numbers)) if background.is_ordered else 0
    if not size > 0:
        return None
    if not np.nanmax(background.numbers % 1):  # whole numbers
        size = max(round(size), 1)
    numbers = background.as_numbers(own)
    low, high = np.fmin(np.nanmin(background.numbers), numbers), np.fmax(np.nanmax(background.numbers), numbers)
    moved = np.clip([numbers - size, numbers + size], low, high)
    spans = np.nan_to_num(moved[1] - moved[0], nan=1)
    if not background.is_date:
        return _Step(size, moved, spans)
    dates = [_shifted(own, each - numbers) for each in moved]
    return _Step(size, dates, spans)


def _shifted(dates: Array, days: Array) -> list[Any]:
    shifts = pd.to_timedelta(days, "D").round("s")
    return [date if pd.isna(date) else date + shift for date, shift in zip(dates, shifts, strict=True)]


def _local(problem: Problem, share: float) -> Attribution:
    """Central differences."""
    rows, target = problem.rows, problem.target
    background = problem.background or rows.table
    found = {j: _step(rows.table.column(j), Column(background.column(j)), share) for j in range(rows.table.width)}
    steps = {j: step for j, step in found.items() if step is not None}
    if not steps:
        raise DataError("No numeric column varies, so there is no small step. Pass background=, or use method='sobol'.")
    slopes = _slopes(problem, background, steps)
    sizes = np.array([0 if step is None else step.size for step in found.values()])
    notes: dict[str, Any] = {"slopes": target.squeezed(slopes)}
    if others := [rows.players.names[j] for j in found if j not in steps]:
        notes["note"] = f"no small step exists in {listing(others)}"
    result = problem.table_result("sensitivity", target.squeezed(slopes * sizes[:, None]), absent=None, notes=notes)
    return result[:, [name for name in result.feature_names if name not in others]]


def _slopes(problem: Problem, background: Table, steps: dict[int, _Step]) -> Array:
    """(rows, columns, outputs). The pool holds the background, the rows, the rows moved down, and the rows moved up."""
    rows, target = problem.rows, problem.target
    n, p = len(rows), rows.table.width
    ends = np.array([rows.table.cells, rows.table.cells], object)
    for j, step in steps.items():
        ends[:, :, j] = step.ends
    moved = rows.rows_with(list(range(p)), ends.reshape(2 * n, p))
    mixer = problem.mixer().with_rows(rows.table).with_rows(moved, lead=False)
    columns = np.array(list(steps))
    spans = np.stack([step.spans for step in steps.values()], 1)
    slopes = np.zeros((n, p, len(target)))
    for part in batches(n, BATCH_CELLS // (2 * len(columns) * p)):
        own = len(background) + np.arange(n)[part].repeat(2 * len(columns))
        masks = np.resize((columns[:, None] == np.arange(p)).repeat(2, 0), (len(own), p))
        is_up = np.arange(len(own)) % 2
        outputs = target.of(mixer.mix(masks, own + n * (1 + is_up), own))
        changes = (outputs[1::2] - outputs[0::2]).reshape(-1, len(columns), len(target))
        slopes[part, columns] = changes / spans[part, :, None]
    return slopes
