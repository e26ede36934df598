"""Two columns of which some weighted sum gives the label, found among all pairs at once from their covariances."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from naze.runtime.arrays import Array


@dataclass(frozen=True)
class Pair:
    """The positions of two columns, and their best weighted sum for each row.

    ``fit`` is the share of that sum's variance which the label accounts for, and ``gain`` what this adds to the share
    of the better column alone.
    """

    first: int
    second: int
    blend: Array
    fit: float
    gain: float


def best_pairs(columns: Array, y: Array, classifies: bool, n_pairs: int) -> list[Pair]:
    """Of ``columns`` (rows, p), the pairs that gain most. Their logarithms are tried too, which finds a ratio."""
    with np.errstate(all="ignore"):
        views = [columns, np.log(columns)]
    pairs = [pair for view in views for pair in _of_view(view, y, classifies, n_pairs)]
    return sorted(pairs, key=lambda pair: -pair.gain)


def _of_view(columns: Array, y: Array, classifies: bool, n_pairs: int) -> list[Pair]:
    """A gap counts as the column's mean, so a column with many takes no part."""
    is_known = np.abs(columns) < 1e30
    frame = pd.DataFrame(np.where(is_known, columns, np.nan))
    usable = np.flatnonzero((is_known.mean(0) >= 0.9) & (frame.max() > frame.min()))
    if len(usable) < 2 or not y.var():
        return []
    frame = frame[usable]
    x = ((frame - frame.mean()) / frame.std()).fillna(0).to_numpy()
    if classifies:
        told = pd.DataFrame(x).groupby(y).transform("mean").to_numpy()
    else:
        score = (y - y.mean()) / y.std()
        told = np.outer(score, score @ x / len(y))
    total = x.T @ x / len(x) + 1e-9 * np.eye(len(usable))  # so that two equal columns can be solved for
    between = told.T @ told / len(x)
    members = np.column_stack(np.triu_indices(len(usable), 1))
    blocks = (members[:, :, None], members[:, None, :])
    shares, directions = np.linalg.eig(np.linalg.solve(total[blocks], between[blocks]))
    fits = shares.real.max(1)
    gains = fits - (np.diag(between) / np.diag(total))[members].max(1)
    pairs = []
    for k in np.argsort(-gains * fits, kind="stable")[:n_pairs]:
        weights = directions[k, :, shares[k].real.argmax()].real
        first, second = usable[members[k]].tolist()
        pairs.append(Pair(first, second, x[:, members[k]] @ weights, float(fits[k]), float(gains[k])))
    return pairs
