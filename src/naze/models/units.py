"""The units of a model's outputs, and the links between them."""

from typing import Literal

import numpy as np
from scipy.special import expit, softmax

from naze.runtime.arrays import Array

type Scale = Literal["raw", "probability", "prediction"]
"""What a user asks for: the output before the model's last link, or after it."""

type Unit = Literal[
    "probability",
    "log-odds",
    "logit",
    "log",
    "log probability",
    "prediction",
    "score",
    "distance",
    "similarity",
    "path length",
    "normality",
    "anomaly score",
    "log-hazard",
    "risk",
    "log-time",
    "time",
]
"""What the numbers then are. "prediction" and "score" claim nothing."""

type Task = Literal["classification", "regression", "ranking", "clustering", "outliers", "survival"]

LINKED_UNITS = ("log-odds", "logit", "log", "log-time")


def through_link(unit: Unit, scores: Array) -> Array:
    """(n, k) raw scores as the probabilities or predictions that they stand for. Other units stay as they are."""
    if unit == "log-odds":
        return np.asarray(expit(scores))
    if unit == "logit":
        return np.asarray(softmax(scores, axis=-1))
    if unit in ("log", "log-time"):
        return np.asarray(np.exp(scores))
    return scores


def as_own_outputs(unit: Unit, scores: Array, width: int) -> Array:
    """`through_link` for a model of ``width`` outputs. Of two classes, one score gives both probabilities."""
    outputs = through_link(unit, scores)
    return np.concatenate([1 - outputs, outputs], -1) if scores.shape[-1] < width else outputs
