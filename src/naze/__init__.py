"""naze explains trained models. Each name is imported on first use, so ``import naze`` is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from naze.core.errors import (
    ArgumentError,
    DataError,
    FileError,
    MissingDependencyError,
    ModelError,
    NazeError,
    NazeWarning,
    UnsupportedModelError,
)

if TYPE_CHECKING:
    from naze import plots as plots
    from naze.methods.games import shapley_values as shapley_values
    from naze.methods.loading import load_model as load_model
    from naze.methods.shap import shap as shap
    from naze.methods.shap import shap_interactions as shap_interactions
    from naze.methods.shapley.explainer import Explainer as Explainer
    from naze.results.attribution import Attribution as Attribution
    from naze.results.attribution import concat as concat
    from naze.results.importance import Importance as Importance
    from naze.results.storage import load as load

__version__ = "0.1.0"

_MODULES = {
    "methods.loading": ["load_model"],
    "methods.shap": ["shap", "shap_interactions"],
    "methods.games": ["shapley_values"],
    "methods.shapley.explainer": ["Explainer"],
    "results.attribution": ["Attribution", "concat"],
    "results.importance": ["Importance"],
    "results.storage": ["load"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
_SUBPACKAGES = ["plots"]

__all__ = [
    "ArgumentError",
    "DataError",
    "FileError",
    "MissingDependencyError",
    "ModelError",
    "NazeError",
    "NazeWarning",
    "UnsupportedModelError",
]
__all__ += [*_HOMES, *_SUBPACKAGES]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"naze.{name}")
    if name in _HOMES:
        return getattr(import_module(f"naze.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'naze' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
