"""Faithfulness: does removing what is called important lower the prediction?"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from naze.checks.blind import insight_of, mean_insight
from naze.checks.credit import Credit, credit_of
from naze.checks.curves import (
    BOTH_ENDS,
    EXPLAINED,
    OCCLUSION,
    RANDOM,
    RANDOM_ORDERS,
    SHARES,
    Curves,
    most_coalitions,
    trace,
)
from naze.checks.rerun import in_order_of, targets_of
from naze.checks.several_inputs import by_input, joint_curves
from naze.checks.similarity import as_array, predicted_outputs, strength
from naze.data.frames import RecordTable
from naze.data.groups import Groups
from naze.data.index import beside_rows
from naze.data.table import Table
from naze.inputs.base import ItemInputs
from naze.masking.base import MaskOptions
from naze.masking.image import ImageMasker
from naze.masking.items import ItemMasker
from naze.masking.joined import JoinedMasker
from naze.methods.masking import each_masked
from naze.models.units import Scale
from naze.problem import Problem
from naze.results.attribution import Attribution
from naze.results.check import Chart, Check, Verdict
from naze.results.explained import Predicted
from naze.results.items import ImageAttribution, ItemAttribution
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, DataError
from naze.runtime.language import tr
from naze.runtime.options import RunOptions
from naze.runtime.validation import refuse

CELLS = 64
MOST_ROWS, DONORS = 100, 8
WIDE = 64
"""With more columns, a row costs so much that half as many rows are tested."""
LEAST_SHARE = 0.25
"""Of the best measured order's gain. An order with less is called little better than a random one."""


@dataclass(frozen=True)
class Bar:
    """To pass: the least share of the best order's gain, and the most inputs that may be no better than chance."""

    share: float
    at_chance: float


TABLES, TEXTS, IMAGES = Bar(0.7, 0.12), Bar(0.7, 0.15), Bar(LEAST_SHARE, 0.25)
"""The measured orders are fitted to the very masks that test them, which no map of pixels can match."""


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
    random_state: int | None = 0,
    progress: bool | None = None,
) -> Check:
    """Delete, and insert, features in the attribution's order, and compare the curves with those of other orders.

    Random orders show what chance gives. Orders measured on the model, by removing each feature alone and by keeping it
    alone, show what can be reached. A pass needs most of that gain, on most inputs, with no main column left out,
    blown up or reversed. An image's map must also tell more than a central blob, the image and its edges do.

    Args:
        model: A fitted model, a Pipeline, a network, or a function.
        attribution: An `Attribution`, or a plain array from any library, shaped like ``data`` or like its pixels.
            For a network with several inputs, the tuple or dict that a method gave; ``data`` is then needed.
        data: The inputs explained. An `Attribution` brings its own, unless it has ``groups``.
        background: For a table, the rows that stand in for a deleted value. Up to 100 rows are tested, or 50 of a
            table with over 64 columns.
        target: The output that a plain array explains; by default as `shap` would choose.
        groups: Those that the attribution was made with.
        fill: What stands in for a deleted segment or word, as in `naze.lime`.
        preprocess: For a network's photos: a function from a PIL image to its input, or torchvision's weights. A timm
            or Hugging Face model brings its own.
        tokenizer: For a network's texts: its Hugging Face tokenizer, if the model does not name one.
        random_state: The seed of any sampling. None draws a new one.
        progress: Whether to show a bar. By default it appears on a terminal or in a notebook, after two seconds.

    Returns:
        A `Check` whose ``figures`` hold the ``gain`` over random orders, its ``interval``, the ``occlusion_gain``,
        the ``best_gain`` of the measured orders and the ``share`` of it reached, the share of inputs ``at_chance``, and
        the columns of a table that are ``hidden``, ``inflated`` or ``reversed`` in sign. For images, ``insight`` is the
        correlation with the measured effects that maps which ignore the model do not account for.

    Examples:
        >>> why = naze.shap(model, X, background=X)
        >>> naze.checks.faithfulness(model, why, background=X).verdict
        'pass'
    """
    several = by_input(attribution)
    own = attribution.as_rows() if isinstance(attribution, Attribution) else next(iter(several.values()), None)
    if data is None:
        if several:
            raise ArgumentError("This attribution is of a network with several inputs. Pass them all as data=.")
        data = _inputs_of(own)
    run = RunOptions(progress=progress, random_state=random_state)
    problem = Problem(
        model,
        data,
        target=target,
        scale=_scale_of(own),
        background=background,
        groups=groups,
        preprocess=preprocess,
        tokenizer=tokenizer,
        run=run,
    )
    rng = np.random.default_rng(run.seed)
    inputs = problem.inputs
    if (
        isinstance(own, ItemAttribution)
        and isinstance(inputs, ItemInputs)
        and len(inputs) == 1
        and own.repeats_one_input
    ):
        inputs.repeat(len(own))
    if own is not None:
        own = in_order_of(problem.inputs, own)
    if target is None:
        problem = problem.asking(targets_of(own))
    if problem.is_table:
        refuse("a table", fill=fill)
        values = _table_values(problem, attribution) if own is None else _own_values(problem, own)
        curves = list(_of_table(problem, values, rng))
        credit = credit_of(curves, problem.rows.players.names, may_exceed=_may_exceed_effects(own))
        return _judged(curves, len(problem.inputs), TABLES, credit)
    refuse("images or text", groups=groups)
    if several:
        return _judged(_of_several(problem, several, fill, rng), len(problem.inputs), IMAGES, Credit())
    curves = _of_items(problem, list(attribution if own is None else own), _masking(problem, own, fill), rng)
    return _judged(curves, len(problem.inputs), TEXTS if problem.inputs.has_words else IMAGES, Credit())


