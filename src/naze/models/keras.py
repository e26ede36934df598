"""The models of Keras 3, as black boxes. `bridge/` gives their gradients."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from naze.data.photos import has_channels_last, is_photo_file
from naze.data.table import Table
from naze.models.bridge import is_keras
from naze.models.feeds import SHORTEST_SIGNAL, Slot, SlotsAdapter, column_names, in_sizes, side_by_side
from naze.models.outputs import check_probabilities
from naze.models.torch.network import Link, Network
from naze.models.units import Task, through_link
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, ModelError, require
from naze.runtime.libraries import lineage

_REGRESSION_LOSSES = ("mse", "mae", "mape", "msle", "mean", "huber", "logcosh", "poisson")


class KerasAdapter(SlotsAdapter):
    """The outputs are probabilities or logits if the last activation, or the compiled loss, says so."""

    how_to_get_probabilities = "end the model in a softmax or a sigmoid"
    tolerance = 1e-4

    @classmethod
    def accepts(cls, estimator: Any) -> bool:
        return is_keras(estimator)

    def __init__(self, estimator: Any, threads: int) -> None:
        super().__init__(estimator, threads)
        if not estimator.built:
            raise ModelError(f"This {type(estimator).__name__} has no weights yet. Fit it, or load its weights.")
        self._structure, self.slots = _inputs(estimator)
        self.slots_are_named = not any(slot.name.startswith(("input_layer", "keras_tensor")) for slot in self.slots)
        loss, from_logits = _loss(estimator)
        outputs = getattr(estimator, "outputs", None) or [None]
        link = last_activation(estimator) if len(outputs) == 1 else None
        is_regression = loss.startswith(_REGRESSION_LOSSES)
        gives_logits = link is None and from_logits
        fits_its_loss = from_logits or _last_activation_name(estimator) != "linear"
        if link is None and len(outputs) == 1 and "crossentropy" in loss and fits_its_loss:
            link = "sigmoid" if "binary" in loss else "softmax"
        self._link = None if is_regression else link
        self._task: Task | None = "regression" if is_regression else None
        self.unit = self.raw_unit = "prediction" if self._link is None else "probability"
        if self._link is not None and gives_logits:
            self.raw_unit = "logit" if link == "softmax" else "log-odds"
        self._names: list[str] = []  # of the columns of several outputs, once it has been called
        if outputs[0] is not None and len(outputs) == 1:
            self._settle_classes(outputs[0].shape)

    def _settle_classes(self, shape: tuple[Any, ...]) -> None:
        if self._link == "softmax" and len(shape) == 2:
            self.classes = list(range(shape[1]))
        elif self._link == "sigmoid" and shape[1:] in ((), (1,)):
            self.classes = [0, 1]

    @property
    def task(self) -> Task | None:
        return self._task if self.classes is None else "classification"

    @property
    def link(self) -> Link | None:
        """The same as a `Network` would say it."""
        if self._task == "regression":
            return "identity"
        links: dict[str, Link] = {"logit": "softmax", "log-odds": "sigmoid", "probability": "probability"}
        return links.get(self.raw_unit)

    @property
    def has_order(self) -> bool:
        return self.feature_names is None or not isinstance(self._structure, dict)

    def output_names(self, k: int) -> list[str]:
        return self._names or super().output_names(k)

    def predict(self, rows: Any) -> Any:
        predict = partial(self.estimator.predict, verbose=0)
        return through_link(self.raw_unit, self._called(predict, self.arrays(rows)).astype(float))

    def raw(self, table: Table) -> Any:
        return in_sizes(partial(self._called, self.estimator.predict_on_batch), self.arrays(table.native))

    def response(self, table: Table) -> Any:
        return through_link(self.raw_unit, self.raw(table).astype(float))

    def _called(self, method: Any, arrays: list[Array]) -> Array:
        from keras import tree

        answer = method(arrays[0] if self._structure is None else tree.pack_sequence_as(self._structure, arrays))
        outputs = tree.flatten(answer)
        if len(outputs) == 1:
            self._settle_classes(outputs[0].shape)
            if self.raw_unit == "probability":
                check_probabilities(outputs[0])
        else:
            names = sorted(answer) if isinstance(answer, dict) else getattr(self.estimator, "output_names", None)
            names = names or [f"output {j}" for j in range(len(outputs))]
            self._names = column_names(names, [np.size(each[0]) for each in outputs])
        return side_by_side(outputs)


def as_needed(model: Any, data: Any, preprocess: Any, is_aimed: bool, has_background: bool) -> Any:
    """The model as a `Network` where a black box will not do, so that every method and check treats it alike.

    That is where photos must be prepared for it, where its target ``is_aimed`` at a part of its output, and where its
    inputs are no columns of a table: several arrays, floats with positions, or recordings.
    """
    is_column = isinstance(data, list | tuple) or len(getattr(data, "shape", ())) == 1
    first: Any = next(iter(data), None) if is_column else data
    in_bytes = isinstance(first, np.ndarray) and first.dtype == np.uint8
    in_bytes = in_bytes and has_channels_last(first if has_background else _inputs(model)[1][0].with_channel(first))
    if preprocess is not None or is_aimed or _are_several_arrays(model, data, has_background):
        require("torch", "This use of a Keras model", "'naze[torch]'")
        return Network(model)
    if (in_bytes or is_photo_file(first) or lineage(first, "PIL")) and find_spec("torch"):
        network = Network(model)
        with suppress(ArgumentError):  # `detect` then refuses the photos, unless the model takes bytes
            network.module.preprocessing()
            return network
    is_batch = is_column and len(getattr(model, "inputs", None) or ()) < 2  # else one array for each input
    has_positions = "float" in str(getattr(first, "dtype", "")) and np.ndim(first) + is_batch > 2
    if not has_background and (has_positions or _may_be_recordings(model, data)) and find_spec("torch"):
        return Network(model)
    return model


def _may_be_recordings(model: Any, data: Any) -> bool:
    is_long = isinstance(data, np.ndarray) and data.ndim in (1, 2) and data.shape[-1] >= SHORTEST_SIGNAL
    kinds = (type(layer).__name__ for layer in model._flatten_layers()) if is_long and data.dtype.kind == "f" else ()
    return any(kind.endswith("Conv1D") for kind in kinds)


def _are_several_arrays(model: Any, data: Any, has_background: bool) -> bool:
    if not isinstance(data, Mapping | tuple | list) or not 1 < len(data) == len(getattr(model, "inputs", None) or ()):
        return False
    shapes = [getattr(part, "shape", ())[1:] for part in (data.values() if isinstance(data, Mapping) else data)]
    return any(len(shape) > 1 or (shape > (1,) and not has_background) for shape in map(tuple, shapes))


def _inputs(model: Any) -> tuple[Any, list[Slot]]:
    """How the model wants its inputs nested, if it has several or a name for its one; and what each takes."""
    from keras import tree

    declared = getattr(model, "inputs", None)
    if not declared:  # a subclass
        return None, [Slot("input", np.dtype("float32"), None)]
    is_plain = len(declared) == 1 and not isinstance(getattr(model, "_inputs_struct", None), dict)
    structure = None if is_plain else model.input
    tensors = declared if is_plain else tree.flatten(structure)
    names = sorted(structure) if isinstance(structure, dict) else [each.name for each in tensors]
    dtypes = [np.dtype(object if each.dtype == "string" else each.dtype) for each in tensors]
    return structure, list(map(Slot, names, dtypes, [tuple(each.shape[1:]) for each in tensors], strict=True))


def _last_activation_name(model: Any) -> str | None:
    """Or the name of the last layer's class, if it has no activation. None where Keras's own layers do not tell."""
    if not getattr(model, "outputs", None):
        return None
    layer = model.outputs[0]._keras_history.operation
    if is_keras(layer):
        return _last_activation_name(layer)
    name = getattr(getattr(layer, "activation", None), "__name__", type(layer).__name__.lower())
    return name if type(layer).__module__.startswith("keras.") else None


def last_activation(model: Any) -> Any:
    name = _last_activation_name(model)
    return name if name in ("softmax", "sigmoid") else None


def _loss(model: Any) -> tuple[str, bool]:
    """The name of the one loss, in lower case and without underscores, and whether it takes logits."""
    from keras import tree

    losses = tree.flatten(getattr(model, "loss", None))
    loss: Any = losses[0] if len(losses) == 1 else None
    name = loss if isinstance(loss, str) else getattr(loss, "__name__", type(loss).__name__)
    settings = loss.get_config() if "LossFunctionWrapper" in lineage(loss, "keras") else getattr(loss, "__dict__", {})
    return name.lower().replace("_", ""), bool(settings.get("from_logits"))
