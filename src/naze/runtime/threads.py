"""A thread pool that lives for one call, so it is safe after ``fork`` and inside servers."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from threading import Lock, current_thread
from typing import Any

from naze.runtime.validation import check_count

_limit: ContextVar[int | None] = ContextVar("cores", default=None)
_forked = False
_blas_lock = Lock()


@cache
def _cores() -> int:
    from joblib import cpu_count  # knows about affinity masks and container quotas

    return int(cpu_count())


def thread_count(n_jobs: int | None) -> int:
    """The threads that ``n_jobs`` asks for: every core for None or -1."""
    if n_jobs is None or n_jobs == -1:
        return _cores()
    check_count("n_jobs", n_jobs)
    return n_jobs


@contextmanager
def limited(cores: int) -> Iterator[None]:
    """Within this block naze uses at most so many threads, as a cluster's task must."""
    token = _limit.set(cores)
    try:
        yield
    finally:
        _limit.reset(token)


def allowed(threads: int) -> int:
    return min(threads, _limit.get() or threads)


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """For threads that each multiply matrices. The setting belongs to the process, so only one caller changes it."""
    if not _blas_lock.acquire(blocking=False):
        yield
        return
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        _blas_lock.release()


def _note_fork() -> None:
    global _forked
    _forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def safe_from_fork[Result](function: Callable[[], Result]) -> Result:
    """Call code that may use OpenMP.

    OpenMP keeps a team for each thread that calls it, and a forked process inherits the team without its threads, so
    it would wait for them for ever. A new thread gets a new team.
    """
    if not _forked or in_worker():
        return function()
    from sklearn import config_context, get_config

    settings = get_config()  # these belong to the thread

    def call() -> Result:
        with config_context(**settings):
            return function()

    with ThreadPoolExecutor(1, thread_name_prefix="after_fork") as pool:
        return pool.submit(copy_context().run, call).result()


def in_worker() -> bool:
    """Whether `parallel` runs this code, so that the other cores are busy already."""
    return current_thread().name.startswith("naze_")


def parallel[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task], threads: int, ahead: int | None = None
) -> Iterator[Result]:
    """``map`` over threads, in order, holding only a few results at a time, or so many ``ahead`` of a slow task.

    The caller only waits, so it answers Ctrl-C at once; tasks not yet begun are then dropped.
    """
    pool = ThreadPoolExecutor(allowed(threads), thread_name_prefix="naze")
    pending: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            pending.append(pool.submit(function, task))
            if len(pending) > (ahead or 2 * threads):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
