"""What a method finds for a batch of inputs."""

from dataclasses import dataclass, field
from typing import Any

from torch import Tensor


@dataclass
class BatchValues:
    values: Tensor  # shaped like the inputs; or, for a map, (n, *grid)
    base: Any = None  # (n,): the output that the values start from, if they add up to anything
    errors: Tensor | float = 0.0  # NaN for an approximation with no standard error
    notes: dict[str, Any] = field(default_factory=dict)  # arrays have one entry per input
