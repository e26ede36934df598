"""Calling a PyTorch module without leaving a trace. PyTorch is imported only once a module is in hand."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from typing import Any

from scipy.special import expit, softmax

from naze.data.table import Table
from naze.models.adapter import Adapter
from naze.runtime.errors import ModelError
from naze.runtime.libraries import lineage


@contextmanager
def evaluating(module: Any) -> Iterator[None]:
    """Dropout off and batch statistics frozen; afterwards every part has the flag that it had."""
    training = [part for part in module.modules() if getattr(part, "training", False)]
    try:
        for part in training:
            part.training = False
        yield
    finally:
        for part in training:
            part.training = True


def placement(module: Any) -> dict[str, Any]:
    """The device and the floating-point type that the module computes in."""
    import torch

    first = next((each for each in chain(module.parameters(), module.buffers()) if each.is_floating_point()), None)
    return (
        {"device": "cpu", "dtype": torch.float32} if first is None else {"device": first.device, "dtype": first.dtype}
    )


def main_tensor(output: Any) -> Any:
    """The scores among whatever a module returned: a tensor, a tuple, a dict, or an object with ``logits``."""
    if hasattr(output, "logits"):
        return output.logits
    if isinstance(output, Mapping):
        names = [name for name in ("logits", "out", "output", "scores") if name in output] or list(output)
        if len(names) != 1:
            raise ModelError(
                f"The network returned {list(output)}, and none is called 'logits'. Load it with its classification "
                "head, or wrap it in a module that returns the scores to explain."
            )
        return main_tensor(output[names[0]])
    if isinstance(output, tuple | list) and output:
        return main_tensor(output[0])
    if not hasattr(output, "requires_grad"):
        raise ModelError(f"The network returned a {type(output).__name__}. It must return a tensor of scores.")
    return output


def scores_and_link(module: Any, *args: Any, **kwargs: Any) -> tuple[Any, str | None]:
    """The module's outputs as they were before a final softmax or sigmoid, and which of those it applied."""
    from torch.overrides import TorchFunctionMode

    last: list[Any] = [None, None, None]

    class Watch(TorchFunctionMode):
        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            result = function(*args, **(kwargs or {}))
            name = getattr(function, "__name__", "").removeprefix("log_")
            if name in ("softmax", "sigmoid") and args:
                last[:] = result, args[0], name
            elif name in ("squeeze", "flatten", "view", "reshape") and args and args[0] is last[0]:
                last[:2] = result, function(last[1], *args[1:], **(kwargs or {}))
            return result

    with Watch():
        output = main_tensor(module(*args, **kwargs))
    if output is last[0]:
        return last[1], last[2]
    independent = getattr(getattr(module, "config", None), "problem_type", None) == "multi_label_classification"
    return output, "sigmoid" if independent else None


def probabilities(scores: Any, link: str | None) -> Any:
    """One score is the log-odds of a yes; several compete, unless the network says that each stands alone."""
    return expit(scores) if link == "sigmoid" or scores.shape[-1] == 1 else softmax(scores, axis=-1)


class TorchAdapter(Adapter):
    """A module that takes the table as one tensor."""

    @classmethod
    def accepts(cls, estimator: Any) -> bool:
        return "Module" in lineage(estimator, "torch") or "Network" in lineage(estimator, "naze")

    def __init__(self, estimator: Any, threads: int) -> None:
        super().__init__(estimator.module if lineage(estimator, "naze") else estimator, threads)

    @cached_property
    def unit(self) -> Any:
        return "probability"

    @cached_property
    def raw_unit(self) -> str:
        return "score"

    def _scores(self, table: Table) -> tuple[Any, str | None]:
        import torch

        place = placement(self.estimator)
        embeds = any(isinstance(part, torch.nn.Embedding) for part in self.estimator.modules())
        if embeds and table.cells.dtype.kind in "iu":
            rows = torch.tensor(table.cells, device=place["device"])
        else:
            rows = torch.tensor(table.numbers(), **place)
        with evaluating(self.estimator), torch.no_grad():
            scores, link = scores_and_link(self.estimator, rows)
        return scores.cpu().double().numpy().reshape(len(table), -1), link

    def raw(self, table: Table) -> Any:
        return self._scores(table)[0]

    def response(self, table: Table) -> Any:
        return probabilities(*self._scores(table))
