"""Which adapter serves a model."""

from typing import Any

from naze.models.adapter import Adapter
from naze.models.catboost.adapter import CatBoostAdapter
from naze.models.centres import CentresAdapter
from naze.models.ebm import EBMAdapter
from naze.models.flattened import FlattenedAdapter
from naze.models.function import FunctionAdapter
from naze.models.keras import KerasAdapter
from naze.models.lifelines import LifelinesAdapter
from naze.models.lightgbm.adapter import LightGBMAdapter
from naze.models.lightgbm.folds import CVBoosterAdapter
from naze.models.mlflow.adapter import PyfuncAdapter
from naze.models.onnx.adapter import OnnxAdapter
from naze.models.pyod import PyodAdapter
from naze.models.sklearn.adapter import EstimatorAdapter
from naze.models.sklearn.one_for_each import OneForEachAdapter
from naze.models.sksurv import SksurvAdapter
from naze.models.statsmodels import StatsmodelsAdapter
from naze.models.torch.adapter import TorchAdapter
from naze.models.xgboost.adapter import XGBoostAdapter
from naze.runtime.errors import ArgumentError, ModelError

# The first that accepts a model serves it, so the two that go by convention alone come last.
_ADAPTERS: list[type[Adapter]] = [
    CVBoosterAdapter,  # which has every attribute that it is asked for
    TorchAdapter,
    XGBoostAdapter,
    LightGBMAdapter,
    CatBoostAdapter,
    StatsmodelsAdapter,
    EBMAdapter,
    OneForEachAdapter,
    LifelinesAdapter,
    SksurvAdapter,
    PyodAdapter,
    CentresAdapter,
    OnnxAdapter,
    KerasAdapter,
    PyfuncAdapter,
    FlattenedAdapter,
    EstimatorAdapter,
    FunctionAdapter,
]


def register_adapter[AdapterClass: type[Adapter]](adapter: AdapterClass) -> AdapterClass:
    """Let every method take the models of another library as they are.

    Args:
        adapter: A subclass of `Adapter`. It is asked before naze's own, and before those registered earlier.

    Returns:
        The class, so that this serves as a decorator.

    Examples:
        >>> @naze.register_adapter
        ... class PolynomialAdapter(naze.Adapter):
        ...     @classmethod
        ...     def accepts(cls, estimator):
        ...         return isinstance(estimator, np.polynomial.Polynomial)
        ...
        ...     def predict(self, rows):
        ...         return self.estimator(rows[:, 0])
        >>> naze.shap(np.polynomial.Polynomial([0, 0, 1]), [[3.0]], background=[[1.0]]).values
        array([[8.]])
    """
    if not isinstance(adapter, type) or not issubclass(adapter, Adapter):
        raise ArgumentError(f"register_adapter takes a subclass of naze.Adapter, not an instance; got {adapter!r}.")
    own = {name for kind in adapter.__mro__ if kind is not Adapter for name in vars(kind)}
    if missing := [name for name in ("accepts", "predict") if name not in own]:
        raise ArgumentError(f"{adapter.__name__} lacks {' and '.join(missing)}. Define both accepts and predict.")
    _ADAPTERS.insert(0, adapter)
    return adapter


def adapter_class(estimator: Any) -> type[Adapter] | None:
    return next((adapter for adapter in _ADAPTERS if adapter.accepts(estimator)), None)


def adapter_for(estimator: Any, threads: int) -> Adapter:
    if isinstance(estimator, type):
        raise ModelError(f"Got the class {estimator.__name__}, not a model. Make an instance and fit it.")
    if adapter := adapter_class(estimator):
        return adapter(estimator, threads)
    raise ModelError(
        f"Expected a fitted model or a function; got a {type(estimator).__name__}. The model comes first, then the "
        "data. naze.load_model opens a model file, and naze.register_adapter adds a library."
    )
