"""Each row's raw output at every point of a grid over some players, in one walk.

At a split on those players a row takes both branches. Which grid points reach a leaf does not depend on the row,
and they form a few runs. So a leaf adds its value where each run starts and takes it away where the run ends, and a
running sum along the grid gives the row's whole curve.
"""

from typing import NamedTuple

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.jit import at, kernel
from naze.trees.kernels.predict import Forest, reach_leaves
from naze.trees.kernels.simd import add_to, load
from naze.trees.layout import ALL_LANES, LANES, LEAF, Program, goes_left


class Steps(NamedTuple):
    """Leaf i has the steps from ``first[i]`` to ``last[i]``: where on the grid, and whether up or down."""

    first: Array
    last: Array
    place: Array
    sign: Array


@kernel
def _grid_sets(program: Program, swept: Array, grid: Array, sets: Array, of_leaf: Array) -> None:
    """Fill ``sets`` with the grid points that pass each swept split, and name each leaf's. Set 0 holds them all."""
    of_split, n = np.zeros(len(program.splits), np.int64), 1
    for i in range(len(program.splits)):
        split, mine = program.splits[i], of_split[i]
        for side in range(2):
            if swept[i]:
                for g in range(len(grid)):
                    sets[n, g] = sets[of_split[i], g] and goes_left(split, program.sets, grid[g, split.column]) != side
                mine, n = n, n + 1
            if split.child[side] == LEAF:
                of_leaf[2 * i + side] = mine
            else:
                of_split[split.child[side]] = mine


def prepare(
    program: Program, forests: list[tuple[int, Forest]], players: Array, grid: Array
) -> list[tuple[int, Forest, Steps]]:
    """``grid`` holds encoded rows, of which the columns of ``players`` count."""
    if not forests:
        return []
    swept = np.isin(program.splits["player"], players)
    sets, of_leaf = np.ones((2 * swept.sum() + 1, len(grid)), bool), np.zeros(2 * len(swept), np.int64)
    _grid_sets(program, swept, np.ascontiguousarray(grid), sets, of_leaf)
    changes = np.diff(sets.view(np.int8), prepend=np.int8(0))
    which, place = np.nonzero(changes)
    ends = np.searchsorted(which, np.arange(len(sets) + 1))
    steps = Steps(ends[of_leaf], ends[of_leaf + 1], np.ascontiguousarray(place), changes[which, place].astype(float))
    nodes = forests[0][1].nodes.copy()
    nodes["both"] = swept * np.uint32(ALL_LANES)
    return [(output, forest._replace(nodes=nodes), steps) for output, forest in forests]


@kernel
def sweep(forest: Forest, steps: Steps, x: Array, missing: Array, bits: Array, out: Array) -> None:
    """Add the steps to ``out``, (blocks, grid points, LANES)."""
    queue, reached = np.empty(len(forest.nodes) + 1, np.int64), np.empty(len(forest.leaves) + 1, np.int64)
    for block in range(len(x)):
        for i in range(reach_leaves(forest, x[block], missing[block], queue, reached)):
            entry = reached[i]
            leaf = ~(entry >> 32)
            for s in range(at(steps.first, leaf), at(steps.last, leaf)):
                value, place = at(forest.leaves, leaf) * at(steps.sign, s), at(steps.place, s)
                for lane in range(0, LANES, 8):
                    add_to(out, (block, place, lane), load(bits, (entry >> lane & 255, 0), 8) * value)
