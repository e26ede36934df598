"""The layers of a PyTorch module; and which kind of `Inside` a network has."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from naze.models.bridge import is_bridge
from naze.models.torch.state import has_part, with_spare_buffers
from naze.models.torch.taps import middle_taps
from naze.nets.feature_maps import PRODUCTS, attends, find_layer, first_maps, has_backbone
from naze.nets.keras_maps import KerasInside
from naze.nets.layers import Inside, Layer, catching
from naze.nets.placing import is_scattered
from naze.nets.runner import Rules, Runner
from naze.nets.trace import Seen
from naze.runtime.errors import blaming


def inside_of(runner: Runner) -> Inside:
    return KerasInside(runner) if is_bridge(runner.module) else TorchInside(runner)


class TorchInside(Inside):
    @property
    def places(self) -> dict[Any, Any]:
        return self.runner.trace.places

    @property
    def has_backbone(self) -> bool:
        return has_backbone(self.runner)

    def lines_up(self, layer: Layer) -> bool:
        return layer.holds_tokens or not is_scattered(self, layer)

    def mixes_positions(self, layer: Layer) -> bool:
        module = self.runner.module
        has_mixer = any(has_part(module, kind) for kind in (torch.nn.MultiheadAttention, torch.nn.RNNBase))
        is_dilated = any(isinstance(part, torch.nn.Conv2d) and max(part.dilation) > 1 for part in module.modules())
        return layer.holds_tokens or is_dilated or attends(self.runner) or (has_mixer and not self.runner.batch.held)

    def find(self, asked: Any) -> Layer:
        return find_layer(self.runner, asked, self.lines_up)

    def first_maps(self) -> Layer | None:
        return first_maps(self.runner)

    def catching(self, layer: Layer) -> AbstractContextManager[tuple[list[Tensor], Rules]]:
        return catching(self.runner.module, layer)

    def narrowly(self, layer: Layer, x: Tensor) -> Tensor:
        calls = sum(each.name == layer.name for each in self.runner.trace.layers)
        until = catching(self.runner.module, replace(layer, call=layer.call or calls), _stop)
        with suppress(Seen), _Narrow(), until as (caught, rules), rules or nullcontext():
            self.runner.first_returns(x.clone())
        return caught[0]

    def held_still(self, layer: Layer, x: Tensor, others: Tensor) -> list[Tensor]:
        """A transformer's residual stream goes around its norm, so there it is what the norm receives that is held."""
        runner, kept = self.runner, []

        @with_spare_buffers(runner.module)
        def outputs(x: Tensor, hold: Callable[[Tensor], Tensor]) -> Tensor:
            if layer.holds_tokens and not layer.count:
                norm = runner.module.get_submodule(layer.name)
                with norm.register_forward_pre_hook(lambda _, args: (args[0].copy_(hold(args[0])), *args[1:])):
                    return runner.first_returns(x.clone())
            with catching(runner.module, layer, lambda tensor, _: hold(tensor)) as (_, rules), rules or nullcontext():
                return runner.first_returns(x.clone())

        def keep(tensor: Tensor) -> Tensor:
            kept.append(tensor.clone())
            return tensor

        def replayed(other: Tensor) -> Tensor:
            in_turn = iter(kept)
            return outputs(other, lambda tensor: next(in_turn, tensor).clone())

        with blaming(runner.module):
            return [outputs(x, keep), *map(replayed, others[:, None])]

    def last_bias(self) -> Tensor | None:
        runner = self.runner
        from_the_end = (runner.module.get_submodule(each.name) for each in reversed(runner.trace.layers))
        return getattr(next((part for part in from_the_end if hasattr(part, "weight")), None), "bias", None)


def _stop(tensor: Tensor, caught: list[Tensor]) -> Tensor:
    caught.append(tensor)
    raise Seen


class _Narrow(TorchFunctionMode):
    """Gradients stay in their place: none passes attention, global pooling, mirrored padding or outer taps."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(function, "__name__", "").strip("_"), kwargs or {}
        if name.startswith("conv") and len(args) > 1 and args[1].shape[2:].numel() > 1:
            kernel = args[1].detach().clone()
            result = function(args[0], kernel, *args[2:], **kwargs)
            kernel.data.copy_(middle_taps(kernel, range(2, kernel.ndim)))  # only the backward pass reads it now
            return result
        if name == "pad" and len(args) > 1 and args[0].requires_grad:
            plain = function(*args[:2])
            return function(*args, **kwargs).detach() + (plain - plain.detach())
        is_product = name in PRODUCTS and sum(getattr(each, "requires_grad", False) for each in args) > 1
        if "attention" in name or is_product:
            with torch.no_grad():
                return function(*args, **kwargs)
        result = function(*args, **kwargs)
        is_pooled = ("pool" in name or name == "mean") and isinstance(result, Tensor) and result.shape[2:].numel() == 1
        return result.detach() if is_pooled else result
