"""Random draws that depend on an input's content, never on its position or its container."""

import secrets
from hashlib import blake2b
from numbers import Real
from typing import Any

import numpy as np

from naze.runtime.validation import check_count


def seed_from(random_state: int | None) -> int:
    """A user's ``random_state`` as a seed. None draws a new one, without touching any global generator."""
    check_count("random_state", random_state, least=0)
    return secrets.randbits(31) if random_state is None else int(random_state)


def generator_for(random_state: int, content: Any) -> np.random.Generator:
    """``content`` is a row of cells, a string or any numeric array."""
    if not isinstance(content, str):
        if content.dtype == object:
            content = [float(cell) if isinstance(cell, Real | np.bool_) else _word(cell) for cell in content]
        with np.errstate(over="ignore"):
            content = np.nan_to_num(np.array(content, np.float32), nan=-1.5) + np.float32(0)
    data = content.encode(errors="replace") if isinstance(content, str) else np.ascontiguousarray(content).tobytes()
    return np.random.default_rng([random_state, _digest(data, 8)])


def _digest(data: bytes, size: int) -> int:
    return int.from_bytes(blake2b(data, digest_size=size).digest())


def _word(cell: Any) -> float:
    return _digest(str(cell).encode(errors="replace"), 3)