def _inputs_of(a: Attribution | None) -> Any:
    if a is None:
        raise ArgumentError("A plain array does not hold the inputs that it explains. Pass them as data=.")
    if "item" in a.axes:
        return list(a.data) if a.data.dtype == object else a.data
    if any(isinstance(cell, tuple) for cell in a.data[0]):
        raise ArgumentError("This attribution has groups. Pass data= and the same groups=.")
    is_unnamed = a.feature_names == tuple(f"x{j}" for j in range(len(a.feature_names)))
    return Table(a.data) if is_unnamed else RecordTable(a.data, a.feature_names)


def _scale_of(a: Attribution | None) -> Scale | None:
    """The raw score, which does not saturate; but a table's own scale, and that which a function was written for."""
    if a is not None and a.function is not None:
        scale: Scale | None = a.function.scale
        return scale
    is_linked_table = a is not None and "item" not in a.axes and a.scale in ("probability", "prediction")
    return None if is_linked_table else "raw"


def _may_exceed_effects(a: Attribution | None) -> bool:
    """Conditional values rightly credit a column that only tells of those which the model uses. LIME's weight is what
    leaving a condition would change, however seldom a row does leave it.
    """
    return a is not None and (a.method == "lime" or a.diagnostics.get("dependence") is not None)


def _own_values(problem: Problem, a: Attribution) -> Array:
    rows = problem.rows
    return predicted_outputs(a[:, list(rows.players.names)] if rows.table.named else a)


def _table_values(problem: Problem, given: Any) -> Array:
    """(rows, players) from another library's array, whose columns are the data's, or from a frame."""
    rows = problem.rows
    n, names = len(rows), list(rows.players.names)
    columns = list(rows.given.names) if rows.given.width == len(names) else names
    if isinstance(given, pd.DataFrame):
        given = beside_rows(given, rows.index, "attribution")
        columns = list(given) if set(given) == set(names) else columns
    values = as_array(given)
    has_rows_first = n == 1 or values.shape[:1] == (n,)
    has_outputs_last = values.size == n * len(names) or values.shape[-1:] == (len(problem.target),)
    if values.size not in (n * len(names), n * len(names) * len(problem.target)):
        raise DataError(f"The attribution has shape {values.shape}, and the data {(n, len(names))}. They must match.")
    if not has_rows_first or not has_outputs_last:
        raise DataError(f"The attribution has shape {values.shape}. Put its axes in the order rows, features, outputs.")
    values = values.reshape(n, len(names), -1)
    if set(columns) == set(names):
        values = values[:, [columns.index(name) for name in names]]
    return np.asarray(values[np.arange(n), :, _columns(problem) if values.shape[2] > 1 else 0])


