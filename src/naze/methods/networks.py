"""What the methods for a network's gradients and layers share: one algorithm, run over every batch of the inputs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from naze.data.containers import as_table
from naze.inputs.tensors import Tensors
from naze.models.target import is_bound, is_selection
from naze.models.torch.adapter import TorchAdapter
from naze.problem import Problem
from naze.results.attribution import Attribution
from naze.results.explained import Explained
from naze.results.methods import method_info
from naze.runtime.arrays import Array
from naze.runtime.errors import NoMapError
from naze.runtime.libraries import is_tensor

if TYPE_CHECKING:
    from naze.nets.runner import Runner
    from naze.nets.values import BatchValues

    Algorithm = Callable[[Runner, Callable[[float], None]], BatchValues]

NO_BASELINE = object()


@contextmanager
def runners_of(
    problem: Problem, is_masked: bool = False, is_quick: bool = False, may_mix: bool = False
) -> Iterator[Iterator[Runner]]:
    """The network on each batch of the inputs. After the block it is as it was.

    ``is_quick`` says that the caller makes about one pass for each input, and ``may_mix`` that it takes them in
    any order, and with padding.
    """
    from naze.models.torch.state import borrowed
    from naze.models.torch.witness import NetworkWitness
    from naze.nets.copies import CopiesRunner
    from naze.nets.runner import Runner, Session

    adapter, inputs = problem.model.adapter, problem.inputs
    assert isinstance(adapter, TorchAdapter)
    may_remember = is_quick and inputs.form is not None
    way = (inputs.form, len(inputs), problem.run.batch_size) if may_remember else None
    with borrowed(adapter.estimator, problem.run.n_jobs):
        if is_bound(problem.asked) and not problem.is_table:
            yield _aimed_runners(problem, adapter, is_masked)
            return
        if may_mix and len(inputs) > 1 and not inputs.are_copies and problem.run.batch_size != 1:
            each_batch = inputs.mixed_batches(adapter, is_masked)
        else:
            each_batch = (inputs.masked_batches if is_masked else inputs.batches)(adapter)
        witness = NetworkWitness(adapter, partial(inputs.ask, adapter), way)
        session = Session(problem.model, adapter, problem.target_of, is_selection(problem.asked), witness)
        if inputs.are_copies and session.selects:
            known: dict[bytes, Array] = {}
            yield (CopiesRunner(session, batch, len(inputs), known) for batch in each_batch)
        else:
            yield (Runner(session, batch) for batch in each_batch)


def _aimed_runners(problem: Problem, adapter: TorchAdapter, is_masked: bool) -> Iterator[Runner]:
    """One for each input, since each has a target of its own."""
    from naze.nets.aims import AimedRunner, Scene
    from naze.nets.runner import Session

    inputs, is_raw = problem.inputs, problem.unit != "probability"
    session = Session(problem.model, adapter, problem.target_of, selects=False)
    for i, target in enumerate(np.broadcast_to(problem.asked, len(inputs))):
        runner = AimedRunner(session, target.bind(Scene(adapter, inputs, i, is_masked, is_raw)))
        session = runner.session  # which keeps a faster copy of the network
        yield runner


def explain_network(
    problem: Problem, method: str, algorithm: Algorithm, baseline: Any = NO_BASELINE, may_mix: bool = False
) -> Attribution:
    """``algorithm`` takes a runner, and a function that counts the inputs done. ``baseline`` is only named here."""
    each: dict[int, Explained] = {}
    info = method_info(method)
    with (
        runners_of(problem, is_quick=not info.repeats, may_mix=may_mix) as runners,
        problem.progress(len(problem.inputs), method) as progress,
    ):
        for runner in runners:
            found = algorithm(runner, progress.advance)
            each.update(zip(runner.batch.members.tolist(), _each_input(runner, found, info.by_area), strict=True))
            progress.reach(len(each))
    explained = Explained.together([each[i] for i in range(len(each))])
    explained.notes |= {name: note for name, note in found.notes.items() if not isinstance(note, np.ndarray)}
    if problem.is_table:
        _as_a_table(problem, explained)
    return problem.result(method, explained, _name_of(runner.batch.default_baseline if baseline is None else baseline))


def predictions[Found](problem: Problem, read: Callable[[Runner], Iterable[Found]]) -> list[Found]:
    """What ``read`` tells of each input, once the network has made its prediction."""
    each: dict[int, Found] = {}
    with runners_of(problem, is_masked=True, may_mix=True) as runners:
        for runner in runners:
            runner.predict()
            each.update(zip(runner.batch.members.tolist(), read(runner), strict=True))
    return [each[i] for i in range(len(each))]


def explain_maps(problem: Problem, method: str, algorithm: Algorithm) -> Attribution:
    """As `explain_network`. Of several inputs, each image or signal gets the map of its own branch."""
    inputs = problem.inputs
    if not isinstance(inputs, Tensors) or not (branches := inputs.branches()):
        return explain_network(problem, method, algorithm)
    found, refusals = {}, []
    for key, branch in branches.items():
        of_branch = copy(problem)
        of_branch.inputs = branch
        try:
            found[key] = explain_network(of_branch, method, algorithm)
        except NoMapError as error:
            refusals.append(error)
    if not found:
        raise refusals[0]
    several: Attribution = inputs.like_inputs(found)
    return several


def _each_input(runner: Runner, found: BatchValues, by_area: bool) -> Iterator[Explained]:
    from naze.models.torch.state import to_numpy

    values = to_numpy(found.values)
    errors = None if isinstance(found.errors, float) else to_numpy(found.errors)
    for i, predicted in enumerate(runner.predicted()):
        explained = runner.batch.describe(i, values[i], None if errors is None else errors[i], by_area).of(predicted)
        if isinstance(found.errors, float):
            explained.std_error = found.errors
        if found.base is not None:
            explained.base_values = float(found.base[i])
        explained.notes |= {name: note[i] for name, note in found.notes.items() if isinstance(note, np.ndarray)}
        yield explained


def _as_a_table(problem: Problem, explained: Explained) -> None:
    """The user's own cells; and one named output, where all rows have the same."""
    explained.data = problem.rows.players.data(problem.rows.table)
    labels = set(explained.target.tolist())
    if len(labels) == 1 and np.ndim(problem.asked) == 0:
        explained.target = label = labels.pop()
        explained.output_names = (str(label),)


def _name_of(baseline: Any) -> str | None:
    if baseline is NO_BASELINE:
        return None
    return f"baseline {baseline}" if isinstance(baseline, str | int | float) else "baseline as given"


def references(problem: Problem, given: Any) -> Any:
    """A baseline or a background as a network takes it. A table's columns are matched by name."""
    if not problem.is_table or given is None or isinstance(given, str | int | float) or is_tensor(given):
        return given
    return problem.rows.align(as_table(given, "reference"), "reference").numbers()
