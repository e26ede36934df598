"""Runs solvers side by side, so that their requests reach the model in large batches."""

from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

import numpy as np

from naze.runtime.arrays import Array

MAX_OPEN = 256


def drive[Result](
    plays: Iterable[tuple[int, Generator[tuple[Array, Array], Array, Result]]],
    payoffs: Callable[[Array, Array, Array], Array],
    batch_rows: int,
) -> Iterator[tuple[int, Result]]:
    """Each input's result, as it finishes. ``payoffs`` takes the inputs, references and coalitions of a batch."""
    fresh = iter(plays)
    answered: list[tuple[int, Generator[tuple[Array, Array], Array, Result], Array | None]] = []
    while True:
        asking: list[tuple[int, Any, Array, Array]] = []
        rows = 0
        while rows < batch_rows and len(asking) < MAX_OPEN:
            if not answered:
                if (new := next(fresh, None)) is None:
                    break
                answered.append((*new, None))
            item, play, answer = answered.pop()
            try:
                references, coalitions = next(play) if answer is None else play.send(answer)
            except StopIteration as finished:
                yield item, finished.value
            else:
                asking.append((item, play, references, coalitions))
                rows += len(references)
        if not asking:
            return
        items, open_plays, all_references, all_coalitions = zip(*asking, strict=True)
        counts = [len(each) for each in all_references]
        given = payoffs(np.repeat(items, counts), np.concatenate(all_references), np.concatenate(all_coalitions))
        answered += zip(items, open_plays, np.split(given, np.cumsum(counts)[:-1]), strict=True)
