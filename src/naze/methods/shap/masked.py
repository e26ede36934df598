"""SHAP for images and texts, against the one reference in which every segment or word is absent."""

from typing import Any

import numpy as np

from naze.methods.scenes import Scene, Stage
from naze.results.attribution import Attribution
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.runtime.seeds import generator_for
from naze.runtime.validation import check_choice
from naze.solvers import exact, plan
from naze.solvers.driver import drive
from naze.solvers.games import Games

DEFAULT_CAP = {"text": 2000, "image": 1000}
"""Model calls for one input, where ``n_samples`` is left out; more only if the features need more."""


def item_shap(stage: Stage, method: str, groups: Any, owen: bool, n_samples: int | None, seed: int) -> Attribution:
    check_choice("method", method, ("auto", "exact", "kernel", "deep"))
    if owen and not groups:
        raise ArgumentError("owen=True splits each group's credit. Pass groups='sentences' or groups='regions'.")

    def find(scene: Scene) -> dict[str, Any]:
        unions = scene.masker.unions(groups) if groups else None
        if unions is not None and not owen:
            scene.masker, unions = scene.masker.merged(unions), None
        p = scene.masker.n_players
        least = 4 * p if unions is None else plan.least_budget(p, False)
        budget = n_samples or max(DEFAULT_CAP.get(stage.kind, DEFAULT_CAP["image"]), least)
        if method == "exact":
            budget = int(cost := exact.cost(np.array([p]), unions))
            exact.check_cost(cost, f"{p} features", "Use method='kernel', or fewer segments.")
            if n_samples is not None and n_samples < budget:
                raise ArgumentError(f"Exact values of {p} features need {budget:,} model calls. Leave out n_samples.")

        def payoffs(_: Any, __: Any, masks: Array) -> Array:
            return scene.payoffs(masks, budget)[:, None]

        empty, full = payoffs(None, None, np.zeros((1, p), bool)), np.array([scene.fields["prediction"]])
        games = Games(p, empty, full, lambda references: np.ones((len(references), p), bool), False, unions)
        rng = generator_for(seed, scene.fields["data"] if stage.kind == "text" else scene.masker.labels)
        ((_, found),) = drive(
            [(0, plan.estimate(games, budget, n_samples is None and method != "exact", rng, seed))], payoffs, 1
        )
        notes = {"model_rows": found.rows, "converged": found.shortfall(games) <= 1, "row_limit": budget}
        described = scene.masker.describe(found.values[:, 0], found.std_error[:, 0])
        return {**scene.fields, **described, "base_values": empty[0, 0], **notes}

    return stage.result(
        "exact" if method == "exact" else "kernel", stage.each("SHAP", find), **({"owen": True} if owen else {})
    )
