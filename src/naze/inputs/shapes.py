"""What a model shows of the arrays that it takes, where an array alone would be read as a table."""

from typing import Any

import numpy as np

from naze.models.adapter import Adapter
from naze.models.bridge import is_bridge
from naze.models.feeds import SHORTEST_SIGNAL, Slot
from naze.models.torch.adapter import TorchAdapter
from naze.runtime.libraries import is_tensor


def only_slot(adapter: Adapter) -> Slot | None:
    """The one input that a Keras or an ONNX model declares."""
    slots: list[Slot] = getattr(adapter.estimator if is_bridge(adapter.estimator) else adapter, "slots", [])
    return slots[0] if len(slots) == 1 else None


def with_missing_axis(adapter: Adapter, data: Any) -> Any:
    """Grey images with the axis of their channel, and one recording with that of a batch."""
    if (slot := only_slot(adapter)) is not None and isinstance(data, list):
        return [slot.with_channel(each) for each in data]
    if slot is not None:
        data = slot.with_channel(data)
    is_one_row = (is_tensor(data) or isinstance(data, np.ndarray)) and data.ndim == 1
    return data[None] if is_one_row and are_recordings(adapter, data[None]) else data


def are_recordings(adapter: Adapter, x: Any) -> bool:
    """Whether an array of (n, samples) holds signals of one channel, as raw audio does."""
    is_array = is_tensor(x) or isinstance(x, np.ndarray)
    if not isinstance(adapter, TorchAdapter) or not is_array or x.ndim != 2 or "float" not in str(x.dtype):
        return False
    module = adapter.estimator
    if adapter.network.channel_axis or getattr(module, "main_input_name", None) == "input_values":
        return True
    if x.shape[1] < SHORTEST_SIGNAL or not len(x):
        return False
    from naze.models.torch.state import evaluating
    from naze.nets.trace import first_layer

    if is_bridge(module):
        return bool(module.takes_recordings(adapter.as_input(x[:1])))
    with evaluating(module):
        first = first_layer(module, adapter.as_input(x[:1]))
    return first.name == "conv1d" and first.received is not None and first.received.shape[:-1] == (1, 1)
