"""What every kind of input can do."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from naze.data.index import beside_rows
from naze.data.table import Table
from naze.masking.base import MaskOptions
from naze.masking.items import ItemMasker
from naze.results.attribution import Attribution
from naze.runtime.arrays import Array
from naze.runtime.errors import DataError
from naze.runtime.validation import refuse

if TYPE_CHECKING:
    from naze.models.torch.adapter import TorchAdapter
    from naze.nets.batches import Batch
    from naze.nets.runner import Runner

NUDGE = 0.01
"""A change that should not matter: of a column's standard deviation, or of an image's range."""


class Inputs:
    """The user's inputs, of one kind.

    Attributes:
        data: As a public function takes them.
        index: Their pandas index, if they came with one.
        has_words: Whether methods and checks take their defaults for texts; ``has_pixels``, those for images.
    """

    noun: str
    data: Any
    index: Any = None
    has_words = False
    has_pairs = False
    has_pixels = False
    are_copies = False  # of one input, each for another target

    def __len__(self) -> int:
        return len(self.data)

    @property
    def are_images(self) -> bool:
        """Of those with pixels: not signals or volumes."""
        return self.has_pixels

    def take(self, positions: Array) -> Any:
        """Some of them, as a public function takes them."""
        return [self.data[i] for i in positions]

    def sample(self, most: int, seed: int) -> Array:
        """The positions of up to so many, in order."""
        return np.sort(np.random.default_rng(seed).permutation(len(self))[:most])

    def nudged(self, rng: np.random.Generator, background: Table | None) -> Any:
        """The inputs with a little noise; None if they take none."""
        return None

    def beside(self, values: Any, name: str) -> Array:
        """Something with one entry for each input, such as the true labels."""
        values = beside_rows(values, self.index, name)
        found = np.asarray(values.to_numpy() if hasattr(values, "to_numpy") else values)
        if found.shape[1:] == (1,):
            found = found[:, 0]
        if found.ndim == 0 or len(found) != len(self):
            entries = found.size if found.ndim == 0 else len(found)
            raise DataError(f"{name} has {entries:,} entries for {len(self):,} rows. Give one for each row.")
        if (gaps := pd.isna(found)).any():
            raise DataError(f"{name} is missing in row {np.argwhere(gaps)[0, 0]}. Leave out the rows without it.")
        return np.array(found.tolist()) if found.dtype == object and not isinstance(found.flat[0], tuple) else found

    def refuse_helpers(self, preprocess: Any, tokenizer: Any, for_network: bool) -> None:
        """Refuse whichever means nothing for these inputs."""
        refuse(self.noun, preprocess=preprocess, tokenizer=tokenizer)

    def refuse_masking(self, options: MaskOptions) -> None:
        refuse(self.noun, segments=options.segments, n_segments=options.n_segments, fill=options.fill, bag=options.bag)

    def batches(self, adapter: TorchAdapter) -> Iterator[Batch]:
        """As a network takes them, in a form that has gradients."""
        raise NotImplementedError

    def masked_batches(self, adapter: TorchAdapter) -> Iterator[Batch]:
        """As a network takes them, where no gradient is needed."""
        return self.batches(adapter)

    def mixed_batches(self, adapter: TorchAdapter, is_masked: bool) -> Iterator[Batch]:
        """For one pass of each input: in any order, the first input's batch first, and perhaps padded."""
        return (self.masked_batches if is_masked else self.batches)(adapter)

    def alone(self, adapter: TorchAdapter, i: int, is_masked: bool) -> Batch:
        """Input i as a batch of its own."""
        every, self.data = self.data, self.take(np.array([i]))
        try:
            batch = next((self.masked_batches if is_masked else self.batches)(adapter))
        finally:
            self.data = every
        batch.first = i
        return batch

    def ask(self, adapter: TorchAdapter) -> Any:
        """The user's own call of a network on the first input."""
        raise NotImplementedError

    @property
    def form(self) -> Any:
        """Whatever about these inputs decides how they reach a network; None if that is their content."""
        return None

    def attribution(self, fields: dict[str, Any]) -> Attribution:
        """The result, from all of its fields that do not depend on the kind of input."""
        raise NotImplementedError


class ItemInputs(Inputs):
    """Inputs that bring their own features, such as pixels or words."""

    def repeat(self, times: int) -> None:
        """Make the only input so many, one for each of several targets."""
        first = np.zeros(times, int)
        self.data, self.are_copies = self.take(first), True
        self.index = None if self.index is None else self.index[first]

    def masker(self, i: int, options: MaskOptions) -> ItemMasker:
        """For a model that is no network."""
        raise NotImplementedError

    def batch_rows(self, masker: ItemMasker) -> int:
        """How many masked copies of one input such a model is given at once."""
        raise NotImplementedError

    def first_as_given(self) -> Any:
        """A batch of a copy of the first input, as the user would pass it to such a model."""
        raise NotImplementedError

    def network_masker(self, runner: Runner, i: int, options: MaskOptions) -> ItemMasker:
        """Of input i of the runner's batch, connected to the runner."""
        raise NotImplementedError
