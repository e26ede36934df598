"""The curves of a network with several inputs, whose attributions come in a tuple or a dict."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from naze.checks.curves import Curves, most_coalitions, trace
from naze.checks.similarity import strength
from naze.masking.joined import JoinedMasker
from naze.results.items import ImageAttribution
from naze.runtime.arrays import Array
from naze.runtime.errors import DataError


def by_input(attribution: Any) -> dict[Any, ImageAttribution]:
    """Those of the inputs that have one; empty for any other kind of attribution."""
    if not isinstance(attribution, Mapping | tuple):
        return {}
    pairs = attribution.items() if isinstance(attribution, Mapping) else enumerate(attribution)
    return {key: each.as_rows() for key, each in pairs if isinstance(each, ImageAttribution)}


def joint_curves(masker: JoinedMasker, row: Mapping[Any, ImageAttribution], rng: np.random.Generator) -> Curves:
    """All inputs with values are ranked together. The others stay as they are."""
    values = np.full(masker.n_players, np.nan)
    for key, one in row.items():
        players = masker.places.get(key)
        own = one.values if one.data.ndim < 2 or one.data.dtype.kind != "f" else strength(one)
        if players is None or players.shape != own.shape:
            raise DataError(f"The attribution of input {key!r} does not fit the data. Give the inputs that it is of.")
        ids, back, counts = np.unique(players.ravel(), return_inverse=True, return_counts=True)
        sums = np.bincount(back, (own if one.info.signed else np.abs(own)).ravel())
        values[ids] = sums / counts if "segments" in one.diagnostics else sums
    is_played = ~np.isnan(values)

    def outputs(coalitions: Array) -> Array:
        every = np.ones((len(coalitions), masker.n_players), bool)
        every[:, is_played] = coalitions
        return masker.outputs(every)

    masker.expected_rows = most_coalitions(int(is_played.sum()))
    return trace(outputs, values[is_played], rng)
