"""What a method has found, on its way to becoming an attribution."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from naze.runtime.arrays import Array, stacked


@dataclass(frozen=True)
class Predicted:
    """One input's output that is explained, the class or output that it belongs to, and that class's probability."""

    value: float
    label: Any
    probability: float = np.nan
    notes: dict[str, Any] = field(default_factory=dict)


@dataclass(kw_only=True)
class Explained:
    """The fields of an attribution, for one input or for all. ``notes`` become its diagnostics.

    One number as ``std_error`` holds for every value: zero where they are exact, and NaN where it is unknown.
    """

    values: Array
    data: Any
    std_error: Array | float = 0.0
    base_values: Any = np.nan
    prediction: Any = np.nan
    target: Any = None
    output_names: tuple[str, ...] = ("target",)
    notes: dict[str, Any] = field(default_factory=dict)

    def errors(self) -> Array:
        if isinstance(self.std_error, np.ndarray):
            return self.std_error
        return np.broadcast_to(np.array(self.std_error, np.result_type(self.values, np.float32)), self.values.shape)

    def of(self, predicted: Predicted) -> "Explained":
        """One input's values, with the prediction that they explain."""
        self.prediction, self.target = predicted.value, predicted.label
        self.notes |= {"probability": predicted.probability, **predicted.notes}
        return self

    @classmethod
    def together(cls, each: Sequence["Explained"]) -> "Explained":
        """Single inputs' fields, stacked."""
        return cls(
            values=stacked([one.values for one in each]),
            data=stacked([one.data for one in each]),
            std_error=stacked([one.errors() for one in each]),
            base_values=stacked([one.base_values for one in each]),
            prediction=stacked([one.prediction for one in each]),
            target=stacked([one.target for one in each]),
            notes={name: stacked([one.notes[name] for one in each]) for name in each[0].notes},
        )
