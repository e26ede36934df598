"""Figures made of bars: the waterfall of one prediction, and importances."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import expit

from naze.plots import style
from naze.plots.lettering import conditions
from naze.plots.style import DOWN, GREY, INK, LEVELS, UP, name, text
from naze.results.attribution import Attribution
from naze.results.base import number
from naze.results.importance import Coefficients, Importance
from naze.results.methods import LOSS_SCALES
from naze.results.texts import TextAttribution, were_read
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.runtime.language import tr


def waterfall(a: Attribution, *, target: Any = None, max_features: int = 10, ax: Axes | None = None) -> Axes:
    """Draw one prediction, from the base value at the bottom up through each feature's share.

    Args:
        a: The attribution of one row or one text, by a method whose values add up to the prediction, such as SHAP.
        target: The name of the output to draw, where there are several. By default the predicted class.
        max_features: How many features get a bar of their own. The others share one.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes drawn on.

    Examples:
        >>> why = naze.shap(model, X[:1], background=X)
        >>> ax = naze.plots.waterfall(why[0])
        >>> len(ax.get_yticklabels())
        3
    """
    a = a.as_rows() if isinstance(a, TextAttribution) else style.one_output(a, target).main_values()
    if len(a) != 1:
        raise ArgumentError(f"A waterfall shows one row; got {len(a):,}. Pick one, as in a[0].")
    if not a.info.additive:
        raise ArgumentError(f"The values of {a.method!r} do not add up to the prediction. Use naze.plots.weights.")
    row = a[0]
    base = float(row.base_values)
    prediction = float(row.prediction)
    players = np.flatnonzero(were_read(row)) if isinstance(row, TextAttribution) else np.arange(len(row.values))
    shown, hidden = (players[each] for each in style.top(row.values[players], max_features))
    labels = _described(row, shown)
    steps = row.values[shown]
    errors = row.std_error[shown]
    rest = prediction - base - steps.sum()
    # A result that was cut to some features still owes the others' share.
    if len(hidden) or abs(rest) > 1e-3 * np.abs(steps).sum() + 1e-5 * abs(prediction):
        labels.append(tr("{n:,} more", n=len(hidden)) if len(hidden) else tr("other features"))
        steps = np.append(steps, rest)
        errors = np.append(errors, 0)
    ends = base + np.cumsum(steps[::-1])[::-1]
    y = np.arange(len(steps))

    unit = style.quantity_of(row)
    ax = style.row_axes(ax, labels, style.capitalised(unit))
    signed_bars(ax, steps, errors, starts=ends - steps)
    ax.vlines(ends[1:], y[1:] - 0.65, y[1:] - 0.35, color=GREY, linewidth=0.8)
    levels = np.r_[base, ends]
    is_log_odds = row.scale == "log-odds" and not row.is_difference
    _mark_level(ax, _outcome_name(row), prediction, is_log_odds, levels, bar_y=0, text_y=-1.1)
    start = tr("base value with offset") if "offset" in row.diagnostics else tr("base value")
    _mark_level(ax, start, base, is_log_odds, levels, bar_y=len(y) - 1, text_y=len(y) + 0.1)
    ax.set_ylim(len(y) + 0.7, -1.6)
    return ax


def _outcome_name(row: Attribution) -> str:
    if row.is_difference:
        return tr("difference")
    return tr("loss") if row.scale in LOSS_SCALES else tr("prediction")


def _mark_level(
    ax: Axes, label: str, value: float, is_log_odds: bool, levels: Array, *, bar_y: int, text_y: float
) -> None:
    """A dotted line from a bar to a caption, which is aligned so as to stay within the waterfall's ``levels``."""
    span = float(np.ptp(levels))
    caption = f"{label} {style.precise(value, span)}"
    if is_log_odds:
        caption += tr(" (probability {p:.1%})", p=expit(value))
    line_end = text_y + 0.3 if text_y < bar_y else text_y - 0.3
    ax.vlines(value, bar_y, line_end, color=INK, linewidth=0.8, linestyle=":")
    across = (value - levels.min()) / span if span else 0.5
    alignment = ("left", "center", "right")[round(2 * across)]
    ax.text(value, text_y, caption, ha=alignment, va="center", **text())


def weights(a: Attribution, *, target: Any = None, max_features: int = 10, ax: Axes | None = None) -> Axes:
    """Draw one input's largest values as bars from zero. It suits methods whose values do not add up, such as LIME.

    Args:
        a: The attribution of one row of a table, or of one text.
        target: The name of the output to draw, where there are several. By default the predicted class.
        max_features: The most features or words to show.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes drawn on.

    Examples:
        >>> why = naze.lime(model, X[:1], background=X)
        >>> ax = naze.plots.weights(why[0], max_features=1)
        >>> len(ax.patches)
        1
    """
    full = a.as_rows() if isinstance(a, TextAttribution) else style.one_output(a, target)
    if len(full) != 1:
        raise ArgumentError(f"This figure shows one input; got {len(full):,}. Pick one, as in a[0].")
    row = full[0]
    shown, _ = style.top(row.values, max_features)
    shown = shown[row.values[shown] != 0] if row.values.any() else shown
    labels = _described(row, shown)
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
    style.set_title(ax, "\n".join(said), "left")
    return ax


