"""What the targets for texts share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from naze.data.words import Text
from naze.models import text_tasks
from naze.models.torch.scores import pick_scores
from naze.nets.aims import Aim, Scene
from naze.nets.batches import called
from naze.nets.documents import Document
from naze.nets.encoding import Ending, Tokens
from naze.nets.reader import EncodedText
from naze.runtime.errors import ArgumentError, DataError, blaming
from naze.runtime.libraries import lineage

if TYPE_CHECKING:
    from naze.inputs.texts import Texts

LONGEST_QUOTE = 40


@dataclass(frozen=True)
class Pass:
    """One call of the module: with another ``ending``, and ``more`` arguments, of which a list is one row of ids."""

    ending: Ending | None = None
    more: dict[str, Any] = field(default_factory=dict)

    def arguments(self, n: int, device: Any) -> dict[str, Any]:
        return {
            name: torch.tensor([value] * n, device=device) if isinstance(value, list) else value
            for name, value in self.more.items()
        }


class Passed(NamedTuple):
    """What each `Pass` returned, and (m, tokens): where each token is in the text's own sequence."""

    outputs: list[Any]
    positions: Tensor


class TextAim(Aim):
    """A subclass finds what it explains with `plainly`, and then says by `settle` which tokens the network reads."""

    batch: Document | EncodedText

    def __init__(self, scene: Scene, kind: str, takes_pair: bool | None) -> None:
        if not scene.inputs.has_words:
            raise ArgumentError(f"naze.targets.{kind} is for texts. Pass strings, and not tensors.")
        self.scene, self.notes = scene, {}
        self.text: Text = scene.inputs.data[scene.position]
        if takes_pair is not None and takes_pair == isinstance(self.text, str):
            wanted = "a pair for each input, as in [(question, context)]" if takes_pair else "single texts, not pairs"
            raise DataError(f"This task takes {wanted}.")
        self.encoder = cast("Texts", scene.inputs).encoder(scene.adapter, scene.is_masked)
        self.network = self.encoder.network
        self.passes = [Pass()]

    def pipeline(self, *kinds: str) -> Any:
        """The user's object, if it is a pipeline of one of these kinds."""
        given = self.scene.adapter.given
        return given if lineage(given, "transformers").intersection(kinds) else None

    @property
    def users_module(self) -> Any:
        given = self.scene.adapter.given
        return given.model if text_tasks.is_around_model(given) else given

    def plainly(self, tokens: Tokens) -> Any:
        """What the user's module returns for one sequence."""
        with torch.no_grad(), blaming(self.users_module):
            return called(self.users_module, self.encoder.arguments([tokens.row]))

    def scores_in(self, output: Any) -> Tensor:
        return pick_scores(self.network, output)

    def settle(self, tokens: Tokens, pinned: Sequence[int] = ()) -> None:
        """``pinned`` are the positions at which the outputs are read."""
        kind = EncodedText if self.scene.is_masked else Document
        self.batch = kind(self.encoder, self.text, self.scene.position, tokens)
        self.batch.pinned = np.array(pinned, int)
        if len(self.passes) > 1 and isinstance(self.batch, Document):
            self.batch.no_map = "this target takes several passes"

    def run(self, module: Any, x: Tensor, rows: Tensor) -> Passed:
        outputs = [
            self.batch.run(partial(module, **each.arguments(len(x), x.device)), x, rows, each.ending)
            for each in self.passes
        ]
        return Passed(outputs, self.batch.positions(x))

    def as_passed(self, output: Any, tokens: Tokens) -> Passed:
        """Of a call on the whole of one sequence."""
        return Passed([output], torch.arange(len(tokens.spans), device=self.batch.x.device)[None])

    def witnessed(self) -> float:
        tokens, scene = self.batch.tokens, self.scene
        is_direct = not tokens.is_cut and self.users_module is scene.adapter.given
        return float(self.reported(self.as_passed(scene.ask() if is_direct else self.plainly(tokens), tokens)))


def at_positions(scores: Tensor, positions: Tensor, wanted: Sequence[int]) -> Tensor:
    """(m, wanted, ...) from (m, tokens, ...), wherever those tokens have moved to."""
    index = (positions[:, :, None] == positions.new_tensor(wanted)).int().argmax(1)
    return scores[torch.arange(len(scores), device=scores.device)[:, None], index]


def places_of(part: str, text: str, start: int | None) -> list[int]:
    """Where ``part`` begins in ``text``: as whole words, if it ever does. ``start`` picks one place."""
    places = [i for i in range(len(text)) if part and text.startswith(part, i) and start in (None, i)]
    if not places:
        where = "" if start is None else f" at character {start}"
        raise ArgumentError(f"The text {text[:30]!r}… does not hold {part!r}{where}. Spell it as the text does.")
    whole = [i for i in places if not (text[i - 1 : i].isalnum() or text[i + len(part) :][:1].isalnum())]
    return whole or places


def quoted(words: str, lead: str = "") -> str:
    """For a title."""
    words = " ".join(words.split()) or repr(words)[1:-1]
    return f"“{lead}{words if len(words) <= LONGEST_QUOTE else words[: LONGEST_QUOTE - 1].rstrip() + '…'}”"


def start_in(found: Mapping[str, Any], start: int | None) -> Any:
    """Where something that a pipeline has ``found`` begins."""
    if start is not None:
        raise ArgumentError("What a pipeline returned has a start of its own. Leave out start=, or give a string.")
    return found.get("start")


def check_types(target: Any, **kinds: Any) -> None:
    """Each of a target's fields is None or of its kind."""
    for name, kind in kinds.items():
        if not isinstance(value := getattr(target, name), kind | None):
            wanted = getattr(kind, "__name__", kind)
            raise ArgumentError(f"The {name} of a {type(target).__name__} must be {wanted}; got {value!r}.")
