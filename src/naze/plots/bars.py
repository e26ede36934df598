"""Figures made of bars: the waterfall of one prediction, and importances."""

from typing import Any

import numpy as np
from scipy.special import expit

from naze.plots import style
from naze.plots.style import DOWN, GREY, INK, LEVELS, UP, name, text
from naze.results.attribution import Attribution
from naze.results.base import number
from naze.results.importance import Importance
from naze.results.items import TextAttribution
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.runtime.language import tr


def waterfall(a: Attribution, *, target: Any = None, max_features: int = 10, ax: Any = None) -> Any:
    """One prediction, from the base value at the bottom up through each feature's share.

    Of several outputs, the predicted class is drawn unless ``target`` names another.
    """
    a = style.one_output(a, target).main_values()
    if len(a) != 1:
        raise ArgumentError(f"A waterfall shows one row; got {len(a):,}. Pick one, as in a[0].")
    if not a.info.additive:
        raise ArgumentError(f"The values of {a.method!r} do not add up to the prediction. Use naze.plots.weights.")
    row = a[0]
    base, prediction = float(row.base_values), float(row.prediction)
    shown, hidden = style.top(row.values, max_features)
    labels = [f"{name(row.feature_names[j])} = {name(row.data[j])}" for j in shown]
    steps, errors = row.values[shown], row.std_error[shown]
    rest = prediction - base - steps.sum()
    # A result that was cut to some features still owes the others' share.
    if len(hidden) or abs(rest) > 1e-3 * np.abs(steps).sum() + 1e-5 * abs(prediction):
        labels.append(tr("{n:,} more", n=len(hidden)) if len(hidden) else tr("other features"))
        steps, errors = np.append(steps, rest), np.append(errors, 0)
    ends = base + np.cumsum(steps[::-1])[::-1]
    starts, y = ends - steps, np.arange(len(steps))

    unit = style.quantity(row.scale, row.output_names)
    ax = style.row_axes(ax, labels, unit[0].upper() + unit[1:])
    signed_bars(ax, steps, errors, starts)
    ax.vlines(ends[1:], y[1:] - 0.65, y[1:] - 0.35, color=GREY, linewidth=0.8)
    span = float(np.ptp([base, *ends]))
    for value, label, edge, side in (
        (prediction, tr("prediction"), -1.1, 0),
        (base, tr("base value"), len(y) + 0.1, -1),
    ):
        caption = f"{label} {style.precise(value, span)}"
        if row.scale == "log-odds":
            caption += tr(" (probability {p:.1%})", p=expit(value))
        ax.vlines(value, y[side], edge + (0.3 if side == 0 else -0.3), color=INK, linewidth=0.8, linestyle=":")
        align = (value - min(base, ends.min())) / span if span else 0.5
        ax.text(value, edge, caption, ha=("left", "center", "right")[round(2 * align)], va="center", **text())
    ax.set_ylim(len(y) + 0.7, -1.6)
    return ax


def weights(a: Attribution, *, target: Any = None, max_features: int = 10, ax: Any = None) -> Any:
    """One input's largest values as bars from zero, for methods whose values do not add up to the prediction."""
    full = a.as_rows() if isinstance(a, TextAttribution) else style.one_output(a, target)
    if len(full) != 1:
        raise ArgumentError(f"This figure shows one input; got {len(full):,}. Pick one, as in a[0].")
    row = full[0]
    shown, _ = style.top(row.values, max_features)
    shown = shown[row.values[shown] != 0] if row.values.any() else shown
    labels = [name(row.feature_names[j] if "item" in row.axes else row.describe(j), 48) for j in shown]
    ax = style.row_axes(ax, labels, f"{style.method_name(row)} ({style.quantity(row.scale, row.output_names)})")
    signed_bars(ax, row.values[shown], row.std_error[shown])
    ax.axvline(0, color=GREY, linewidth=0.8)
    said = style.warnings_of(row)
    if "r2" in row.diagnostics:
        fit = {
            "model": number(float(row.prediction)),
            "local": number(row.diagnostics["local_prediction"]),
            "r2": row.diagnostics["r2"],
        }
        said.insert(0, tr("Model {model}, surrogate {local}, R² {r2:.2f}", **fit))
    ax.set_title("\n".join(said), loc="left", **text(fontsize="medium"))
    return ax


def signed_bars(ax: Any, sizes: Array, errors: Array, starts: Array | float = 0.0, signs: bool = True) -> None:
    """One bar per row, with its size written beside it and a 95% interval where it has an error."""
    y, ends, margin = np.arange(len(sizes)), starts + sizes, 1.96 * np.nan_to_num(errors)
    ax.barh(y, sizes, 0.7, starts, color=np.where(sizes > 0, UP, DOWN) if signs else DOWN)
    if margin.any():
        ax.errorbar(ends, y, xerr=margin, fmt="none", ecolor=INK, elinewidth=1)
    for i, size in enumerate(sizes):
        way = 1 if size >= 0 else -1
        place = {"xytext": (4 * way, 0), "textcoords": "offset points", "ha": "left" if way > 0 else "right"}
        ax.annotate(number(size, signs), (ends[i] + way * margin[i], i), va="center", **place, **text(fontsize="small"))
    low, high = min(np.min(starts), (ends - margin).min()), max(np.max(starts), (ends + margin).max())
    room = 0.17 * (high - low or abs(high) or 1)
    ax.set_xlim(low - room * bool(signs or low < 0), high + room)


def bar(result: Attribution | Importance, *, max_features: int = 15, ax: Any = None) -> Any:
    """Features by importance; for an attribution, by mean absolute value. Several outputs are stacked."""
    importance = result.importance() if isinstance(result, Attribution) else result
    if not isinstance(importance, Importance):
        raise ArgumentError(f"bar takes an Attribution or an Importance; got a {type(result).__name__}.")
    importance = importance.comparable()
    values = importance.values.reshape(len(importance), -1)
    shown, hidden = style.top(np.abs(values).sum(1), max_features)
    unit = tr(importance.method) + f" ({style.quantity(importance.scale, importance.output_names)})" * bool(
        importance.scale
    )
    ax = style.row_axes(ax, [name(importance.feature_names[j], 40) for j in shown], unit[0].upper() + unit[1:])
    if values.shape[1] == 1:
        signed_bars(
            ax, values[shown, 0], importance.std_error.ravel()[shown], signs=importance.method.startswith("coefficient")
        )
    else:
        _stack(ax, values[shown], importance.output_names)
    if len(hidden):
        style.footnote(ax, tr("The largest {n:,} of {total:,} features", n=len(shown), total=len(values)))
    return ax


def _stack(ax: Any, values: Array, outputs: tuple[str, ...]) -> None:
    named, others = np.arange(len(outputs)), np.zeros(0, int)
    if len(outputs) > len(LEVELS):
        named, others = style.top(np.abs(values).sum(0), len(LEVELS) - 1)
    layers = [(values[:, k], name(outputs[k], 20), colour) for k, colour in zip(named, LEVELS, strict=False)]
    if len(others):
        layers.append((values[:, others].sum(1), tr("{n:,} more", n=len(others)), GREY))
    right, left = np.zeros((2, len(values)))
    bars = []
    for sizes, _, colour in layers:
        bars.append(ax.barh(range(len(values)), sizes, 0.7, np.where(sizes >= 0, right, left), color=colour))
        right, left = right + sizes.clip(min=0), left + sizes.clip(max=0)
    style.legend(ax, handles=bars, labels=[label for _, label, _ in layers], loc="upper left", bbox_to_anchor=(1, 1))
