"""What the maskers of one image and of one text share."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from naze.masking.base import Masker
from naze.results.explained import Explained
from naze.runtime.arrays import Array
from naze.runtime.batching import batches


class ItemMasker(Masker):
    """One input, against the one reference in which every player is absent. Its payoff is the output explained."""

    absent: str
    model_rows = 0
    default_samples: int
    """The model calls that SHAP may spend on such an input."""

    def __call__(self, coalitions: Array) -> Any:
        """The model's inputs. The coalition of all players gives the input back."""
        raise NotImplementedError

    @property
    def content(self) -> Any:
        """What random draws for this input are seeded from."""
        raise NotImplementedError

    def unions(self, groups: Any) -> Array:
        """Each player's group."""
        raise NotImplementedError

    def merge(self, unions: Array) -> None:
        """Make each group one player."""
        raise NotImplementedError

    def describe(self, values: Array, errors: Array) -> Explained:
        """The players' values, laid on the input."""
        raise NotImplementedError

    def pooled(self, values: Array) -> Array:
        """The reverse: values by pixel or by word, as the players'."""
        raise NotImplementedError

    def conditions(self) -> list[str]:
        """Each player's presence, in words."""
        raise NotImplementedError

    def connect(self, predict: Callable[[Any], Array], batch_rows: int) -> Self:
        """``predict`` gives the output explained for each of up to ``batch_rows`` model inputs."""
        self._predict = predict
        self._batch_rows = batch_rows
        self.advance: Callable[[float], None] = lambda _: None
        self.expected_rows = 0  # for the progress bar, where the coalitions come in several requests
        return self

    def outputs(self, coalitions: Array) -> Array:
        """(coalitions,). One that comes twice is tried once, and those of like size are tried together."""
        packed = np.ascontiguousarray(np.packbits(coalitions, axis=1))
        keys = packed.view(f"V{packed.shape[1]}").ravel()
        _, first, back = np.unique(keys, return_index=True, return_inverse=True)
        order = np.argsort(coalitions.sum(1)[first], kind="stable")
        found = np.empty(len(first))
        for part in batches(len(first), self._batch_rows):
            found[order[part]] = self._predict(self(coalitions[first[order[part]]]))
            self.advance((part.stop - part.start) / (self.expected_rows or len(first)))
        self.model_rows += len(first)
        return np.asarray(found[back])

    def payoffs(self, inputs: Array, references: Array, coalitions: Array) -> Array:
        return self.outputs(coalitions)[:, None]
