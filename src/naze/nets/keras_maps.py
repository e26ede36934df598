"""The layers of a Keras model, and the one whose feature maps explain a class."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from math import prod
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from naze.models.bridge import is_keras
from naze.nets.layers import Inside, Layer, Layout, held, sums_up
from naze.nets.placing import is_scattered
from naze.nets.runner import Runner
from naze.runtime.errors import ArgumentError, NoMapError, UnsupportedModelError, blaming
from naze.runtime.validation import listing, suggestion

if TYPE_CHECKING:
    from naze.models.bridge.keras import KerasBridge
    from naze.models.bridge.keras_layers import Step

_RECURRENT = ("LSTM", "GRU", "RNN", "SimpleRNN", "Bidirectional")
_PRODUCTS = ("Dot", "Matmul", "Einsum", "Tensordot")
_END_OF_MAPS = ("Reshape", "Permute", "Transpose", *_RECURRENT)


class KerasInside(Inside):
    """A layer's ``count`` is the number of its step, from 1."""

    def __init__(self, runner: Runner) -> None:
        super().__init__(runner)
        self._bridge: KerasBridge = runner.module
        if not is_keras(self._bridge.model):
            raise UnsupportedModelError(
                "A JAX function shows no layers, so it has no map. Use naze.integrated_gradients."
            )

    @property
    def places(self) -> dict[Any, Any]:
        return self._bridge.program.places

    def _inputs(self, x: Tensor) -> list[Tensor]:
        """All that the model takes, with ``x`` for the first input."""
        given: Any = self.runner.batch.run(self._bridge.in_order, x, self.runner.rows[:1])  # type: ignore[arg-type]
        return list(given)

    @cached_property
    def _steps(self) -> list[Step]:
        with blaming(self._bridge):
            return self._bridge.outline(self._inputs(self.runner.x[:1])).steps

    @cached_property
    def _sources(self) -> list[str]:
        """Of each step: this input alone, this and others, or only others."""
        batch = self.runner.batch
        if not batch.held:
            return ["own"] * len(self._steps)
        inputs = self._inputs(self.runner.x[:1].detach().requires_grad_())
        own = next(j for j, part in enumerate(inputs) if part.requires_grad)
        with blaming(self._bridge):
            drawn = self._bridge.drawn_on(inputs)
        return ["other" if own not in each else "own" if len(each) == 1 else "shared" for each in drawn]

    @cached_property
    def _layers(self) -> dict[int, Layer]:
        """The steps that give maps of the input."""
        is_first = any(step.channels_first for step in self._steps)
        found = {}
        for j, step in enumerate(self._steps):
            grid = step.shape[1:] if is_first else step.shape[:-1]
            if len(grid) == len(self.runner.batch.grid) and prod(grid) > 1 and self._sources[j] != "other":
                found[j] = Layer(step.name, Layout(grid, channels_last=not is_first), step.shape, j + 1)
        return found

    def lines_up(self, layer: Layer) -> bool:
        return not is_scattered(self, layer)

    def mixes_positions(self, layer: Layer) -> bool:
        def mixes(step: Step) -> bool:
            is_product = step.kind in _PRODUCTS and len(step.shape) > 1
            return is_product or step.is_dilated or "Attention" in step.kind or step.kind.endswith(_RECURRENT)

        sources = (self._sources[j] for j, step in enumerate(self._steps) if mixes(step))
        return any(source in ("own", self._sources[layer.count - 1]) for source in sources)

    def first_maps(self) -> Layer | None:
        return next((layer for j, layer in self._layers.items() if "Conv" in self._steps[j].kind), None)

    def find(self, asked: Any) -> Layer:
        if asked is not None:
            return self._named(asked)
        layer = self._last_maps(("own",)) or self._last_maps(("own", "shared"))
        if layer is None:
            raise NoMapError(
                "naze finds no convolution whose maps lead straight to this model's head. Name a layer with layer=, "
                "or use naze.integrated_gradients."
            )
        return layer

    def _last_maps(self, sources: tuple[str, ...]) -> Layer | None:
        """What the last convolution leads to, before the head pools it. A segmenter's own scores do not count."""
        steps, layers = self._steps, self._layers
        maps = [j for j in layers if steps[j].kind != "Model" and steps[j].shape != steps[-1].shape]
        maps = [j for j in maps if self._sources[j] in sources]
        found = max((j for j in maps if "Conv" in steps[j].kind), default=None)
        if found is None:
            return None
        if any("Attention" in steps[j].kind and self._sources[j] in sources for j in range(found, len(steps))):
            return None
        for j in maps[maps.index(found) + 1 :]:
            if sums_up(layers[found].layout.grid, layers[j].layout.grid) or steps[j].kind in _END_OF_MAPS:
                break
            found = j
        return layers[found]

    def _named(self, asked: Any) -> Layer:
        """Of a list of layers, the first that this input passes through."""
        for each in asked if isinstance(asked, list | tuple) and self.runner.batch.held else [asked]:
            if found := [j for j in self._calls_of(each) if self._sources[j] != "other"]:
                name, _, shape, *_ = self._steps[found[-1]]
                if found[-1] not in self._layers:
                    raise ArgumentError(
                        f"The layer {name!r} gives shape {shape}, which is no map of the input. Name an earlier one."
                    )
                return self._layers[found[-1]]
        raise NoMapError("No image or signal among the inputs passes through that layer. Name another as layer=.")

    def _calls_of(self, asked: Any) -> list[int]:
        parts = self._bridge.parts
        if isinstance(asked, str):
            names = [asked] if asked in parts else [name for name in parts if name.endswith(f"/{asked}")]
        else:
            names = [name for name, part in parts.items() if part is asked]
        if len(names) > 1:
            raise ArgumentError(f"Several layers are called {asked!r}. Name one of {listing(names)}.")
        found = [j for j, step in enumerate(self._steps) if step.name in names]
        if not found:
            shown = str(getattr(asked, "name", asked))
            known = [step.name.rpartition("/")[2] for step in reversed(self._steps)]
            raise ArgumentError(f"The model runs no layer {shown!r}. {suggestion(shown, known)}")
        return found

    @contextmanager
    def catching(self, layer: Layer) -> Iterator[tuple[list[Tensor], None]]:
        caught: list[Tensor] = []
        with self._bridge.catching(layer.count - 1, partial(held, caught=caught)):
            yield caught, None

    def narrowly(self, layer: Layer, x: Tensor) -> Tensor:
        return self._bridge.narrowly(self._inputs(x), layer.count - 1, layer.shape)

    def held_still(self, layer: Layer, x: Tensor, others: Tensor) -> list[Tensor]:
        each_input = zip(*map(self._inputs, [x, *others[:, None]]), strict=True)
        return list(self._bridge.held_still([torch.cat(each) for each in each_input], layer.count - 1))

    def last_bias(self) -> Tensor | None:
        return self._bridge.last_bias()