def _columns(problem: Problem) -> Array:
    """For each row, the column of the target that is tested."""
    target = problem.target
    if target.pick is not None:
        return target.pick
    return problem.decided if len(target) > 1 else np.zeros(len(problem.rows), int)


def _of_table(problem: Problem, values: Array, rng: np.random.Generator) -> Iterator[Curves]:
    rows, columns = problem.rows, _columns(problem)
    if values.shape != (len(rows), len(rows.players)):
        raise DataError(
            f"The attribution has shape {values.shape}, and the data {(len(rows), len(rows.players))}. They must match."
        )
    n_background = len(problem.reference("Faithfulness"))
    mixer = problem.mixer().with_rows(rows.table)

    def payoffs(row: int, donors: Array, masks: Array) -> Array:
        own = np.full(DONORS * len(masks), n_background + row)
        mixed = mixer.mix(np.tile(masks, (DONORS, 1)), own, donors.repeat(len(masks)))
        return np.asarray(problem.target.of(mixed)[:, columns[row]].reshape(DONORS, -1).mean(0))

    n_tested = MOST_ROWS if len(rows.players) <= WIDE else MOST_ROWS // 2
    for row in np.sort(rng.permutation(len(rows))[:n_tested]):
        yield trace(partial(payoffs, row, rng.integers(n_background, size=DONORS)), values[row], rng)


def _masking(problem: Problem, a: Attribution | None, fill: Any) -> MaskOptions:
    """The attribution's own words or segments, or else a grid."""
    notes = {} if a is None else a.diagnostics
    settled = notes.get("spans", notes.get("segments"))
    if settled is not None or problem.inputs.has_words:
        return MaskOptions(fill=fill, settled=settled)
    return MaskOptions(fill=fill, segments="grid", n_segments=CELLS)


def _of_several(
    problem: Problem, several: dict[Any, ImageAttribution], fill: Any, rng: np.random.Generator
) -> list[Curves]:
    settled = {key: each.diagnostics.get("segments") for key, each in several.items()}
    rows = (dict(zip(several, row, strict=True)) for row in zip(*several.values(), strict=True))

    def curves(masker: ItemMasker, _: Predicted) -> Curves:
        if not isinstance(masker, JoinedMasker):
            raise DataError("The attribution is of several inputs, and the data is one. Give the inputs that it is of.")
        return joint_curves(masker, next(rows), rng)

    masking = MaskOptions(fill=fill, segments="grid", n_segments=CELLS, settled_by_input=settled)
    return each_masked(problem, masking, "Faithfulness", curves)


def _of_items(problem: Problem, items: list[Any], masking: MaskOptions, rng: np.random.Generator) -> list[Curves]:
    if len(items) != len(problem.inputs):
        raise DataError(
            f"The attribution is of {len(items)} inputs, and the data has {len(problem.inputs)}. They must match."
        )
    pending = iter(items)

    def curves(masker: ItemMasker, _: Predicted) -> Curves:
        one = next(pending)
        if isinstance(masker, JoinedMasker):
            raise ArgumentError("This network has several inputs. Pass the whole tuple or dict of their attributions.")
        if isinstance(one, ImageAttribution):
            values = strength(one)
        else:
            values = as_array(one.values if isinstance(one, Attribution) else one)
        if isinstance(masker, ImageMasker) and values.ndim > masker.labels.ndim:
            values = values.sum(int(np.argmin(values.shape)))  # over the channels
        masker.expected_rows = most_coalitions(masker.n_players)
        traced = trace(masker.outputs, masker.pooled(values), rng)
        return replace(traced, insight=insight_of(traced, masker)) if isinstance(masker, ImageMasker) else traced

    return each_masked(problem, masking, "Faithfulness", curves)


