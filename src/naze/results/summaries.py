"""What an attribution prints as."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from naze.results.base import number, text_table
from naze.results.methods import LOSS_SCALES
from naze.runtime.language import tr
from naze.runtime.validation import listing

if TYPE_CHECKING:
    from naze.results.attribution import Attribution
    from naze.results.items import ItemAttribution

SHOWN_FEATURES, SHOWN_ITEMS = 10, 5
_PHRASES = ("word removed", "baseline as given")
"""Any other meaning of absence quotes an option, in every language."""


def of_table(a: Attribution) -> str:
    sizes = " × ".join(_counted(size, axis) for size, axis in zip(a.shape, a.axes, strict=True))
    unit = tr(a.scale)
    if a.output_names != ("output",):
        unit = tr("{unit} of {outputs}", unit=unit, outputs=listing(a.output_names, 4))
    lines = [tr("Attribution: {sizes}; {unit}", sizes=sizes or tr("one value"), unit=unit), of_run(a)]
    full = a.main_values().as_rows()
    if len(full) == 1 and "output" not in full.axes:
        row = full[0]
        largest = np.argsort(-np.abs(row.values), kind="stable")[:SHOWN_FEATURES]
        lines.append(f"  {_outcome(row)}")
        lines.append(text_table([[row.describe(j), number(row.values[j], True)] for j in largest]))
    elif len(full):
        lines += [f"  {tr('mean |value|')}:", full.importance().top_lines(5)]
    return "\n".join(lines)


def of_items(a: ItemAttribution, noun: str) -> str:
    full = a.as_rows()
    sizes = _counted(len(full), noun)
    if len(set(np.ravel(full.target).tolist())) > 1 and full.repeats_one_input:
        sizes = f"{_counted(1, noun)}, {_counted(len(full), 'target')}"
    lines = [tr("Attribution: {sizes}; {unit}", sizes=sizes, unit=tr(a.scale)), of_run(a)]
    for one in full[:SHOWN_ITEMS]:
        lines += [f"  {_outcome_of_item(one)}", *one.highlights()]
    if len(full) > SHOWN_ITEMS:
        lines.append("  " + tr("and {n:,} more", n=len(full) - SHOWN_ITEMS))
    return "\n".join(lines)


def of_run(a: Attribution) -> str:
    """How the values were reached, and how far they hold."""
    notes = a.diagnostics
    lines = [_method(a), _spending(notes), _fit(notes), _integration(notes), notes.get("note")]
    return "\n".join(f"  {line}" for line in lines if line)


def _counted(n: int, noun: str) -> str:
    return tr("{n:,} {noun}" if n == 1 else "{n:,} {noun}s", n=n, noun=tr(noun))


def _outcome(one: Attribution) -> str:
    base = "" if np.isnan(one.base_values) else tr("base {value}, ", value=number(float(one.base_values)))
    return f"{base}{tr('loss' if one.scale in LOSS_SCALES else 'prediction')} {number(float(one.prediction))}"


def _outcome_of_item(one: ItemAttribution) -> str:
    """The number goes by its unit, since the label beside it may give a probability."""
    said = f"{tr(one.scale)} {number(float(one.prediction))}"
    if not np.isnan(one.base_values):
        has_baseline = str(one.absent).startswith("baseline")
        text = "{said}, from {base} at the baseline" if has_baseline else "{said}, from a base of {base}"
        said = tr(text, said=said, base=number(float(one.base_values)))
    return said if one.label() == one.scale else f"{one.label()}: {said}"


def _method(a: Attribution) -> str:
    notes = a.diagnostics
    parts = [tr("method {method!r}", method=a.method) + (tr(" (Owen values)") if "owen" in notes else "")]
    if a.absent is not None:
        absent = tr("absent {absent!r}", absent=tr(a.absent) if a.absent in _PHRASES else a.absent)
        parts.append(absent + (f" ({notes['dependence']})" if "dependence" in notes else ""))
    if notes.get("background_rows", 0) > 1:
        parts[-1] += tr(" over {n:,} background rows", n=notes["background_rows"])
        if np.any(notes.get("background_sampled", np.inf) < notes["background_rows"]):
            sampled = " ({n:,.0f} sampled for each tree)" if "for_each_tree" in notes else " ({n:,.0f} sampled)"
            parts[-1] += tr(sampled, n=np.mean(notes["background_sampled"]))
    if "offset" in notes:
        parts.append(tr("offset in the base value"))
    if "layer" in notes:
        parts.append(tr("layer {layer!r}", layer=notes["layer"]))
    parts.append(_precision(a))
    return tr(", ").join(filter(None, parts))


def _precision(a: Attribution) -> str:
    """A gradient or a map estimates nothing, so it is neither exact nor approximate."""
    largest = _largest_error(a)
    if np.isnan(largest):
        return tr("approximate")
    if largest:
        return tr("standard error up to {error} ({covered})", error=number(largest), covered=tr(_covered(a)))
    if a.info.serves == "networks" and not (a.info.additive or a.info.sampled):
        return ""
    if not _is_sampled(a) and (steps := a.diagnostics.get("tried_steps")):
        return tr("exact if no columns mix in {steps} (tried, not proved)", steps=steps)
    return tr("sampled, and no variation seen" if _is_sampled(a) else "exact")


def _covered(a: Attribution) -> str:
    """What the standard error accounts for."""
    if "dependence" in a.diagnostics:
        return "of sampling, and of fitting the dependence"
    return "of sampling the neighbours" if a.method == "lime" else "of sampling"


def _is_sampled(a: Attribution) -> bool:
    notes = a.diagnostics
    if "dependence" in notes or np.any(notes.get("background_sampled", np.inf) < notes.get("background_rows", 0)):
        return True
    return not np.all(notes.get("enumerated", a.method not in ("kernel", "lime")))


def _largest_error(a: Attribution) -> float:
    arrays = a.std_error if a.std_error.dtype == object else [a.std_error]
    # An array with no strides holds one value throughout, and may be as large as a photo.
    largest = [each.max() if any(each.strides) else each.flat[0] for each in arrays if each.size]
    return float(np.max(largest or 0))


def _spending(notes: dict[str, Any]) -> str | None:
    if not np.size(notes.get("model_rows", ())):
        return None
    spent = tr("{n:,.0f} model rows per input", n=np.mean(notes["model_rows"]))
    if "converged" not in notes:
        return spent
    n = np.size(notes["converged"])
    if late := n - np.sum(notes["converged"]):
        limit = np.extract(np.logical_not(notes["converged"]), np.resize(notes.get("row_limit", 0), n)).min()
        return tr(
            "{spent}; {late:,} of {n:,} not converged within the limit of {limit:,} rows",
            spent=spent,
            late=late,
            n=n,
            limit=limit,
        )
    return tr("{spent}; converged", spent=spent)


def _fit(notes: dict[str, Any]) -> str | None:
    n = np.size(notes.get("r2", ()))
    if not n:
        return None
    figures = [tr("held-out R² {r2:.2f}", r2=np.median(notes["r2"]))]
    if "additivity" in notes:
        figures.append(tr("additivity {share:.2f}", share=np.median(notes["additivity"])))
    figures.append(tr("{n:,.0f} effective samples", n=np.median(notes["effective_samples"])))
    fit = tr(", ").join(figures)
    counts = {"poor fit": np.sum(notes["poor_fit"]), "weights hard to tell from noise": np.sum(notes.get("noisy", 0))}
    faults = {tr(fault): count for fault, count in counts.items() if count}
    if n > 1:
        said = [tr("{fault} for {count:,} of {n:,}", fault=fault, count=count, n=n) for fault, count in faults.items()]
        return "; ".join([tr("{fit} (medians)", fit=fit), *said])
    local = number(np.sum(notes["local_prediction"]))
    return "; ".join([tr("{fit}, surrogate's prediction {value}", fit=fit, value=local), *faults])


def _integration(notes: dict[str, Any]) -> str | None:
    if not np.size(notes.get("steps", ())):
        return None
    steps, gap, error = (np.max(notes[name]) for name in ("steps", "gap", "error"))
    text = "up to {steps:,} steps, completeness gap {gap:.1%}, estimated error {error:.1%}"
    figures = tr(text, steps=steps, gap=gap, error=error)
    return figures if np.all(notes["converged"]) else tr("{figures}; not converged", figures=figures)
