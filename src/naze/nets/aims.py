"""A `NetworkTarget` bound to one input, and the runner that explains it."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from naze.models.target import NetworkTarget, Target
from naze.models.torch.adapter import TorchAdapter
from naze.models.torch.scores import Reading
from naze.models.torch.state import to_numpy
from naze.models.witness import agree, mismatch, warn_unconfirmed
from naze.nets.batches import Batch
from naze.nets.runner import Rules, Runner, Session
from naze.results.explained import Predicted
from naze.runtime.errors import ModelFailedError, blaming

if TYPE_CHECKING:
    from naze.inputs.base import Inputs


@dataclass
class Scene:
    """The input at one ``position``, and the borrowed network.

    Attributes:
        is_masked: Whether the method hides parts of the input, and needs no gradient.
        is_raw: Whether the score is explained, and not the probability.
    """

    adapter: TorchAdapter
    inputs: "Inputs"
    position: int
    is_masked: bool
    is_raw: bool

    @cached_property
    def batch(self) -> Batch:
        return self.inputs.alone(self.adapter, self.position, self.is_masked)

    def ask(self) -> Any:
        """All that the user's own object returns for the first input."""
        return self.inputs.ask(self.adapter)

    def calling(self, function: Any) -> TorchAdapter:
        """The adapter with ``function`` in place of the user's object, to ask a pipeline's model or a method."""
        other = copy(self.adapter)
        other.given = function
        return other


class Aim:
    """One number of one input, read from all that the module returns for that input or for stand-ins of it.

    Attributes:
        target: The same with nothing left to choose, so that a check explains the same number of another model.
        label: For titles.
        notes: The input's diagnostics.
    """

    target: NetworkTarget
    label: str
    reads_map = False  # whether the module has an output for each position of an image

    def __init__(self, scene: Scene, batch: Batch | None = None) -> None:
        self.scene, self.batch = scene, batch or scene.batch
        self.notes: dict[str, Any] = {}

    def call(self, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        """The module on the arguments that the batch gives it."""
        return module(*args, **kwargs)

    def run(self, module: Any, x: Tensor, rows: Tensor) -> Any:
        return self.batch.run(partial(self.call, module), x, rows)

    def own_output(self) -> Any:
        """All that the module returns for the input itself, to choose from."""
        module, x = self.scene.adapter.estimator, self.batch.x
        with torch.no_grad(), blaming(module):
            return self.run(module, x.clone(), torch.zeros(1, dtype=torch.long, device=x.device))

    def score(self, output: Any) -> Tensor:
        """(m,), in the target's ``unit``."""
        raise NotImplementedError

    def probability(self, output: Any) -> Tensor:
        """(m,), if the target ``has_probability``."""
        raise NotImplementedError

    def reported(self, output: Any) -> Tensor:
        """What people are told: the probability if there is one."""
        return self.probability(output) if self.target.has_probability else self.score(output)

    def witnessed(self) -> float:
        """`reported`, by the user's own object on the input as it was given."""
        return float(self.reported(self.scene.ask()))


class _Only(Target):
    def of(self, own: Any) -> Any:
        return own


class AimedRunner(Runner):
    """Its network has one output, which is the aim's number."""

    is_aimed = True

    def __init__(self, session: Session, aim: Aim) -> None:
        self.aim, self.is_local = aim, aim.target.is_local
        self._reported = np.nan
        self._output: Any = None
        self._answer = self._ask(session.adapter) if aim.scene.position == 0 else None
        only = _Only(names=(aim.label,), unit=aim.target.unit, label=aim.label)
        super().__init__(replace(session, choose=lambda *_: only, selects=False, witness=None), aim.batch)

    def _ask(self, adapter: TorchAdapter) -> float | None:
        try:
            with torch.no_grad(), blaming(adapter.given):
                return self.aim.witnessed()
        except ModelFailedError as failure:
            warn_unconfirmed(adapter.given, failure)
            return None

    def _read(self, module: Any, x: Tensor, rows: Tensor) -> Reading:
        output = self.aim.run(module, x, rows)
        if self._output is not None:
            self._output.append(output)
        return Reading((self.aim.score if self.aim.scene.is_raw else self.aim.probability)(output)[:, None], None)

    @property
    def _reader(self) -> Any:
        return self.aim

    @property
    def gives_map(self) -> bool:
        return self.aim.reads_map

    def _scores_in(self, reading: Reading, n: int, rules: Rules) -> Tensor:
        return reading.returned

    def own_output(self, part: slice, rules: Rules = None, x: Tensor | None = None) -> Tensor:
        self._output = []
        picked = super().own_output(part, rules, x)
        output, self._output = self._output[-1], None
        self._own = {i: value[None] for i, value in enumerate(self.prediction)}
        with torch.no_grad():
            ours = to_numpy(self.aim.reported(output)).astype(float)
        self._reported, adapter = ours.item(), self.session.adapter
        if self._answer is not None and not agree(ours[None], np.array([[self._answer]]), adapter.tolerance):
            raise mismatch(adapter.given, np.array(self._answer))
        return picked

    def predicted(self) -> list[Predicted]:
        aim = self.aim
        chance = self._reported if aim.target.has_probability else np.nan
        return [Predicted(float(self.prediction[0]), aim.label, chance, aim.notes | {"bound": aim.target})]
