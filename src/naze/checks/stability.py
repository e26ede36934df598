"""Stability: does the explanation survive another seed, another sample of the background, and a nudge?"""

from collections.abc import Callable
from typing import Any

import numpy as np

from naze.checks.budget import Budget, with_remarks
from naze.checks.rerun import accepts, run, targets_of
from naze.checks.similarity import vectors
from naze.data.column import Column
from naze.data.table import Table
from naze.inputs.sequences import Sequences
from naze.methods.shap.api import shap
from naze.problem import Problem
from naze.results.check import Chart, Check, Verdict
from naze.runtime.arrays import Array
from naze.runtime.language import tr
from naze.runtime.seeds import seed_from
from naze.runtime.validation import check_count

MOST_ROWS, CELLS = 50, 25
TIE = 0.1
"""Two features whose sizes are this close may change places."""
SETTLED, UNSETTLED = 0.9, 0.75
FAINT = 0.1
"""Of a strong input's top reason. An explanation below it says next to nothing, as that of a healthy scan may."""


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
    random_state: int | None = 0,
) -> Check:
    """How often each of the top ranks keeps its feature when something that should not matter changes.

    Those things are the method's seed, a resample of the background, and noise on fractions or pixels: 1% of the
    column's spread around each value, which is at most its standard deviation, or 1% of the pixels' range. The
    result names those that could not be changed, and a ``background`` that the method does not use is a warning. Up to
    50 rows of a table are tested. ``figures["settled_ranks"]`` counts the ranks from the top that hold nine times in
    ten.

    Args:
        model: A fitted model, a Pipeline, a network, or a function.
        data: A table, photos, image tensors, or strings.
        method: A function ``(model, data)``. Set its options with ``functools.partial``.
        background: For a table, the reference rows that the method takes.
        n_repeats: How often each thing is changed.
        n_ranks: How many ranks from the top are followed.
        preprocess: For a network's photos: a function from a PIL image to its input, or torchvision's weights. A timm
            or Hugging Face model brings its own.
        tokenizer: For a network's texts: its Hugging Face tokenizer, if the model does not name one.
        random_state: The seed of any sampling. None draws a new one.

    Returns:
        A `Check` whose ``figures["kept"]`` holds, for each thing changed, the share of cases in which each rank holds:
        (n_ranks,), and NaN for a rank that no feature fills. ``figures["untested"]`` lists the other things.

    Examples:
        >>> list(naze.checks.stability(model, X, background=X).figures["kept"])
        ['seed', 'background', 'input']
    """
    check_count("n_repeats", n_repeats, required=True)
    check_count("n_ranks", n_ranks, required=True)
    seed = seed_from(random_state)
    helpers = {"background": background, "preprocess": preprocess, "tokenizer": tokenizer}
    problem = Problem(model, data, **helpers)
    remarks = []
    if isinstance(problem.inputs, Sequences):  # their cells are ranked as a table's columns
        model, helpers["background"] = problem.given_model, problem.reference("This check").native
    if problem.is_table:
        allowance = Budget(problem).to_rank(method, MOST_ROWS, runs=1 + 3 * n_repeats)
        picked, method = problem.inputs.sample(allowance.rows, seed), allowance.method
        remarks = allowance.remarks(len(picked), len(problem.inputs))
        problem = Problem.of_table(model, problem.inputs.take(picked), **helpers)
    data = problem.inputs.data
    options = helpers | {"random_state": seed}
    original = run(method, model, data, **options)
    options["target"] = None if problem.is_table else targets_of(original)
    before = vectors(original, CELLS)

    def repeated(changed: dict[str, Any]) -> list[Array]:
        return vectors(run(method, model, changed.pop("data", data), **(options | changed)), CELLS, original)

    changes = _changes(problem, method, np.random.default_rng(seed))
    if "seed" not in changes and not _is_same(before, repeated({})):
        changes = {"seed": dict, **changes}  # it draws its own, so running it again is the change
    kept, wavers = {}, np.zeros(len(before), bool)
    for source, change in changes.items():
        repeats = [repeated(change()) for _ in range(n_repeats)]
        if source == "background" and all(_is_same(before, after) for after in repeats):
            continue  # the method takes the argument and does not use it
        cases = [_kept(a, b, n_ranks) for after in repeats for a, b in zip(before, after, strict=True)]
        kept[source] = np.ma.masked_invalid(cases).mean(0).filled(np.nan)
        wavers |= (np.reshape(cases, (n_repeats, len(before), n_ranks))[..., 0] == 0).any(0)
    check = _judged(kept, before, problem)
    return with_remarks(check, remarks if check.verdict == "pass" else _where_it_wavers(before, wavers) + remarks)


