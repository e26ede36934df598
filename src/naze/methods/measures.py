"""The natural score of each kind of model that scikit-learn's scorers do not serve."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.metrics import roc_auc_score

from naze.methods.influence import INFLUENCES
from naze.methods.labels import Labels
from naze.methods.ordering import Concordance, Ndcg
from naze.problem import Problem
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, DataError
from naze.runtime.validation import listing


@dataclass(frozen=True)
class Measure:
    """``of`` takes the model's one output for each row, and gives the score and each row's influence on it.

    ``units`` numbers the sets of rows that were sampled together, if the rows were not sampled one by one.
    """

    name: str
    of: Callable[[Array], tuple[float, Array]]
    units: Array | None = None
    note: str | None = None


def _as_ndcg(scoring: Any) -> re.Match[str] | None:
    return re.fullmatch(r"ndcg(?:@([1-9]\d*))?", scoring) if isinstance(scoring, str) else None


def wants_queries(problem: Problem, scoring: Any) -> bool:
    return problem.model.adapter.task == "ranking" if scoring is None else _as_ndcg(scoring) is not None


def measure_for(problem: Problem, y: Any, scoring: Any, queries: Any, weights: Array | None) -> Measure | None:
    """None where a scorer of scikit-learn's, or the user's own, is to be used."""
    task = problem.model.adapter.task
    weights = np.ones(len(problem.rows)) if weights is None else np.asarray(weights, float) / np.mean(weights)
    asks_ndcg = _as_ndcg(scoring)
    if asks_ndcg or queries is not None:
        if not asks_ndcg and scoring is not None:
            raise ArgumentError("queries serve the scores 'ndcg' and 'ndcg@10' and so on. Leave out one of the two.")
        return _ndcg(Labels(problem, y), queries, weights, int(asks_ndcg[1]) if asks_ndcg and asks_ndcg[1] else None)
    if task == "survival" and scoring in (None, "concordance"):
        return concordance(Labels(problem, y), weights)
    if task == "outliers" and scoring is None:
        return _same_order(problem, weights) if y is None else outlier_auc(Labels(problem, y), weights)
    return None


def concordance(labels: Labels, weights: Array) -> Measure:
    times, events = labels.y.T
    if not events.any():
        raise DataError("No row of y has its event, so no row is known to fail before another. Add rows that do.")
    of_risks = Concordance(times, events, weights)
    sign = -1 if labels.problem.model.adapter.predicts_times else 1
    return Measure("concordance", lambda outputs: of_risks(sign * outputs))


def _ndcg(labels: Labels, queries: Any, weights: Array, cut: int | None) -> Measure:
    if queries is None:
        raise ArgumentError("NDCG ranks the rows of each query apart. Pass queries=, with each row's query.")
    codes = pd.factorize(labels.problem.rows.beside(queries, "queries").ravel())[0]
    relevance = labels.y
    if relevance.ndim > 1 or relevance.dtype.kind not in "biuf" or relevance.min() < 0 or relevance.max() > 1000:
        raise DataError("For NDCG, y is each row's grade of relevance, such as 0 to 4. Give those numbers.")
    if len(codes) != len(relevance) or codes.max() + 1 == len(codes):
        raise DataError("Every row has a query of its own, so nothing is ranked. Give one id to the rows of a query.")
    return Measure(f"NDCG@{cut}" if cut else "NDCG", Ndcg(relevance.astype(float), codes, weights, cut), codes)


def outlier_auc(labels: Labels, weights: Array) -> Measure:
    """Libraries disagree on whether 1 marks an outlier, but outliers are the few."""
    known, counts = np.unique(labels.y, return_counts=True)
    if len(known) != 2 or counts[0] == counts[1] or labels.y.ndim > 1:
        raise DataError(
            f"An outlier detector is judged against two labels, of which the rarer marks the outliers; y holds "
            f"{listing(known)}. Give such labels, or leave out y."
        )
    odd = known.tolist()[counts.argmin()]
    is_odd = (labels.y == odd).astype(int)
    sign = 1 if labels.problem.unit == "anomaly score" else -1

    def of(outputs: Array) -> tuple[float, Array]:
        score = roc_auc_score(is_odd, sign * outputs, sample_weight=weights)
        return float(score), INFLUENCES["roc_auc"].of(is_odd, sign * outputs, weights)

    return Measure("roc_auc", of, note=f"the rows labelled {odd!r} are the outliers")


def _same_order(problem: Problem, weights: Array) -> Measure:
    """Spearman's correlation with the detector's own scores of the rows as they are."""

    def standardised_ranks(outputs: Array) -> Array:
        ranks = rankdata(outputs)
        ranks -= np.mean(weights * ranks)
        return np.asarray(ranks / (np.sqrt(np.mean(weights * ranks**2)) or 1))

    before = standardised_ranks(problem.own[:, 0])

    def of(outputs: Array) -> tuple[float, Array]:
        after = standardised_ranks(outputs)
        score = np.mean(weights * before * after)
        return float(score), weights * (before * after - score * (before**2 + after**2) / 2)

    return Measure("rank correlation with the unshuffled scores", of)
