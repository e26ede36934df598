"""Tree SHAP by training cover for many rows, by a table for each split that has leaves.

What those leaves give a row depends only on which of the path's players the row fails, and on the side that it takes.
With the u_j of `path`, player i gets v (o_i - z_i) times the integral of the other players' product. So with one
player in each lane of a vector, an entry is a sum over quadrature nodes of a product of one vector for each player.
The products over the upper and the lower half of the players are listed apart, and an entry joins two of them.

A pair's value has the o - z of both its players, and takes a lane likewise. A lane's player or pair is its cell.

Splits that follow each other and have few cells among them form a group, which shares its lanes. A row adds up
its entries of the whole group in registers.
"""

from typing import Any, NamedTuple

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.jit import at, kernel, step
from naze.trees.kernels.mask import descend
from naze.trees.kernels.simd import across, add_to, aligned, load, splat, store, where
from naze.trees.layout import LANES, Program

MOST_SLOTS = 12
"""Distinct players on a path whose table fits among the `ENTRIES`."""
CELLS = 8
"""The lanes of an entry. A group with more cells is taken in several passes."""
MOST_CELLS = 7 * CELLS  # a set of them fits in a signed word
GROUP_PAIRS = 4 * CELLS
"""The cells that a group of pairs may fill, if its first split needs no more."""
ENTRIES = 1 << 13  # the place of any entry's first lane fits in 16 bits
GROUP_ENTRIES = 1 << 11
GROUP_SPLITS = 16

# A split of the group: where its table starts; the sets of its lanes, and of those that hold pairs; and for each slot
# its player, the lanes that have that player, and its share of the cover above the split.
MEMBER = np.dtype(
    [
        ("split", "i8"),
        ("first", "i8"),
        ("on_path", "i8"),
        ("pairs", "i8"),
        ("player", "i8", MOST_SLOTS),
        ("lanes", "i8", MOST_SLOTS),
        ("z", "f8", MOST_SLOTS),
    ]
)


class _Room(NamedTuple):
    keys: Array  # (levels, rows): those of `mask`
    members: Array
    places: Array  # (members, rows): of each row's entry in the table
    cells: Array  # of the group, by lane
    table: Array
    halves: Array  # (upper and lower, products, quadrature nodes, lanes)


