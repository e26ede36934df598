"""The warning for sampling that stopped at its default limit, far from its aim."""

from typing import Any

import numpy as np

from naze.runtime.errors import warn
from naze.solvers.games import TOLERANCE

ROUGH = 0.05
"""A standard error over this share of an input's largest value may reorder its leading features."""


def warn_if_rough(notes: dict[str, Any]) -> None:
    """Once for a whole call, from its diagnostics. A smaller shortfall shows in the result's ``repr`` only."""
    errors = np.asarray(notes.get("error", ()))
    if n_rough := np.count_nonzero(errors > ROUGH):
        limit = np.broadcast_to(notes["row_limit"], errors.shape)[errors > ROUGH].min()
        warn(
            f"Kernel SHAP did not converge within {limit:,} model rows: for {n_rough:,} of "
            f"{errors.size:,} inputs the standard error is over {ROUGH:.0%} of the largest value, and up to "
            f"{errors.max():.0%}, where {TOLERANCE:.0%} is the aim. Set a larger n_samples, or merge features."
        )
