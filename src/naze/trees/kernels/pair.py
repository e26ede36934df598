"""Tree SHAP against background rows, one row and one background row at a time.

This serves paths with too many players for `mask`, whose weights it shares. The walk forks only where
the two rows part on a player that is not yet taken from either, so it meets few of a deep tree's leaves.
"""

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.jit import kernel, step
from naze.trees.kernels.mask import shapley_weights
from naze.trees.layout import LEAF, Program, goes_left

FROM_ROW, FROM_BACKGROUND = 1, -1


class PairWalk:
    """Some trees, and some background rows of the given weight each."""

    nbytes = 0

    def __init__(self, program: Program, background: Array, n_background: int, weight: float) -> None:
        self.program, self.background, self.weight = program, background[:, :n_background].T, weight

    def add(self, x: Array, n_rows: int, phi: Array, stride: int, stop: Array) -> None:
        w = shapley_weights(int(self.program.trees["n_slots"].max()))
        rows, background = x[:, :n_rows].T.copy(), self.background.copy()
        _walk(self.program, rows, background, w * self.weight, phi, stride, stop)


@step
def _credit(v: float, taken: Array, n: int, origin: Array, w: Array, phi: Array, stride: int) -> None:
    """Share a leaf among the first n players ``taken``; ``phi`` is one row's."""
    a = 0
    for i in range(n):
        a += origin[taken[i]] == FROM_ROW
    k = n - a
    for i in range(n):
        gains = origin[taken[i]] == FROM_ROW
        phi[taken[i] * (stride + 1)] += v * w[a, k] if gains else -v * w[k, a]
        for j in range(i if stride else 0):
            within = w[a - 1, k] if gains else w[k - 1, a]
            pair = within if origin[taken[j]] == origin[taken[i]] else -w[a, k - 1]
            phi[taken[i] * stride + taken[j]] += v * pair / 2


@kernel
def _walk(program: Program, x: Array, background: Array, w: Array, phi: Array, stride: int, stop: Array) -> None:
    origin = np.zeros(phi.shape[1], np.int8)  # which of the two rows each player's value is taken from, if decided
    taken, forks, sides = np.zeros((3, len(w)), np.int64)
    for tree in program.trees:
        for row in range(len(x)):
            mine = phi[tree.output, :, row]
            for b in range(len(background)):
                if stop[0]:
                    return
                i, n = tree.start, 0
                while True:
                    split = program.splits[i]
                    side = 0 if goes_left(split, program.sets, x[row, split.column]) else 1
                    other = 0 if goes_left(split, program.sets, background[b, split.column]) else 1
                    if origin[split.player] == FROM_BACKGROUND:
                        side = other
                    elif side != other and origin[split.player] != FROM_ROW:
                        origin[split.player], taken[n], forks[n], sides[n] = FROM_ROW, split.player, i, other
                        n += 1
                    while split.child[side] == LEAF:
                        if split.value[side] != 0:
                            _credit(split.value[side], taken, n, origin, w, mine, stride)
                        while n and origin[taken[n - 1]] == FROM_BACKGROUND:  # both branches of that fork are done
                            n -= 1
                            origin[taken[n]] = 0
                        if not n:
                            break
                        origin[taken[n - 1]] = FROM_BACKGROUND
                        split, side = program.splits[forks[n - 1]], sides[n - 1]
                    i = split.child[side]
                    if i == LEAF:
                        break
