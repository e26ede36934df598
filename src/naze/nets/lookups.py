"""Category codes among a network's inputs: which cell of which input each lookup in a table reads."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from math import prod
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakTensorKeyDictionary

from naze.nets.batches import Arguments
from naze.runtime.errors import UnsupportedModelError

_REARRANGES = {
    *("getitem", "select", "narrow", "index_select", "unbind", "split", "chunk", "tensor_split", "cat", "stack"),
    *("view", "reshape", "flatten", "squeeze", "unsqueeze", "transpose", "t", "permute", "movedim", "expand"),
}
_BY_CELL = {
    *("long", "int", "to", "type", "clone", "contiguous", "detach", "round", "abs", "clamp", "clip", "clamp_min"),
    *("clamp_max", "add", "radd", "iadd", "sub", "mul", "mod", "remainder", "floordiv", "floor_divide", "bucketize"),
    *("where", "masked_fill", "minimum", "maximum", "fmod", "div", "floor", "rsub", "rmul", "neg"),
}


@dataclass(frozen=True)
class Lookup:
    """The ``count``-th lookup of a pass.

    Attributes:
        cells: For each of one row's codes, its position among the cells of all inputs, laid end to end.
        axis: The axis of the codes that runs over the batch.
        vector: The shape of what one code gives.
        is_shifted: Whether the codes are other numbers than those in the cells, as when columns share one table.
    """

    count: int
    cells: Tensor
    axis: int
    vector: tuple[int, ...]
    is_shifted: bool

    @property
    def width(self) -> int:
        return prod(self.vector)


def _codes_and_table(name: str, args: Any) -> tuple[Tensor, Any] | None:
    """If the operation looks codes up: an embedding, a one-hot encoding, or ``table[codes]``."""
    if name in ("embedding", "one_hot") and args:
        return args[0], args[1:2]
    is_indexed = name == "getitem" or (name == "index_select" and args[1:2] == (0,) and len(args) == 3)
    if is_indexed and args[0].is_floating_point() and getattr(args[-1], "dtype", None) in (torch.int64, torch.int32):
        return args[-1], args[0]
    return None


class _Follow(TorchFunctionMode):
    """Puts the cells' own numbers through whatever rearranges the inputs, and notes those that reach a lookup.

    Attributes:
        lost: The numbers of cells that went into an operation which is not followed.
        crossed: Those of them that were combined with other cells, as for a code of two columns.
    """

    def __init__(self) -> None:
        super().__init__()
        self.numbers: Any = WeakTensorKeyDictionary()
        self.reached: list[tuple[Any, Tensor, tuple[int, ...]]] = []
        self.derived: Any = WeakTensorKeyDictionary()  # from the inputs, and so no fixed table
        self.lost: list[Tensor] = []
        self.crossed: list[Tensor] = []

    def _is_derived(self, values: Any) -> bool:
        tensors = (each for each in tree_leaves(values) if isinstance(each, Tensor))
        return any(each in self.numbers or each in self.derived for each in tensors)

    def _of(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            each = [self._of(one) for one in value]
            return None if any(one is None for one in each) else each
        return self.numbers.get(value) if isinstance(value, Tensor) else None

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = function(*args, **kwargs)
        name = getattr(function, "__name__", "").strip("_")
        if self._is_derived((args, kwargs)):
            made = tree_leaves(args[0] if name == "setitem" else result)
            self.derived.update((each, True) for each in made if isinstance(each, Tensor))
        if found := _codes_and_table(name, args):
            codes, table = found
            numbers = None if self._is_derived(table) else self._of(codes)
            self.reached.append((numbers, codes, tuple(result.shape[codes.ndim :])))
        if found and numbers is not None:
            return result
        if name in _REARRANGES and args and (numbers := self._of(args[0])) is not None:
            moved = function(numbers, *args[1:], **kwargs)
            self.numbers.update(zip(result, moved, strict=True) if isinstance(result, tuple) else [(result, moved)])
        elif isinstance(result, Tensor):
            given = args[:1] if name in ("to", "type") else tree_leaves((args, kwargs))
            self._follow_cells(name, given, result)
        return result

    def _follow_cells(self, name: str, given: list[Any], result: Tensor) -> None:
        followed = [self.numbers[each] for each in given if isinstance(each, Tensor) and each in self.numbers]
        is_recoded = name == "getitem" and len(given) == 2 and given[0].ndim == 1 and not result.is_floating_point()
        if followed and (name in _BY_CELL or (is_recoded and followed[0].shape == result.shape)):
            first, *others = (each.expand(result.shape) for each in followed)
            if all(torch.equal(first, other) for other in others):
                self.numbers[result] = first.contiguous()
                return
            self.crossed += followed
        if not name.startswith("new") and not name.endswith("like"):
            self.lost += followed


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
    for count, (numbers, codes, vector) in enumerate(follow.reached, 1):
        for axis in range(0 if numbers is None else numbers.ndim):
            rows = numbers.unbind(axis)
            if len(rows) == 2 and torch.equal(rows[0] + total, rows[1]):
                lookups.append(Lookup(count, rows[0], axis, vector, bool((given[numbers] != codes).any())))
    _refuse_lost_codes(follow, lookups, parts)
    return lookups


def _refuse_lost_codes(follow: _Follow, lookups: list[Lookup], parts: Arguments) -> None:
    """An input of whole numbers is explained by its vectors alone, so any other use of a cell would get no credit."""
    sizes = [part[0].numel() for part in parts.values()]

    def among(numbers: list[Tensor]) -> tuple[Tensor, ...]:
        found = torch.zeros(sum(sizes), dtype=torch.bool)
        for each in numbers:
            found[each.cpu() % len(found)] = True
        return torch.split(found, sizes)

    has_untraced = len(follow.reached) > len(lookups)
    kinds = among([each.cells for each in lookups]), among(follow.lost), among(follow.crossed if has_untraced else [])
    for (key, part), traced, lost, crossed in zip(parts.items(), *kinds, strict=True):
        if traced.any() and not part.is_floating_point() and (missed := (lost & ~traced) | crossed).any():
            raise UnsupportedModelError(
                f"The network uses cell {int(missed.int().argmax())} of input {key!r} in a way that naze cannot follow "
                "to a lookup, so it would get no credit. Pass counts as floats, and compute derived codes "
                "outside the network."
            )


class LookingUp(TorchFunctionMode):
    """Keeps what some lookups give as ``vectors``, each (n, cells); or, given those, puts them in their place."""

    def __init__(self, lookups: list[Lookup], vectors: list[Tensor] | None = None) -> None:
        super().__init__()
        self._lookups = {lookup.count: (j, lookup) for j, lookup in enumerate(lookups)}
        self._is_given = vectors is not None
        self._seen = 0
        self.vectors = vectors or []

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_lookup = _codes_and_table(getattr(function, "__name__", "").strip("_"), args) is not None
        self._seen += is_lookup
        if not is_lookup or self._seen not in self._lookups:
            return function(*args, **(kwargs or {}))
        j, lookup = self._lookups[self._seen]
        if self._is_given:
            given = self.vectors[j].reshape(-1, *lookup.cells.shape, *lookup.vector)
            return given.movedim(0, lookup.axis).clone(memory_format=torch.contiguous_format)
        result = function(*args, **(kwargs or {}))
        rows = result.movedim(lookup.axis, 0)
        self.vectors.append(rows.reshape(len(rows), -1).clone())
        return result
