"""Which inputs each output of one step depends on, found by calling it on rows whose cells are recombined."""

from contextlib import suppress
from functools import cached_property
from itertools import combinations, count, islice
from math import comb
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from naze.data import palette
from naze.data.column import Column
from naze.data.containers import wrap
from naze.data.frames import PandasTable
from naze.data.table import Table, choose_rows
from naze.data.terms import Term
from naze.models.sklearn.transformers import Rule
from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS, batches

HYBRIDS = 1024
"""At least so many rows are made from two others, as a coalition's are."""
MIXES = 32
"""Of each background row with the rows explained; but in all at least `FEW_MIXES`, and at most `MIXED_CELLS`."""
FEW_MIXES = 1 << 13
MIXED_CELLS = 1 << 20
RARE_SHARE = 0.01
"""A rule that fewer mixes meet may be missed by a sample of the background."""
_CALL_CELLS = BATCH_CELLS // 2
"""A step in pandas has a high cost for each column of each call, so calls are few and large."""


class Pool(NamedTuple):
    """What a step receives and gives for some rows: a shuffled palette, a row of rare values, and real rows.

    Those from ``fresh`` on have not been tried yet. Those from ``explained`` on will be mixed with the real rows before
    them, or else with each other; it is None where there is no background.
    """

    given: Table
    found: Table
    fresh: int
    explained: int | None


