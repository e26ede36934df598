"""SHAP for images and texts, against the one reference in which every segment or word is absent."""

from functools import partial

import numpy as np

from naze.inputs.tensors import first_of
from naze.masking.base import MaskOptions
from naze.masking.items import ItemMasker
from naze.methods.masking import explain_masked
from naze.methods.shap.convergence import warn_if_rough
from naze.methods.shap.engine import ShapOptions
from naze.problem import Problem
from naze.results.attribution import Attribution
from naze.results.explained import Explained, Predicted
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.runtime.seeds import generator_for
from naze.runtime.validation import check_choice, refuse
from naze.solvers import exact, plan
from naze.solvers.driver import drive
from naze.solvers.games import TOLERANCE, Games


def masked_shap(problem: Problem, options: ShapOptions, masking: MaskOptions) -> Attribution:
    refuse("images or text", absent=options.absent, dependence=options.dependence)
    check_choice("method", options.method, ("auto", "exact", "kernel", "deep"))
    if options.owen and not options.groups:
        raise ArgumentError("owen=True splits each group's credit. Pass groups='sentences' or groups='regions'.")
    notes = {"owen": True} if options.owen else {}
    method = "exact" if options.method == "exact" else "kernel"
    result = explain_masked(problem, masking, method, partial(_explain, options, problem.run.seed), **notes)
    if options.n_samples is None:
        warn_if_rough(first_of(result).diagnostics)
    return result


def _explain(options: ShapOptions, seed: int, masker: ItemMasker, predicted: Predicted) -> Explained:
    unions = masker.unions(options.groups) if options.owen else None
    masker.expected_rows = budget = _budget(options, masker, unions)
    empty = masker.outputs(np.zeros((1, masker.n_players), bool))
    games = Games(masker.n_players, empty[None], np.array([predicted.value]), partial(masker.active, 0), False, unions)
    may_stop_early = options.n_samples is None and options.method != "exact"
    play = plan.estimate(games, budget, may_stop_early, generator_for(seed, masker.content), seed)
    ((_, estimate),) = drive([(0, play)], masker.payoffs, 1)
    explained = masker.describe(estimate.values[:, 0], estimate.std_error[:, 0]).of(predicted)
    explained.base_values = empty[0]
    shortfall = estimate.shortfall(games)
    explained.notes |= {
        "model_rows": estimate.rows,
        "converged": shortfall <= 1,
        "error": shortfall * TOLERANCE,
        "enumerated": estimate.enumerated,
        "row_limit": budget,
    }
    return explained


def _budget(options: ShapOptions, masker: ItemMasker, unions: Array | None) -> int:
    """The model calls for one input."""
    p = masker.n_players
    if options.method != "exact":
        least = 4 * p if unions is None else plan.least_budget(p, False)
        return options.n_samples or max(masker.default_samples, least)
    cost = exact.cost(np.array([p]), unions)
    exact.check_cost(cost, f"{p} features", "Use method='kernel', or fewer segments.")
    if options.n_samples is not None and options.n_samples < cost:
        raise ArgumentError(f"Exact values of {p} features need {cost:,.0f} model calls. Leave out n_samples.")
    return int(cost)
