"""The scores among what a module returns, and whether it has turned them into probabilities itself."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from torch import Tensor
from torch.jit import ScriptModule
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

from naze.models.outputs import are_distributions, check_probabilities
from naze.models.torch.network import Link, Network
from naze.models.torch.state import to_numpy
from naze.models.units import Unit, through_link
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, ModelError, blaming

_UNITS: dict[Link | None, Unit] = {"softmax": "logit", "sigmoid": "log-odds", "identity": "prediction", None: "score"}
_SQUASHES: dict[str, tuple[Link, bool]] = {
    **dict.fromkeys(("softmax", "special_softmax"), ("softmax", False)),
    **dict.fromkeys(("log_softmax", "special_log_softmax"), ("softmax", True)),
    **dict.fromkeys(("sigmoid", "sigmoid_", "special_expit"), ("sigmoid", False)),
    "log_sigmoid": ("sigmoid", True),
}
_REARRANGES = {
    *("squeeze", "unsqueeze", "flatten", "view", "reshape", "contiguous", "clone", "t", "transpose", "permute"),
    *("__getitem__", "select", "narrow", "index_select", "float", "double", "to", "cpu"),
}
_BOUNDED = {"stack", "cat", "clamp", "clip", "mean", "add", "radd", "mul", "rmul", "div", "truediv", "rsub"}


@dataclass(frozen=True)
class Squashing:
    """How a tensor came from ``logits``, which are lost if that happened in place."""

    link: Link
    is_log: bool
    logits: Tensor | None
    version: int  # PyTorch's count of writes to the tensor
    top: float = 1  # the most that it can be, on the way to an average of probabilities


@dataclass(frozen=True)
class Reading:
    returned: Tensor
    squashing: Squashing | None

    def of_first(self) -> "Reading":
        """As if the first input had been read alone."""
        squashing = self.squashing
        if squashing is not None and squashing.logits is not None:
            squashing = replace(squashing, logits=squashing.logits[:1])
        return Reading(self.returned[:1], squashing)


def _version(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


class _Watch(TorchFunctionMode):
    """Follows the result of each softmax and sigmoid through whatever only picks from it or rearranges it."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: Any = WeakTensorKeyDictionary()

    def squashing_of(self, tensor: Any) -> Squashing | None:
        found: Squashing | None = self._seen.get(tensor) if self._seen and isinstance(tensor, Tensor) else None
        return found if found is not None and found.version == _version(tensor) else None

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = function(*args, **kwargs)
        name = getattr(function, "__name__", "")
        if name in _SQUASHES:
            given = args[0] if args else kwargs["input"]
            self._seen[result] = Squashing(*_SQUASHES[name], None if given is result else given, _version(result))
        elif args and (name in _REARRANGES or name in ("exp", "log")) and (before := self.squashing_of(args[0])):
            if name in _REARRANGES:
                logits = None if before.logits is None else function(before.logits, *args[1:], **kwargs)
                self._seen[result] = replace(before, logits=logits, version=_version(result))
            elif before.is_log == (name == "exp"):
                self._seen[result] = replace(before, is_log=not before.is_log, version=_version(result))
        elif args and self._seen and isinstance(result, Tensor) and (top := self._top(name.strip("_"), args)):
            self._seen[result] = Squashing("sigmoid", False, None, _version(result), top)
        return result

    def _top(self, name: str, args: Any) -> float | None:
        """The most that a clamp, a join, a sum or a share of probabilities can be; None for anything else."""
        if name not in _BOUNDED:
            return None
        given = args[0] if name in ("stack", "cat") else args[:2] if name in ("add", "radd") else args[:1]
        found = [self.squashing_of(each) for each in given if not (isinstance(each, int) and each == 0)]
        tops = [each.top for each in found if each is not None and not each.is_log]
        if not tops or len(tops) < len(found):
            return None
        if name in ("add", "radd"):
            return sum(tops)
        if name in ("stack", "cat", "clamp", "clip", "mean"):
            return max(tops)
        factor = args[1] if len(args) > 1 and isinstance(args[1], int | float) and args[1] > 0 else None
        if factor is None or name == "rsub":
            return 1 if factor == 1 == tops[0] else None
        return tops[0] * factor if name in ("mul", "rmul") else tops[0] / factor


