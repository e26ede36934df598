"""How finely a network really computes, which the type of its weights alone does not tell."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch

from naze.models.torch.state import has_part, placement

_EPSILONS = {"tf32": 2.0**-10, "bf16": 2.0**-7}


@dataclass(frozen=True, order=True)
class Precision:
    """``epsilon`` is one step's relative rounding. ``is_stored`` says that results are kept so, and not in 32 bits."""

    epsilon: float
    name: str
    is_stored: bool = True

    @property
    def is_coarse(self) -> bool:
        return self.epsilon > torch.finfo(torch.float32).eps

    @property
    def between_batches(self) -> float:
        """The share of its outputs by which a network may differ in two sizes of batch."""
        return min(max(5e-3, (100 if self.is_stored else 20) * self.epsilon), 0.1)


def precision_of(module: Any, seen: Iterable[torch.dtype] = ()) -> Precision:
    """The coarsest of the weights' types, the types ``seen`` in a pass (as under autocast), and TF32."""
    place = placement(module)
    dtypes = {place["dtype"], *seen, *(weight.dtype for weight in module.parameters())}
    found = [Precision(torch.finfo(each).eps, str(each)) for each in dtypes if each.is_floating_point]
    if any("quantized" in type(part).__module__ for part in module.modules()):
        found.append(Precision(2.0**-7, "8-bit quantisation"))
    if torch.float32 in dtypes:
        modes = _float32_modes(torch.device(place["device"]), has_part(module, torch.nn.modules.conv._ConvNd))
        found += [Precision(_EPSILONS[mode], mode.upper(), is_stored=False) for mode in modes if mode in _EPSILONS]
    return max(found)


def _float32_modes(device: torch.device, convolves: bool) -> list[str]:
    """What PyTorch is set to round float32 to, in products of matrices and in convolutions."""
    backends: Any = torch.backends
    is_cuda = device.type == "cuda"
    if hasattr(backends, "fp32_precision"):  # since PyTorch 2.9, which may then refuse to read the older flags
        parts = (
            (backends.cuda.matmul, backends.cudnn.conv) if is_cuda else (backends.mkldnn.matmul, backends.mkldnn.conv)
        )
        return [part.fp32_precision for part in parts[: 1 + convolves]]
    if is_cuda:
        return ["tf32"] * (backends.cuda.matmul.allow_tf32 or (convolves and backends.cudnn.allow_tf32))
    return ["bf16"] * (torch.get_float32_matmul_precision() == "medium")
