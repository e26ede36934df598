"""The loops of `naze.solvers.chains`. Draw d has lanes 2d and 2d + 1 of the blocks: one order, and its reverse."""

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.jit import kernel


@kernel
def shuffle(uniform: Array, orders: Array, times: Array) -> None:
    """Random ``orders``, (draws, players), and the ``times`` from 1 at which each joins, (blocks, players, lanes)."""
    p, per_block = orders.shape[1], times.shape[2] // 2
    for draw in range(len(orders)):
        order, block, lane = orders[draw], draw // per_block, 2 * (draw % per_block)
        for i in range(p):
            j = np.uint64(min(int(uniform[draw, i] * (i + 1)), i))
            order[i] = order[j]
            order[j] = i
        for i in range(p):
            times[block, np.uint64(order[i]), lane] = i + 1
            times[block, np.uint64(order[i]), lane + 1] = p - i


@kernel
def keep_movers(steps: Array, orders: Array, counts: Array) -> None:
    """Bring to the front of each order the players that move some score in either direction, and count them."""
    n_scores, n_blocks, p, lanes = steps.shape
    sizes = np.empty((p, lanes), np.float32)
    for block in range(n_blocks):
        flat = sizes.reshape(-1)
        flat[:] = 0
        for score in range(n_scores):
            own = steps[score, block].reshape(-1)
            for i in range(len(flat)):
                flat[i] += abs(own[i])
        for lane in range(0, lanes, 2):
            draw, n = (block * lanes + lane) // 2, np.uint64(0)
            for i in range(p):
                player = np.uint64(orders[draw, i])
                orders[draw, n] = player
                n += np.uint64(sizes[player, lane] + sizes[player, lane + 1] > 0)
            counts[draw] = n


@kernel
def fill_scores(steps: Array, orders: Array, counts: Array, starts: Array, scores: Array) -> None:
    """``scores``, (scores, cells), between the movers of each draw: along its order, and then along the reverse."""
    per_block = steps.shape[3] // 2
    for score in range(len(scores)):
        cell = 0
        for draw in range(len(orders)):
            block, lane, inner = draw // per_block, 2 * (draw % per_block), max(counts[draw] - 1, 0)
            forward = backward = starts[draw, score]
            for i in range(inner):
                forward += steps[score, block, np.uint64(orders[draw, np.uint64(i)]), lane]
                backward += steps[score, block, np.uint64(orders[draw, np.uint64(inner - i)]), lane + 1]
                scores[score, np.uint64(cell + i)] = forward
                scores[score, np.uint64(cell + inner + i)] = backward
            cell += 2 * inner


@kernel
def fill_values(orders: Array, counts: Array, payoffs: Array, empty: Array, full: Array, values: Array) -> None:
    """``values``, (k, draws, players): what each mover adds to the ``payoffs``, (cells, k), in the two orders."""
    for output in range(len(values)):
        cell = 0
        for draw in range(len(orders)):
            inner = counts[draw] - 1
            if inner < 0:
                continue
            # The odd part of the game: half of the difference between a coalition and its complement.
            before = (empty[draw, output] - full[output]) / 2
            for i in range(inner):
                after = (
                    payoffs[np.uint64(cell + i), output] - payoffs[np.uint64(cell + 2 * inner - 1 - i), output]
                ) / 2
                values[output, draw, np.uint64(orders[draw, i])] = after - before
                before = after
            values[output, draw, np.uint64(orders[draw, inner])] = (full[output] - empty[draw, output]) / 2 - before
            cell += 2 * inner


@kernel
def add_moments(
    values: Array, steps: Array, slopes: Array, luck: Array, leads: Array, strata: Array, moments: Array
) -> None:
    """Add to ``moments``, (strata, k, 10, players), from draws that come in pairs of one stratum.

    With a draw's control c, the ``slopes`` (strata, scores, k) times its steps, and its remainder r = value - c: the
    sums of r and of c; those of rr, rc and cc over the differences within pairs; and the largest size of r.
    Then, with the ``luck`` m of each stratum's ``leads``: the sum of m, and those of rm, cm and mm likewise.
    """
    n_scores, n_blocks, p, lanes = steps.shape
    per_block = lanes // 2
    controls = np.empty((p, per_block))
    for output in range(len(values)):
        for block in range(n_blocks):
            controls[:] = 0
            for score in range(n_scores):
                for place in range(per_block):
                    slope = slopes[strata[block * per_block + place], score, output] / 2
                    own = steps[score, block]
                    for player in range(p):
                        controls[player, place] += slope * (own[player, 2 * place] + own[player, 2 * place + 1])
            for place in range(0, per_block, 2):
                draw = block * per_block + place
                sums = moments[strata[draw], output]
                for player in range(p):
                    c, c_twin = controls[player, place], controls[player, place + 1]
                    r, r_twin = values[output, draw, player] - c, values[output, draw + 1, player] - c_twin
                    sums[0, player] += r + r_twin
                    sums[1, player] += c + c_twin
                    sums[2, player] += (r - r_twin) ** 2
                    sums[3, player] += (r - r_twin) * (c - c_twin)
                    sums[4, player] += (c - c_twin) ** 2
                    sums[5, player] = max(sums[5, player], max(abs(r), abs(r_twin)))
                for lead, player in enumerate(leads[strata[draw]]):
                    m, m_twin = luck[output, draw, lead], luck[output, draw + 1, lead]
                    c = controls[player, place] - controls[player, place + 1]
                    sums[6, player] += m + m_twin
                    sums[7, player] += (values[output, draw, player] - values[output, draw + 1, player] - c) * (
                        m - m_twin
                    )
                    sums[8, player] += c * (m - m_twin)
                    sums[9, player] += (m - m_twin) ** 2
