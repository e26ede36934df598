"""Checks that say whether to believe an explanation, and that look for shortcuts and bias. Each returns a `Check`."""

from naze.checks.deletion import faithfulness
from naze.checks.dependence import correlation
from naze.checks.repeats import stability
from naze.checks.sanity import attention, randomization
from naze.checks.suspects import shortcuts

__all__ = ["attention", "correlation", "faithfulness", "randomization", "shortcuts", "stability"]
