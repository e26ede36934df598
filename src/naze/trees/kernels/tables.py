"""Tree SHAP by training cover for many rows, by a table for each split that has leaves.

What those leaves give a row depends only on which of the path's players the row fails, and on the side that it takes.
With the u_j of `path`, player i gets v (o_i - z_i) times the integral of the other players' product. So with one
player in each lane of a vector, an entry is a sum over quadrature nodes of a product of one vector for each player.
The products over the upper and the lower half of the players are listed apart, and an entry joins two of them.

Splits that follow each other and have few players among them form a group, which shares its lanes. A row adds up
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
PLAYERS = 8
"""The lanes of an entry. A group with more players is taken in two passes."""
ENTRIES = 1 << 13  # the place of any entry's first lane fits in 16 bits
GROUP_ENTRIES = 1 << 11
GROUP_SPLITS = 16

# A split of the group: where its table starts, and for each slot its lane and its share of the cover above the split.
MEMBER = np.dtype([("split", "i8"), ("first", "i8"), ("lane", "i8", MOST_SLOTS), ("z", "f8", MOST_SLOTS)])


class _Room(NamedTuple):
    keys: Array  # (levels, rows): those of `mask`
    members: Array
    places: Array  # (members, rows): of each row's entry in the table
    players: Array  # of the group, by lane
    table: Array
    halves: Array  # (upper and lower, products, quadrature nodes, lanes)


def add_by_tables(program: Program, rules: Array, x: Array, n_rows: int, phi: Array, stop: Array) -> None:
    """As `Walk.add`, for trees with no more than `MOST_SLOTS` players on a path."""
    room = _Room(
        aligned((program.trees["depth"].max() + 1, x.shape[1]), np.uint16),
        np.zeros(GROUP_SPLITS, MEMBER),
        aligned((GROUP_SPLITS, x.shape[1]), np.uint16),
        np.zeros(2 * PLAYERS, np.int64),
        aligned((ENTRIES * PLAYERS,)),
        aligned((2, 2 << MOST_SLOTS // 2, MOST_SLOTS // 2, PLAYERS)),
    )
    _add_trees(program, rules, x, n_rows, phi, room, stop)


@step
def _has_value(split: Any) -> bool:
    return bool(split.value[0] != 0 or split.value[1] != 0)


@step
def _entries(split: Any) -> int:
    """A row goes left or right, or has failed the split's player before; and passes or fails each other player."""
    return int((3 if split.earlier else 2) << split.n_slots - 1)


@kernel
def table_cycles(program: Program, n_rows: int) -> Array:
    """About how many processor cycles each tree takes by tables."""
    cycles = np.zeros(len(program.trees))
    for t, tree in enumerate(program.trees):
        cycles[t] = n_rows * (tree.stop - tree.start) if tree.n_slots <= MOST_SLOTS else np.inf
        for split in program.splits[tree.start : tree.stop]:
            if _has_value(split):
                passes = 1 + (split.n_slots > PLAYERS)
                cycles[t] += passes * (4 * n_rows + (_entries(split) + 80.0) * (split.n_slots + 3))
    return cycles


@step
def _factor(passes: bool, z: float, t: float, lane: int) -> Any:
    """A player's u in all lanes but its own, which has o - z."""
    return where(lane, passes - z, splat(t * passes + (1 - t) * z, PLAYERS))


@step
def _lane(member: Any, slot: int, low: int) -> int:
    """As a set, which is empty if the player belongs to another pass."""
    return int(1 << member.lane[slot] >> low & (1 << PLAYERS) - 1)


@step
def _multiply(products: Array, n: int, member: Any, slot: int, low: int, nodes: Array) -> None:
    """Make two of each of n products: for a row that passes the player in ``slot``, and for one that fails it."""
    z, lane = member.z[slot], _lane(member, slot, low)
    for q in range(len(nodes)):
        passing, failing = _factor(True, z, nodes[q], lane), _factor(False, z, nodes[q], lane)
        for i in range(n - 1, -1, -1):
            product = load(products, (i, q, 0), PLAYERS)
            store(products, (2 * i, q, 0), product * passing)
            store(products, (2 * i + 1, q, 0), product * failing)