class Tried(Rule):
    """``depends`` is (outputs, inputs). It only grows, as further rows show more."""

    def __init__(self, step: Any, pool: Pool) -> None:
        super().__init__(step)
        self.depends = self._inputs(pool)
        self._sample = pool
        # Inputs that feed one output can only be moved together, so it is taken to depend on their whole block.
        is_joint = self._is_joint()
        links = sparse.csr_array(self.depends[is_joint].astype(int))
        self._blocks = connected_components(links.T @ links)[1]
        self.depends[is_joint] = self._blocks[self.depends[is_joint].argmax(1), None] == self._blocks

    def sources(self, n: int) -> list[list[int]] | None:
        return [np.flatnonzero(row).tolist() for row in self.depends] if n == self.depends.shape[1] else None

    def _inputs(self, pool: Pool) -> Array:
        """A few groups of inputs are changed first. If each output moves with the groups of one input, that is its own.

        Otherwise each input is changed by itself.
        """
        groups = _telling_groups(pool.given.width)
        moved = self._moved(pool, groups)
        depends = np.asarray((moved[:, None] == groups.T).all(2))
        if (depends.any(1) == moved.any(1)).all():
            return depends
        alone = np.eye(pool.given.width, dtype=bool)
        return moved if np.array_equal(groups, alone) else self._moved(pool, alone)

    def _moved(self, pool: Pool, groups: Array) -> Array:
        """(outputs, groups): change a group of a row's cells at a time. An output that only a rare row moves is tried
        on that row.

        Most rows of the call are one odd row, so an output that follows its batch seems to follow every input.
        """
        given, found = pool.given, pool.found
        rare = _rare_rows(found)
        bases = np.r_[np.arange(palette.SIZE), rare, rare]
        donors = np.r_[np.roll(np.arange(palette.SIZE), 1), np.arange(2 * len(rare)) % palette.SIZE]
        depends = np.zeros((found.width, len(groups)), bool)
        for part in batches(len(groups), _CALL_CELLS // 2 // (len(bases) * max(given.width, found.width))):
            index = np.where(groups[part, None], donors[:, None], bases[:, None]).reshape(-1, given.width)
            crowd = np.full((len(index) + 1, given.width), palette.SIZE)
            after = apply(self.step, given.gather(np.vstack([index, crowd])))
            moved = differences(after, found, np.resize(bases, len(index))[:, None])
            depends[:, part] = moved.reshape(-1, len(bases), found.width).any(1).T
        return depends

    def surprises(self, pool: Pool) -> Array:
        """For each output, whether it follows anything but its inputs once the pool's cells are recombined."""
        surprised = self._surprises(pool, np.arange(len(self._blocks)), self.depends.sum(1) <= 1)
        if (is_joint := self._is_joint()).any():
            surprised |= self._surprises(pool, self._blocks, is_joint)
        return surprised

    def _is_joint(self) -> Array:
        """Which outputs have several inputs, but not all."""
        return np.asarray((self.depends.sum(1) > 1) & ~self.depends.all(1))

    def _surprises(self, pool: Pool, blocks: Array, outputs: Array) -> Array:
        given, found, fresh, explained = pool
        mixes = _recombined(len(given), fresh, blocks.max() + 1)
        if explained is not None and outputs.any():
            mixes.append(_coalitions(len(given), explained, blocks.max() + 1))
        index = np.concatenate([each.T for each in mixes], 1, dtype=np.int32)[blocks]  # as a frame is, by column
        surprised = np.zeros(found.width, bool)
        for part in batches(index.shape[1], _CALL_CELLS // max(given.width, found.width)):
            after = apply(self.step, given.gather(index[:, part].T))
            surprised |= differences(after, found, index[self.depends.argmax(1), part].T).any(0)
        return np.asarray(surprised & outputs)

    @cached_property
    def mixes_rarely(self) -> bool:
        """Whether some output has several inputs, and yet follows just one of them in nearly all mixes of real rows."""
        is_mixed = self.depends.sum(1) > 1
        if not is_mixed.any():
            return False
        given, found = self._sample.given, self._sample.found
        rng = np.random.default_rng(0)
        n = min(4 * HYBRIDS, MIXED_CELLS // max(given.width, found.width))
        own, other = rng.integers(palette.SIZE + 1, len(given), (2, n))
        masks = rng.random((n, given.width)) < 0.5
        after = apply(self.step, given.gather(choose_rows(masks, own, other)))
        unlike_own, unlike_other = (differences(after, found, rows[:, None]).T.astype(float) for rows in (own, other))
        exceptions = unlike_own @ masks + unlike_other @ ~masks  # (outputs, inputs)
        return bool((exceptions.min(1) < RARE_SHARE * n)[is_mixed].any())

    def terms(self, inputs: list[Term], width: int | None) -> list[Term]:
        """An output that is a straight line in one input keeps that input's term."""
        given, found = self._sample.given, self._sample.found
        if len(inputs) != given.width or width not in (None, found.width):
            return super().terms(inputs, width)
        terms = super().terms(inputs, found.width)
        if found.named and self._names_out(list(given.names)) is None:
            kind = type(self.step).__name__
            terms = [Term(f"{kind}({name})" if name in given.names else name, "given") for name in found.names]
        for k in np.flatnonzero(self.depends.sum(1) == 1).tolist():
            j = int(self.depends[k].argmax())
            if line := _line(given.column(j), found.column(k)):
                terms[k] = inputs[j].through_line(*line)
        return terms


def _telling_groups(width: int) -> Array:
    """(groups, inputs). Each input is in equally many, so those of several inputs are never those of one."""
    n = next(n for n in count(2) if comb(n, n // 2) >= width)
    groups = np.zeros((n, width), bool)
    groups[list(islice(combinations(range(n), n // 2), width)), np.arange(width)[:, None]] = True
    return groups if n < width else np.eye(width, dtype=bool)


def _rare_rows(found: Table) -> Array:
    """For each output that is the same throughout the palette, the first row in which it is not."""
    is_still = ~differences(found, found, np.zeros((palette.SIZE, 1), int)).any(0)
    if not is_still.any():
        return np.zeros(0, int)
    return np.unique(differences(found, found, np.zeros((len(found), 1), int)).argmax(0)[is_still])


def _line(given: Array, found: Array) -> tuple[float, float] | None:
    """The slope and the intercept, if there are any. A gap may be filled with anything."""
    is_known = ~pd.isna(given)
    if np.array_equal(given[is_known], found[is_known]):
        return 1.0, 0.0
    x, y = Column(given[is_known]), Column(found[is_known])
    if not (x.is_ordered and y.is_ordered) or x.is_date or len(x.factors[1]) < 8 or not np.isfinite(y.numbers).all():
        return None
    low, high = x.numbers.argmin(), x.numbers.argmax()
    slope = (y.numbers[high] - y.numbers[low]) / (x.numbers[high] - x.numbers[low])
    intercept = y.numbers[low] - slope * x.numbers[low]
    is_straight = np.abs(slope * x.numbers + intercept - y.numbers).max() <= 1e-12 * np.abs(y.numbers).max()
    return (float(slope), float(intercept)) if slope and is_straight else None


def _recombined(n: int, fresh: int, width: int) -> list[Array]:
    """Several (rows, width): the row of the pool that each cell is taken from.

    Every fresh cell meets strangers in all other columns, and fresh rows are crossed with the palette and with others.
    """
    rng = np.random.default_rng(0)
    rows = np.arange(fresh, n)
    shuffled = rng.permuted(np.tile(rows[:, None], width), axis=0)
    own = np.resize(rng.permutation(rows), max(len(rows) // 4, HYBRIDS))[:, None]
    other = rng.integers(rng.choice([n, palette.SIZE], own.shape))
    crossed = np.where(rng.random((len(own), width)) < 0.5, own, other)
    return [shuffled, crossed, *([] if fresh else [palette.all_pairs(width)])]


def _coalitions(n: int, explained: int, width: int) -> Array:
    """The same for mixes of an explained row with a background row: all of them, if they are few enough."""
    own = np.arange(explained, n)
    others = np.arange(palette.SIZE + 1, explained if explained > palette.SIZE + 1 else n)
    n_mixes = min(max(MIXES * len(others), FEW_MIXES), MIXED_CELLS // width)
    n_masks = 2 ** int(width) - 2
    if len(own) * len(others) * n_masks <= n_mixes:
        row, other, code = np.indices((len(own), len(others), n_masks)).reshape(3, -1)
        return choose_rows((code[:, None] + 1) >> np.arange(width) & 1 == 1, own[row], others[other])
    rng = np.random.default_rng(0)
    masks = rng.random((n_mixes, width)) < 0.5
    return choose_rows(masks, rng.choice(own, n_mixes), np.resize(rng.permutation(others), n_mixes))


def apply(step: Any, table: Table) -> Table:
    found = step.transform(table.expendable())
    if len(np.shape(found)) != 2 or np.shape(found)[0] != len(table):
        raise ValueError("it does not give one row for each")
    return wrap(found)


def differences(table: Table, source: Table, index: Array) -> Array:
    """Which cells in the first rows of a table differ by more than rounding from those of ``source.gather(index)``.

    An index of one column serves all.
    """
    if table.width != source.width or table.names != source.names:
        raise ValueError("its columns change from call to call")
    index = np.broadcast_to(index, (len(index), source.width))
    if isinstance(table, PandasTable) and isinstance(source, PandasTable):
        columns = zip(table.arrays, source.arrays, index.T, strict=True)
        return np.array([_column_differences(own[: len(rows)], other.take(rows)) for own, other, rows in columns]).T
    return _cell_differences(table.rows(slice(0, len(index))).cells, np.take_along_axis(source.cells, index, 0))


def _column_differences(one: Any, other: Any) -> Array:
    with suppress(TypeError):
        if one.dtype.kind not in "biuf" and not isinstance(one, np.ndarray) and one.equals(other):
            return np.zeros(len(one), bool)
    return _cell_differences(np.asarray(one), np.asarray(other))


def _cell_differences(one: Array, other: Array) -> Array:
    if one.dtype.kind == other.dtype.kind == "f":
        differ: Array = one != other
        if differ.any():
            one, other, rounding = one[differ], other[differ], 4 * np.finfo(one.dtype).eps
            with np.errstate(invalid="ignore"):
                is_close = np.abs(one - other) < rounding * np.abs(other)
            differ[differ.copy()] = ~is_close & ~(np.isnan(one) & np.isnan(other))
        return differ
    one_is_gap, other_is_gap = pd.isna(one), pd.isna(other)
    differ = one_is_gap != other_is_gap
    both = ~(one_is_gap | other_is_gap)
    differ[both] = one[both] != other[both]
    return differ
