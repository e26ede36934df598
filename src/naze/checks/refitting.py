"""A model's settings without what it has learnt."""

from copy import copy
from typing import Any

from naze.runtime.libraries import stock_name

_CATBOOST_DROPPED = ("verbose", "verbose_eval", "silent", "logging_level", "use_best_model", "save_snapshot")
"""These print, leave files, or need a validation set."""


def unfitted(model: Any) -> Any:
    """As scikit-learn's ``clone``, which CatBoost defeats by copying the lists among its parameters."""
    from sklearn.base import clone

    if stock_name(model) == "Pipeline":
        *before, (name, last) = model.steps
        pipeline = copy(model)
        pipeline.steps = [*clone(before, safe=False), (name, unfitted(last))]
        return pipeline
    if hasattr(model, "get_cat_feature_indices"):
        return _unfitted_catboost(model)
    return clone(model)


def _unfitted_catboost(model: Any) -> Any:
    """It keeps the kinds of its columns, whether the constructor or ``fit`` was told of them."""
    settings = {name: value for name, value in model.get_params().items() if name not in _CATBOOST_DROPPED}
    settings["cat_features"] = model.get_cat_feature_indices() or None
    settings["text_features"] = model.get_text_feature_indices() or None
    settings["allow_writing_files"] = False
    settings["logging_level"] = "Silent"
    return type(model)(**settings)
