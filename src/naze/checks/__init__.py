"""Checks that say whether to believe an explanation, and that look for shortcuts and bias. Each returns a `Check`."""

from naze.checks.attention import attention
from naze.checks.correlation import correlation
from naze.checks.fairness.api import fairness
from naze.checks.faithfulness import faithfulness
from naze.checks.randomization import randomization
from naze.checks.shortcuts.api import shortcuts
from naze.checks.stability import stability

__all__ = ["attention", "correlation", "fairness", "faithfulness", "randomization", "shortcuts", "stability"]
