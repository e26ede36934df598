"""Occlusion: the fall in the output when one feature at a time is absent."""

from typing import Any

import numpy as np

from naze.data.column import Column
from naze.data.groups import Groups
from naze.methods.scenes import Scene, Stage, kind_of
from naze.methods.tables import Rows
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.runtime.progress import Progress
from naze.runtime.validation import check_count, refuse

DONORS = 256
"""Background values tried for each feature, where ``n_samples`` is left out."""


def occlusion(
    model: Any,
    data: Any,
    *,
    background: Any = None,
    target: Any = None,
    scale: str = "raw",
    groups: Groups | str | None = None,
    n_samples: int | None = None,
    segments: Any = None,
    n_segments: int | None = None,
    fill: Any = None,
    bag: bool = False,
    preprocess: Any = None,
    tokenizer: Any = None,
    batch_size: int | None = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Any:
    """The output less the output without each column, segment or word. See `lime` for the arguments.

    An image is cut into a grid by default. An absent column takes every value of the background in turn; where
    those are more than 256, or than ``n_samples`` allows, a sample of them, with a standard error.
    """
    kind, items = kind_of(model, data, background, preprocess, tokenizer)
    check_count("n_samples", n_samples)
    if kind == "table":
        refuse(
            "a table",
            segments=segments,
            n_segments=n_segments,
            fill=fill,
            bag=bag,
            preprocess=preprocess,
            tokenizer=tokenizer,
        )
        rows = Rows(model, data, scale, groups, batch_size, n_jobs, target).against(background, "Occlusion")  # type: ignore[arg-type]
        return _of_table(rows, n_samples, random_state, progress)
    refuse("images or text", background=background, n_samples=n_samples)
    stage = Stage(
        model,
        items,
        kind,
        target,
        scale,
        segments,
        n_segments,
        fill,
        bag,
        preprocess,
        tokenizer,
        batch_size,
        n_jobs,
        progress,
        "grid",
    )

    def find(scene: Scene) -> dict[str, Any]:
        scene.masker = masker = scene.masker.merged(scene.masker.unions(groups)) if groups else scene.masker
        falls = scene.fields["prediction"] - scene.payoffs(~np.eye(masker.n_players, dtype=bool))
        return {**scene.fields, **masker.describe(falls, 0 * falls), "base_values": np.nan, "model_rows": scene.rows}

    return stage.result("occlusion", stage.each("Occlusion", find))


def _donors(rows: Rows, members: list[int], most: int, rng: np.random.Generator) -> tuple[Array, Array, float]:
    """Background rows, their weights, and the share of the background that they leave out."""
    codes, n = np.stack([Column(rows.background.column(j)).factors[0] for j in members], 1), len(rows.background)
    _, first, counts = np.unique(
        codes if len(members) > 1 else codes[:, 0], return_index=True, return_counts=True, axis=0
    )
    if len(first) <= most:
        return first, counts / n, 0.0
    if most < 16:
        raise ArgumentError(f"n_samples is too few for {len(rows.players)} features. Allow {16 * len(rows.players):,}.")
    return rng.choice(n, most, replace=False), np.full(most, 1 / most), 1 - most / n


def _of_table(rows: Rows, n_samples: int | None, seed: int, shown: bool | None) -> Any:
    n, p, outputs, rng = len(rows.table), len(rows.players), rows.outputs, np.random.default_rng(seed)
    mixer, first = rows.mixer().with_rows(rows.table), len(rows.background)
    values, errors = np.zeros((2, n, p, len(outputs)))
    spent = 0
    with Progress(n * p, "Occlusion", shown) as progress:
        for player, members in enumerate(rows.players.members):
            donors, weights, left_out = _donors(rows, members, n_samples // p if n_samples else DONORS, rng)
            spent += len(donors)
            done = 0
            for given in mixer.sweep(
                np.array([player]), rows.background.rows(donors), first + np.arange(n), outputs.of
            ):
                part = slice(done, done := done + len(given))
                values[part, player] = rows.prediction[part] - weights @ given
                errors[part, player] = given.std(1) * np.sqrt(left_out / max(len(donors) - 1, 1))
                progress.advance(len(given))
    notes = {"background_rows": first, "model_rows": np.full(n, spent)}
    base = outputs.squeezed(np.full(rows.prediction.shape, np.nan))
    return rows.attribution("occlusion", outputs.squeezed(values), base, outputs.squeezed(errors), "marginal", notes)
