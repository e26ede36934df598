"""A model's score on shuffled rows: from naze's own walk of its trees, from its methods, or by the user's function."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Protocol

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer, get_scorer_names, make_scorer
from sklearn.utils.multiclass import type_of_target

from naze.masking.mixed_rows import Mixer, TableMixer
from naze.methods.influence import INFLUENCES
from naze.methods.labels import Labels, rank_correlation
from naze.methods.measures import Measure, measure_for
from naze.models.flattened import Flattened
from naze.problem import Problem
from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS, batches
from naze.runtime.errors import ArgumentError, ModelError, NazeError, blaming, name_of
from naze.runtime.libraries import lineage
from naze.runtime.signatures import parameters_of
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


def accuracy(y: Array, predicted: Array, sample_weight: Array | None = None) -> float:
    """The share of rows with every output right. scikit-learn's takes several outputs only of two classes each."""
    return float(np.average((y == predicted).all(1), weights=sample_weight))


def _default_scoring(labels: Labels) -> Any:
    model = labels.problem.model
    if model.adapter.task == "ranking":
        return make_scorer(rank_correlation)
    if model.adapter.task == "clustering":
        return "adjusted_rand_score"
    if model.adapter.predict_gives_labels:
        has_many_classes = labels.y.ndim > 1 and type_of_target(labels.y) == "multiclass-multioutput"
        return make_scorer(accuracy) if has_many_classes else "accuracy"
    if labels.classes is None:
        labels.refuse_one_for_several("pass scoring= as a function (model, X, y)")
        return "r2"
    return "roc_auc" if labels.decisions is None else "accuracy"


def _scorer_and_name(scoring: Any) -> tuple[Any, str]:
    if isinstance(scoring, str):
        if scoring not in get_scorer_names():
            raise ArgumentError(f"scikit-learn has no scorer {scoring!r}. {suggestion(scoring, get_scorer_names())}")
        return get_scorer(scoring), scoring
    if "_BaseScorer" in lineage(scoring, "sklearn"):
        return scoring, name_of(getattr(scoring, "_score_func", scoring))
    if not callable(scoring) or next(iter(parameters_of(scoring)), "") == "y_true":
        raise ArgumentError(
            "scoring takes a name, or a function (model, X, y). Wrap a metric in sklearn.metrics.make_scorer."
        )
    return scoring, getattr(scoring, "__name__", "score")


def judge_for(problem: Problem, y: Any, scoring: Any, queries: Any, weights: Array | None) -> "Judge":
    """By the user's ``scoring``, or else by the score that suits the kind of model."""
    problem.confirm()
    if measure := measure_for(problem, y, scoring, queries, weights):
        return MeasureJudge(problem, measure)
    if y is not None or problem.model.adapter.task != "clustering":
        return ScorerJudge(Labels(problem, y), scoring, weights, y)
    clusters = Labels(problem, problem.model.decisions(problem.rows.table))
    judge = ScorerJudge(clusters, "accuracy" if scoring is None else scoring, weights, clusters.y)
    if scoring is None:
        judge.name = "share of rows that keep their cluster"
    return judge


