"""Permutation importance: the score that is lost when a feature's values are shuffled."""

import inspect
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer, get_scorer_names

from naze.data.groups import Groups
from naze.masking.mixed_rows import TableMixer
from naze.methods.tables import Rows
from naze.results.importance import Importance
from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS, batches
from naze.runtime.errors import ArgumentError, ModelError, NazeError, blaming
from naze.runtime.libraries import lineage
from naze.runtime.progress import Progress
from naze.runtime.validation import check_count, suggestion

SIMILAR_ROWS = 20
"""The fewest rows in a subgroup of the conditional variant."""


def permutation_importance(
    model: Any,
    data: Any,
    y: Any,
    *,
    scoring: Any = None,
    n_repeats: int = 5,
    sample_weight: Any = None,
    groups: Groups | None = None,
    conditional: bool = False,
    batch_size: int | None = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Importance:
    """The fall in a score when each feature is shuffled (Breiman 2001). Use rows that the model was not trained on.

    Args:
        scoring: A scikit-learn scorer or its name, or a function ``(model, X, y)`` whose higher values are better.
            By default accuracy for a classifier, and otherwise R².
        n_repeats: The shuffles, whose spread gives the standard error.
        groups: Names for sets of columns that are shuffled together.
        conditional: Shuffle only among rows that the other features cannot tell apart in this one (the leaves of a
            tree; Molnar et al. 2023). That measures what a feature adds to the others, and makes no impossible rows.
    """
    check_count("n_repeats", n_repeats)
    check_count("random_state", random_state, least=0)
    rows = Rows(model, data, None, groups, batch_size, n_jobs)
    n, p = len(rows.table), len(rows.players)
    judge = _Judge(
        model,
        rows,
        rows.beside(y, "y"),
        scoring,
        None if sample_weight is None else rows.beside(sample_weight, "sample_weight"),
    )
    rng, scores = np.random.default_rng(random_state), []

    def shuffles() -> Iterator[tuple[int, Array]]:
        for player in range(p):
            cells = _subgroups(rows, player) if conditional else None
            for _ in range(n_repeats):
                order = rng.permutation(n)
                if cells is not None:
                    order[np.argsort(cells, kind="stable")] = order[np.argsort(cells[order], kind="stable")]
                yield player, order

    pending = shuffles()
    with Progress(p * n_repeats, "Permutation importance", progress) as bar:
        for part in batches(p * n_repeats, judge.together):
            players, orders = zip(*(next(pending) for _ in range(part.start, part.stop)), strict=True)
            scores += judge(np.array(players), np.array(orders, np.int32))
            bar.advance(len(players))
    falls = judge.baseline - np.reshape(scores, (p, n_repeats))
    error = falls.std(1, ddof=1) / np.sqrt(n_repeats) if n_repeats > 1 else np.full(p, np.nan)
    method = "fall when shuffled among similar rows" if conditional else "fall when shuffled"
    result = Importance(
        falls.mean(1), error, rows.players.names, ("output",), method, judge.name, {}, {"score": judge.baseline}
    )
    return rows.ordered(result)


def _subgroups(rows: Rows, player: int) -> Array:
    from sklearn.tree import DecisionTreeRegressor

    members = rows.players.members[player]
    _, own = rows.design(members, standardised=True)
    _, others = rows.design([j for j in range(rows.table.width) if j not in members])
    if not own.size or not others.size:
        return np.zeros(len(own), int)
    tree = DecisionTreeRegressor(
        min_samples_leaf=SIMILAR_ROWS, max_leaf_nodes=256, min_impurity_decrease=1e-4, random_state=0
    )
    fitted = slice(None, None, len(own) // 20_000 + 1)
    return np.asarray(tree.fit(others[fitted], own[fitted]).apply(others))


class _StandIn(BaseEstimator):  # type: ignore[misc]
    """Hands a scorer predictions that were made for many shuffles at once. Its "data" is the number of a shuffle."""

    def __init__(self, answers: Callable[[str], Array], methods: list[str], classes: Any) -> None:
        self.answers, self.methods, self.classes = answers, methods, classes
        for method in methods:
            setattr(self, method, answer := partial(lambda method, i: answers(method)[i], method))
            answer.__name__ = method  # type: ignore[attr-defined]
        if classes is not None:
            self.classes_ = classes

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "regressor" if self.classes is None else "classifier"
        return tags


class _Judge:
    """Scores shuffles: from naze's own walk of the trees, from the estimator's methods, or by the user's function."""

    def __init__(self, model: Any, rows: Rows, y: Array, scoring: Any, weights: Array | None) -> None:
        self.model, self.rows, self.y = model, rows, y
        self.options = {} if weights is None else {"sample_weight": weights}
        self.is_estimator = hasattr(model, "get_params") and hasattr(model, "predict")
        self.classes = getattr(model, "classes_", None) if self.is_estimator else rows.classes_for(y)
        if self.is_estimator and "Regressor" in type(rows.model.estimator).__name__:
            self.classes = None
        if isinstance(self.classes, np.ndarray) and y.ndim == 1:
            rows.class_numbers(y, self.classes)
        scoring = scoring or ("r2" if self.classes is None else "accuracy")
        if isinstance(scoring, str) and scoring not in get_scorer_names():
            raise ArgumentError(f"scikit-learn has no scorer {scoring!r}. {suggestion(scoring, get_scorer_names())}")
        self.scorer, self.name = (
            get_scorer(scoring),
            scoring if isinstance(scoring, str) else getattr(scoring, "__name__", "score"),
        )
        self.is_stock = "_BaseScorer" in lineage(self.scorer, "sklearn")
        if not callable(self.scorer) or (
            not self.is_stock and next(iter(inspect.signature(self.scorer).parameters), "") == "y_true"
        ):
            raise ArgumentError(
                "scoring takes a name, or a function (model, X, y). Wrap a metric in sklearn.metrics.make_scorer."
            )
        self.plain = TableMixer(rows.model, rows.players, rows.table)
        self.mixer: Any = None if self.is_estimator else rows.mixer()
        n, unshuffled = len(y), (np.zeros(1, int), np.arange(len(y), dtype=np.int32)[None])
        self.baseline = self(*unshuffled)[0]
        if not np.isfinite(self.baseline):
            raise ModelError(f"The score {self.name!r} is {self.baseline} on these rows. Check y, or choose another.")
        if self.is_estimator and self.is_stock:
            self.mixer = rows.mixer()
            self.mixer = self.mixer if self._stands_in(unshuffled) else None
        self.together = (
            max(BATCH_CELLS // (n * max(len(self.classes if self.classes is not None else ()), 2)), 1)
            if self.is_stock
            else 1
        )

    def _stands_in(self, unshuffled: tuple[Array, Array]) -> bool:
        """Not for a model with a threshold of its own, or a scorer that wants more than probabilities."""
        index = np.random.default_rng(0).integers(len(self.y), size=(1000, len(self.rows.players)))
        try:
            with blaming(self.model):
                theirs = np.ravel(
                    self.model.predict(self.rows.table.gather(index[:, self.rows.players.of_column]).native)
                )
            ours = self._from_outputs("predict", self.mixer.gather(index)).ravel()
            same = (
                np.allclose(ours, theirs, atol=1e-5 * np.abs(theirs).max())
                if self.classes is None
                else np.array_equal(ours, theirs)
            )
            return bool(same and np.isclose(self(*unshuffled)[0], self.baseline, rtol=1e-6, atol=1e-9))
        except (NazeError, ValueError, IndexError):
            return False

    def __call__(self, players: Array, orders: Array) -> list[float]:
        if not self.is_stock:
            with blaming(self.scorer):
                shuffled = self.plain.table(*self._mix(players, orders, slice(None))).native
                return [float(self.scorer(self.model, shuffled, self.y, **self.options))]
        names = ("predict", "predict_proba", "decision_function")
        if self.mixer is None:
            methods = [name for name in names if hasattr(self.model, name)]
        else:
            methods = list(names[: 1 + (self.classes is not None)])
        outputs = cache(lambda: self._by_shuffle(self.mixer.mix, players, orders))
        stand_in = _StandIn(
            cache(lambda method: self._answers(method, outputs, players, orders)), methods, self.classes
        )
        with blaming(self.scorer):
            return [float(self.scorer(stand_in, i, self.y, **self.options)) for i in range(len(players))]

    def _mix(self, players: Array, orders: Array, part: slice) -> tuple[Array, Array, Array]:
        """All shuffles of one row stand side by side, which the walk of the trees is fast on."""
        rows = np.arange(orders.shape[1], dtype=np.int32)[part]
        masks = np.tile(players[:, None] == np.arange(len(self.rows.players)), (len(rows), 1))
        return masks, orders[:, part].T.ravel(), rows.repeat(len(players))

    def _by_shuffle(self, predict: Callable[..., Any], players: Array, orders: Array) -> Array:
        size = (
            self.rows.model.batch_rows(self.rows.table)
            * (1 if isinstance(self.mixer, TableMixer | None) else 8)
            // len(players)
        )
        given = np.concatenate(
            [np.asarray(predict(*self._mix(players, orders, part))) for part in batches(orders.shape[1], size)]
        )
        return np.ascontiguousarray(given.reshape(-1, len(players), *given.shape[1:]).swapaxes(0, 1))

    def _answers(self, method: str, outputs: Callable[[], Array], players: Array, orders: Array) -> Array:
        if self.mixer is None:
            with blaming(self.model):
                return self._by_shuffle(
                    lambda *mix: getattr(self.model, method)(self.plain.table(*mix).native), players, orders
                )
        return self._from_outputs(method, outputs())

    def _from_outputs(self, method: str, own: Array) -> Array:
        if self.classes is None:
            return own[..., 0] if own.shape[-1] == 1 else own
        chances = self.rows.chances(own).round(13)  # ties must not hang on the order of a sum
        return chances if method == "predict_proba" else np.asarray(np.asarray(self.classes)[chances.argmax(-1)])
