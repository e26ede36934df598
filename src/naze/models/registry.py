"""One reader per library. Each gives a `TreeEnsemble`, or says by name why the model is none."""

from naze.models.adapter import Adapter
from naze.models.catboost import trees as catboost
from naze.models.catboost.adapter import CatBoostAdapter
from naze.models.lightgbm import trees as lightgbm
from naze.models.lightgbm.adapter import LightGBMAdapter
from naze.models.sklearn import trees as sklearn
from naze.models.sklearn.adapter import EstimatorAdapter
from naze.models.xgboost import trees as xgboost
from naze.models.xgboost.adapter import XGBoostAdapter
from naze.runtime.errors import UnsupportedModelError
from naze.trees.ensemble import TreeEnsemble


def is_tree_model(adapter: Adapter) -> bool:
    """Whether the estimator is of a family made of trees. Reading it may still be refused."""
    if isinstance(adapter, EstimatorAdapter):
        return sklearn.holds_trees(adapter)
    if isinstance(adapter, XGBoostAdapter):
        return bool(adapter.config["gradient_booster"]["name"] != "gblinear")
    return isinstance(adapter, LightGBMAdapter | CatBoostAdapter)


def read_trees(adapter: Adapter) -> TreeEnsemble:
    """The estimator's raw score, as a sum of constant leaves."""
    if not is_tree_model(adapter):
        raise UnsupportedModelError("it is not a tree model")
    if isinstance(adapter, XGBoostAdapter):
        return xgboost.read(adapter)
    if isinstance(adapter, LightGBMAdapter):
        return lightgbm.read(adapter)
    if isinstance(adapter, CatBoostAdapter):
        return catboost.read(adapter)
    assert isinstance(adapter, EstimatorAdapter)
    return sklearn.read(adapter)
