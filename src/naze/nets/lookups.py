"""Category codes among a network's inputs: which cell of which input each embedding looks up."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

from naze.nets.batches import Arguments

_REARRANGES = {
    *("getitem", "select", "narrow", "index_select", "unbind", "split", "chunk", "tensor_split", "cat", "stack"),
    *("view", "reshape", "flatten", "squeeze", "unsqueeze", "transpose", "t", "permute", "movedim", "expand"),
}
_BY_CELL = {
    *("long", "int", "to", "type", "clone", "contiguous", "detach", "round", "abs", "clamp", "clip", "clamp_min"),
    *("clamp_max", "add", "radd", "iadd", "sub", "mul", "mod", "remainder", "floordiv", "floor_divide", "bucketize"),
}


@dataclass(frozen=True)
class Lookup:
    """The ``count``-th lookup of a pass.

    Attributes:
        cells: For each of one row's codes, its position among the cells of all inputs, laid end to end.
        axis: The axis of the codes that runs over the batch.
        is_shifted: Whether the codes are other numbers than those in the cells, as when columns share one table.
    """

    count: int
    cells: Tensor
    axis: int
    width: int
    is_shifted: bool


class _Follow(TorchFunctionMode):
    """Puts the cells' own numbers through whatever rearranges the inputs, and notes those that reach a lookup."""

    def __init__(self) -> None:
        super().__init__()
        self.numbers: Any = WeakTensorKeyDictionary()
        self.reached: list[tuple[Any, Tensor, int]] = []

    def _of(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            each = [self._of(one) for one in value]
            return None if any(one is None for one in each) else each
        return self.numbers.get(value) if isinstance(value, Tensor) else None

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = function(*args, **kwargs)
        name = getattr(function, "__name__", "").strip("_")
        if name == "embedding":
            self.reached.append((self._of(args[0]), args[0], result.shape[-1]))
        elif name in _REARRANGES and args and (numbers := self._of(args[0])) is not None:
            moved = function(numbers, *args[1:], **kwargs)
            self.numbers.update(zip(result, moved, strict=True) if isinstance(result, tuple) else [(result, moved)])
        elif name in _BY_CELL and isinstance(result, Tensor):
            followed = [self.numbers[each] for each in args if isinstance(each, Tensor) and each in self.numbers]
            if len(followed) == 1:
                self.numbers[result] = followed[0].expand(result.shape).contiguous()
        return result


def find_lookups(run: Callable[[Arguments], Any], parts: Arguments) -> list[Lookup]:
    """Those whose codes are cells of the inputs, each row's for itself."""
    pair = {key: part[[0, 0]] for key, part in parts.items()}
    sizes = [part[0].numel() for part in pair.values()]
    total = sum(sizes)
    given = torch.cat([part.long().reshape(2, -1) for part in pair.values()], 1).ravel()
    follow = _Follow()
    every = torch.arange(2 * total).view(2, total)
    for part, numbers in zip(pair.values(), torch.split(every, sizes, 1), strict=True):
        follow.numbers[part] = numbers.reshape(part.shape).contiguous().to(part.device)
    with suppress(Exception), torch.no_grad(), follow:  # a failure is for the real pass to report
        run(pair)
    lookups = []
    for count, (numbers, codes, width) in enumerate(follow.reached, 1):
        for axis in range(0 if numbers is None else numbers.ndim):
            rows = numbers.unbind(axis)
            if len(rows) == 2 and torch.equal(rows[0] + total, rows[1]):
                lookups.append(Lookup(count, rows[0], axis, width, bool((given[numbers] != codes).any())))
    return lookups


class LookingUp(TorchFunctionMode):
    """Keeps what some lookups give as ``vectors``, each (n, cells); or, given those, puts them in their place."""

    def __init__(self, lookups: list[Lookup], vectors: list[Tensor] | None = None) -> None:
        super().__init__()
        self._lookups = {lookup.count: (j, lookup) for j, lookup in enumerate(lookups)}
        self._is_given = vectors is not None
        self._seen = 0
        self.vectors = vectors or []

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_lookup = getattr(function, "__name__", "") == "embedding"
        self._seen += is_lookup
        if not is_lookup or self._seen not in self._lookups:
            return function(*args, **(kwargs or {}))
        j, lookup = self._lookups[self._seen]
        if self._is_given:
            given = self.vectors[j].reshape(-1, *lookup.cells.shape, lookup.width)
            return given.movedim(0, lookup.axis).clone(memory_format=torch.contiguous_format)
        result = function(*args, **(kwargs or {}))
        self.vectors.append(result.movedim(lookup.axis, 0).flatten(1).clone())
        return result
