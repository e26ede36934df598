"""Deep SHAP: DeepLIFT's multipliers, averaged over a background."""

from dataclasses import replace
from typing import Any

import numpy as np

from naze.methods.networks import Job, baseline_name
from naze.results.attribution import Attribution
from naze.runtime.errors import ArgumentError


def deep_shap(job: Job, background: Any) -> Attribution:
    from naze.nets.gradients import deep
    from naze.nets.runner import borrowed

    if background is None and job.kind != "text":
        raise ArgumentError("Deep SHAP needs reference inputs. Pass background=, such as some training inputs.")
    references = job.references(background)
    absent = baseline_name(background) if background is None or isinstance(background, str) else "marginal"

    def run(target: Any) -> Attribution:
        job.target = target
        result: Attribution = job.run("deep", lambda probe, advance: deep(probe, references, advance), absent=absent)
        return result

    if job.kind != "table" or job.target is not None:
        return run(job.target)
    with borrowed(job.network.module):  # a table gets every output, as it does from the other algorithms
        probe = next(job.probes())
        parts_wanted = probe.scores(probe.x[:1], probe.rows[:1]).shape[1]
    first, *rest = parts = [run(j) for j in range(parts_wanted)]
    if not rest:
        return first
    fields: dict[str, Any] = {
        name: np.stack([getattr(part, name) for part in parts], -1)
        for name in ("values", "std_error", "base_values", "prediction")
    }
    notes = {
        "background_rows": first.diagnostics["background_rows"],
        "gap": np.max([part.diagnostics["gap"] for part in parts], 0),
    }
    names = tuple(job.network.labels or (f"output {j}" for j in range(len(parts))))
    return replace(first, **fields, output_names=names, target=None, diagnostics=notes, axes=(*first.axes, "output"))
