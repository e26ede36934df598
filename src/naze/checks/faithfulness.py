"""Faithfulness: does removing what is called important lower the prediction?"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import stdtrit

from naze.checks.rerun import targets_of
from naze.checks.similarity import as_array, predicted_outputs
from naze.data.groups import Groups
from naze.data.table import RecordTable, Table
from naze.methods.scenes import Scene, Stage, kind_of
from naze.methods.tables import Rows
from naze.models.model import Model
from naze.results.attribution import Attribution
from naze.results.check import Chart, Check, Verdict
from naze.results.items import ImageAttribution
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, DataError
from naze.runtime.language import tr
from naze.runtime.validation import refuse

STEPS, RANDOM_ORDERS, CELLS = 8, 8, 64
MOST_ROWS, DONORS = 100, 8
LEAST_SHARE = 0.25
"""Of the gain that ordering by occlusion reaches, which is near the best that the model allows."""


def faithfulness(
    model: Any,
    attribution: Any,
    data: Any = None,
    *,
    background: Any = None,
    target: Any = None,
    groups: Groups | None = None,
    fill: Any = None,
    preprocess: Any = None,
    tokenizer: Any = None,
    random_state: int = 0,
    progress: bool | None = None,
) -> Check:
    """Delete, and insert, features in the attribution's order, and compare the curves with those of random orders.

    Args:
        attribution: An `Attribution`, or a plain array from any library, shaped like ``data`` or like its pixels.
        data: The inputs explained. An `Attribution` brings its own, unless it has ``groups``.
        background: For a table, the rows that stand in for a deleted value. Up to 100 rows are tested.
        target: The output that a plain array explains; by default as `shap` would choose.
    """
    own = attribution.as_rows() if isinstance(attribution, Attribution) else None
    if own is None and data is None:
        raise ArgumentError("A plain array does not hold the inputs that it explains. Pass them as data=.")
    target = targets_of(own) if target is None else target
    if own is not None and data is None:
        data = (
            (own.data if "item" in own.axes and own.data.dtype != object else list(own.data))
            if "item" in own.axes
            else _table_of(own)
        )
    kind, items = kind_of(model, data, background, preprocess, tokenizer)
    rng = np.random.default_rng(random_state)
    if kind == "table":
        refuse("a table", fill=fill, preprocess=preprocess, tokenizer=tokenizer)
        target = None if own is not None and own.output_names == ("output",) else _as_classes(model, target)
        scale = (
            own.scale
            if own is not None and own.scale in ("probability", "prediction") and background is not None
            else "raw"
        )
        rows = Rows(model, data, None if scale != "raw" else scale, groups, target=target).against(
            background, "Faithfulness"
        )
        return _verdict(np.array(list(_of_table(rows, own, attribution, rng))), len(rows.table))
    refuse("images or text", background=background, groups=groups)
    stage = Stage(
        model, items, kind, target, "raw", fill=fill, preprocess=preprocess, tokenizer=tokenizer, progress=progress
    )
    curves = _of_items(stage, own, attribution, rng)
    return _verdict(np.array(curves), len(curves))


def _as_classes(model: Any, target: Any) -> Any:
    """An attribution that was cut to one output knows its class only by name."""
    classes = {str(label): label for label in Model(model).adapter.classes or ()}
    if isinstance(target, list):
        return [classes.get(each, each) for each in target]
    return classes.get(target, target) if isinstance(target, str) else target


def _table_of(a: Attribution) -> Table:
    if any(isinstance(cell, tuple) for cell in a.data[0]):
        raise ArgumentError("This attribution has groups. Pass data= and the same groups=.")
    unnamed = a.feature_names == tuple(f"x{j}" for j in range(len(a.feature_names)))
    return Table(a.data) if unnamed else RecordTable(a.data, a.feature_names)


def _curves(payoffs: Callable[[Array], Array], values: Array, rng: np.random.Generator) -> Array:
    """(orders, deletion and insertion, steps): by the values, by occlusion, and then at random."""
    p = len(values)
    alone = payoffs(~np.eye(p, dtype=bool))
    ties = rng.random(p)  # equal values give no order, and the features' own must not stand in for one
    orders = [
        np.lexsort((ties, -values)),
        np.lexsort((ties, alone)),
        *(rng.permutation(p) for _ in range(RANDOM_ORDERS)),
    ]
    counts = np.ceil(np.linspace(0, 1, STEPS + 1) ** 1.5 * p - 1e-9)  # the first few features tell most
    inserted = np.argsort(orders)[:, None] < counts[:, None]
    return payoffs(np.stack([~inserted, inserted], 1).reshape(-1, p)).reshape(len(orders), 2, -1)


def _of_table(rows: Rows, own: Attribution | None, given: Any, rng: np.random.Generator) -> Iterator[Array]:
    outputs, (n, p), prediction = rows.outputs, (len(rows.table), len(rows.players)), rows.prediction
    if own is not None:
        values = predicted_outputs(own[:, list(rows.players.names)] if rows.table.named else own)
    else:
        values = as_array(given).reshape(n, p, -1) if np.size(given) in (n * p, n * p * len(outputs)) else np.zeros(0)
        if values.size and len(rows.given.names) == p and rows.given.named:
            values = values[
                :,
                [
                    rows.given.names.index(name) if name in rows.given.names else j
                    for j, name in enumerate(rows.players.names)
                ],
            ]
        values = values[np.arange(n), :, prediction.argmax(1) % values.shape[2]] if values.size else values
    if values.shape != (n, p):
        raise DataError(f"The attribution has shape {np.shape(given)}, and the data {(n, p)}. They must match.")
    mixer, first = rows.mixer().with_rows(rows.table), len(rows.background)
    for row in np.sort(rng.permutation(n)[:MOST_ROWS]):
        k = prediction[row].argmax() if outputs.pick is None else outputs.pick[row]

        donors = rng.integers(first, size=DONORS)

        def payoffs(masks: Array, row: int = row, k: int = k, donors: Array = donors) -> Array:
            mixed = mixer.mix(
                np.tile(masks, (DONORS, 1)), np.full(DONORS * len(masks), first + row), donors.repeat(len(masks))
            )
            return np.asarray(outputs.of(mixed)[:, k].reshape(DONORS, -1).mean(0))

        yield _curves(payoffs, values[row], rng)


def _of_items(stage: Stage, own: Attribution | None, given: Any, rng: np.random.Generator) -> list[Array]:
    items = list(given) if own is None else list(own)
    if len(items) != len(stage.data):
        raise DataError(
            f"The attribution is of {len(items)} inputs, and the data has {len(stage.data)}. They must match."
        )
    if stage.kind != "text":
        segmented = own is not None and "segments" in own.diagnostics
        stage.segments, stage.n_segments = (
            (iter(own.diagnostics["segments"]), None) if own and segmented else ("grid", CELLS)
        )
    elif own is not None:
        stage.spans = own.diagnostics["spans"]
    pending = iter(items)

    def find(scene: Scene) -> Array:
        one = next(pending)
        if isinstance(one, ImageAttribution):
            values = replace(one, values=np.abs(one.values)).heat() if not one.info.signed else one.heat()
        else:
            values = as_array(getattr(one, "values", one) if isinstance(one, Attribution) else one)
            values = (
                values.sum(int(np.argmin(values.shape)))
                if stage.kind != "text" and values.ndim > scene.masker.labels.ndim
                else values
            )
        return _curves(lambda masks: scene.payoffs(masks, 250), scene.masker.pooled(values), rng)

    return stage.each("Faithfulness", find)


def _verdict(curves: Array, total: int) -> Check:
    """``curves`` is (inputs, orders, 2, steps). An order's score is its insertion area less its deletion area."""
    n, scores = len(curves), (curves[:, :, 1] - curves[:, :, 0]).mean(2) / 2
    gains, chance = scores[:, :2] - scores[:, 2:].mean(1, keepdims=True), scores[:, 2:].var(1, ddof=1).mean()
    gain, best = gains.mean(0).tolist()
    variance = max(chance * (1 + 1 / RANDOM_ORDERS), gains[:, 0].var(ddof=1) if n > 4 else 0)
    margin = float(stdtrit(n * (RANDOM_ORDERS - 1), 0.975) * np.sqrt(variance / n))
    share = gain / best if best > 0 else 0.0
    verdict: Verdict = "warn"
    if gain > margin and share >= LEAST_SHARE:
        verdict, summary = (
            "pass",
            "Removing what it calls important changes the prediction more than removing at random.",
        )
    elif best - gain > margin and share < LEAST_SHARE and best > margin:
        verdict, summary = (
            "fail",
            "Its order of importance does little or no better than a random one, though a better order exists.",
        )
    else:
        summary = "These inputs are too few, or move the model too little, to tell its order from a random one."
    figures = {"gain": gain, "interval": (gain - margin, gain + margin), "occlusion_gain": best, "inputs": n}
    detail = tr(
        "Gain over random orders {gain:.3g} ± {margin:.2g}; "
        "ordering by occlusion gains {best:.3g} ({n:,} of {total:,} inputs).",
        gain=gain,
        margin=margin,
        best=best,
        n=n,
        total=total,
    )
    mean, shares = curves.mean(0), tuple((np.linspace(0, 1, STEPS + 1) ** 1.5).tolist())
    charts = tuple(
        Chart(
            "lines",
            tr(title),
            shares,
            {
                tr("This explanation"): mean[0, side],
                tr("Occlusion"): mean[1, side],
                tr("Random"): mean[2:, side].mean(0),
            },
            tr("Share of the features"),
        )
        for side, title in enumerate(("Deletion: lower is better", "Insertion: higher is better"))
    )
    return Check("faithfulness", verdict, tr(summary), figures, charts, (detail,))
