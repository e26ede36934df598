"""Many searches that share each call of the model.

A search is a generator: it yields changes of one row, and is sent the model's verdict on each. So what it finds does
not depend on the searches beside it.
"""

from collections.abc import Callable, Generator, Iterable

import numpy as np

from naze.data.table import Table
from naze.methods.counterfactuals.space import Space
from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS

type Trials[Answer] = Generator[Array, Array, Answer]
type Judge = Callable[[Table, Array], Array]
"""From changed rows, and the user's row behind each, to a verdict on each."""
_MOST_AT_ONCE = 256


def run[Answer](space: Space, judge: Judge, searches: Iterable[tuple[int, Trials[Answer]]]) -> list[Answer]:
    """Each search comes with its row. Returns their answers in order."""
    waiting = list(searches)
    answers: dict[int, Answer] = {}
    asking: dict[int, Array] = {}

    def advance(i: int, verdicts: Array | None) -> None:
        search = waiting[i][1]
        try:
            changes = next(search) if verdicts is None else search.send(verdicts)
            while not len(changes):
                changes = search.send(np.zeros(0))
            asking[i] = changes
        except StopIteration as stop:
            answers[i] = stop.value

    started = 0
    while len(answers) < len(waiting):
        while started < len(waiting) and _has_room(asking):
            advance(started, None)
            started += 1
        asked = _taken(asking)
        if asked:
            sizes = [len(changes) for changes in asked.values()]
            source = np.repeat([waiting[i][0] for i in asked], sizes)
            verdicts = judge(space.rows(source, np.concatenate(list(asked.values()))), source)
            for i, own in zip(asked, np.split(verdicts, np.cumsum(sizes)[:-1]), strict=True):
                advance(i, own)
    return [answers[i] for i in range(len(waiting))]


def _has_room(asking: dict[int, Array]) -> bool:
    """What those under way ask for next may be several times as much."""
    return len(asking) < _MOST_AT_ONCE and sum(changes.size for changes in asking.values()) < BATCH_CELLS // 8


def _taken(asking: dict[int, Array]) -> dict[int, Array]:
    """Removes as many requests as fill a batch."""
    taken, cells = {}, 0
    for i in list(asking):
        if cells < BATCH_CELLS:
            taken[i] = asking.pop(i)
            cells += taken[i].size
    return taken