def _described(row: Attribution, shown: Array) -> list[str]:
    if "item" in row.axes:
        return [name(row.feature_names[j], 48) for j in shown]
    if "conditions" in row.diagnostics:
        return conditions([row.describe(j) for j in shown])
    return [f"{name(row.feature_names[j])} = {name(row.data[j])}" for j in shown]


def signed_bars(ax: Axes, sizes: Array, errors: Array, starts: Array | float = 0.0, signs: bool = True) -> None:
    """One bar per row, with its size written beside it and a 95% interval where it has an error."""
    y = np.arange(len(sizes))
    ends = starts + sizes
    margin = 1.96 * np.nan_to_num(errors)
    colours = np.where(sizes > 0, UP, DOWN) if signs else DOWN
    ax.barh(y, sizes, height=0.7, left=starts, color=colours)
    if margin.any():
        ax.errorbar(ends, y, xerr=margin, fmt="none", ecolor=INK, elinewidth=1)
    for i, size in enumerate(sizes):
        way = 1 if size >= 0 else -1
        place: dict[str, Any] = {
            "xytext": (4 * way, 0),
            "textcoords": "offset points",
            "ha": "left" if way > 0 else "right",
        }
        ax.annotate(number(size, signs), (ends[i] + way * margin[i], i), va="center", **place, **text(fontsize="small"))
    low = min(np.min(starts), (ends - margin).min())
    high = max(np.max(starts), (ends + margin).max())
    room = 0.17 * (high - low or abs(high) or 1)
    if signs or low < 0:
        low -= room
    ax.set_xlim(low, high + room)


def bar(result: Attribution | Importance, *, max_features: int = 15, ax: Axes | None = None) -> Axes:
    """Draw the features by importance, the largest first. Several outputs are stacked.

    Args:
        result: An importance; or an attribution, whose features are ranked by their mean absolute value.
        max_features: The most features to show.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes drawn on.

    Examples:
        >>> why = naze.shap(model, X[:20], background=X)
        >>> ax = naze.plots.bar(why)
        >>> sorted(label.get_text() for label in ax.get_yticklabels())
        ['age', 'income', 'plan']
    """
    importance = result.importance() if isinstance(result, Attribution) else result
    if not isinstance(importance, Importance):
        raise ArgumentError(f"bar takes an Attribution or an Importance; got a {type(result).__name__}.")
    importance = importance.comparable()
    values = importance.values.reshape(len(importance), -1)
    shown, hidden = style.top(np.abs(values).sum(1), max_features)
    unit = tr(importance.method)
    if importance.scale:
        unit += f" ({style.quantity(importance.scale, importance.output_names)})"
    labels = [name(importance.feature_names[j]) for j in shown]
    ax = style.row_axes(ax, labels, style.capitalised(unit))
    if values.shape[1] == 1:
        has_signs = importance.method.startswith("coefficient")
        signed_bars(ax, values[shown, 0], importance.std_error.ravel()[shown], signs=has_signs)
    else:
        _stack(ax, values[shown], importance.output_names)
    if len(hidden):
        style.footnote(ax, _largest_of(result, len(shown), len(values)))
    return ax


def _largest_of(result: Attribution | Importance, n: int, total: int) -> str:
    """The note on what is left out, which calls the bars what they are."""
    if result.method == "interaction strength":
        return tr("The strongest {n:,} of the {total:,} pairs measured", n=n, total=total)
    if isinstance(result, TextAttribution):
        return tr("The largest {n:,} of {total:,} words", n=n, total=total)
    if isinstance(result, Coefficients):
        return tr("The largest {n:,} of {total:,} coefficients", n=n, total=total)
    return style.largest_of(n, total)


def _stack(ax: Axes, values: Array, outputs: tuple[str, ...]) -> None:
    named = np.arange(len(outputs))
    others = np.zeros(0, int)
    if len(outputs) > len(LEVELS):
        named, others = style.top(np.abs(values).sum(0), len(LEVELS) - 1)
    layers = [(values[:, k], name(outputs[k]), colour) for k, colour in zip(named, LEVELS, strict=False)]
    if len(others):
        layers.append((values[:, others].sum(1), tr("{n:,} more", n=len(others)), GREY))
    right, left = np.zeros((2, len(values)))
    bars = []
    for sizes, _, colour in layers:
        starts = np.where(sizes >= 0, right, left)
        bars.append(ax.barh(range(len(values)), sizes, height=0.7, left=starts, color=colour))
        right = right + sizes.clip(min=0)
        left = left + sizes.clip(max=0)
    style.legend(ax, handles=bars, labels=[label for _, label, _ in layers], loc="upper left", bbox_to_anchor=(1, 1))
