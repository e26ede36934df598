"""How a method runs, as against what it computes."""

from dataclasses import dataclass
from functools import cached_property

from naze.runtime.seeds import seed_from
from naze.runtime.threads import thread_count
from naze.runtime.validation import check_count, check_flags


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    batch_size: int | None = None
    n_jobs: int | None = None
    progress: bool | None = None
    random_state: int | None = 0

    def __post_init__(self) -> None:
        check_count("batch_size", self.batch_size)
        check_count("random_state", self.random_state, least=0)
        thread_count(self.n_jobs)
        if self.progress is not None:
            check_flags(progress=self.progress)

    @cached_property
    def seed(self) -> int:
        return seed_from(self.random_state)
