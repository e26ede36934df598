"""Occlusion: the fall in the output when one feature at a time is absent."""

from typing import Any, Literal

import numpy as np

from naze.data.column import Column
from naze.data.groups import Groups
from naze.data.table import Table
from naze.masking.base import MaskOptions
from naze.masking.items import ItemMasker
from naze.methods.masking import explain_masked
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
    groups: Groups | Literal["sentences", "regions", "steps", "features"] | None = None,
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
    """The output less the output without each column, segment or word.

    Args:
        model: A fitted model, a Pipeline, a network, or a function. A function gets rows in your container, photos as
            an (n, height, width, 3) array, and texts as a list.
        data: Rows of a table (an array, a pandas, polars or Arrow frame, a sparse matrix, or one row as a Series or
            dict), photos, image tensors, or strings.
        background: For a table, the rows whose values an absent column takes in turn.
        target: A class label, or an output's index or name; one for each input; or a function of the outputs. By
            default a table gets the positive class of two and otherwise every output, and an image or a text its
            predicted class.
        scale: ``"raw"``, the score before the model's last link; ``"probability"``; or ``"prediction"``, a regressor's
            output after its link.
        groups: Names for sets of columns that are removed together; or ``"sentences"`` of a text, or ``"regions"`` of
            an image; or ``"steps"`` or ``"features"`` of (rows, steps, features) with a background.
        n_samples: For a table, the model rows for each row. By default a column with over 256 distinct values takes a
            sample of that many, with a standard error.
        segments: How an image is cut: ``"slic"``, ``"quickshift"``, ``"felzenszwalb"``, ``"grid"`` (the default), a
            label for each pixel, or a function that gives such labels.
        n_segments: About how many, for SLIC and the grid; 50 by default.
        fill: What an absent segment shows: a colour, its own ``"mean"``, the whole image's ``"average"``, ``"blur"``
            or a number. The default is grey for a colour photo, the average for one of one channel, and zeros for a
            tensor. For text, a string that replaces an absent word; by default it is removed.
        bag: Treat all copies of a word as one feature.
        preprocess: For a network's photos: a function from a PIL image to its input, or torchvision's weights. A timm
            or Hugging Face model brings its own.
        tokenizer: A network's Hugging Face tokenizer; or your own way to find the words: a function from a text to them
            or to their (start, end) pairs.
        batch_size: The most inputs in one call of the model. By default, as many as fit a fixed amount of memory.
        random_state: The seed of any sampling. None draws a new one.
        n_jobs: Threads; by default all cores.
        progress: Whether to show a bar. By default it appears on a terminal or in a notebook, after two seconds.

    Returns:
        Values of shape (n, p) or (n, p, k) for a table, (n, height, width) for photos, and (n, words) for texts. They
        add up to nothing. Texts of unequal length give an object array of (n,), with one array for each.

    Examples:
        >>> naze.occlusion(lambda texts: [text.count("good") for text in texts], "a good film").values
        array([[0., 1., 0.]])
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
    return explain_masked(problem, masking, "occlusion", _of_item)


def _of_item(masker: ItemMasker, predicted: Predicted) -> Explained:
    n = masker.n_players
    all_but_one = np.lib.stride_tricks.sliding_window_view(np.arange(2 * n - 1) != n - 1, n)[::-1]  # a view, not n × n
    falls = predicted.value - masker.outputs(all_but_one)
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
