"""What the methods that hide parts of images and texts share: a masker for each input, connected to the model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from naze.data.table import Items
from naze.inputs.base import ItemInputs
from naze.masking.base import MaskOptions
from naze.masking.items import ItemMasker
from naze.methods.networks import predictions, runners_of
from naze.models import witness
from naze.models.outputs import Outputs
from naze.problem import Problem
from naze.results.attribution import Attribution
from naze.results.explained import Explained, Predicted
from naze.results.methods import method_info
from naze.runtime.arrays import Array
from naze.runtime.validation import refuse

type Maskers = Iterator[tuple[ItemMasker, Predicted]]


def explain_masked(
    problem: Problem,
    options: MaskOptions,
    method: str,
    explain: Callable[[ItemMasker, Predicted], Explained],
    **notes: Any,
) -> Attribution:
    """The attribution of all images or texts, from what ``explain`` finds for each."""
    label = method_info(method).label
    found = each_masked(problem, options, label, lambda masker, predicted: (explain(masker, predicted), masker.absent))
    explained = Explained.together([each for each, _ in found])
    explained.notes |= notes
    return problem.result(method, explained, absent=" or ".join(sorted({absent for _, absent in found})))


def each_masked[Found](
    problem: Problem, options: MaskOptions, label: str, explain: Callable[[ItemMasker, Predicted], Found]
) -> list[Found]:
    problem.inputs.refuse_masking(options)
    subject = "masked images or text, where fill= says what is absent (Deep SHAP takes one)"
    refuse(subject, background=problem.has_background)
    found: list[Found] = []
    with _maskers(problem, options) as maskers, problem.progress(len(problem.inputs), label) as progress:
        for masker, predicted in maskers:
            if problem.groups is not None:
                masker.merge(masker.unions(problem.groups))
            masker.advance = progress.advance
            found.append(explain(masker, predicted))
            progress.reach(len(found))
    return found


def own_outputs(problem: Problem) -> Array:
    """(inputs, k): all that the model gives for the images or texts themselves."""
    inputs = problem.inputs
    assert isinstance(inputs, ItemInputs)
    if problem.is_network:
        return np.array(predictions(problem, lambda runner: runner.own))
    return np.concatenate([_plain_call(problem, i) for i in range(len(inputs))])


def plain_outputs(problem: Problem) -> Outputs:
    """What a model of images or texts gives, if it is no network. It may have to be called to tell."""
    return problem.model.outputs(problem.model.n_outputs or _plain_call(problem, 0).shape[1])


def _plain_call(problem: Problem, i: int) -> Array:
    assert isinstance(problem.inputs, ItemInputs)
    masker = problem.inputs.masker(i, MaskOptions(default_segments="grid"))
    return problem.model(Items(masker(np.ones((1, masker.n_players), bool))))


@contextmanager
def _maskers(problem: Problem, options: MaskOptions) -> Iterator[Maskers]:
    inputs = problem.inputs
    assert isinstance(inputs, ItemInputs)
    if not problem.is_network:
        yield (_plain_masker(problem, inputs, i, options) for i in range(len(inputs)))
        return

    def of_each_input() -> Maskers:
        for runner in runners:
            runner.predict()
            for i, predicted in enumerate(runner.predicted()):
                yield inputs.network_masker(runner, i, options), predicted

    with runners_of(problem, is_masked=True) as runners:
        yield of_each_input()


def _plain_masker(problem: Problem, inputs: ItemInputs, i: int, options: MaskOptions) -> tuple[ItemMasker, Predicted]:
    model, masker = problem.model, inputs.masker(i, options)
    everyone = np.ones((1, masker.n_players), bool)
    own = model(Items(masker(everyone)))
    if i == 0:
        witness.confirm_items(model, inputs.first_as_given, own)
    target = problem.target_of(own, np.array([i]), masker(everyone))
    (predicted,) = target.predicted(target.of(own)[:, 0], model.outputs(own.shape[1]).chances(own))
    size = problem.run.batch_size or inputs.batch_rows(masker)
    return masker.connect(lambda batch: target.of(model(Items(batch)))[:, 0], size), predicted
