"""Occlusion: the fall in the output when one feature at a time is absent."""

from typing import Any, Literal

import numpy as np

from naze.data.column import Column
from naze.data.groups import Groups
from naze.data.table import Table
from naze.masking.base import MaskOptions
from naze.masking.items import ItemMasker
from naze.models.units import Scale
from naze.problem import Problem
from naze.results.attribution import Attribution
from naze.results.explained import Explained, Predicted
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.runtime.options import RunOptions
from naze.runtime.validation import check_count, refuse

DONORS = 256
"""Background values tried for each feature, where ``n_samples`` is left out."""
LEAST_DONORS = 16


def occlusion(
    model: Any,
    data: Any,
    *,
    background: Any = None,
    target: Any = None,
    scale: Scale = "raw",
    groups: Groups | Literal["sentences", "regions"] | None = None,
    n_samples: int | None = None,
    segments: Any = None,
    n_segments: int | None = None,
    fill: Any = None,
    bag: bool = False,
    preprocess: Any = None,
    tokenizer: Any = None,
    batch_size: int | None = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Attribution:
    """The output less the output without each column, segment or word. See `lime` for the arguments.

    An image is cut into a grid by default. An absent column takes every value of the background in turn; where
    those are more than 256, or than ``n_samples`` allows, a sample of them, with a standard error.
    """
    check_count("n_samples", n_samples)
    run = RunOptions(batch_size=batch_size, n_jobs=n_jobs, progress=progress, random_state=random_state)
    masking = MaskOptions(segments=segments, n_segments=n_segments, fill=fill, bag=bag, default_segments="grid")
    problem = Problem(
        model,
        data,
        target=target,
        scale=scale,
        background=background,
        groups=groups,
        preprocess=preprocess,
        tokenizer=tokenizer,
        run=run,
    )
    if problem.is_table:
        problem.inputs.refuse_masking(masking)
        return _of_table(problem, n_samples)
    refuse("images or text", n_samples=n_samples)
    return problem.masked_result("occlusion", problem.each_masked("Occlusion", masking, _of_item))


def _of_item(masker: ItemMasker, predicted: Predicted) -> Explained:
    falls = predicted.value - masker.outputs(~np.eye(masker.n_players, dtype=bool))
    explained = masker.describe(falls, np.zeros_like(falls)).of(predicted)
    explained.notes["model_rows"] = masker.model_rows
    return explained


def _of_table(problem: Problem, n_samples: int | None) -> Attribution:
    background, rows, target = problem.reference("Occlusion"), problem.rows, problem.target
    n, p = len(rows), len(rows.players)
    most_donors = n_samples // p if n_samples else DONORS
    rng = np.random.default_rng(problem.run.seed)
    mixer = problem.mixer().with_rows(rows.table)
    own_rows = len(background) + np.arange(n)
    values, errors = np.zeros((2, n, p, len(target)))
    spent = 0
    with problem.progress(n * p, "Occlusion") as progress:
        for player, members in enumerate(rows.players.members):
            donors, weights, left_out = _donors(background, members, most_donors, rng)
            if len(donors) < LEAST_DONORS and left_out:
                raise ArgumentError(f"n_samples is too few for {p} features. Allow {LEAST_DONORS * p:,}.")
            spent += len(donors)
            done = 0
            for outputs in mixer.sweep(np.array([player]), background.rows(donors), own_rows, target.of):
                part = slice(done, done + len(outputs))
                values[part, player] = problem.prediction[part] - weights @ outputs
                errors[part, player] = outputs.std(1) * np.sqrt(left_out / max(len(donors) - 1, 1))
                done = part.stop
                progress.advance(len(outputs))
    notes = {"background_rows": len(background), "model_rows": np.full(n, spent)}
    return problem.table_result(
        "occlusion", target.squeezed(values), std_error=target.squeezed(errors), absent="marginal", notes=notes
    )


def _donors(background: Table, members: list[int], most: int, rng: np.random.Generator) -> tuple[Array, Array, float]:
    """Background rows, their weights, and the share of the background that they leave out."""
    n = len(background)
    codes = np.stack([Column(background.column(j)).factors[0] for j in members], 1)
    _, first, counts = np.unique(codes if members[1:] else codes[:, 0], return_index=True, return_counts=True, axis=0)
    if len(first) <= most:
        return first, counts / n, 0.0
    return rng.choice(n, most, replace=False), np.ones(most) / most, 1 - most / n
