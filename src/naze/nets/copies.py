"""Several classes of one input, which share the passes through the network."""

from dataclasses import replace
from functools import cached_property
from hashlib import sha256

import numpy as np
import torch
from torch import Tensor

from naze.models.target import Target
from naze.models.torch.scores import Reading
from naze.models.torch.state import to_numpy
from naze.nets.batches import Batch
from naze.nets.runner import MANY_PASSES, Rules, Runner, Session
from naze.runtime.arrays import Array


class CopiesRunner(Runner):
    """All ``n`` inputs of the call are one. ``known`` holds every target's output for the changed copies seen."""

    def __init__(self, session: Session, batch: Batch, n: int, known: dict[bytes, Array]) -> None:
        self._n, self._known = n, known
        self._stands_for = 0
        super().__init__(session, batch)

    def distinct(self, part: slice) -> Tensor:
        return self.x[:1]

    def own_output(self, part: slice, rules: Rules = None, x: Tensor | None = None) -> Tensor:
        if x is None and rules is None and not torch.is_grad_enabled():
            x = self.x[:1]
        self._stands_for = len(self.x[part]) if x is not None and len(x) == 1 else 0
        try:
            return super().own_output(part, rules, x)
        finally:
            self._stands_for = 0

    def _pass(self, x: Tensor, rows: Tensor, rules: Rules) -> tuple[Tensor, Reading]:
        if not self._stands_for:
            return super()._pass(x, rows, rules)
        scores, reading = super()._pass(x, rows[:1], rules)
        returned = reading.returned.reshape(1, -1).expand(self._stands_for, -1)
        return scores.expand(self._stands_for, -1), replace(reading, returned=returned)

    def back_of_each(self, y: Tensor, tensor: Tensor) -> Tensor:
        return torch.cat([self.back(one, [tensor], keep=True)[0] for one in y])

    @cached_property
    def _every_target(self) -> Target:
        return self.session.choose(self.own[:1].repeat(self._n, 0), np.arange(self._n))

    def variants(self, i: int, inputs: Array) -> Array:
        keys = [sha256(each.tobytes()).digest() for each in inputs]
        new = [j for j, key in enumerate(keys) if key not in self._known]
        with self.hurrying(MANY_PASSES), torch.no_grad():
            for part in self.parts(len(new)) if new else ():
                x = torch.as_tensor(inputs[new[part]]).to(self.x)
                outputs = to_numpy(self._every_target.of(self.scores(x, self.rows[i].expand(len(x)))))
                self._known.update(zip((keys[j] for j in new[part]), outputs, strict=True))
        every = np.array([self._known[key] for key in keys])
        assert self._every_target.pick is not None
        return every[:, self._every_target.pick[self.batch.first + i]]
