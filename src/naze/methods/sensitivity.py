"""Sensitivity: how the output moves when an input moves."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from naze.data.column import Column
from naze.data.groups import Groups
from naze.methods.tables import Rows
from naze.results.attribution import Attribution
from naze.results.importance import Importance
from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS, batches
from naze.runtime.errors import ArgumentError, DataError
from naze.runtime.progress import Progress
from naze.runtime.validation import check_choice, check_count, listing, refuse

SCRAMBLES = 16
"""Independent quasi-random designs, whose spread gives the Sobol indices' standard errors."""


def sensitivity(
    model: Any,
    data: Any,
    *,
    method: str = "local",
    step: float | None = None,
    background: Any = None,
    groups: Groups | None = None,
    n_samples: int | None = None,
    target: Any = None,
    scale: str | None = None,
    batch_size: int | None = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Attribution | Importance:
    """How much the output depends on each input: near each row, or over the whole range of the data.

    Args:
        method: ``"local"`` gives each row's change per step in each numeric column, with the change per unit as
            ``diagnostics["slopes"]``. ``"morris"`` gives the mean absolute elementary effect, with ``details`` "mean"
            and "sigma". ``"sobol"`` gives total indices, with ``details`` "first_order" and its standard error.
            Both of those draw the features independently, each from its own values in ``data``.
        step: For ``"local"``, in standard deviations; 0.1 by default, and at least 1 for whole numbers.
        background: For ``"local"``, the rows that give the standard deviations, if ``data`` has too few.
        n_samples: Starting points: 1,024 for Morris and 16,384 for Sobol, each costing one row per feature.
    """
    check_choice("method", method, ("local", "morris", "sobol"))
    check_count("n_samples", n_samples, least=2 * SCRAMBLES)
    rows = Rows(model, data, scale, groups, batch_size, n_jobs, target)
    if method == "local":
        refuse("method='local'", groups=groups, n_samples=n_samples)
        if step is not None and not step > 0:
            raise ArgumentError(f"step must be above 0; got {step!r}.")
        return _local(rows if background is None else rows.against(background, "Sensitivity"), step or 0.1)
    refuse(f"method={method!r}", step=step, background=background)
    cube = _Cube(rows.whole())
    n, rng = n_samples or (1024 if method == "morris" else 16_384), np.random.default_rng(random_state)
    with Progress(n, "Sensitivity", progress) as cube.bar:
        values, error, label, unit, details = (_morris if method == "morris" else _sobol)(cube, n, rng)
    squeezed = rows.outputs.squeezed
    details = {name: squeezed(each) for name, each in details.items()}
    return rows.ordered(
        Importance(squeezed(values), squeezed(error), rows.players.names, rows.outputs.names, label, unit, details)
    )


def _local(rows: Rows, size: float) -> Attribution:
    """Central differences, kept within the range of the background, beyond which the model may not be defined."""
    n, p = len(rows.table), rows.table.width
    ends, steps, ways = np.array([rows.table.cells, rows.table.cells], object), {}, np.ones((n, p))
    for j in range(p):
        known = Column(rows.background.column(j))
        if not known.is_ordered or not (step := size * float(np.nanstd(known.numbers))) > 0:
            continue
        own, whole = known.as_numbers(rows.table.column(j)), not np.nanmax(known.numbers % 1)
        steps[j] = step = max(round(step), 1) if whole else step
        low, high = np.fmin(np.nanmin(known.numbers), own), np.fmax(np.nanmax(known.numbers), own)
        moved = np.clip([own - step, own + step], low, high)
        ways[:, j] = np.nan_to_num(moved[1] - moved[0], nan=1)
        ends[:, :, j] = (
            [list(pd.Series(ends[0, :, j]) + pd.to_timedelta(each - own, "D").round("s")) for each in moved]
            if known.is_date
            else moved
        )
    if not steps:
        raise DataError("No numeric column varies, so there is no small step. Pass background=, or use method='sobol'.")
    columns, first = np.array(list(steps)), len(rows.background)
    mixer = (
        rows.mixer().with_rows(rows.table).with_rows(rows.rows_with(list(range(p)), ends.reshape(2 * n, p)), lead=False)
    )
    slopes = np.zeros((n, p, len(rows.outputs)))
    for part in batches(n, BATCH_CELLS // (2 * len(columns) * p)):
        own = np.arange(n)[part].repeat(2 * len(columns))
        masks = np.resize((columns[:, None] == np.arange(p)).repeat(2, 0), (len(own), p))
        given = rows.outputs.of(mixer.mix(masks, first + n + own + n * (np.arange(len(own)) % 2), first + own))
        slopes[part, columns] = (given[1::2] - given[0::2]).reshape(-1, len(columns), slopes.shape[2]) / ways[part][
            :, columns, None
        ]
    values = rows.outputs.squeezed(slopes * np.array([steps.get(j, 0) for j in range(p)])[:, None])
    base = rows.outputs.squeezed(np.full(rows.prediction.shape, np.nan))
    result = rows.attribution("sensitivity", values, base, None, None, {"slopes": rows.outputs.squeezed(slopes)})
    stepped = {rows.players.names[j] for j in steps}
    result = result[:, [name for name in result.feature_names if name in stepped]]
    if others := [name for name in rows.players.names if name not in stepped]:
        return replace(result, diagnostics=result.diagnostics | {"note": f"no small step exists in {listing(others)}"})
    return result


class _Cube:
    """The model on the unit cube, each side being one feature's values in order."""

    bar: Progress

    def __init__(self, rows: Rows) -> None:
        self.rows, self.mixer, self.p = rows, rows.mixer(), len(rows.players)
        firsts = [rows.column(members[0]) for members in rows.players.members]
        self.orders = np.stack(
            [np.argsort(c.numbers if c.is_ordered else c.factors[0], kind="stable") for c in firsts], 1
        )

    def radial(self, a: Array, b: Array) -> tuple[Array, Array, Array]:
        """The outputs at ``a``, at ``b``, and at ``a`` with each feature in turn from ``b``: (p, n, k)."""
        ours, theirs = (np.take_along_axis(self.orders, (each * len(self.orders)).astype(int), 0) for each in (a, b))
        swaps, found = np.vstack([np.zeros(self.p, bool), np.ones(self.p, bool), np.eye(self.p, dtype=bool)]), []
        for part in batches(len(a), BATCH_CELLS // swaps.size):
            index = np.where(swaps, theirs[part, None], ours[part, None])
            found.append(
                self.rows.outputs.of(self.mixer.gather(index.reshape(-1, self.p))).reshape(*index.shape[:2], -1)
            )
            self.bar.advance(len(index))
        outputs = np.concatenate(found).swapaxes(0, 1)
        return outputs[0], outputs[1], outputs[2:]


def _morris(cube: _Cube, n: int, rng: np.random.Generator) -> tuple[Array, Array, str, str, dict[str, Array]]:
    """Radial steps across half of each feature's quantiles (Morris 1991; Campolongo et al. 2011)."""
    start = rng.random((n, cube.p))
    end = (start + 0.5) % 1
    before, _, after = cube.radial(start, end)
    effects = (after - before) / (end - start).T[..., None]
    details = {"mean": effects.mean(1), "sigma": effects.std(1, ddof=1)}
    sizes = np.abs(effects)
    return sizes.mean(1), sizes.std(1, ddof=1) / np.sqrt(n), "mean |elementary effect|", cube.rows.model.unit, details


def _sobol(cube: _Cube, n: int, rng: np.random.Generator) -> tuple[Array, Array, str, str, dict[str, Array]]:
    from scipy.stats import qmc, sobol_indices

    power, found = int(np.log2(n // SCRAMBLES)), []
    for _ in range(SCRAMBLES):
        a, b, mixed = cube.radial(*np.hsplit(qmc.Sobol(2 * cube.p, seed=rng).random_base2(power), 2))
        with np.errstate(all="ignore"):
            indices = sobol_indices(func={"f_A": a.T, "f_B": b.T, "f_AB": mixed.swapaxes(1, 2)}, n=1 << power)
        found.append(np.reshape([indices.first_order, indices.total_order], (2, -1, cube.p)).swapaxes(1, 2))
    (first, total), (first_error, error) = np.mean(found, 0), np.std(found, 0, ddof=1) / np.sqrt(SCRAMBLES)
    return (
        total,
        error,
        "total Sobol index",
        "share of the variance",
        {"first_order": first, "first_order_std_error": first_error},
    )
