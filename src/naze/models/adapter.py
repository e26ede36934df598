"""What naze needs to know of one library's models."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from naze.data.needs import Need
from naze.data.table import Table
from naze.models.units import Task, Unit, through_link
from naze.runtime.arrays import Array
from naze.runtime.errors import UnsupportedModelError

if TYPE_CHECKING:
    from naze.models.formulas import Formula
    from naze.models.lookups import Lookups
    from naze.trees.ensemble import TreeEnsemble

type Takes = Literal["photos", "text", "tensors"]


class Adapter:
    """Teaches naze to call the models of one library. Subclass it, and pass the class to `register_adapter`.

    A subclass needs `accepts` and `predict`. The attributes and the other methods are optional: set an attribute on
    the class or in ``__init__``, or make it a property.

    Args:
        estimator: The fitted model, without any scikit-learn Pipeline or search around it.
        threads: How many threads the model may use.

    Attributes:
        unit: What `predict` gives: ``"probability"``, or by default a plain ``"prediction"``.
        classes: The label behind each column of probabilities. One column is the chance of the second of two.
        feature_names: The columns that the model takes, in its order. Those of a frame are matched to them by name.
        n_features: How many columns it takes.
        task: ``"classification"``, ``"regression"``, ``"ranking"``, ``"clustering"``, ``"outliers"``, ``"survival"``,
            or None if that is not known. It chooses the default score of `permutation_importance`.

    Examples:
        >>> class Scorecard:
        ...     def points(self, rows):
        ...         return 2.0 * rows["age"] - rows["debt"]
        >>> @naze.register_adapter
        ... class ScorecardAdapter(naze.Adapter):
        ...     feature_names = ["age", "debt"]
        ...
        ...     @classmethod
        ...     def accepts(cls, estimator):
        ...         return isinstance(estimator, Scorecard)
        ...
        ...     def predict(self, rows):
        ...         return self.estimator.points(rows)
        >>> naze.shap(Scorecard(), {"debt": 5, "age": 40}, background={"debt": 0, "age": 30}).values
        array([[20., -5.]])
    """

    how_to_get_probabilities = "calibrate a classifier, as CalibratedClassifierCV does"
    returned_names: tuple[str, ...] = ()  # the columns of the first frame that it returned, if they name its outputs

    def __init__(self, estimator: Any, threads: int) -> None:
        self.estimator = estimator
        self.threads = threads

    @classmethod
    def accepts(cls, estimator: Any) -> bool:
        """Whether this adapter serves the object. Every model is asked about, so import nothing heavy here."""
        raise NotImplementedError

    def predict(self, rows: Any) -> Any:
        """The model's own call on rows in the user's container: (n,) or (n, k) numbers, in ``unit``."""
        raise NotImplementedError

    def decide(self, model: Any, rows: Any) -> Any:
        """Each row's class, where that need not be the likeliest; or None. ``model`` includes any wrappers."""
        return model.predict(rows) if self.predict_gives_labels else None

    def weights(self) -> Array | None:
        """A linear model's coefficients, (columns, outputs), which give it Linear SHAP and `coefficients`."""
        return None

    # What the outputs mean

    @cached_property
    def unit(self) -> Unit:
        return "prediction"

    @cached_property
    def raw_unit(self) -> Unit:
        return self.unit

    @cached_property
    def classes(self) -> list[Any] | None:
        return None

    @cached_property
    def task(self) -> Task | None:
        return None if self.classes is None else "classification"

    @property
    def predicts_times(self) -> bool:
        """Of a survival model: whether a higher output means a later event, and not a greater risk."""
        return self.unit == "time"

    def output_names(self, k: int) -> list[str]:
        if len(self.returned_names) == k:
            return list(self.returned_names)
        return ["output"] if k == 1 else [f"output {j}" for j in range(k)]

    def choice_labels(self, n: int) -> tuple[Any, ...] | None:
        """Names for ``n`` outputs or classes, where a target may be such a name as well as a number."""
        return self.returned_names if len(self.returned_names) == n else None

    @property
    def predict_gives_labels(self) -> bool:
        """Whether the estimator has a method called predict that returns classes or clusters."""
        return False

    @property
    def decides_by_highest(self) -> bool:
        """Where this is known to hold, `decide` need not be called for every row that is explained."""
        return type(self).decide is Adapter.decide and not self.predict_gives_labels

    # What the model takes

    @property
    def takes(self) -> Takes | None:
        """The kind of input, if it is known to be no table."""
        return None

    @cached_property
    def formula(self) -> Formula | None:
        """A step of the estimator's own. The rows and columns that the adapter deals with are then its design's."""
        return None

    def takes_as_is(self, table: Table) -> bool:
        """Whether the library itself reads the user's table as naze does."""
        return True

    @cached_property
    def feature_names(self) -> list[str] | None:
        return None

    @cached_property
    def n_features(self) -> int | None:
        return None if self.feature_names is None else len(self.feature_names)

    @property
    def has_order(self) -> bool:
        """Whether `feature_names` are in an order that the user chose, and so would give a bare array."""
        return self.formula is None

    @property
    def wants_names(self) -> bool:
        """Whether a bare array must be given the names of the columns before the model sees it."""
        return True

    def spelling(self, name: str) -> str:
        """A column's name as the estimator stores it."""
        return name

    def need(self, column: int) -> Need:
        return Need("anything")

    @cached_property
    def categories(self) -> dict[int, list[Any] | None]:
        """The columns that the estimator itself treats as categories, with their labels where it keeps them."""
        return {}

    def labels(self, table: Table) -> dict[int, list[Any] | None]:
        """The labels behind the codes of each category column of the table; empty if it holds codes already."""
        return self.categories

    def check_known(self, table: Table, column: int, codes: Array) -> None:
        """Refuse labels that the library refuses. A code of -1 is a missing or unseen label."""

    # How naze calls it

    @cached_property
    def method(self) -> str | None:
        """The name under which a Pipeline or another wrapper offers `predict`, if it does."""
        return None

    def as_outputs(self, answer: Any) -> Any:
        """What that method returned, as `predict` gives it."""
        return answer

    def predict_raw(self, rows: Any) -> Any:
        """`raw` by the library's public call on the user's rows, where `predict` does not lead back to it."""
        return None

    @property
    def is_mean_of_logs(self) -> bool:
        """Whether the raw score is on the log scale, although no link leads from it to the prediction."""
        return False

    def linked(self, raw: Array) -> Array:
        """(n, k) raw scores as what `predict` gives, if naze knows the link."""
        return through_link(self.raw_unit, raw)

    @property
    def takes_offset(self) -> bool:
        """Whether a row may bring a number that is added to its raw score, such as the log of an exposure."""
        return False

    def raw_with_offset(self, rows: Any, offset: Array) -> Any:
        """The raw score as the library's users get it for rows with offsets, (n,) or (n, k)."""
        raise NotImplementedError

    def rows_for(self, table: Table) -> Any:
        """The table as the library takes it."""
        return table.expendable()

    def response(self, table: Table) -> Any:
        """What `predict` gives, by the fastest route."""
        return self.predict(self.rows_for(table))

    def raw(self, table: Table) -> Any:
        """The score before the last link, in ``raw_unit``."""
        return self.response(table)

    @property
    def tolerance(self) -> float:
        """By what share of their size two calls on the same row may differ through rounding."""
        return 1e-5

    @property
    def is_unknown_code(self) -> bool:
        """Whether it may do anything with its rows, such as look across them."""
        return False

    @property
    def wants_threads(self) -> bool:
        """Whether the estimator predicts on one core, and can safely be called from several threads."""
        return False

    def sized_for(self, n_rows: int) -> AbstractContextManager[Any]:
        """Within this, the user's object predicts so many rows at its quickest. The object is left as it is."""
        return nullcontext()

    @property
    def uses_openmp(self) -> bool:
        return False

    def snapshot(self) -> Any:
        """A copy of the estimator, which a later refit does not reach."""
        return deepcopy(self.estimator)

    # What is inside it

    @property
    def has_trees(self) -> bool:
        """Whether the estimator is of a family made of trees. Reading them may still be refused."""
        return False

    def trees(self) -> TreeEnsemble:
        """The raw score, as a sum of constant leaves."""
        raise UnsupportedModelError("it is not a tree model")

    def lookups(self) -> Lookups | None:
        """The raw score, if it is a sum of tables over a few binned columns each."""
        return None

    def trees_for_shap(self) -> TreeEnsemble:
        """The same, where a split may also test several columns at once."""
        return self.trees()

    def gains(self) -> tuple[Array, str] | None:
        """The library's own importance of each column, and its name, where the trees do not hold the gains."""
        return None
