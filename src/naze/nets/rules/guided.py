"""The rule of Guided Backprop."""

from typing import Any

from naze.nets.rules.operations import ACTIVATIONS, Operations


class Guided(Operations):
    """An activation passes a gradient back only where both it and the gradient are positive."""

    def __init__(self) -> None:
        super().__init__()
        self.fired = False

    def apply(self, name: str, in_place: bool, function: Any, args: Any, kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        if name in ACTIVATIONS and result.requires_grad:
            self.fired, positive = True, result > 0
            result.register_hook(lambda gradient: gradient.clamp(min=0) * positive)
        return result
