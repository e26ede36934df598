"""Deep SHAP: DeepLIFT's multipliers, averaged over a background."""

from dataclasses import replace
from typing import Any

import numpy as np

from naze.methods.networks import explain_network, references
from naze.problem import Problem
from naze.results.attribution import Attribution
from naze.runtime.errors import ArgumentError


def deep_shap(problem: Problem, background: Any) -> Attribution:
    if background is None and not problem.inputs.has_words:
        raise ArgumentError("Deep SHAP needs reference inputs. Pass background=, such as some training inputs.")
    if not problem.is_table or problem.asked is not None or len(problem.target) == 1:
        return _of_one_output(problem, background)
    # A table gets every output, as it does from the other algorithms.
    parts = [_of_one_output(problem.asking(j), background) for j in range(len(problem.target))]
    fields: dict[str, Any] = {
        name: np.stack([getattr(part, name) for part in parts], -1)
        for name in ("values", "std_error", "base_values", "prediction")
    }
    notes = {
        "background_rows": parts[0].diagnostics["background_rows"],
        "gap": np.max([part.diagnostics["gap"] for part in parts], 0),
    }
    axes = (*parts[0].axes, "output")
    return replace(parts[0], **fields, output_names=problem.target.names, target=None, diagnostics=notes, axes=axes)


def _of_one_output(problem: Problem, background: Any) -> Attribution:
    from naze.nets.deep import deep

    starts = references(problem, background)
    result = explain_network(problem, "deep", lambda runner, advance: deep(runner, starts, advance), background)
    is_named = background is None or isinstance(background, str)
    return result if is_named or not isinstance(result, Attribution) else replace(result, absent="marginal")