def add_by_tables(program: Program, rules: Array, x: Array, n_rows: int, phi: Array, stride: int, stop: Array) -> None:
    """As `Walk.add`, for trees whose `table_cycles` are finite."""
    room = _Room(
        aligned((program.trees["depth"].max() + 1, x.shape[1]), np.uint16),
        np.zeros(GROUP_SPLITS, MEMBER),
        aligned((GROUP_SPLITS, x.shape[1]), np.uint16),
        np.zeros(MOST_CELLS, np.int64),
        aligned((ENTRIES * CELLS,)),
        aligned((2, 2 << MOST_SLOTS // 2, MOST_SLOTS // 2, CELLS)),
    )
    _add_trees(program, rules, x, n_rows, phi, stride, room, stop)


@step
def _has_value(split: Any) -> bool:
    return bool(split.value[0] != 0 or split.value[1] != 0)


@step
def _entries(split: Any) -> int:
    """A row goes left or right, or has failed the split's player before; and passes or fails each other player."""
    return int((3 if split.earlier else 2) << split.n_slots - 1)


@step
def _passes(n_slots: int, stride: int) -> int:
    """Over the cells of one path."""
    return -(-(n_slots * (n_slots + 1) // 2 if stride else n_slots) // CELLS)


@kernel
def table_cycles(program: Program, n_rows: int, stride: int) -> Array:
    """About how many processor cycles each tree takes by tables."""
    cycles = np.zeros(len(program.trees))
    for t, tree in enumerate(program.trees):
        fits = tree.n_slots <= MOST_SLOTS and _passes(tree.n_slots, stride) * CELLS <= MOST_CELLS
        cycles[t] = n_rows * (tree.stop - tree.start) if fits else np.inf
        for split in program.splits[tree.start : tree.stop]:
            if _has_value(split):
                of_a_pass = 4 * n_rows + (_entries(split) + 80.0) * (split.n_slots + 3)
                cycles[t] += _passes(split.n_slots, stride) * of_a_pass
    return cycles


@step
def _factor(passes: bool, z: float, t: float, lanes: int) -> Any:
    """A player's u in all lanes but its own, which have o - z."""
    return where(lanes, passes - z, splat(t * passes + (1 - t) * z, CELLS))


@step
def _in_pass(lanes: int, low: int) -> int:
    """Those of a set of lanes that the pass from ``low`` on takes."""
    return int(lanes >> low & (1 << CELLS) - 1)


@step
def _multiply(products: Array, n: int, member: Any, slot: int, low: int, nodes: Array) -> None:
    """Make two of each of n products: for a row that passes the player in ``slot``, and for one that fails it."""
    z, lanes = member.z[slot], _in_pass(member.lanes[slot], low)
    for q in range(len(nodes)):
        passing, failing = _factor(True, z, nodes[q], lanes), _factor(False, z, nodes[q], lanes)
        for i in range(n - 1, -1, -1):
            product = load(products, (i, q, 0), CELLS)
            store(products, (2 * i, q, 0), product * passing)
            store(products, (2 * i + 1, q, 0), product * failing)


@step
def _fill_table(split: Any, member: Any, low: int, rules: Array, room: _Room) -> None:
    order, upper, lower = (split.n_slots + 1) // 2, room.halves[0], room.halves[1]
    nodes, weights = rules[order, 0, :order], rules[order, 1]
    shares = where(_in_pass(member.pairs, low), 0.5, where(_in_pass(member.on_path, low), 1.0, splat(0.0, CELLS)))
    n_upper, n_lower = 3 if split.earlier else 2, 1
    z, lanes = member.z[split.slot], _in_pass(member.lanes[split.slot], low)
    for q in range(order):
        store(lower, (0, q, 0), shares * weights[q])
        for state in range(n_upper):
            left = _factor(state == 0, z * split.share[0], nodes[q], lanes)
            right = _factor(state == 1, z * split.share[1], nodes[q], lanes)
            store(upper, (state, q, 0), left * split.value[0] + right * split.value[1])
    for other in range(split.n_slots - 2, -1, -1):
        is_upper = other >= split.n_slots // 2
        products, n = (upper, n_upper) if is_upper else (lower, n_lower)
        _multiply(products, n, member, other + (other >= split.slot), low, nodes)
        n_upper, n_lower = n_upper << is_upper, n_lower << 1 - is_upper
    for i in range(0, n_upper, 2):  # an odd one's neighbour is overwritten later, or never read
        for j in range(n_lower):
            first = second = splat(0.0, CELLS)
            for q in range(order):
                product = load(lower, (j, q, 0), CELLS)
                first = first + product * load(upper, (i, q, 0), CELLS)
                second = second + product * load(upper, (i + 1, q, 0), CELLS)
            store(room.table, ((member.first + i * n_lower + j) * CELLS,), first)
            store(room.table, ((member.first + (i + 1) * n_lower + j) * CELLS,), second)


@step
def _find_places(split: Any, first: int, keys: Array, n_rows: int, places: Array) -> None:
    """An entry's number is the row's state at the split, and then a bit for each of the other players."""
    slot, n_others = split.slot, split.n_slots - 1
    before = (1 << slot) - 1
    for row in range(0, n_rows, LANES):
        key = load(keys, (row,), LANES)
        has_failed = key >> slot + 1 & 1
        state = has_failed << 1 | key & (has_failed ^ 1)
        entry = state << n_others | key >> 1 & before | key >> 2 & ~before
        store(places, (row,), (entry + first) * CELLS)


@step
def _look_up(places: Array, table: Array, cells: Array, n_rows: int, phi: Array) -> None:
    for row in range(0, n_rows, 4):
        a = b = c = d = splat(0.0, CELLS)
        for k in range(len(places)):
            mine = places[k]
            a = a + load(table, (at(mine, row),), CELLS)
            b = b + load(table, (at(mine, row + 1),), CELLS)
            c = c + load(table, (at(mine, row + 2),), CELLS)
            d = d + load(table, (at(mine, row + 3),), CELLS)
        for lane in range(CELLS):
            add_to(phi, (cells[lane], row), across((a, b, c, d), lane))


@kernel
def _add_group(splits: Array, n: int, n_cells: int, rules: Array, room: _Room, n_rows: int, phi: Array) -> None:
    first = 0  # the members before it have no lane in this pass or a later one
    for low in range(0, n_cells, CELLS):
        while not room.members[first].on_path >> low:
            first += 1
        for member in room.members[first:n]:
            _fill_table(splits[member.split], member, low, rules, room)
        _look_up(room.places[first:n], room.table, room.cells[low:], n_rows, phi)


@step
def _describe(splits: Array, path: Array, member: Any) -> None:
    """The slots of the split at the end of ``path``."""
    for level in range(len(path)):
        split = splits[path[level]]
        if not split.earlier:
            member.player[split.slot], member.z[split.slot] = split.player, 1.0
        if level + 1 < len(path):
            member.z[split.slot] *= split.share[splits[path[level + 1]].side]


@step
def _enrol(member: Any, n_slots: int, stride: int, cells: Array, n_cells: int, most: int) -> int:
    """Give a member's cells lanes. Returns how many the group then has."""
    member.on_path = member.pairs = 0
    for slot in range(n_slots):
        member.lanes[slot] = 0
        for other in range(0 if stride else slot, slot + 1):
            a, b = member.player[slot], member.player[other]
            cell, lane = min(a, b) * stride + max(a, b), 0
            while lane < n_cells and cells[lane] != cell:
                lane += 1
            if lane >= most:
                return most + 1
            cells[lane], n_cells = cell, max(n_cells, lane + 1)
            member.lanes[slot] |= 1 << lane
            member.lanes[other] |= 1 << lane
            member.on_path |= 1 << lane
            member.pairs |= (other != slot) << lane
    return n_cells


@kernel
def _add_trees(
    program: Program, rules: Array, x: Array, n_rows: int, phi: Array, stride: int, room: _Room, stop: Array
) -> None:
    splits = program.splits
    path, slots = np.zeros(len(room.keys), np.int64), np.zeros(len(room.keys), np.int64)
    zero: Any = np.int64(0)  # for a literal, Numba would compile the callees twice
    n = n_cells = most = used = output = zero  # of the group
    for tree in program.trees:
        for i in range(tree.start, tree.stop):
            split = splits[i]
            path[split.level - 1] = i
            descend(program, i, slots, x, n_rows, room.keys)
            while _has_value(split):
                if not n:
                    n_cells, used, output = 0, 0, tree.output
                    most = max(CELLS * _passes(split.n_slots, stride), GROUP_PAIRS if stride else 0)
                if not n or (n < GROUP_SPLITS and used + _entries(split) <= GROUP_ENTRIES and tree.output == output):
                    member = room.members[n]
                    _describe(splits, path[: split.level], member)
                    joint = _enrol(member, split.n_slots, stride, room.cells, n_cells, most)
                    if joint <= most:
                        member.split, member.first = i, used
                        _find_places(split, used, room.keys[split.level], n_rows, room.places[n])
                        n, n_cells, used = n + 1, joint, used + _entries(split)
                        break
                if stop[0]:
                    return
                _add_group(splits, n, n_cells, rules, room, n_rows, phi[output])
                n = 0
    if n:
        _add_group(splits, n, n_cells, rules, room, n_rows, phi[output])
