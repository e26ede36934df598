"""A function of JAX, or a callable module of Flax or Equinox."""

from typing import Any

import jax
from torch import Tensor

from naze.models.bridge.backends import OfJax
from naze.models.bridge.module import Bridge, attached, in_compiled_sizes, rejoined, split_by_kind, to_torch
from naze.models.function import takes_one_input
from naze.models.torch.state import to_numpy
from naze.runtime.errors import UnsupportedModelError, in_short
from naze.runtime.libraries import is_jax_array, lineage


class FunctionBridge(Bridge):
    """It is compiled only if the user has done so: a function may branch on its input, or read changing weights."""

    def __init__(self, model: Any) -> None:
        super().__init__(model, jax.numpy.zeros(0).dtype.name)

    def own_call(self, *args: Tensor, **kwargs: Tensor) -> Any:
        given, named = jax.tree.map(lambda each: jax.numpy.asarray(to_numpy(each)), (args, kwargs))
        is_single = takes_one_input(self.model, *given, **named)
        if is_single:
            given, named = jax.tree.map(lambda each: each[0], (given, named))
        try:
            answer = self.model(*given, **named)
        except Exception as error:
            raise self._refusal(f"failed on an array of JAX with {in_short(error)}") from error
        if not all(map(is_jax_array, jax.tree.leaves(answer))):
            raise self._refusal(f"returned a {type(answer).__name__}")
        return jax.tree.map(lambda each: to_torch(each[None] if is_single else each), answer)

    def _refusal(self, finding: str) -> UnsupportedModelError:
        return UnsupportedModelError(
            f"This method needs a torch.nn.Module, a Keras model or a JAX function of a batch, and {self.__name__} "
            f"{finding}. naze.shap, naze.lime and naze.occlusion serve any model."
        )

    def channel_axis(self, x: Tensor) -> int | None:
        """By its library's convention; for a plain function, the shorter of the first axis and the last."""
        if lineage(self.model, "equinox"):
            return 1
        return -1 if lineage(self.model, "flax") or x.shape[-1] <= x.shape[1] else 1

    def forward(self, *args: Tensor, **kwargs: Tensor) -> Any:
        parts, arguments = jax.tree.flatten((args, kwargs))
        returned = []

        def function(moved: list[Any], fixed: dict[int, Any]) -> list[Any]:
            given, named = jax.tree.unflatten(arguments, rejoined(moved, fixed))
            call = jax.vmap(self.model) if takes_one_input(self.model, *given, **named) else self.model
            outputs, structure = jax.tree.flatten(call(*given, **named))
            returned.append(structure)
            return [each.astype(float) if each.dtype.kind in "biu" else each for each in outputs]

        derivatives = OfJax(function, compiled=False)
        cells = sum(part[0].numel() for part in parts)
        outputs = in_compiled_sizes(lambda arrays: derivatives.forward(*split_by_kind(arrays)), parts, cells)
        moved = split_by_kind(parts)[0]
        outputs = attached(outputs, moved, parts, lambda x, slopes: derivatives.backward(*split_by_kind(x), slopes))
        return jax.tree.unflatten(returned[0], outputs)