def _where_it_wavers(before: list[Array], wavers: Array) -> list[str]:
    tops = np.array([np.abs(each).max() for each in before])
    is_faint = tops < FAINT * np.quantile(tops, 0.9, method="lower")
    if not wavers.any() or not is_faint[wavers].all():
        return []
    text = "It changes only where it is faint: in the {n} of {total} inputs with under {share:.0%} of a strong one's."
    return [tr(text, n=int(is_faint.sum()), total=len(tops), share=FAINT)]


def _judged(kept: dict[str, Array], before: list[Array], problem: Problem) -> Check:
    nudge = (
        tr("noise of 1% of each value's local spread") if problem.is_table else tr("noise of 1% of the input's range")
    )
    names = {
        "seed": tr("another seed"),
        "background": tr("another background sample"),
        "input": nudge,
    }
    untested = [source for source in names if source not in kept and (source != "background" or problem.is_table)]
    figures = {"kept": kept, "settled_ranks": 0, "inputs": len(before), "untested": untested}
    if not any(each.any() for each in before):
        return Check("stability", "warn", tr("The explanation is blank, so there is nothing to compare."), figures)
    if not kept:
        summary = tr(
            "This method uses no seed or background, and this input takes no small change: nothing was tested."
        )
        return Check("stability", "warn", summary, figures)

    least = np.fmin.reduce(list(kept.values()))
    settled = int(np.cumprod(least >= SETTLED).sum())
    worst = min(kept, key=lambda source: kept[source][0])
    share = float(kept[worst][0])
    verdict: Verdict = "warn"
    if share < SETTLED:
        verdict = "fail" if share < UNSETTLED else "warn"
        summary = tr(
            "The top reason changes in {share:.0%} of cases with {cause}.", share=1 - share, cause=names[worst]
        )
    elif "background" in untested and _can_resample(problem.background):
        summary = tr("The method does not use the background that was given, so another sample of it was not tested.")
    else:
        verdict, n_filled = "pass", int(np.isfinite(least).sum())
        summary = tr("Ranks are settled down to number {n}, of the {total} tested.", n=settled, total=n_filled)
    findings = [tr("Tested: {causes}.", causes=", ".join(names[source] for source in kept))]
    if untested:
        findings.append(tr("Not tested: {causes}.", causes=", ".join(names[source] for source in untested)))
    chart = Chart(
        "bars",
        tr("Ranks that hold"),
        tuple(tr("rank {n}", n=rank + 1) for rank in np.flatnonzero(np.isfinite(least)).tolist()),
        {names[source]: each[np.isfinite(least)] for source, each in kept.items()},
        tr("Share of cases"),
        SETTLED,
    )
    return Check("stability", verdict, summary, figures | {"settled_ranks": settled}, (chart,), tuple(findings))


def _changes(
    problem: Problem, method: Callable[..., Any], rng: np.random.Generator
) -> dict[str, Callable[[], dict[str, Any]]]:
    """What can be changed here, and how to draw the changed arguments."""
    changes: dict[str, Callable[[], dict[str, Any]]] = {}
    background = problem.background
    if accepts(method, "random_state"):
        changes["seed"] = lambda: {"random_state": int(rng.integers(1, 1 << 30))}
    if background is not None and _can_resample(background) and accepts(method, "background"):
        # Half as many rows, drawn with replacement, lie as far from these as another whole sample would.
        n = len(background)
        changes["background"] = lambda: {"background": background.rows(rng.integers(n, size=(n + 1) // 2)).native}
    if problem.inputs.nudged(rng, background) is not None:
        changes["input"] = lambda: {"data": problem.inputs.nudged(rng, background)}
    return changes


def _can_resample(background: Table | None) -> bool:
    """Whether its rows differ at all."""
    if background is None:
        return False
    return any(len(Column(background.column(j)).factors[1]) > 1 for j in range(background.width))


def _is_same(before: list[Array], after: list[Array]) -> bool:
    return all(np.array_equal(a, b) for a, b in zip(before, after, strict=True))


def _kept(before: Array, after: Array, n_ranks: int) -> Array:
    """For each rank, whether its new holder was of about that size, and of the same sign, before.

    It is NaN for a rank that no feature with any credit fills, before or after.
    """
    holders, sizes = np.argsort(-np.abs(after), kind="stable")[:n_ranks], np.sort(np.abs(before))[::-1][:n_ranks]
    same = np.abs(before[holders] * np.sign(after[holders]) - sizes) <= TIE * sizes + 1e-6 * sizes[0]
    is_empty = (sizes == 0) & (after[holders] == 0)
    is_new = (sizes == 0) & (np.abs(after[holders]) > 1e-6 * sizes[0])
    kept = np.where(is_empty, np.nan, same & ~is_new)
    return np.pad(kept, (0, n_ranks - len(kept)), constant_values=np.nan)
