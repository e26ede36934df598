"""Stability: does the explanation survive another seed, another sample of the background, and a nudge?"""

from collections.abc import Callable
from typing import Any

import numpy as np

from naze.checks.rerun import accepts, run, some_rows, targets_of
from naze.checks.similarity import as_array, vectors
from naze.data.column import Column
from naze.data.containers import as_table
from naze.inputs.detect import is_tensor
from naze.methods.scenes import kind_of
from naze.methods.shap.api import shap
from naze.methods.tables import rows_like
from naze.results.check import Chart, Check, Verdict
from naze.runtime.arrays import Array
from naze.runtime.language import tr
from naze.runtime.validation import check_count

MOST_ROWS, CELLS = 50, 25
NUDGE = 0.01
"""Of a column's standard deviation, or of an image's range."""
TIE = 0.1
"""Two features whose sizes are this close may change places."""
SETTLED, UNSETTLED = 0.9, 0.75


def stability(
    model: Any,
    data: Any,
    *,
    method: Callable[..., Any] = shap,
    background: Any = None,
    n_repeats: int = 4,
    n_ranks: int = 3,
    preprocess: Any = None,
    tokenizer: Any = None,
    random_state: int = 0,
) -> Check:
    """How often each of the top ranks keeps its feature when something that should not matter changes.

    Those things are the method's seed, a resample of the background, and noise of 1% on numbers or pixels. Up to 50
    rows of a table are tested. ``figures["settled_ranks"]`` counts the ranks from the top that hold nine times in ten.
    """
    check_count("n_repeats", n_repeats)
    check_count("n_ranks", n_ranks)
    rng, (kind, items) = np.random.default_rng(random_state), kind_of(model, data, background, preprocess, tokenizer)
    data = some_rows(data, MOST_ROWS, random_state)[0] if kind == "table" else items
    options = {"background": background, "preprocess": preprocess, "tokenizer": tokenizer, "random_state": random_state}
    original = run(method, model, data, **options)
    options["target"] = None if kind == "table" else targets_of(original)
    changes: dict[str, Callable[[], dict[str, Any]]] = {}
    if accepts(method, "random_state"):
        changes["seed"] = lambda: {"random_state": int(rng.integers(1, 1 << 30))}
    if kind == "table" and background is not None and len(reference := as_table(background)) > 1:
        # Half as many rows, drawn with replacement, lie as far from these as another whole sample would.
        changes["background"] = lambda: {
            "background": reference.rows(rng.integers(len(reference), size=(len(reference) + 1) // 2)).native
        }
    if kind != "text" and _nudged(kind, data, background, rng) is not None:
        changes["input"] = lambda: {"data": _nudged(kind, data, background, rng)}
    if not changes:
        return Check(
            "stability",
            "warn",
            tr("This method has no seed and this input takes no small change, so nothing was tested."),
        )

    def repeated(changed: dict[str, Any]) -> Any:
        return run(method, model, changed.pop("data", data), **(options | changed))

    before, kept = vectors(original, CELLS), {}
    for source, change in changes.items():
        repeats = [vectors(repeated(change()), CELLS, original) for _ in range(n_repeats)]
        kept[source] = np.mean(
            [_kept(a, b, n_ranks) for after in repeats for a, b in zip(before, after, strict=True)], 0
        )
    worst = min(kept, key=lambda source: kept[source][0])
    share, settled = float(kept[worst][0]), int(np.cumprod(np.min(list(kept.values()), 0) >= SETTLED).sum())
    verdict: Verdict = "pass" if share >= SETTLED else "warn" if share >= UNSETTLED else "fail"
    names = {
        "seed": tr("another seed"),
        "background": tr("another background sample"),
        "input": tr("a 1% change in the input"),
    }
    summary = tr("The top reason changes in {share:.0%} of cases with {cause}.", share=1 - share, cause=names[worst])
    if verdict == "pass":
        summary = tr("Ranks are settled down to number {n}, of the {total} tested.", n=settled, total=n_ranks)
    if not any(each.any() for each in before):
        verdict, summary = "warn", tr("The explanation is blank, so there is nothing to compare.")
    labels = tuple(tr("rank {n}", n=rank + 1) for rank in range(n_ranks))
    chart = Chart(
        "bars",
        tr("Ranks that hold"),
        labels,
        {names[source]: each for source, each in kept.items()},
        tr("Share of cases"),
        SETTLED,
    )
    return Check(
        "stability", verdict, summary, {"kept": kept, "settled_ranks": settled, "inputs": len(before)}, (chart,)
    )


def _kept(before: Array, after: Array, n_ranks: int) -> Array:
    """For each rank, whether its new holder was of about that size, and of the same sign, before."""
    holders, sizes = np.argsort(-np.abs(after), kind="stable")[:n_ranks], np.sort(np.abs(before))[::-1][:n_ranks]
    same = np.abs(before[holders] * np.sign(after[holders]) - sizes) <= TIE * sizes + 1e-6 * sizes[0]
    return np.pad(same, (0, n_ranks - len(same)), constant_values=True)


def _nudged(kind: str, data: Any, background: Any, rng: np.random.Generator) -> Any:
    if kind == "photo":
        from naze.data.photos import open_photo

        photos = [each if isinstance(each, np.ndarray) else np.asarray(open_photo(each)) for each in data]
        moved = [
            np.clip(each + rng.normal(0, NUDGE * float(np.ptp(each)), each.shape), each.min(), each.max())
            for each in photos
        ]
        return [
            (new.round() if old.dtype == np.uint8 else new).astype(old.dtype)
            for new, old in zip(moved, photos, strict=True)
        ]
    if kind == "tensor":
        if isinstance(data, tuple | dict | list) or "int" in str(data.dtype):
            return None
        values = as_array(data)
        values = values + rng.normal(0, NUDGE * np.ptp(values), values.shape)
        return data.new_tensor(values) if is_tensor(data) else values.astype(data.dtype)
    table, reference = as_table(data), as_table(data if background is None else background)
    cells, moved_any = table.cells.astype(object), False
    for j, name in enumerate(table.names):
        column = Column(table.column(j))
        known = Column(reference.column(reference.names.index(name))) if name in reference.names else column
        if column.is_ordered and not column.is_date and known.is_ordered and np.nanmax(known.numbers % 1):
            new = column.numbers + rng.normal(0, NUDGE * np.nanstd(known.numbers), len(table))
            cells[:, j], moved_any = new.clip(np.fmin(np.nanmin(known.numbers), column.numbers), None), True
    return rows_like(table, cells).native if moved_any else None
