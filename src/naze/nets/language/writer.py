"""A language model with its tokenizer: prompts and answers as its tokens, and the answer that it writes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from naze.data.prompts import Messages, Prompt, Span, spellings
from naze.models import huggingface, text_tasks
from naze.models.torch.network import as_network
from naze.nets.language.generation import following, generated, settings_of
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, DataError, UnsupportedModelError, blaming

_NOT_FOLLOWED = {"tools", "documents", "tokenizer_encode_kwargs", "add_special_tokens", "continue_final_message"}


def shared_start(a: Sequence[int], b: Sequence[int]) -> int:
    """How many tokens two texts begin with alike."""
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def _settings(pipeline: Any) -> dict[str, Any]:
    if others := sorted(_NOT_FOLLOWED.intersection(pipeline._preprocess_params)):
        raise UnsupportedModelError(
            f"The pipeline changes its prompts by {others[0]}=, which naze.cite does not follow. Pass its model, and "
            "the prompt as the model should read it."
        )
    return settings_of(pipeline)


@dataclass(frozen=True)
class Writer:
    """``is_chat`` says that prompts go through the tokenizer's chat template. The rest are a pipeline's own."""

    module: Any
    tokenizer: Any
    is_chat: bool
    prefix: str = ""
    settings: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, model: Any, tokenizer: Any, prompt: Prompt, chat: bool | None) -> Self:
        prefix, settings = "", {}
        if huggingface.is_pipeline(model):
            module, own, prefix, settings = model.model, model.tokenizer, text_tasks.prefix(model), _settings(model)
        else:
            network = as_network(model)
            module, own = network.module, network.tokenizer
        writes = getattr(module, "can_generate", bool)() and getattr(module, "main_input_name", "") == "input_ids"
        if not writes:
            raise UnsupportedModelError(
                f"naze.cite needs a model that writes text from text, and this is a {type(module).__name__}. Load it "
                "with AutoModelForCausalLM or AutoModelForSeq2SeqLM, or pass a function from a prompt to its answer."
            )
        tokenizer = next((each for each in (tokenizer, own) if each is not None), None)
        tokenizer = huggingface.tokenizer(module) if tokenizer is None else tokenizer
        if not huggingface.is_tokenizer(tokenizer):
            raise ArgumentError(f"tokenizer must be a Hugging Face tokenizer; got a {type(tokenizer).__name__}.")
        has_template = bool(getattr(tokenizer, "chat_template", None))
        if chat is None:
            is_formatted = prompt.messages[0]["content"].startswith(tuple(tokenizer.all_special_tokens))
            chat = not prompt.is_string or (has_template and not is_formatted and not prefix)
        if chat and not has_template:
            raise ArgumentError("This model has no chat template. Give the prompt as one string, without chat=True.")
        if not chat and not prompt.is_string:
            raise ArgumentError("Messages need the chat template. Leave chat= out, or give the prompt as one string.")
        return cls(module, tokenizer, chat, prefix, settings)

    @property
    def has_encoder(self) -> bool:
        return text_tasks.has_encoder(self.module)

    def text(self, messages: Messages) -> str:
        """What the model reads. Like a pipeline, it continues a last message that is its own."""
        if not self.is_chat:
            return self.prefix + str(messages[0]["content"])
        begun = messages[-1]["role"] == "assistant"
        with blaming(self.tokenizer, "Check that its chat template takes these messages"):
            return str(
                self.tokenizer.apply_chat_template(
                    messages, tokenize=False, add_generation_prompt=not begun, continue_final_message=begun
                )
            )

    def prompt_tokens(self, text: str, spans: Sequence[Span] = ()) -> tuple[list[int], Array]:
        """The ids, and for each the number of the span that it lies in, or -1."""
        has_start = self.is_chat or text.startswith(self.tokenizer.bos_token or "\0")
        ids, owners = self._tokens(text, spans, add_special_tokens=not has_start)
        if not self.has_encoder and not has_start and ids and ids[-1] in self._endings(text):
            ids, owners = ids[:-1], owners[:-1]
        if ids:
            return ids, owners
        starts = (self.tokenizer.bos_token_id, self.tokenizer.eos_token_id, 0)  # the first word must follow something
        return [next(each for each in starts if each is not None)], np.array([-1])

    def _endings(self, text: str) -> list[int]:
        """Tokens by which a tokenizer closes a text, whereas a prompt goes on."""
        pairs = [(getattr(self.tokenizer, f"{kind}_token"), kind) for kind in ("eos", "sep")]
        return [getattr(self.tokenizer, f"{kind}_token_id") for end, kind in pairs if end and not text.endswith(end)]

    def spellings(self, prompt: str, answer: str) -> list[str]:
        """The ways in which a given answer may follow the prompt."""
        opens_turn = self.is_chat and prompt.endswith((">", "]"))
        return [answer] if opens_turn or self.has_encoder else spellings(prompt, answer)

    def answer_tokens(self, prompt: str, answer: str, spans: Sequence[Span]) -> tuple[list[int], Array]:
        """The same for an answer, split as it is when it follows the prompt."""
        if self.has_encoder:
            return self._tokens(answer, spans, role="text_target")
        before, ids = following(self.tokenizer, prompt, answer)
        _, owners = self._tokens(before + answer, [span.moved(len(before)) for span in spans], add_special_tokens=False)
        return ids, owners[len(owners) - len(ids) :]

    def can_spell(self, text: str, tokens: list[int]) -> bool:
        """Whether at least half of the text is in its tokens, rather than in unknown ones."""
        if self.tokenizer.unk_token_id not in tokens or str(self.tokenizer.unk_token) in text:
            return True
        spelt = self.tokenizer.decode(tokens, skip_special_tokens=True)
        return 2 * sum(map(str.isalnum, spelt)) >= sum(map(str.isalnum, text))

    def check_spelling(self, sentence: str, tokens: list[int]) -> None:
        """The probability of unknown tokens is not that of the words that they stand for."""
        if not self.can_spell(sentence, tokens):
            raise DataError(
                f"The model has no tokens for most of {sentence[:40]!r}, so it cannot have written that. Use a model "
                "that knows this script."
            )

    def _tokens(self, text: str, spans: Sequence[Span], role: str = "text", **options: Any) -> tuple[list[int], Array]:
        def encoded(part: str, **more: Any) -> Any:
            with blaming(self.tokenizer):
                return self.tokenizer(**{role: part}, verbose=False, **options, **more)

        has_offsets = bool(spans) and self.tokenizer.is_fast
        given = encoded(text, return_offsets_mapping=has_offsets)
        ids = list(given["input_ids"])
        owners = np.full(len(ids), -1)
        if has_offsets:
            by_character = np.full(len(text) + 1, -1)
            for number, start, end in spans:
                by_character[start:end] = number
            return ids, np.array([by_character[a:b].max(initial=-1) for a, b in given["offset_mapping"]], int)
        for number, *edges in spans:
            first, stop = (shared_start(encoded(text[:edge])["input_ids"], ids) for edge in edges)
            owners[first : stop - (stop == len(ids) and ids[-1] == self.tokenizer.eos_token_id)] = number
        return ids, owners

    def room(self, n_prompt: int) -> float:
        """How many tokens of an answer fit. A prompt that leaves none is refused, never cut."""
        window = getattr(self.module.config.get_text_config(), "max_position_embeddings", None) or np.inf
        if n_prompt + (not self.has_encoder) > window > 0:
            raise DataError(
                f"The prompt has {n_prompt:,} tokens, and the model reads {window:,}. Give fewer or shorter sources."
            )
        return float(np.inf if window < 0 else window - (1 if self.has_encoder else n_prompt))

    def write(self, prompt: list[int], max_new_tokens: int) -> tuple[str, bool]:
        """The answer, without sampling; and whether it was cut short."""
        most = int(min(max_new_tokens, self.room(len(prompt))))
        new, is_cut = generated(self.module, self.tokenizer, prompt, self.settings, most)
        before = [] if self.has_encoder else prompt
        whole, start = (
            self.tokenizer.decode(each, skip_special_tokens=True, clean_up_tokenization_spaces=False)
            for each in (before + new, before)
        )
        return whole[len(start) :], is_cut
