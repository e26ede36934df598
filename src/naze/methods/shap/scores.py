"""The scores that a model's outputs are a function of: those of its trees, its linear parts and any other members."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from naze.masking.linear_rows import LinearMixer
from naze.masking.member_rows import MemberMixer
from naze.masking.mixed_rows import Mixer, TableMixer
from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS, batches

if TYPE_CHECKING:
    from naze.masking.tree_rows import TreeMixer


class Source(NamedTuple):
    """The mixer of one model that holds no others, and the user's player behind each of its own.

    The scores of a model that can only be called are its outputs.
    """

    mixer: "TreeMixer | LinearMixer | TableMixer"
    players: Array

    def scores_of(self, rows: Array) -> Array:
        """(rows, scores), for some rows of the pool."""
        if isinstance(self.mixer, TableMixer):
            return self.mixer.mix(np.ones((len(rows), len(self.players)), bool), rows, rows)
        return self.mixer.scores_of(rows)

    @property
    def used(self) -> Array:
        """The players that its scores may depend on."""
        return self.players if isinstance(self.mixer, TableMixer | LinearMixer) else self.players[self.mixer.owners]


def sources_of(mixer: Mixer, players: Array) -> list[Source]:
    if isinstance(mixer, MemberMixer):
        return [source for each in mixer.mixers for source in sources_of(each, players[mixer.outer])]
    return [Source(cast("TreeMixer | LinearMixer | TableMixer", mixer), players)]


def outputs_from(mixer: Mixer, scores: Iterator[Array]) -> Array:
    """The model's own outputs, from the scores of each of its sources in turn."""
    if isinstance(mixer, MemberMixer):
        return mixer.combined([outputs_from(each, scores) for each in mixer.mixers])
    own = next(scores)
    return own if isinstance(mixer, TableMixer) else cast("TreeMixer | LinearMixer", mixer).linked(own)


def snapped(mixer: "TreeMixer | LinearMixer | TableMixer", scores: Array, rounding: float) -> Array:
    """A forest's probabilities, summed from steps, with 0 and 1 put back. A logarithm tells 0 from 1e-8."""
    if isinstance(mixer, TableMixer | LinearMixer) or mixer.model.adapter.raw_unit != "probability":
        return scores
    return np.where(np.abs(scores - 0.5) > 0.5 - rounding, scores > 0.5, scores)


def in_lanes(by_draw: Array, lanes: int) -> Array:
    """Steps that no order changes, (draws, players, scores), as (scores, blocks, players, lanes)."""
    blocks = by_draw.astype(np.float32).reshape(-1, lanes // 2, *by_draw.shape[1:])
    return blocks.transpose(3, 0, 2, 1).repeat(2, 3)


class Chains(NamedTuple):
    """From each of some references to one row of the pool, forwards and backwards."""

    row: int
    references: Array
    times: Array  # (blocks, players, lanes): when each player joins
    active: Callable[[Array], Array]  # of references: the players in which they differ from the row

    def add_steps(self, source: Source, start: Array, end: Array, steps: Array) -> None:
        """To ``steps``, (the source's scores, blocks, players, lanes). The references' scores are ``start``."""
        mixer, players = source
        if isinstance(mixer, LinearMixer):
            steps[:, :, players] += in_lanes(mixer.pool[self.row] - mixer.pool[self.references], self.times.shape[2])
        elif isinstance(mixer, TableMixer):
            steps[:, :, players] += self._by_calls(mixer, players, start, end)
        else:
            mixer.add_steps(self.row, self.references, players, self.times, steps)

    def _by_calls(self, mixer: TableMixer, players: Array, start: Array, end: Array) -> Array:
        n_blocks, _, lanes = self.times.shape
        times = self.times[:, players].swapaxes(1, 2).reshape(-1, len(players))
        chain, player = np.nonzero(self.active(self.references)[:, players].repeat(2, 0))
        player = player[np.lexsort((times[chain, player], chain))]
        is_first = np.diff(chain, prepend=-1) > 0
        after = np.tile(end, (len(chain), 1))
        inner = np.flatnonzero(~is_first[1:])
        for part in batches(len(inner), BATCH_CELLS // len(players)):
            own = chain[inner[part]]
            joined = times[own] <= times[own, player[inner[part]], None]
            after[inner[part]] = mixer.mix(joined, np.full(len(own), self.row), self.references[own // 2])
        steps = np.zeros((*times.shape, len(end)), np.float32)
        steps[chain, player] = after - np.where(is_first[:, None], start[chain // 2], np.roll(after, 1, 0))
        return steps.reshape(n_blocks, lanes, len(players), -1).transpose(3, 0, 2, 1)