def read(network: Network, module: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Reading:
    """Call ``module``, which is the network's own or a faster copy of it."""
    with _Watch() as watch:
        returned = pick_scores(network, module(*args, **kwargs))
    squashing = watch.squashing_of(returned)
    if squashing is None and _script_ends_in_sigmoid(module):
        squashing = Squashing("sigmoid", False, None, 0)
    return Reading(returned, squashing if squashing is not None and abs(squashing.top - 1) < 1e-6 else None)


def _script_ends_in_sigmoid(module: Any) -> bool:
    """TorchScript hides its operations as they run, but lists them."""
    if not isinstance(module, ScriptModule):
        return False
    graph = module.inlined_graph  # its nodes live only as long as it does
    node = next(graph.outputs()).node()
    while node.kind().removeprefix("aten::") in _REARRANGES | {"clamp", "slice"}:
        node = next(node.inputs()).node()
    return node.kind() in ("aten::sigmoid", "aten::sigmoid_")


def pick_scores(network: Network, output: Any) -> Tensor:
    """From a tensor, an object with ``logits``, or a dict or a tuple in which only one entry can be meant."""
    if network.output is not None:
        with blaming(network.output, "output= takes what the module returns, and gives the tensor of scores"):
            output = network.output(output)
    elif (
        isinstance(output, tuple) and output and getattr(getattr(network.module, "config", None), "return_dict", 1) == 0
    ):
        output = output[0]  # transformers documents this order
    return _only_scores(output)


def _only_scores(output: Any) -> Tensor:
    if isinstance(output, Tensor):
        return output
    if hasattr(output, "logits"):
        return _only_scores(output.logits)
    keys: list[Any]
    if isinstance(output, Mapping):
        keys = [key for key in ("logits", "out", "output", "scores") if key in output][:1] or list(output)
    elif isinstance(output, tuple | list):
        keys = list(range(len(output)))
    else:
        raise ModelError(f"The network returned a {type(output).__name__}. It must return a tensor of scores.")
    keys = [key for key in keys if output[key] is not None and getattr(output[key], "ndim", None) != 0]
    if len(keys) == 1:
        return _only_scores(output[keys[0]])
    entries = ", ".join(f"{key!r}: {tuple(getattr(output[key], 'shape', ())) or '...'}" for key in keys[:6])
    raise ModelError(
        f"The network returned several things ({entries}), and naze cannot tell which are the scores. Say which, as "
        f"in naze.Network(net, output=lambda out: out[{keys[0] if keys else 0!r}]), or load it with its "
        "classification head."
    )


@dataclass(frozen=True)
class Meaning:
    """What a network's outputs are: the unit of its raw scores, and the form in which it returns them."""

    raw_unit: Unit
    returns: Literal["scores", "probabilities", "log probabilities"]

    @classmethod
    def of(cls, reading: Reading, link: Link | None, n: int) -> "Meaning":
        """From a first reading of ``n`` inputs. What the network does itself comes before a declared ``link``."""
        returned = to_numpy(reading.returned)
        is_flat = returned.squeeze().ndim <= (2 if n > 1 else 1)
        flat = returned.reshape(n, -1)
        if link == "identity":
            return cls("prediction", "scores")
        if (squashing := reading.squashing) is not None:
            has_logits = squashing.logits is not None and (not is_flat or _gives(squashing, flat))
            unit = _UNITS[squashing.link] if has_logits else "probability"
            return cls(unit, "log probabilities" if squashing.is_log else "probabilities")
        if link == "probability" or (is_flat and are_distributions(flat)):  # TorchScript hides its softmax
            check_probabilities(returned)
            return cls("probability", "probabilities")
        if is_flat and flat.max() <= 0 and are_distributions(np.exp(flat)):
            return cls("logit", "scores")
        if link == "softmax" and (flat.shape[1] == 1 or not is_flat):
            raise ArgumentError(
                f"link='softmax' needs several scores for each input, and the network returned {returned.shape}. "
                "Use link='sigmoid' for one score; for a sequence or a map, apply the softmax in a target function."
            )
        return cls(_UNITS[link], "scores")

    @property
    def unit(self) -> Unit:
        return "probability" if self.raw_unit in ("logit", "log-odds") else self.raw_unit

    def scores(self, reading: Reading, n: int, raw: bool) -> Tensor:
        """The outputs for ``n`` inputs, before the link or after it."""
        scores = self._raw(reading) if raw else self.response(reading.returned)
        return scores[None] if n == 1 and scores.shape[:1] != (1,) else scores

    def _raw(self, reading: Reading) -> Tensor:
        if self.returns == "scores":
            return reading.returned
        if self.raw_unit == "probability":
            return self.response(reading.returned)
        if reading.squashing is None or reading.squashing.logits is None:
            raise ModelError("The network ends in a softmax or a sigmoid for some inputs only. Let it treat all alike.")
        return reading.squashing.logits

    def response(self, returned: Tensor) -> Tensor:
        """The probabilities if there are any, and otherwise the scores."""
        if self.returns != "scores":
            return returned.exp() if self.returns == "log probabilities" else returned
        if self.raw_unit == "logit":
            return returned.softmax(1 if returned.ndim > 1 else 0)
        return returned.sigmoid() if self.raw_unit == "log-odds" else returned


def _gives(squashing: Squashing, returned: Array) -> bool:
    """Whether the logits that are left give the (n, k) outputs. Those of a part of a softmax do not."""
    assert squashing.logits is not None
    if squashing.link == "softmax" and returned.shape[1] == 1:
        return False
    expected = through_link(_UNITS[squashing.link], to_numpy(squashing.logits).reshape(returned.shape))
    return bool(np.allclose(expected, np.exp(returned) if squashing.is_log else returned, atol=1e-2))
