"""LIME for images and texts: neighbours keep some of the segments or words."""

import numpy as np

from naze.data.terms import Term
from naze.masking.base import MaskOptions
from naze.masking.image import ImageMasker
from naze.masking.items import ItemMasker
from naze.masking.lime_samples import kept_at_random
from naze.methods.lime.fitter import Fitter, Neighbours, check_width
from naze.methods.masking import each_masked, explain_masked
from naze.problem import Problem
from naze.results.attribution import Attribution
from naze.results.explained import Explained, Predicted
from naze.results.surrogate import Surrogate
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.runtime.seeds import generator_for

SHOWN_NEIGHBOURS = 6


def masked_lime(
    problem: Problem, fitter: Fitter, masking: MaskOptions, min_kept: int | None, n: int
) -> Attribution | list[Surrogate]:
    def draw(masker: ItemMasker) -> tuple[Neighbours, int, np.random.Generator]:
        p = masker.n_players
        least = _least_kept(p, min_kept)
        rng = generator_for(problem.run.seed, masker.content)
        masks, chances = kept_at_random(p, least, n, rng)
        samples, point = masks.T.astype(float), np.ones(p)
        weights = fitter.weights(samples, point) * (1 if chances is None else chances)
        return Neighbours(samples, point, masker.outputs(masks), weights, complete=chances is not None), least, rng

    def tree(masker: ItemMasker, predicted: Predicted) -> Surrogate:
        terms = [Term(text, "given", True) for text in masker.conditions()]
        return fitter.tree(draw(masker)[0], terms, predicted, problem.unit)

    def line(masker: ItemMasker, predicted: Predicted) -> Explained:
        near, least, rng = draw(masker)
        is_image = isinstance(masker, ImageMasker)
        fit = fitter.line(near, _unasked(near, least, rng) if is_image else None)
        explained = masker.describe(fit.values, fit.std_error).of(predicted)
        explained.base_values = fit.intercept
        explained.notes |= fit.quality | {"model_rows": masker.model_rows, "enumerated": near.complete}
        if is_image:
            shown = np.argsort(near.outputs)[np.linspace(0, len(near.outputs) - 1, SHOWN_NEIGHBOURS).astype(int)]
            explained.notes |= {"neighbours": near.samples.T[shown] > 0, "neighbour_outputs": near.outputs[shown]}
        return explained

    if fitter.surrogate == "tree":
        return each_masked(problem, masking, "LIME", tree)
    return explain_masked(problem, masking, "lime", line)


def _least_kept(p: int, min_kept: int | None) -> int:
    check_width(p, "Explain it in parts, or use naze.shap with groups=.")
    if min_kept is None:
        return p // 2 if p > 3 else 0
    if min_kept >= p:
        raise ArgumentError(f"min_kept={min_kept} leaves nothing to remove from {p} features. Lower it.")
    return min_kept


def _unasked(near: Neighbours, least: int, rng: np.random.Generator) -> Array | None:
    """Many more samples for the control variate, where the outputs may be probabilities and are enough to fit it."""
    p, n = near.samples.shape
    if near.complete or n < 10 * p or near.outputs.min() < 0 or near.outputs.max() > 1:
        return None
    masks, chances = kept_at_random(p, least, min(20 * n, max(n, 4_000_000 // p)), rng)
    if chances is not None:
        masks = masks[rng.choice(len(masks), 20 * n, p=chances / chances.sum())]
    return masks.T.astype(float)
