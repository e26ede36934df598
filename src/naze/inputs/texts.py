"""Strings, or pairs of them, whose features are their words."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

from naze.data.words import Text, word_spans
from naze.inputs.base import ItemInputs
from naze.masking.base import MaskOptions
from naze.masking.items import ItemMasker
from naze.masking.text import TextMasker, TokenMasker
from naze.models import huggingface, text_tasks
from naze.results.attribution import Attribution
from naze.results.texts import TextAttribution
from naze.runtime.arrays import Array
from naze.runtime.batching import batches
from naze.runtime.errors import ArgumentError
from naze.runtime.validation import refuse

if TYPE_CHECKING:
    from naze.models.torch.adapter import TorchAdapter
    from naze.nets.batches import Batch
    from naze.nets.encoding import Encoder
    from naze.nets.runner import Runner

PLAIN_BATCH, NETWORK_BATCH = 2048, 512
SORTED_TEXTS = 256
"""So many at a time are sorted by length."""


class Texts(ItemInputs):
    """``splitter`` is the user's own way to cut a text into words."""

    noun = "text"
    has_words = True

    def __init__(self, texts: list[Text], index: Any = None, splitter: Any = None) -> None:
        self.data, self.index, self.splitter = texts, index, splitter
        self.has_pairs = isinstance(texts[0], tuple)

    def refuse_helpers(self, preprocess: Any, tokenizer: Any, for_network: bool) -> None:
        refuse(self.noun, preprocess=preprocess)
        if tokenizer is not None and not callable(tokenizer):
            raise ArgumentError(f"tokenizer must be a function or a Hugging Face tokenizer; got {tokenizer!r}.")

    def refuse_masking(self, options: MaskOptions) -> None:
        refuse(self.noun, segments=options.segments, n_segments=options.n_segments)

    def _words(self, i: int, options: MaskOptions) -> Array:
        return word_spans(self.data[i], self.splitter) if options.settled is None else options.settled[i]

    def masker(self, i: int, options: MaskOptions) -> ItemMasker:
        return TextMasker(self.data[i], self._words(i, options), options.fill, options.bag)

    def batch_rows(self, masker: ItemMasker) -> int:
        return max(min(PLAIN_BATCH, (1 << 20) // len(masker.content)), 1)  # about a million characters

    def first_as_given(self) -> Any:
        return self.data[:1]

    # For a network

    def encoder(self, adapter: TorchAdapter, is_masked: bool) -> Encoder:
        from naze.nets.encoding import Encoder

        if self.splitter is not None and not is_masked:
            raise ArgumentError("Gradients need the network's own Hugging Face tokenizer, and no other. Pass that.")
        if adapter.network.tokenizer is None:
            adapter.equip(None, huggingface.tokenizer(adapter.estimator))
        return Encoder(adapter.network, prefix=text_tasks.default_prompt(adapter.given))

    def batches(self, adapter: TorchAdapter) -> Iterator[Batch]:
        from naze.nets.documents import Document

        encoder = self.encoder(adapter, is_masked=False)
        return (Document(encoder, text, i) for i, text in enumerate(self.data))

    def masked_batches(self, adapter: TorchAdapter) -> Iterator[Batch]:
        from naze.nets.padding import Padding
        from naze.nets.reader import EncodedText

        encoder = self.encoder(adapter, is_masked=True)
        padding = Padding(encoder)
        return (EncodedText(encoder, text, i, padding=padding) for i, text in enumerate(self.data))

    def mixed_batches(self, adapter: TorchAdapter, is_masked: bool) -> Iterator[Batch]:
        from naze.nets.documents import Document, Documents
        from naze.nets.padding import Padding
        from naze.nets.reader import EncodedText, EncodedTexts

        encoder = self.encoder(adapter, is_masked)
        padding = Padding(encoder)
        one, several = cast(Any, (EncodedText, EncodedTexts) if is_masked else (Document, Documents))

        def batch(members: Array) -> Batch:
            texts = [one(encoder, self.data[i], i) for i in members.tolist()]
            return cast("Batch", several(texts, padding) if len(texts) > 1 else texts[0])

        parts = batches(len(self), SORTED_TEXTS)
        return (batch(part.start + each) for part in parts for each in padding.groups(encoder.rows(self.data[part])))

    def ask(self, adapter: TorchAdapter) -> Any:
        from naze.models.torch.witness import on_text

        return on_text(adapter, self.data[0])

    @property
    def form(self) -> Any:
        return "pairs" if self.has_pairs else "texts"

    def network_masker(self, runner: Runner, i: int, options: MaskOptions) -> ItemMasker:
        from naze.nets.reader import EncodedText, Reader

        batch = runner.batch
        assert isinstance(batch, EncodedText)
        reader, i, tokens = Reader(runner, batch), batch.first, batch.tokens
        if not len(batch.pinned) and not tokens.is_cut:
            return self.masker(i, options).connect(reader.of_texts, NETWORK_BATCH)
        words = self._words(i, options)
        masker = TokenMasker(self.data[i], words, options.fill, options.bag, tokens.spans, tokens.is_cut)
        return masker.connect(lambda absent: reader.of_tokens(absent[0], absent[1], options.fill), NETWORK_BATCH)

    def attribution(self, fields: dict[str, Any]) -> Attribution:
        return TextAttribution(**fields, feature_names=())
