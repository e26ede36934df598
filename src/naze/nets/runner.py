"""The one way in which methods call a network: scores and gradients in bounded batches."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from naze.models import huggingface
from naze.models.bridge import is_bridge
from naze.models.model import Model
from naze.models.target import Target
from naze.models.torch.adapter import TorchAdapter
from naze.models.torch.scores import Reading, read
from naze.models.torch.state import to_numpy
from naze.models.torch.witness import NetworkWitness
from naze.nets.batches import Batch
from naze.nets.trace import Trace, Weighing, trace
from naze.results.explained import Predicted
from naze.runtime.arrays import Array
from naze.runtime.batching import batches
from naze.runtime.errors import ModelError, ModelFailedError, UnsupportedModelError, blaming

type Rules = AbstractContextManager[Any] | None
PASS_BYTES = {"cpu": 300 << 20, "other": 1 << 30}
"""What the tensors of one pass may add up to. On a CPU, larger batches are slower: they leave the cache."""
MANY_PASSES = 16
MOST_FOLDED_PARAMETERS = 100_000_000


@dataclass
class Session:
    """What the batches of one call share.

    Attributes:
        choose: The target of some inputs, from the model's own outputs for them and their positions.
        selects: Whether that picks among flat outputs; any other target takes them in their own shape.
    """

    model: Model
    adapter: TorchAdapter
    choose: Callable[[Array, Array], Target]
    selects: bool
    witness: NetworkWitness | None = None
    folded: Any = None
    tried_folding: bool = False


class Runner:
    """A borrowed module and a batch. The first pass over the inputs themselves settles each one's target."""

    is_local = False  # whether its output belongs to one place of an image, as an object or a region does
    is_aimed = False  # whether it reads something other than the network's scores

    def __init__(self, session: Session, batch: Batch) -> None:
        self.session, self.batch = session, batch
        self.module = session.adapter.estimator
        self.batch_size = 1 if huggingface.takes_one_text(self.module) else session.model.batch_size
        self.x = batch.x
        self.rows = torch.arange(len(batch), device=self.x.device)
        self.prediction = np.full(len(batch), np.nan)
        self.output_shape: tuple[int, ...] = ()
        self._own: dict[int, Array] = {}
        self._folded: Any = None
        self._row_bytes = batch.row_bytes
        self._first = self._confirmed_beside_another() if batch.first == 0 else None

    @cached_property
    def trace(self) -> Trace:
        return trace(self.module, self.x, self.first_returns, self.batch.held, self._reader)

    @property
    def _reader(self) -> Any:
        """What decides how the module is called and read."""
        return self.session.adapter.network.output

    def first_returns(self, x: Tensor) -> Tensor:
        """What the module returns for a stand-in for the first input."""
        return self._read(self.module, x, self.rows[:1]).returned

    @cached_property
    def own(self) -> Array:
        """(n, k): the model's outputs for the inputs themselves, once they have all been through it."""
        return np.array([self._own[i] for i in range(len(self.batch))])

    @cached_property
    def target(self) -> Target:
        return self.session.choose(self.own, self.batch.members)

    def predicted(self) -> list[Predicted]:
        outputs = self.session.model.outputs(self.own.shape[1])
        return self.target.predicted(self.prediction, outputs.chances(self.own))

    def parts(self, n: int, weight: int = 1) -> list[slice]:
        """``range(n)`` in batches that fit the memory, for a method that holds ``weight`` passes at once."""
        if self.batch_size or n == 1:
            return batches(n, self.batch_size or 1)
        room = PASS_BYTES.get(self.x.device.type, PASS_BYTES["other"])
        return batches(n, min(room // (weight * (self._row_bytes or self.trace.bytes)), 8192))

    @contextmanager
    def _weighing(self, x: Tensor) -> Iterator[None]:
        """A pass that is made anyway shows what a row takes. A text's `trace` would cost one more for each length."""
        if not self.batch.has_tokens:
            yield
            return
        with Weighing(self.module, x) as weighing:
            yield
        self._row_bytes = weighing.row_bytes

    def _read(self, module: Any, x: Tensor, rows: Tensor) -> Reading:
        return self.batch.run(partial(read, self.session.adapter.network, module), x, rows)

    def _pass(self, x: Tensor, rows: Tensor, rules: Rules) -> tuple[Tensor, Reading]:
        if rules is not None and is_bridge(self.module):
            self.module.refuse_rules()
        turned = x.ndim == 4 and (len(x) > 3 or self._folded is not None) and self.trace.channels_last
        layout = torch.channels_last if turned else torch.contiguous_format
        x = x.clone(memory_format=layout)  # a first layer may work in place
        with rules or nullcontext(), blaming(self.module):
            reading = self._read(self.module if self._folded is None else self._folded, x, rows)
        return self._checked(self._scores_in(reading, len(x), rules)), reading

    def _scores_in(self, reading: Reading, n: int, rules: Rules) -> Tensor:
        meaning = self.session.adapter.meaning_of(reading, n)
        with rules or nullcontext():
            return meaning.scores(reading, n, self.session.model.is_raw)

    def _checked(self, scores: Tensor) -> Tensor:
        if not scores.detach().isfinite().all():
            raise ModelError("The network returned NaN or infinity. Check the input's scaling and the baseline.")
        if not self.session.selects:
            return scores
        if sum(size > 1 for size in scores.shape[1:]) > 1:
            raise ModelError(
                f"The network returned shape {tuple(scores.shape)}. "
                "Pass target=: naze.targets.Region() for a segmenter, "
                "or a function that picks one number for each input."
            )
        return scores.reshape(len(scores), -1)

    def scores(self, x: Tensor, rows: Tensor, rules: Rules = None) -> Tensor:
        """All outputs, on the scale asked for. ``rows`` says which input each entry of ``x`` stands in for."""
        return self._pass(x, rows, rules)[0]

    def output(self, x: Tensor, rows: Tensor, rules: Rules = None) -> Tensor:
        """(m,): the output explained, once the targets are settled."""
        scores = self.scores(x, rows, rules)
        with rules or nullcontext():
            picked: Tensor = self.target.each(scores, rows.cpu().numpy())
        return picked

    def own_output(self, part: slice, rules: Rules = None, x: Tensor | None = None) -> Tensor:
        """`output` for some of the inputs themselves, or for a copy ``x`` of them that takes gradients."""
        return self._settled(part, *self._pass(self.x[part] if x is None else x, self.rows[part], rules), rules)

    def _settled(self, part: slice, scores: Tensor, reading: Reading, rules: Rules) -> Tensor:
        session, inputs = self.session, self.batch.members[part]
        if session.witness is not None and inputs[0] == 0:
            session.witness.confirm(reading.returned.reshape(len(inputs), -1)[:1])
            session.witness.remember()
        own = to_numpy(scores).astype(float) if session.selects else np.zeros((len(inputs), 1))
        self._own |= dict(zip(range(len(self.batch))[part], own, strict=True))
        self.output_shape = tuple(scores.shape[1:])
        target = session.choose(own, inputs)
        with rules or nullcontext():
            picked: Tensor = target.each(scores, np.arange(len(inputs)))
        self.prediction[part] = to_numpy(picked)
        return picked

    def _confirmed_beside_another(self) -> Reading | None:
        """The first input must get its own output beside a quite different one too, as it will in later batches."""
        witness = self.session.witness
        if witness is None or not witness.has_answer or self.batch_size == 1 or not self.x.is_floating_point():
            return None
        pair = torch.cat([self.x[:1], 3 * self.x[:1] + 1])
        with suppress(ModelFailedError), torch.no_grad():  # the real passes will say what fails
            with blaming(self.module), self._weighing(pair):
                reading = self._read(self.module, pair, self.rows[0].expand(2))
            if reading.returned.shape[:1] == (2,):
                if not huggingface.is_pipeline(self.session.adapter.given):
                    witness.confirm(reading.returned[:1])
                return reading.of_first()
        return None

    def predict(self) -> None:
        with torch.no_grad():
            if len(self.x) > 1:
                for part in self.parts(len(self.x)):
                    self.own_output(part)
            elif self._first is not None:
                self._settled(slice(1), self._checked(self._scores_in(self._first, 1, None)), self._first, None)
            else:
                with self._weighing(self.x):
                    self.own_output(slice(1))

    def outputs(self, x: Tensor, rows: Tensor) -> Tensor:
        with torch.no_grad():
            return torch.cat([self.output(x[part], rows[part]) for part in self.parts(len(x))])

    def variants(self, i: int, inputs: Array) -> Array:
        """The output explained for many changed copies of input i."""
        with self.hurrying(MANY_PASSES):
            return to_numpy(self.outputs(torch.as_tensor(inputs).to(self.x), self.rows[i].expand(len(inputs))))

    def gradient(self, x: Tensor, rows: Tensor, rules: Rules = None) -> Tensor:
        x = x.detach().requires_grad_()
        return self.back(self.output(x, rows, rules), [x])[0]

    def own_gradient(self, part: slice, rules: Rules = None) -> Tensor:
        x = self.distinct(part).detach().requires_grad_()
        return self.back_of_each(self.own_output(part, rules, x), x)

    def distinct(self, part: slice) -> Tensor:
        """What must go through the network for some of the inputs."""
        return self.x[part]

    def back_of_each(self, y: Tensor, tensor: Tensor) -> Tensor:
        """Each input's gradient at a tensor of the pass of the `distinct` ones."""
        return self.back(y, [tensor])[0]

    @property
    def gives_map(self) -> bool:
        """Whether the network has an output for each position, as a segmenter has."""
        output, grid = self.trace.output, self.batch.grid
        return len(output) == len(grid) + 1 or output == grid

    def back(self, y: Tensor, tensors: list[Tensor], keep: bool = False) -> list[Tensor]:
        """The gradient at each of some tensors; zero at one that the output does not use."""
        gradients: tuple[Tensor | None, ...] = ()
        if y.requires_grad:
            with blaming(
                self.module, "Its steps must have gradients; naze.shap, naze.lime and naze.occlusion need none"
            ):
                gradients = torch.autograd.grad(y.sum(), tensors, allow_unused=True, retain_graph=keep)
        if all(each is None for each in gradients):
            raise UnsupportedModelError(
                "No gradient reaches the network's output: it detaches its input, runs under no_grad, or is "
                "quantised. naze.shap, naze.lime and naze.occlusion need none."
            )
        return [torch.zeros_like(at) if each is None else each for each, at in zip(gradients, tensors, strict=True)]

    @contextmanager
    def hurrying(self, passes: int) -> Iterator[None]:
        """For many passes with no rule or hook, use a copy with its batch norms folded, if it gives the same scores."""
        session = self.session
        if not session.tried_folding and passes >= MANY_PASSES and self.x.ndim == 4:
            session.tried_folding = True
            session.folded = self._fold()
        self._folded = session.folded
        try:
            yield
        finally:
            self._folded = None

    def _fold(self) -> Any:
        from torch.fx.experimental.optimization import fuse

        parts = list(self.module.modules())
        if (
            not any(isinstance(part, torch.nn.BatchNorm2d) for part in parts)
            or any(part._forward_hooks or part._forward_pre_hooks or part._backward_hooks for part in parts)
            or sum(parameter.numel() for parameter in self.module.parameters()) > MOST_FOLDED_PARAMETERS
            or not self.trace.channels_last
        ):
            return None
        with suppress(Exception), warnings.catch_warnings(action="ignore"), torch.no_grad():  # not all can be traced
            x, rows = self.x[:1], self.rows[:1]
            expected = self.scores(x, rows)
            self._folded = fuse(self.module).requires_grad_(False).to(memory_format=torch.channels_last)
            if (self.scores(x, rows) - expected).abs().max() <= 1e-4 * expected.abs().max():
                return self._folded
        return None