class Judge:
    """Scores shuffles. Each is a player, and for each row the row that it takes that player's values from.

    Attributes:
        baseline: The score before any shuffle.
        has_influences: Whether `Shuffles.influences` can be asked.
        units: Numbers the sets of rows that were sampled together, if the rows were not sampled one by one.
    """

    name: str
    baseline: float
    has_influences: bool
    shuffles_at_once: int
    mixer: Mixer | None
    units: Array | None = None
    note: str | None = None

    def __init__(self, problem: Problem) -> None:
        self.problem, self.model = problem, problem.model

    def __call__(self, players: Array, orders: Array) -> "Shuffles":
        raise NotImplementedError

    def unshuffled(self) -> "Shuffles":
        return self(np.zeros(1, int), np.arange(len(self.problem.rows), dtype=np.int32)[None])

    def _score_baseline(self) -> None:
        self.baseline = self.unshuffled().score(0)
        if not np.isfinite(self.baseline):
            raise ModelError(f"The score {self.name!r} is {self.baseline} on these rows. Check y, or choose another.")

    def mix(self, players: Array, orders: Array, part: slice | Array) -> tuple[Array, Array, Array]:
        """All shuffles of one row stand side by side, which the walk of the trees is fast on."""
        rows = np.arange(orders.shape[1], dtype=np.int32)[part]
        masks = np.tile(players[:, None] == np.arange(len(self.problem.rows.players)), (len(rows), 1))
        return masks, orders[:, part].T.ravel(), rows.repeat(len(players))

    @property
    def _shuffle_fills_calls(self) -> bool:
        """Then each is made alone, which changes whole columns."""
        table = self.problem.rows.table
        return isinstance(self.mixer, TableMixer | None) and 2 * len(table) >= self.model.batch_rows(table)

    def _by_shuffle(self, predict: Callable[..., Any], players: Array, orders: Array) -> Array:
        """(shuffles, rows, ...)."""
        size = self.model.batch_rows(self.problem.rows.table)
        if self._shuffle_fills_calls:
            return np.array([self._one_shuffle(predict, *each, size) for each in zip(players, orders, strict=True)])
        if not isinstance(self.mixer, TableMixer | None):
            size *= 8  # encoded rows are small
        parts = batches(orders.shape[1], size // len(players))
        found = np.concatenate([np.asarray(predict(*self.mix(players, orders, part))) for part in parts])
        return np.ascontiguousarray(found.reshape(-1, len(players), *found.shape[1:]).swapaxes(0, 1))

    def _one_shuffle(self, predict: Callable[..., Any], player: int, order: Array, size: int) -> Array:
        mask, rows = np.arange(len(self.problem.rows.players)) == player, np.arange(len(order), dtype=np.int32)
        masks = np.broadcast_to(mask, (len(rows), len(mask)))
        return np.concatenate([np.asarray(predict(masks[i], order[i], rows[i])) for i in batches(len(rows), size)])


class Shuffles(Protocol):
    """Some shuffles, ready to be scored."""

    orders: Array

    def score(self, i: int, rows: slice | Array = ...) -> float:
        """Of shuffle i. Where the judge has no influences, it may be asked on some of the rows."""

    def influences(self, i: int) -> Array:
        """Each row's on the score of shuffle i."""


class MeasureJudge(Judge):
    """By a score of naze's own, on the model's one output."""

    has_influences = True

    def __init__(self, problem: Problem, measure: Measure) -> None:
        super().__init__(problem)
        self.measure, self.name, self.units, self.note = measure, measure.name, measure.units, measure.note
        outputs = problem.outputs
        if outputs.n_choices > 1 and not outputs.is_binary:
            raise ArgumentError(
                f"{self.name} takes one score for each row, and {self.model.name} gives {outputs.n_choices}. "
                "Pass a function that gives the one to order by."
            )
        self.mixer = problem.mixer()
        self.shuffles_at_once = max(BATCH_CELLS // (2 * len(problem.rows)), 1)
        self._score_baseline()

    def __call__(self, players: Array, orders: Array) -> Shuffles:
        assert self.mixer is not None
        scores = self._by_shuffle(self.mixer.mix, players, orders)[..., -1]
        sizes = np.abs(scores).max(1, keepdims=True) + 1e-300
        scores = (scores / sizes).round(13)  # ties must not hang on the order of a sum
        return _Measured(orders, [self.measure.of(each) for each in scores])


@dataclass
class _Measured:
    orders: Array
    found: list[tuple[float, Array]]

    def score(self, i: int, rows: slice | Array = slice(None)) -> float:
        return self.found[i][0]

    def influences(self, i: int) -> Array:
        return self.found[i][1]


class ScorerJudge(Judge):
    """By a scorer of scikit-learn's, or the user's own function. ``given`` is ``y`` as the user passed it."""

    def __init__(self, labels: Labels, scoring: Any, weights: Array | None, given: Any) -> None:
        super().__init__(labels.problem)
        self.labels = labels
        self.given_y = given if getattr(getattr(given, "dtype", None), "names", None) else labels.y
        self.options = {} if weights is None else {"sample_weight": weights}
        scoring = _default_scoring(labels) if scoring is None else scoring
        self.scorer, self.name = _scorer_and_name(scoring)
        self.is_stock = "_BaseScorer" in lineage(self.scorer, "sklearn")
        if self.problem.offsets is not None and not self.is_stock:
            raise ArgumentError(
                "A function (model, X, y) would call the model without its offset. Wrap a metric in "
                "sklearn.metrics.make_scorer."
            )
        self.classes, self.y = labels.classes, labels.y
        self.class_order: Array | slice = slice(None)
        if self.classes is not None:
            self.y = self.classes[labels.positions]
            self.class_order = np.argsort(self.classes, kind="stable")  # scorers take the classes to be sorted
        elif self.model.adapter.predict_gives_labels:
            self.classes = getattr(self.model.given, "classes_", None)  # of several outputs
        self.influence = INFLUENCES.get(scoring) if isinstance(scoring, str) and self.y.ndim == 1 else None
        if self.influence is not None and "predict" not in self.influence.methods and labels.classes is None:
            self.influence = None
        self.has_influences = self.influence is not None
        rows = self.problem.rows
        adapter = self.model.adapter
        self.plain = TableMixer(self.model, rows.players, rows.table)
        has_methods = adapter.predict_gives_labels or (adapter.method == "predict" and labels.classes is None)
        has_methods = has_methods and self.problem.offsets is None  # they would leave the offsets out
        self.mixer = None if has_methods else self.problem.mixer()
        self._asks_for_decisions = not has_methods and self._has_own_decisions()
        self.counts_hits = False
        self._score_baseline()
        # scikit-learn has now checked the labels, which takes it far longer than counting does.
        self.counts_hits = self.influence is INFLUENCES["accuracy"] and labels.classes is not None
        if has_methods and self.is_stock:
            self.mixer = self.problem.mixer()
            if not self._mixer_stands_in(self.mixer):
                self.mixer = None
        n_choices = max(self.problem.outputs.n_choices, 2)
        is_batched = self.is_stock and not self._shuffle_fills_calls
        self.shuffles_at_once = max(BATCH_CELLS // (len(rows) * n_choices), 1) if is_batched else 1

    def _has_own_decisions(self) -> bool:
        """As an exported classifier has, whose label need not be its likeliest class."""
        return self.classes is not None and self.problem.offsets is None and self.problem.own_decisions is not None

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
        except NazeError, ValueError, IndexError:
            return False

    def __call__(self, players: Array, orders: Array) -> Shuffles:
        if not self.is_stock:
            return _Scored(self, players, orders, None)
        classes = self.classes
        if self.mixer is None:
            methods = [name for name in _METHODS if hasattr(self.model.given, name)]
            answers = partial(self._by_methods, players, orders)
        else:
            methods = list(_METHODS[: 1 if self.classes is None else 2])
            own = self._by_shuffle(self.mixer.mix, players, orders)
            answers = partial(self._by_outputs, players, orders, own)
            classes = classes if isinstance(self.class_order, slice) else np.asarray(classes)[self.class_order]
        return _Scored(self, players, orders, _StandIn(cache(answers), methods, classes))

    @property
    def scored_classes(self) -> Array:
        """Sorted; none unless the score compares one predicted class for each row with the true one."""
        reads_labels = self.is_stock and self.scorer._response_method == "predict" and self.y.ndim == 1
        return np.sort(self.labels.classes) if reads_labels and self.labels.classes is not None else np.empty(0)

    def predicted(self, shuffles: Shuffles, i: int) -> Array:
        assert isinstance(shuffles, _Scored) and shuffles.stand_in is not None
        return np.ravel(shuffles.stand_in.answers("predict")[i])

    def score_of(self, y: Array, predicted: Array, weights: Array) -> float:
        """Of rows that are given by their classes alone."""
        stand_in = _StandIn(lambda _: predicted[None], ["predict"], self.scored_classes)
        with blaming(self.scorer, _FITS_Y):
            return float(self.scorer(stand_in, (0, slice(None)), y, sample_weight=weights))

    def _ask(self, method: str, table: Any) -> Any:
        model = self.model
        answer = partial(getattr(model.given, method), model.rows_for(table))
        return model.call(model.given, answer, table.is_mixed, len(table))

    def _by_methods(self, players: Array, orders: Array, method: str) -> Array:
        return self._by_shuffle(lambda *mix: self._ask(method, self.plain.table(*mix)), players, orders)

    def _by_outputs(self, players: Array, orders: Array, own: Array, method: str) -> Array:
        if method == "predict" and self._asks_for_decisions:
            return self._by_shuffle(lambda *mix: self.model.decisions(self.plain.table(*mix)), players, orders)
        return self._from_outputs(method, own)

    def _from_outputs(self, method: str, own: Array) -> Array:
        if self.classes is None:
            return own[..., 0] if own.shape[-1] == 1 else own
        chances = self.labels.chances(own).round(13)  # ties must not hang on the order of a sum
        if method == "predict_proba":
            return chances[..., self.class_order]
        return np.asarray(np.asarray(self.classes)[chances.argmax(-1)])


@dataclass
class _Scored:
    """The user's own scorer has no ``stand_in``, and calls the model itself."""

    judge: ScorerJudge
    players: Array
    orders: Array
    stand_in: _StandIn | None

    def score(self, i: int, rows: slice | Array = slice(None)) -> float:
        """Of shuffle i, on some of the rows."""
        judge = self.judge
        options = {name: weights[rows] for name, weights in judge.options.items()}
        if judge.counts_hits:
            hits = judge.predicted(self, i)[rows] == judge.y[rows]
            return float(np.average(hits, weights=options.get("sample_weight")))
        if self.stand_in is None:
            shuffled = judge.plain.table(*judge.mix(self.players[[i]], self.orders[[i]], rows)).native
            model = judge.problem.given_model
            if isinstance(model, Flattened):
                model, shuffled = model.inner.given, model.unflattened(shuffled)
            arguments = (model, shuffled, judge.given_y[rows])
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
        if method != "predict" and judge.mixer is not None:
            y = np.argsort(np.arange(len(self.stand_in.classes))[judge.class_order])[y]
        weights = np.asarray(judge.options.get("sample_weight", np.ones(len(y))), float)
        return judge.influence.of(y, self.stand_in.answers(method)[i], weights / weights.mean())
