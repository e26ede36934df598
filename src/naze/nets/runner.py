"""The one way in which methods call a network: scores and gradients in bounded batches, with no trace left."""

import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from naze.models.torch.adapter import evaluating, probabilities, scores_and_link
from naze.models.torch.network import Targets
from naze.nets.batches import Subjects, to_numpy
from naze.nets.trace import Survey, survey
from naze.runtime.batching import batches
from naze.runtime.errors import ModelError, UnsupportedModelError, blaming
from naze.runtime.threads import thread_count

PASS_BYTES = {"cpu": 300 << 20, "other": 1 << 30}
"""What the tensors of one pass may add up to. On a CPU, larger batches are slower: they leave the cache."""


@contextmanager
def borrowed(module: Any, n_jobs: int | None = None) -> Iterator[None]:
    """The module in evaluation mode, with gradients for its inputs but none for its parameters."""
    learning = [parameter for parameter in module.parameters() if parameter.requires_grad]
    with ExitStack() as stack:
        for context in (torch.inference_mode(False), torch.enable_grad(), evaluating(module)):
            stack.enter_context(context)
        for parameter in learning:
            stack.callback(parameter.requires_grad_, True)
            parameter.requires_grad_(False)
        if n_jobs is not None:
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(thread_count(n_jobs))
        if any(isinstance(part, torch.nn.RNNBase) for part in module.modules()):  # cuDNN's has no gradient in eval
            stack.callback(setattr, torch.backends.cudnn, "enabled", torch.backends.cudnn.enabled)
            torch.backends.cudnn.enabled = False
        yield


