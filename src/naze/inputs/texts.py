"""Strings, whose features are their words."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from naze.inputs.base import ItemInputs
from naze.masking.base import MaskOptions
from naze.masking.items import ItemMasker
from naze.models import huggingface
from naze.results.attribution import Attribution
from naze.results.texts import TextAttribution
from naze.runtime.errors import ArgumentError
from naze.runtime.validation import refuse

if TYPE_CHECKING:
    from naze.models.torch.adapter import TorchAdapter
    from naze.nets.batches import Batch
    from naze.nets.runner import Runner

PLAIN_BATCH, NETWORK_BATCH = 2048, 512


class Texts(ItemInputs):
    """``splitter`` is the user's own way to cut a text into words."""

    noun = "text"
    has_words = True

    def __init__(self, texts: list[str], index: Any = None, splitter: Any = None) -> None:
        self.data, self.index, self.splitter = texts, index, splitter

    def refuse_helpers(self, preprocess: Any, tokenizer: Any, for_network: bool) -> None:
        refuse(self.noun, preprocess=preprocess)
        if tokenizer is not None and not callable(tokenizer):
            raise ArgumentError(f"tokenizer must be a function or a Hugging Face tokenizer; got {tokenizer!r}.")

    def refuse_masking(self, options: MaskOptions) -> None:
        refuse(self.noun, segments=options.segments, n_segments=options.n_segments)

    def masker(self, i: int, options: MaskOptions) -> ItemMasker:
        from naze.data.words import word_spans
        from naze.masking.text import TextMasker

        spans = word_spans(self.data[i], self.splitter) if options.settled is None else options.settled[i]
        return TextMasker(self.data[i], spans, options.fill, options.bag)

    def batch_rows(self, masker: ItemMasker) -> int:
        return max(min(PLAIN_BATCH, (1 << 20) // len(masker.content)), 1)  # about a million characters

    def first_as_given(self) -> Any:
        return self.data[:1]

    # For a network

    def _equip(self, adapter: TorchAdapter) -> None:
        if adapter.network.tokenizer is None:
            adapter.equip(None, huggingface.tokenizer(adapter.estimator))

    def batches(self, adapter: TorchAdapter) -> Iterator[Batch]:
        from naze.nets.documents import Document

        if self.splitter is not None:
            raise ArgumentError("Gradients need the network's own Hugging Face tokenizer, and no other. Pass that.")
        self._equip(adapter)
        return (Document(adapter.network, text, i) for i, text in enumerate(self.data))

    def masked_batches(self, adapter: TorchAdapter) -> Iterator[Batch]:
        from naze.nets.reader import EncodedText

        self._equip(adapter)
        return (EncodedText(adapter.network, text, i) for i, text in enumerate(self.data))

    def ask(self, adapter: TorchAdapter) -> Any:
        from naze.models.torch.witness import on_text

        return on_text(adapter, self.data[0])

    @property
    def form(self) -> Any:
        return "texts"

    def network_masker(self, runner: Runner, i: int, options: MaskOptions) -> ItemMasker:
        from naze.nets.reader import EncodedText, Reader

        assert isinstance(runner.batch, EncodedText)
        return self.masker(runner.batch.first, options).connect(Reader(runner, runner.batch), NETWORK_BATCH)

    def attribution(self, fields: dict[str, Any]) -> Attribution:
        return TextAttribution(**fields, feature_names=())