@step
def _fill_table(split: Any, member: Any, low: int, rules: Array, room: _Room) -> None:
    order, upper, lower = (split.n_slots + 1) // 2, room.halves[0], room.halves[1]
    nodes, weights = rules[order, 0, :order], rules[order, 1]
    on_path = 0
    for slot in range(split.n_slots):
        on_path |= _lane(member, slot, low)
    n_upper, n_lower = 3 if split.earlier else 2, 1
    z, lane = member.z[split.slot], _lane(member, split.slot, low)
    for q in range(order):
        store(lower, (0, q, 0), where(on_path, weights[q], splat(0.0, PLAYERS)))
        for state in range(n_upper):
            left = _factor(state == 0, z * split.share[0], nodes[q], lane)
            right = _factor(state == 1, z * split.share[1], nodes[q], lane)
            store(upper, (state, q, 0), left * split.value[0] + right * split.value[1])
    for other in range(split.n_slots - 2, -1, -1):
        is_upper = other >= split.n_slots // 2
        products, n = (upper, n_upper) if is_upper else (lower, n_lower)
        _multiply(products, n, member, other + (other >= split.slot), low, nodes)
        n_upper, n_lower = n_upper << is_upper, n_lower << 1 - is_upper
    for i in range(0, n_upper, 2):  # an odd one's neighbour is overwritten later, or never read
        for j in range(n_lower):
            first = second = splat(0.0, PLAYERS)
            for q in range(order):
                product = load(lower, (j, q, 0), PLAYERS)
                first = first + product * load(upper, (i, q, 0), PLAYERS)
                second = second + product * load(upper, (i + 1, q, 0), PLAYERS)
            store(room.table, ((member.first + i * n_lower + j) * PLAYERS,), first)
            store(room.table, ((member.first + (i + 1) * n_lower + j) * PLAYERS,), second)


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
        store(places, (row,), (entry + first) * PLAYERS)


@step
def _look_up(places: Array, table: Array, players: Array, n_rows: int, phi: Array) -> None:
    for row in range(0, n_rows, 4):
        a = b = c = d = splat(0.0, PLAYERS)
        for k in range(len(places)):
            mine = places[k]
            a = a + load(table, (at(mine, row),), PLAYERS)
            b = b + load(table, (at(mine, row + 1),), PLAYERS)
            c = c + load(table, (at(mine, row + 2),), PLAYERS)
            d = d + load(table, (at(mine, row + 3),), PLAYERS)
        for lane in range(PLAYERS):
            add_to(phi, (players[lane], row), across((a, b, c, d), lane))


@kernel
def _add_group(splits: Array, n: int, n_players: int, rules: Array, room: _Room, n_rows: int, phi: Array) -> None:
    for low in range(0, n_players, PLAYERS):
        for member in room.members[:n]:
            _fill_table(splits[member.split], member, low, rules, room)
        _look_up(room.places[:n], room.table, room.players[low:], n_rows, phi)


@step
def _enrol(splits: Array, path: Array, member: Any, players: Array, n_players: int, most: int) -> int:
    """Describe the split at the end of ``path``, and give its players lanes. Returns how many the group then has."""
    for level in range(len(path)):
        split = splits[path[level]]
        if not split.earlier:
            lane = 0
            while lane < n_players and players[lane] != split.player:
                lane += 1
            if lane >= most:
                return most + 1
            players[lane], n_players = split.player, max(n_players, lane + 1)
            member.lane[split.slot], member.z[split.slot] = lane, 1.0
        if level + 1 < len(path):
            member.z[split.slot] *= split.share[splits[path[level + 1]].side]
    return n_players


@kernel
def _add_trees(program: Program, rules: Array, x: Array, n_rows: int, phi: Array, room: _Room, stop: Array) -> None:
    splits = program.splits
    path, slots = np.zeros(len(room.keys), np.int64), np.zeros(len(room.keys), np.int64)
    zero: Any = np.int64(0)  # for a literal, Numba would compile the callees twice
    n = n_players = most = used = output = zero  # of the group
    for tree in program.trees:
        for i in range(tree.start, tree.stop):
            split = splits[i]
            path[split.level - 1] = i
            descend(program, i, slots, x, n_rows, room.keys)
            while _has_value(split):
                if not n:
                    n_players, used, output, most = 0, 0, tree.output, PLAYERS << (split.n_slots > PLAYERS)
                if not n or (n < GROUP_SPLITS and used + _entries(split) <= GROUP_ENTRIES and tree.output == output):
                    member = room.members[n]
                    joint = _enrol(splits, path[: split.level], member, room.players, n_players, most)
                    if joint <= most:
                        member.split, member.first = i, used
                        _find_places(split, used, room.keys[split.level], n_rows, room.places[n])
                        n, n_players, used = n + 1, joint, used + _entries(split)
                        break
                if stop[0]:
                    return
                _add_group(splits, n, n_players, rules, room, n_rows, phi[output])
                n = 0
    if n:
        _add_group(splits, n, n_players, rules, room, n_rows, phi[output])
