"""PyTorch modules. What their outputs mean is settled by the first call."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from naze.data.table import Table
from naze.models import huggingface
from naze.models.adapter import Adapter, Takes
from naze.models.bridge import is_bridge
from naze.models.torch.network import Network, as_network, is_network, is_torchvision_weights
from naze.models.units import Task, Unit
from naze.runtime.errors import ArgumentError, ModelError
from naze.runtime.libraries import is_tensor

if TYPE_CHECKING:
    from torch import Tensor

    from naze.models.torch.scores import Meaning, Reading

_TASKS: dict[Unit, Task] = {"probability": "classification", "prediction": "regression"}


class TorchAdapter(Adapter):
    """``given`` is the user's own object, and ``network`` the plain module in it with all that is known of that."""

    how_to_get_probabilities = (
        "say what they are: naze.Network(net, link='softmax' or 'sigmoid') for logits, and link='probability' otherwise"
    )

    @classmethod
    def accepts(cls, estimator: Any) -> bool:
        return is_network(estimator)

    def __init__(self, estimator: Any, threads: int) -> None:
        self.given = estimator.module if isinstance(estimator, Network) else estimator
        self.network = as_network(estimator)
        if is_bridge(self.network.module):
            self.given = self.network.module.as_given()
        super().__init__(self.network.module, threads)
        self.meaning: Meaning | None = None
        self.unit, self.raw_unit = "probability", "score"  # anything may be asked until the first call
        self._imagenet_labels: list[str] = []
        self._returned_types: list[Any] = []  # a module may use autocast itself
        self._named_outputs = len(estimator.labels or ()) if isinstance(estimator, Network) else 0
        self.equip(self.network.preprocess, None)

    def equip(self, preprocess: Any, tokenizer: Any) -> None:
        """Take the options of one call in place of the network's own."""
        if is_torchvision_weights(preprocess):
            self._imagenet_labels = preprocess.meta.get("categories", [])
            preprocess = preprocess.transforms()
        if preprocess is not None:
            self.network = replace(self.network, preprocess=preprocess)
        if huggingface.is_tokenizer(tokenizer):
            self.network = replace(self.network, tokenizer=tokenizer)

    def equip_for_photos(self) -> None:
        """With the preprocessing that the module itself shows, if none was given."""
        module = self.estimator
        if self.network.preprocess is None:
            self.equip(module.preprocessing() if is_bridge(module) else huggingface.preprocessing(module), None)

    @property
    def takes(self) -> Takes | None:
        network, main_input = self.network, getattr(self.estimator, "main_input_name", None)
        if huggingface.is_dual_encoder(self.estimator):
            return "photos" if network.preprocess and network.tokenizer is None else None
        if network.tokenizer is not None or main_input == "input_ids":
            return "text"
        if network.preprocess or main_input == "pixel_values" or hasattr(self.estimator, "pretrained_cfg"):
            return "photos"
        return "tensors" if network.channel_axis else None

    @property
    def known_labels(self) -> list[str]:
        """The classes' names, by the network or by the torchvision weights that prepare its photos."""
        return list(self.network.labels or self._imagenet_labels)

    def choice_labels(self, n: int) -> tuple[Any, ...] | None:
        labels = () if self.network.labels is None else tuple(self.network.labels)
        if len(labels) == 1 and self.classes is not None:
            return f"not {labels[0]}", labels[0]
        if len(labels) == n:
            return labels
        return tuple(self.output_names(n)) if self.task == "regression" else None  # a bare number would read as a class

    def meaning_of(self, reading: Reading, n: int) -> Meaning:
        """Of what the module returned for ``n`` inputs."""
        returned = reading.returned
        if not returned.is_floating_point() or (n > 1 and returned.shape[:1] != (n,)):
            raise ModelError(
                f"The network returned {returned.dtype} of shape {tuple(returned.shape)} for {n} inputs. "
                "It must give scores for each."
            )
        return self.meaning or self._settle(reading, n)

    def _settle(self, reading: Reading, n: int) -> Meaning:
        from naze.models.torch.scores import Meaning

        k = reading.returned.numel() // n
        if len(self._imagenet_labels) == k:  # otherwise the head has been replaced
            self.network = replace(self.network, labels=self._imagenet_labels, link=self.network.link or "softmax")
        meaning = Meaning.of(reading, self.network.link, n)
        fitting = (0, k, 2 if k == 1 and meaning.unit == "probability" else k)
        if self._named_outputs not in fitting and self._named_outputs not in reading.returned.shape[1:]:
            raise ArgumentError(f"The Network has {self._named_outputs} labels for {k} outputs. Give one for each.")
        self.meaning = meaning
        self._returned_types = [reading.returned.dtype]
        self.unit, self.raw_unit = meaning.unit, meaning.raw_unit
        self.classes = [0, 1] if k == 1 and meaning.unit == "probability" else None
        self.task = _TASKS.get(meaning.unit)
        return meaning

    def raw(self, table: Table) -> Any:
        return self._on_table(table, raw=True)

    def response(self, table: Table) -> Any:
        return self._on_table(table, raw=False)

    def _on_table(self, table: Table, raw: bool) -> Any:
        import torch

        from naze.models.torch.scores import read
        from naze.models.torch.state import evaluating

        rows = self.as_input(table.cells if table.cells.dtype.kind in "iu" else table.numbers())
        with evaluating(self.estimator), torch.no_grad():
            reading = read(self.network, self.estimator, rows)
        return self.meaning_of(reading, len(table)).scores(reading, len(table), raw).reshape(len(table), -1)

    def as_input(self, values: Any) -> Tensor:
        """A new tensor where the module computes. Whole numbers stay so if it has a table to look them up in."""
        import torch

        from naze.models.torch.state import has_part, placement

        place = placement(self.estimator)
        tensor = values.detach().clone() if is_tensor(values) else torch.tensor(np.ascontiguousarray(values))
        if not tensor.is_floating_point() and has_part(self.estimator, torch.nn.Embedding):
            return tensor.to(place["device"])
        return tensor.to(**place)

    def predict(self, rows: Any) -> Any:
        import torch

        from naze.models.torch.scores import pick_scores
        from naze.models.torch.state import evaluating

        assert self.meaning is not None
        if not is_tensor(rows):
            rows = np.asarray(rows)
            rows = rows if rows.dtype.kind in "iuf" else rows.astype(float)
        with evaluating(self.estimator), torch.no_grad():
            returned = pick_scores(self.network, self.given(self.as_input(rows)))
        return self.meaning.response(returned.reshape(len(rows), -1))

    @property
    def tolerance(self) -> float:
        """A network rounds differently in each size of batch; far more so in few bits."""
        from naze.models.torch.precision import precision_of

        return precision_of(self.estimator, self._returned_types).between_batches
