"""A model's score on shuffled rows: from naze's own walk of its trees, from its methods, or by the user's function."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer, get_scorer_names, make_scorer

from naze.masking.mixed_rows import Mixer, TableMixer
from naze.methods.influence import INFLUENCES
from naze.methods.labels import Labels, rank_correlation
from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS, batches
from naze.runtime.errors import ArgumentError, ModelError, NazeError, blaming, name_of
from naze.runtime.libraries import lineage
from naze.runtime.validation import suggestion

_METHODS = ("predict", "predict_proba", "decision_function")
_CHECKED_ROWS = 1000
_FITS_Y = "Check that y and this score suit the model"


class _StandIn(BaseEstimator):  # type: ignore[misc]
    """Hands a scorer predictions that were made for many shuffles at once. Its "data" is a shuffle and some rows."""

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


def _default_scoring(labels: Labels) -> Any:
    model = labels.problem.model
    if model.adapter.task == "ranking":
        return make_scorer(rank_correlation)
    if model.adapter.task in ("clustering", "outliers"):
        raise ArgumentError(
            f"{model.name} was not trained on labels, so naze does not know how y judges it. Pass scoring=."
        )
    if model.adapter.predict_gives_labels:
        return "accuracy"
    if labels.classes is None:
        return "r2"
    return "roc_auc" if labels.decisions is None else "accuracy"


def _scorer_and_name(scoring: Any) -> tuple[Any, str]:
    if isinstance(scoring, str):
        if scoring not in get_scorer_names():
            raise ArgumentError(f"scikit-learn has no scorer {scoring!r}. {suggestion(scoring, get_scorer_names())}")
        return get_scorer(scoring), scoring
    if "_BaseScorer" in lineage(scoring, "sklearn"):
        return scoring, name_of(getattr(scoring, "_score_func", scoring))
    if not callable(scoring) or next(iter(inspect.signature(scoring).parameters), "") == "y_true":
        raise ArgumentError(
            "scoring takes a name, or a function (model, X, y). Wrap a metric in sklearn.metrics.make_scorer."
        )
    return scoring, getattr(scoring, "__name__", "score")


class Judge:
    """Scores shuffles. Each is a player, and for each row the row that it takes that player's values from."""

    def __init__(self, labels: Labels, scoring: Any, weights: Array | None) -> None:
        self.labels, self.problem, self.model = labels, labels.problem, labels.problem.model
        self.problem.confirm()
        self.options = {} if weights is None else {"sample_weight": weights}
        scoring = _default_scoring(labels) if scoring is None else scoring
        self.scorer, self.name = _scorer_and_name(scoring)
        self.is_stock = "_BaseScorer" in lineage(self.scorer, "sklearn")
        self.classes, self.y = labels.classes, labels.y
        if self.classes is not None:
            self.y = self.classes[labels.positions]
        elif self.model.adapter.predict_gives_labels:
            self.classes = getattr(self.model.given, "classes_", None)  # of several outputs
        self.influence = INFLUENCES.get(scoring) if isinstance(scoring, str) and self.y.ndim == 1 else None
        if self.influence is not None and "predict" not in self.influence.methods and labels.classes is None:
            self.influence = None
        rows = self.problem.rows
        adapter = self.model.adapter
        self.plain = TableMixer(self.model, rows.players, rows.table)
        has_methods = adapter.predict_gives_labels or adapter.method == "predict"
        self.mixer: Mixer | None = None if has_methods else self.problem.mixer()
        self.baseline = self.unshuffled().score(0)
        if not np.isfinite(self.baseline):
            raise ModelError(f"The score {self.name!r} is {self.baseline} on these rows. Check y, or choose another.")
        if has_methods and self.is_stock:
            self.mixer = self.problem.mixer()
            if not self._mixer_stands_in(self.mixer):
                self.mixer = None
        n_choices = max(self.problem.outputs.n_choices, 2)
        self.shuffles_at_once = max(BATCH_CELLS // (len(rows) * n_choices), 1) if self.is_stock else 1

    def unshuffled(self) -> "Shuffles":
        return self(np.zeros(1, int), np.arange(len(self.y), dtype=np.int32)[None])

    def _mixer_stands_in(self, mixer: Mixer) -> bool:
        """Not for a model with a threshold of its own, or a scorer that wants more than probabilities."""
        rows = self.problem.rows
        index = np.random.default_rng(0).integers(len(rows), size=(_CHECKED_ROWS, len(rows.players)))
        try:
            theirs = np.ravel(self._ask("predict", rows.table.gather(index[:, rows.players.of_column])))
            ours = self._from_outputs("predict", mixer.gather(index)).ravel()
            if self.classes is None:
                same = np.allclose(ours, theirs, atol=1e-5 * np.abs(theirs).max())
            else:
                same = np.array_equal(ours, theirs)
            return bool(same and np.isclose(self.unshuffled().score(0), self.baseline, rtol=1e-6, atol=1e-9))
        except (NazeError, ValueError, IndexError):
            return False

    def __call__(self, players: Array, orders: Array) -> "Shuffles":
        if not self.is_stock:
            return Shuffles(self, players, orders, None)
        if self.mixer is None:
            methods = [name for name in _METHODS if hasattr(self.model.given, name)]
            answers = partial(self._by_methods, players, orders)
        else:
            methods = list(_METHODS[: 1 if self.classes is None else 2])
            own = self._by_shuffle(self.mixer.mix, players, orders)
            answers = partial(self._from_outputs, own=own)
        return Shuffles(self, players, orders, _StandIn(cache(answers), methods, self.classes))

    def mix(self, players: Array, orders: Array, part: slice | Array) -> tuple[Array, Array, Array]:
        """All shuffles of one row stand side by side, which the walk of the trees is fast on."""
        rows = np.arange(orders.shape[1], dtype=np.int32)[part]
        masks = np.tile(players[:, None] == np.arange(len(self.problem.rows.players)), (len(rows), 1))
        return masks, orders[:, part].T.ravel(), rows.repeat(len(players))

    def _by_shuffle(self, predict: Callable[..., Any], players: Array, orders: Array) -> Array:
        """(shuffles, rows, ...)."""
        size = self.model.batch_rows(self.problem.rows.table)
        if not isinstance(self.mixer, TableMixer | None):
            size *= 8  # encoded rows are small
        parts = batches(orders.shape[1], size // len(players))
        found = np.concatenate([np.asarray(predict(*self.mix(players, orders, part))) for part in parts])
        return np.ascontiguousarray(found.reshape(-1, len(players), *found.shape[1:]).swapaxes(0, 1))

    def _ask(self, method: str, table: Any) -> Any:
        model = self.model
        return model.call(model.given, partial(getattr(model.given, method), model.rows_for(table)), table.is_mixed)

    def _by_methods(self, players: Array, orders: Array, method: str) -> Array:
        return self._by_shuffle(lambda *mix: self._ask(method, self.plain.table(*mix)), players, orders)

    def _from_outputs(self, method: str, own: Array) -> Array:
        if self.classes is None:
            return own[..., 0] if own.shape[-1] == 1 else own
        chances = self.labels.chances(own).round(13)  # ties must not hang on the order of a sum
        return chances if method == "predict_proba" else np.asarray(np.asarray(self.classes)[chances.argmax(-1)])


@dataclass
class Shuffles:
    """Some shuffles, ready to be scored. The user's own scorer has no ``stand_in``, and calls the model itself."""

    judge: Judge
    players: Array
    orders: Array
    stand_in: _StandIn | None

    def score(self, i: int, rows: slice | Array = slice(None)) -> float:
        """Of shuffle i, on some of the rows."""
        judge = self.judge
        options = {name: weights[rows] for name, weights in judge.options.items()}
        if self.stand_in is None:
            shuffled = judge.plain.table(*judge.mix(self.players[[i]], self.orders[[i]], rows)).native
            arguments = (judge.problem.given_model, shuffled, judge.labels.y[rows])
        else:
            arguments = (self.stand_in, (i, rows), judge.y[rows])
        with blaming(judge.scorer, _FITS_Y):
            return float(judge.scorer(*arguments, **options))

    def influences(self, i: int) -> Array:
        """Each row's on the score of shuffle i, where the judge has a formula for that."""
        judge = self.judge
        assert judge.influence is not None and self.stand_in is not None
        method = next(name for name in judge.influence.methods if name in self.stand_in.methods)
        y = judge.y if method == "predict" else judge.labels.positions
        weights = np.asarray(judge.options.get("sample_weight", np.ones(len(y))), float)
        return judge.influence.of(y, self.stand_in.answers(method)[i], weights / weights.mean())