class Probe:
    """A `borrowed` module and some inputs. The first pass over the inputs themselves settles each one's target."""

    def __init__(
        self,
        module: Any,
        subjects: Subjects,
        targets: Targets,
        scale: str,
        batch_size: int | None,
        shared: dict[str, Any],
    ) -> None:
        self.module, self.subjects, self.x, self.targets, self.scale = module, subjects, subjects.x, targets, scale
        self.batch_size, self._shared = batch_size, shared
        self._fast: Any = None
        self.link: str | None = None
        self.rows = torch.arange(len(subjects), device=self.x.device)
        self.positions = torch.full_like(self.rows, -1)
        self.prediction, self.probability = np.full((2, len(subjects)), np.nan)
        self.n_outputs = 0

    @cached_property
    def survey(self) -> Survey:
        return survey(
            self.module, self.x, lambda x: self.subjects.run(partial(scores_and_link, self.module), x, self.rows[:1])
        )

    def parts(self, n: int, weight: int = 1) -> list[slice]:
        """``range(n)`` in batches that fit the memory, for a method that holds ``weight`` passes at once."""
        if self.batch_size or n == 1:
            return batches(n, self.batch_size or 1)
        room = PASS_BYTES.get(self.x.device.type, PASS_BYTES["other"])
        return batches(n, min(room // (weight * self.survey.bytes), 8192))

    def scores(self, x: Tensor, rows: Tensor, rules: AbstractContextManager[Any] | None = None) -> Tensor:
        """(m, k) on the scale asked for. ``rows`` says which input each entry of ``x`` stands in for."""
        raw = self._raw(x, rows, rules)
        with rules or nullcontext():
            return self.scaled(raw)

    def _raw(self, x: Tensor, rows: Tensor, rules: AbstractContextManager[Any] | None) -> Tensor:
        module = self.module if self._fast is None else self._fast
        turned = x.ndim == 4 and (len(x) > 3 or self._fast is not None) and self.survey.channels_last
        x = x.clone(
            memory_format=torch.channels_last if turned else torch.contiguous_format
        )  # a first layer may be in place
        with blaming(self.module), rules or nullcontext():
            given, self.link = self.subjects.run(partial(scores_and_link, module), x, rows)
        raw: Tensor = given[None] if len(x) == 1 and given.shape[:1] != (1,) else given
        if len(raw) != len(x) or not raw.is_floating_point():
            raise ModelError(
                f"The network returned {raw.dtype} of shape {tuple(raw.shape)} for {len(x)} inputs. "
                "It must give scores for each."
            )
        if raw.squeeze().ndim > 1 + (len(x) > 1) and self.targets.function is None:
            raise ModelError(
                f"The network returned shape {tuple(raw.shape)}. "
                "Pass target=, a function that picks one number for each input."
            )
        if not raw.isfinite().all():
            raise ModelError("The network returned NaN or infinity. Check the input's scaling and the baseline.")
        return raw if self.targets.function else raw.reshape(len(x), -1)

    def scaled(self, raw: Tensor) -> Tensor:
        if self.scale == "raw":
            return raw
        return raw.sigmoid() if self.link == "sigmoid" or raw.shape[1] == 1 else raw.softmax(1)

    def chosen(self, scores: Tensor, rows: Tensor) -> Tensor:
        """(m,): the output explained."""
        if self.targets.function is None:
            return scores.gather(1, self.positions[rows, None])[:, 0]
        with blaming(self.targets.function):
            return self.targets.function(scores).reshape(len(rows))  # type: ignore[no-any-return]

    def output(
        self, x: Tensor, rows: Tensor, rules: AbstractContextManager[Any] | None = None, own: bool = False
    ) -> Tensor:
        """``own`` says that ``x`` is those inputs themselves."""
        raw = self._raw(x, rows, rules)
        if own and self.targets.function is None:
            found, self.n_outputs = to_numpy(raw), raw.shape[1]
            positions = [
                self.targets.position(self.subjects.first + i, each)
                for i, each in zip(rows.tolist(), found, strict=True)
            ]
            self.positions = self.positions.index_put((rows,), torch.tensor(positions, device=rows.device))
            if raw.shape[1] > 1 or self.link:
                self.probability[rows.tolist()] = probabilities(found, self.link)[np.arange(len(found)), positions]
        with rules or nullcontext():
            y = self.chosen(self.scaled(raw), rows)
        if own:
            self.prediction[rows.tolist()] = to_numpy(y)
        return y

    def predict(self) -> None:
        with torch.no_grad():
            for part in self.parts(len(self.x)):
                self.output(self.x[part], self.rows[part], own=True)

    def outputs(self, x: Tensor, rows: Tensor) -> Tensor:
        with torch.no_grad():
            return torch.cat([self.output(x[part], rows[part]) for part in self.parts(len(x))])

    def gradient(
        self, x: Tensor, rows: Tensor, rules: AbstractContextManager[Any] | None = None, own: bool = False
    ) -> Tensor:
        x = x.detach().requires_grad_()
        return self.back(self.output(x, rows, rules, own), [x])[0]

    def back(self, y: Tensor, tensors: list[Tensor], keep: bool = False) -> list[Tensor]:
        if not y.requires_grad:
            raise UnsupportedModelError(
                "No gradient reaches the network's output: it detaches its input, or runs under no_grad. "
                "naze.shap, naze.lime and naze.occlusion need none."
            )
        with blaming(self.module):
            return list(torch.autograd.grad(y.sum(), tensors, retain_graph=keep, materialize_grads=True))

    @contextmanager
    def hurrying(self, passes: int) -> Iterator[None]:
        """For many passes with no rule or hook, use a copy with its batch norms folded, if it gives the same scores."""
        if "fast" not in self._shared and passes >= 16 and self.x.ndim == 4:
            self._shared["fast"] = self._folded()
        self._fast = self._shared.get("fast")
        try:
            yield
        finally:
            self._fast = None

    def _folded(self) -> Any:
        from torch.fx.experimental.optimization import fuse

        parts = list(self.module.modules())
        if (
            not any(isinstance(part, torch.nn.BatchNorm2d) for part in parts)
            or any(part._forward_hooks or part._forward_pre_hooks or part._backward_hooks for part in parts)
            or sum(parameter.numel() for parameter in self.module.parameters()) > 100_000_000
            or not self.survey.channels_last
        ):
            return None
        with suppress(Exception), warnings.catch_warnings(action="ignore"), torch.no_grad():  # not all can be traced
            x, rows = self.x[:1], self.rows[:1]
            expected = self._raw(x, rows, None)
            self._fast = fuse(self.module).requires_grad_(False).to(memory_format=torch.channels_last)
            if (self._raw(x, rows, None) - expected).abs().max() <= 1e-4 * expected.abs().max():
                return self._fast
        return None
