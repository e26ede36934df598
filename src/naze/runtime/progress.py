"""A progress bar with the time left, shown only once a job has proved slow."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import monotonic
from typing import Any, Self

PATIENCE = 2.0
"""Seconds before an unrequested bar appears."""
LOG_EVERY = 30.0
"""Seconds between two lines of progress, where there is no terminal."""
LONG = 60.0
"""Where there is no bar, work that will take so many seconds says so at its start."""
_logs = ContextVar("logs", default=False)


@contextmanager
def logged_progress() -> Iterator[None]:
    """Inside, long work that has no terminal for its bar writes a line now and then."""
    token = _logs.set(True)
    try:
        yield
    finally:
        _logs.reset(token)


def _duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if minutes > 120:
        return f"{minutes / 60:.0f} hours"
    return f"{minutes} minutes" if minutes > 1 else "a minute"


class Progress:
    """Counts work toward ``total``. ``show``: always, never, or (None) on a terminal or in a notebook."""

    def __init__(self, total: float, label: str, show: bool | None) -> None:
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._due = monotonic() + (0 if show else PATIENCE if show is None and watched else float("inf"))
        self._total, self._label, self.done = total, label, 0.0
        self._bar: Any = None
        self._logs = show is None and not watched and _logs.get()
        self._logged = monotonic()
        self._forecasts = show is None and not watched
        self._start: tuple[float, float] | None = None  # the time and the work done at the first step

    def advance(self, amount: float) -> None:
        amount = min(amount, self._total - self.done)
        self.done += amount
        if self._forecasts:
            self._forecast()
        if self._bar is not None:
            self._bar.update(amount)
        elif self._logs and monotonic() - self._logged >= LOG_EVERY:
            self._logged = monotonic()
            print(f"naze: {self._label} {self.done / (self._total or 1):.0%}", file=sys.stderr, flush=True)
        elif monotonic() >= self._due:
            from tqdm import tqdm

            layout = "{desc} {percentage:3.0f}%|{bar}| {remaining} left"
            self._bar = tqdm(desc=self._label, total=self._total, initial=self.done, bar_format=layout, leave=False)

    def _forecast(self) -> None:
        """The pace is taken from the first step on, as that one may have waited for the compiler."""
        if self._start is None:
            self._start = monotonic(), self.done
            return
        elapsed, done = monotonic() - self._start[0], self.done - self._start[1]
        if elapsed < PATIENCE or not done:
            return
        left = elapsed * (self._total - self.done) / done
        if left >= LONG:
            self._forecasts = False
            print(f"naze: {self._label} will take about {_duration(left)}.", file=sys.stderr, flush=True)

    def skip(self, done: float) -> None:
        """Work that was done before, and so says nothing of the time left."""
        self.done = min(done, self._total)
        self._start = None

    def reach(self, done: float) -> None:
        self.advance(max(done - self.done, 0))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
