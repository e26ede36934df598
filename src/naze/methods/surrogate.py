"""A global surrogate: a small model fitted to a large one's outputs."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from naze.data.terms import Term
from naze.models.units import Scale
from naze.problem import Problem
from naze.results.surrogate import Line, Surrogate, Tree
from naze.runtime.arrays import Array
from naze.runtime.errors import DataError
from naze.runtime.options import RunOptions
from naze.runtime.validation import check_choice, check_count, refuse
from naze.solvers import sparse_fit

LEAST_ROWS = 20


def surrogate(
    model: Any,
    data: Any,
    *,
    kind: Literal["tree", "linear"] = "tree",
    max_depth: int | None = None,
    n_features: int | None = None,
    target: Any = None,
    scale: Scale | None = None,
    batch_size: int | None = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
) -> Surrogate:
    """Fit a small tree, or a sparse linear model, to the model's outputs, in the original columns.

    A quarter of the rows are held out to measure how well it mimics the model.

    Args:
        model: A fitted model or Pipeline, or a function from rows to numbers.
        data: A table: an array, a pandas, polars or Arrow frame, or a sparse matrix. Columns are matched by name.
        kind: ``"tree"`` or ``"linear"``.
        max_depth: Of the tree; 3 by default.
        n_features: The linear model's most terms, a category's levels counting singly; 10 by default.
        target: A class label, an output's index or name, or a function of the outputs. By default the positive class of
            a binary classifier, and otherwise every output.
        scale: ``"raw"``, ``"probability"`` or ``"prediction"``. By default the probability of a classifier, the
            prediction of a regressor, and otherwise the raw score.
        batch_size: The most inputs in one call of the model. By default, as many as fit a fixed amount of memory.
        random_state: The seed of any sampling. None draws a new one.
        n_jobs: Threads; by default all cores.

    Returns:
        A `Surrogate` with its ``rules()``, its held-out ``fidelity``, and a ``predict`` that gives (n,) or (n, k).

    Examples:
        >>> len(naze.surrogate(model, X, max_depth=1).rules())
        2
    """
    check_choice("kind", kind, ("tree", "linear"))
    check_count("max_depth", max_depth)
    check_count("n_features", n_features)
    refuse(f"kind={kind!r}", **({"n_features": n_features} if kind == "tree" else {"max_depth": max_depth}))
    run = RunOptions(batch_size=batch_size, n_jobs=n_jobs, random_state=random_state)
    problem = Problem.of_table(model, data, target=target, scale=scale, run=run).as_a_whole()
    terms, design = problem.rows.design(range(problem.rows.table.width), filled=kind == "linear")
    if len(design) < LEAST_ROWS or not terms:
        raise DataError(
            f"A surrogate needs {LEAST_ROWS} rows or more that differ; got {len(design)}. Pass the training data."
        )
    held, train = np.split(np.random.default_rng(run.seed).permutation(len(design)), [len(design) // 4])
    y = problem.prediction
    fitted: Tree | Line
    if kind == "tree":
        from sklearn.tree import DecisionTreeRegressor

        grown = DecisionTreeRegressor(
            max_depth=max_depth or 3, min_samples_leaf=max(len(train) // 200, 5), random_state=run.seed
        )
        fitted = Tree.of(grown.fit(design[train], y[train])).rounded(design[train])
    else:
        chosen, fitted = _line(design[train], y[train], n_features or 10)
        terms, design = _measured(terms, design, chosen), design[:, chosen]
    guess, truth = fitted.predict(design[held]), y[held]
    centre = truth.mean(0) - truth.mean()
    fidelity = sparse_fit.r_squared((truth - centre).ravel(), (guess - centre).ravel(), np.ones(truth.size))
    notes: dict[str, Any] = {"poor_fit": fidelity < sparse_fit.POOR_R2}
    if problem.unit == "probability" and not callable(target):
        notes["agreement"] = _agreement(problem, held, guess)
    return Surrogate(fitted, tuple(terms), fidelity, problem.target.names, problem.model.unit, notes)


def _agreement(problem: Problem, rows: Array, guess: Array) -> float:
    """How often the surrogate's probabilities lead to the class that the model itself gives those rows."""
    truth, target = problem.prediction[rows], problem.target
    if len(target) > 1:
        return float(np.mean(guess.argmax(1) == problem.decided[rows]))
    if not problem.outputs.is_binary:
        return float(np.mean((guess > 0.5) == (truth > 0.5)))
    is_chosen = problem.decided == problem.outputs.position(target.label)
    everywhere = problem.prediction[:, 0]
    threshold = np.clip(0.5, everywhere[~is_chosen].max(initial=0), everywhere[is_chosen].min(initial=1))
    return float(np.mean((guess[:, 0] > threshold) == is_chosen[rows]))


def _measured(terms: list[Term], design: Array, chosen: Array) -> list[Term]:
    return [replace(terms[j], deviation=float(design[:, j].std())) for j in chosen]


def _line(design: Array, y: Array, most: int) -> tuple[Array, Line]:
    """Terms are chosen on the Lasso path, for the outputs' first principal component, and then fitted freely."""
    usable = np.flatnonzero(np.ptp(design, axis=0) > 0) if np.ptp(y, axis=0).any() else np.zeros(0, int)
    mean, spread, centred = design[:, usable].mean(0), design[:, usable].std(0), y - y.mean(0)
    z, lead = (design[:, usable] - mean) / spread, np.linalg.eigh(centred.T @ centred)[1][:, -1]
    chosen = sparse_fit.choose(z.T @ z, z.T @ (centred @ lead), most, "lasso")
    weights = np.linalg.lstsq(z[:, chosen], centred)[0] / spread[chosen, None]
    return usable[chosen], Line(weights, y.mean(0) - mean[chosen] @ weights)