def _judged(curves: list[Curves], total: int, bar: Bar, credit: Credit) -> Check:
    n, scores = len(curves), np.array([each.scores for each in curves])
    gains = scores - scores[:, RANDOM].mean(1, keepdims=True)
    own, reachable = gains[:, EXPLAINED], gains[:, [OCCLUSION, BOTH_ENDS]].max(1)
    gain, best = float(own.mean()), float(reachable.mean())
    share = gain / best if best > 0 else 0.0
    chance = scores[:, RANDOM].var(1, ddof=1).mean()
    variance = max(chance * (1 + 1 / RANDOM_ORDERS), own.var(ddof=1) if n > 4 else 0)
    margin = float(stdtrit(n * (RANDOM_ORDERS - 1), 0.975) * np.sqrt(variance / n))
    has_room = reachable > LEAST_SHARE * abs(best)  # where no order gains much, none can be blamed
    is_at_chance = (own < LEAST_SHARE * reachable)[has_room]
    at_chance = float(is_at_chance.sum() / max(has_room.sum(), 1))
    insight, is_blind = mean_insight(curves)

    verdict: Verdict = "warn"
    if share < LEAST_SHARE and min(best, best - gain) > margin:
        verdict = "fail"
        summary = tr(
            "Its order of importance does little or no better than a random one, though a better order exists."
        )
    elif gain <= margin or share < LEAST_SHARE:
        summary = tr("These inputs are too few, or move the model too little, to tell its order from a random one.")
    elif credit.complaints:
        summary = credit.complaints[0]
    elif at_chance > bar.at_chance and is_at_chance.sum() > 1:
        summary = tr(
            "For {share:.0%} of the inputs, its order is little or no better than a random one.", share=at_chance
        )
    elif share < bar.share:
        summary = tr(
            "Its order beats a random one, but gains only {share:.0%} of what a better order does.", share=share
        )
    elif is_blind:
        summary = tr("It beats a random order, but tells no more than a central blob, the image or its edges would.")
    else:
        verdict = "pass"
        summary = tr("Removing what it calls important changes the prediction more than removing at random.")
    figures = {
        "gain": gain,
        "interval": (gain - margin, gain + margin),
        "occlusion_gain": float(gains[:, OCCLUSION].mean()),
        "best_gain": best,
        "share": share,
        "at_chance": at_chance,
        "insight": insight,
        "hidden": credit.hidden,
        "inflated": credit.inflated,
        "reversed": credit.reversed,
        "inputs": n,
    }
    detail = tr(
        "Gain over random orders {gain:.3g} ± {margin:.2g}; "
        "the best measured order gains {best:.3g} ({n:,} of {total:,} inputs).",
        gain=gain,
        margin=margin,
        best=best,
        n=n,
        total=total,
    )
    return Check("faithfulness", verdict, summary, figures, _charts(curves), (detail,))


def _charts(curves: list[Curves]) -> tuple[Chart, ...]:
    mean = np.mean([each.payoffs for each in curves], 0)
    best = np.mean([each.payoffs[max(OCCLUSION, BOTH_ENDS, key=each.scores.__getitem__)] for each in curves], 0)
    lines = {
        tr("This explanation"): mean[EXPLAINED],
        tr("Best measured order"): best,
        tr("Random"): mean[RANDOM].mean(0),
    }
    return tuple(
        Chart(
            "lines",
            tr(title),
            tuple(SHARES.tolist()),
            {name: line[side] for name, line in lines.items()},
            tr("Share of the features"),
        )
        for side, title in enumerate(("Deletion: lower is better", "Insertion: higher is better"))
    )
