"""What a language model says next."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from naze.data.prompts import spellings
from naze.models import text_tasks
from naze.models.target import NetworkTarget
from naze.nets.aims import Aim, Scene
from naze.nets.batches import called
from naze.nets.encoding import Ending, filled
from naze.nets.language.generation import following, generated, settings_of
from naze.runtime.errors import ArgumentError, UnsupportedModelError, blaming
from naze.runtime.language import tr
from naze.runtime.signatures import parameters_of
from naze.targets.texts import Pass, Passed, TextAim, check_types, quoted

type Said = str | int | tuple[int, ...]
LONGEST_OUTPUT = 64
"""In tokens, for a model that sets no length of its own."""


@dataclass(frozen=True)
class Continuation(NetworkTarget):
    """That a causal model goes on with some text, or that the output of an encoder-decoder begins with it.

    The raw score is the logarithm of its probability, over all of its tokens.

    Args:
        text: A word or several, a token's id, or a tuple of ids. A text that begins with a space is taken as it is.
            Any other gets one if a causal model finds that likelier. By default it is a causal model's likeliest next
            token, or all that an encoder-decoder generates.

    Examples:
        >>> naze.targets.Continuation("Paris").text
        'Paris'
    """

    text: Said | None = None

    unit = "log probability"
    has_probability = True

    def __post_init__(self) -> None:
        check_types(self, text=str | int | np.integer | tuple)

    def bind(self, scene: Scene) -> Aim:
        return _Next(scene, [self.text])


@dataclass(frozen=True)
class Contrast(NetworkTarget):
    """Why a language model says one thing and not another. Each is given as for a `Continuation`.

    The raw score is the logarithm of the ratio of their probabilities. The probability is the first's share of the two.

    Args:
        text: What is said. With None, it is what the model does say.
        rather_than: The alternative.

    Examples:
        >>> naze.targets.Contrast("Paris", "Lyon").rather_than
        'Lyon'
    """

    text: Said | None
    rather_than: Said

    unit = "log-odds"
    has_probability = True

    def __post_init__(self) -> None:
        check_types(self, text=str | int | np.integer | tuple, rather_than=str | int | np.integer | tuple)

    def bind(self, scene: Scene) -> Aim:
        return _Next(scene, [self.text, self.rather_than])


class _Next(TextAim):
    """``said`` holds the ids of the text, and perhaps those of its alternative."""

    def __init__(self, scene: Scene, asked: list[Said | None]) -> None:
        super().__init__(scene, "Continuation", takes_pair=None)
        module, self.tokenizer = self.network.module, self.network.tokenizer
        self.has_encoder = text_tasks.has_encoder(module)
        self.pipe = self.pipeline("TextGenerationPipeline", "Text2TextGenerationPipeline")
        self.encoder = replace(self.encoder, prefix=text_tasks.prefix(self.pipe))
        self.prompt = self.encoder.tokens(self.text)
        self._check_prompt()
        self._outputs: dict[tuple[int, ...], Any] = {}
        self.said = [self._own() if each is None else self._ids(each) for each in asked]
        self._outputs.clear()
        self.target = Continuation(*self.said) if len(asked) == 1 else Contrast(*self.said)
        self.label = self._label()
        self.passes = [self._pass(ids) for ids in dict.fromkeys(ids[:-1] for ids in self.said)]
        if not self.has_encoder:
            self.encoder = replace(self.encoder, appended=self.said[0][:-1])
        self.settle(self.encoder.tokens(self.text))

    def _check_prompt(self) -> None:
        if self.pipe is not None:
            with blaming(self.pipe):
                own = self.pipe.preprocess(self.text, **self.pipe._preprocess_params)["input_ids"][0].tolist()
            if own != self.prompt.row["input_ids"]:
                raise UnsupportedModelError(
                    "The pipeline changes this prompt in a way that naze does not know of. Pass its model, and the "
                    "prompt as the model should read it."
                )

    def _label(self) -> str:
        first, *rest = map(self._spelt, self.said)
        return tr("{text} rather than {other}", text=first, other=rest[0]) if rest else first

    def _spelt(self, ids: tuple[int, ...]) -> str:
        """With the space before it, which some tokenizers give back only after another token."""
        decode = partial(self.tokenizer.decode, clean_up_tokenization_spaces=False)
        words = self.tokenizer.decode(ids, skip_special_tokens=True) or decode(ids)
        last = self.prompt.row["input_ids"][-1:]
        is_spaced = not self.has_encoder and decode([*last, *ids]).startswith(f"{decode(last)} ")
        return quoted(words, lead=" " if is_spaced and words.strip() else "")

    # The ids of what is said

    def _own(self) -> tuple[int, ...]:
        if not self.has_encoder:
            return (int(self._by_token(self._after(()))[0, -1].argmax()),)
        module = self.network.module
        settings = {} if self.pipe is None else settings_of(self.pipe)
        config = getattr(self.pipe, "generation_config", module.generation_config)
        most = settings.get("max_new_tokens", config.max_new_tokens) or max(
            (config.max_length or 0) - 1, LONGEST_OUTPUT
        )
        return self._without_end(generated(module, self.tokenizer, self.prompt.row["input_ids"], settings, most)[0])

    def _without_end(self, ids: list[int]) -> tuple[int, ...]:
        while len(ids) > 1 and ids[-1] in (self.tokenizer.eos_token_id, self.tokenizer.pad_token_id):
            ids = ids[:-1]
        return tuple(ids)

    def _ids(self, said: Said) -> tuple[int, ...]:
        if not isinstance(said, str):
            ids = tuple(map(int, np.ravel(said)))
        elif self.has_encoder:
            ids = self._without_end(self.tokenizer(text_target=said)["input_ids"]) if said.strip() else ()
        else:
            ids = self._following(said)
        is_unknown = isinstance(said, str) and self.tokenizer.unk_token_id in ids
        if not ids or (is_unknown and self.tokenizer.unk_token not in str(said)):
            raise ArgumentError(f"The model has no tokens for {said!r}, so it cannot say that. Choose another target.")
        if not all(0 <= each < self._n_tokens for each in ids):
            raise ArgumentError(f"A token's id must be from 0 to {self._n_tokens - 1:,}; got {said!r}.")
        return ids

    @property
    def _n_tokens(self) -> int:
        return max(len(self.tokenizer), getattr(getattr(self.network.module, "config", None), "vocab_size", 0))

    def _following(self, said: str) -> tuple[int, ...]:
        """The likeliest of its spellings after the whole prompt, as the tokenizer would cut each in that place."""
        before = self.text if isinstance(self.text, str) else self.text[1]
        ways = [tuple(following(self.tokenizer, before, way)[1]) for way in spellings(before, said)]
        sayable = [ids for ids in dict.fromkeys(ways) if ids and self.tokenizer.unk_token_id not in ids] or ways[:1]
        return max(sayable, key=self._own_chance) if len(sayable) > 1 else sayable[0]

    def _own_chance(self, ids: tuple[int, ...]) -> float:
        return float(self._log_chance(self._after(ids[:-1]), ids))

    def _after(self, leading: tuple[int, ...]) -> Any:
        """A causal model's output for the prompt and some tokens. Words of one token share it."""
        if leading not in self._outputs:
            self._outputs[leading] = self.plainly(replace(self.encoder, appended=leading).tokens(self.text))
        return self._outputs[leading]

    # Their probability

    def _pass(self, leading: tuple[int, ...]) -> Pass:
        """The call in which the model is given all but the last token of what is said."""
        module = self.network.module
        taken = parameters_of(module.forward)
        quicker = {"use_cache": False, "logits_to_keep": len(leading) + 1}
        more: dict[str, Any] = {name: value for name, value in quicker.items() if name in taken}
        if self.has_encoder:
            return Pass(None, more | {"decoder_input_ids": [text_tasks.decoder_start(module), *leading]})
        own = self.said[0][:-1]
        ending = Ending(len(own), {name: filled(name, leading) for name in self.prompt.row})
        return Pass(None if leading == own else ending, more)

    def _by_token(self, output: Any) -> Tensor:
        scores = self.scores_in(output)
        if scores.ndim != 3 or scores.shape[2] <= max(self.prompt.row["input_ids"]):
            raise UnsupportedModelError(
                f"This target needs scores for the next token, and the network returned shape {tuple(scores.shape)}. "
                "Load it with its language-model head."
            )
        return scores

    def _log_chance(self, output: Any, ids: tuple[int, ...]) -> Tensor:
        """An encoder-decoder's leading special tokens, such as that of a language, are given and not predicted."""
        is_own = [not self.has_encoder or each not in self.tokenizer.all_special_ids for each in ids]
        scored = ids[int(np.argmax(is_own)) :]
        chances = self._by_token(output)[:, -len(scored) :].float().log_softmax(2)
        return chances[:, range(len(scored)), scored].sum(1)

    def score(self, output: Passed) -> Tensor:
        first, *other = (self._log_chance(output.outputs[-j], ids) for j, ids in enumerate(self.said))
        return first - other[0] if other else first

    def probability(self, output: Passed) -> Tensor:
        return self.score(output).exp() if len(self.said) == 1 else self.score(output).sigmoid()

    def witnessed(self) -> float:
        outputs = [self._as_in_training(ids) for ids in self.said]
        return float(self.probability(self.as_passed(None, self.prompt)._replace(outputs=outputs)))

    def _as_in_training(self, ids: tuple[int, ...]) -> Any:
        if not self.has_encoder:
            row = {name: own + filled(name, ids[:-1]) for name, own in self.prompt.row.items()}
            return called(self.users_module, self.encoder.arguments([row]))
        labels = torch.tensor([ids], device=self.batch.x.device)
        return self.users_module(**self.encoder.arguments([self.prompt.row]), labels=labels)
