"""Every figure that a method may put in an attribution's ``diagnostics``, with the axes that it runs over."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

type Axis = Literal["row", "feature", "output"]

_RUN: tuple[Axis, ...] = ()
_ROW: tuple[Axis, ...] = ("row",)
_FIT: tuple[Axis, ...] = ("row", "output")

AXES: dict[str, tuple[Axis, ...]] = {
    # Any method
    "note": _RUN,  # why the usual way was not taken
    "decision": _ROW,  # the class that the model's own predict gives, where that need not be the likeliest
    "probability": _ROW,  # of the class explained, for an image or a text
    "model_rows": _ROW,
    "converged": _ROW,
    "error": _ROW,  # of sampling or of integration, relative to the size of the values
    "enumerated": _ROW,  # whether a method that samples saw every coalition, which makes it exact
    "gap": _ROW,  # between the sum of the values and the change in the output
    # SHAP
    "background_rows": _RUN,
    "background_fingerprint": _RUN,  # a checksum by column, so that a difference can refuse two backgrounds
    "background_sampled": _ROW,
    "for_each_tree": _RUN,  # whether each tree had its own sample of that size
    "row_limit": _ROW,
    "dependence": _RUN,
    "owen": _RUN,
    "tried_steps": _RUN,  # of a Pipeline, taken to keep columns apart on the evidence of a trial
    "offset": _ROW,  # as given, on the raw scale; the base value holds its effect
    "y": _ROW,  # the truth that a loss was taken against
    # A difference of two models
    "old_prediction": _FIT,
    "new_prediction": _FIT,
    # LIME and sensitivity
    "r2": _FIT,
    "additivity": _FIT,  # the share of the variance near the row that is not due to interactions
    "effective_samples": _FIT,
    "local_prediction": _FIT,
    "poor_fit": _FIT,
    "noisy": _FIT,  # whether the weights' standard errors are large beside the largest weight
    "conditions": ("row", "feature"),
    "slopes": ("row", "feature", "output"),
    "neighbours": _ROW,
    "neighbour_outputs": _ROW,
    # Images and texts
    "box": _ROW,
    "target_box": _ROW,  # top, bottom, left and right of the object explained
    "target_region": _ROW,  # the pixels of the region explained
    "segments": _ROW,
    "spans": _ROW,
    "read": _ROW,  # whether each word was in the model's window
    "target_span": _ROW,  # the characters of the answer or the entity that is explained
    "weights": _ROW,  # each segment's value, or the attention matrices
    # Networks
    "bound": _ROW,  # the target of naze.targets, with nothing left to choose; once saved, only its description
    "layer": _RUN,
    "steps": _ROW,
}


def along(diagnostics: dict[str, Any], axis: Axis, change: Callable[[Any], Any]) -> dict[str, Any]:
    """With ``change`` applied to each array that runs over ``axis``. One of the user's own runs over the rows."""

    def runs_over(name: str, figure: Any) -> bool:
        return isinstance(figure, np.ndarray | np.generic) and axis in AXES.get(name, _ROW)

    return {name: change(figure) if runs_over(name, figure) else figure for name, figure in diagnostics.items()}
