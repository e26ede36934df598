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
    from naze import checks as checks
    from naze import distributed as distributed
    from naze import plots as plots
    from naze.checks.comparison import compare as compare
    from naze.core.language import language as language
    from naze.methods.effects import ale as ale
    from naze.methods.effects import friedman_h as friedman_h
    from naze.methods.effects import partial_dependence as partial_dependence
    from naze.methods.games import shapley_values as shapley_values
    from naze.methods.gradients import grad_x_input as grad_x_input
    from naze.methods.gradients import guided_backprop as guided_backprop
    from naze.methods.gradients import integrated_gradients as integrated_gradients
    from naze.methods.gradients import saliency as saliency
    from naze.methods.gradients import smoothgrad as smoothgrad
    from naze.methods.lime import lime as lime
    from naze.methods.loading import load_model as load_model
    from naze.methods.maps import attention as attention
    from naze.methods.maps import cam as cam
    from naze.methods.maps import grad_cam as grad_cam
    from naze.methods.maps import guided_grad_cam as guided_grad_cam
    from naze.methods.maps import score_cam as score_cam
    from naze.methods.occlusion import occlusion as occlusion
    from naze.methods.permutation import permutation_importance as permutation_importance
    from naze.methods.sensitivity import sensitivity as sensitivity
    from naze.methods.shap import shap as shap
    from naze.methods.shap import shap_interactions as shap_interactions
    from naze.methods.shapley.explainer import Explainer as Explainer
    from naze.methods.structure import coefficients as coefficients
    from naze.methods.structure import impurity_importance as impurity_importance
    from naze.methods.surrogate import surrogate as surrogate
    from naze.nets.network import Network as Network
    from naze.reporting.report import report as report
    from naze.results.attribution import Attribution as Attribution
    from naze.results.attribution import concat as concat
    from naze.results.check import Check as Check
    from naze.results.check import Comparison as Comparison
    from naze.results.effect import Effect as Effect
    from naze.results.effect import Effects as Effects
    from naze.results.importance import Coefficients as Coefficients
    from naze.results.importance import Importance as Importance
    from naze.results.items import ImageAttribution as ImageAttribution
    from naze.results.items import TextAttribution as TextAttribution
    from naze.results.storage import load as load
    from naze.results.surrogate import Surrogate as Surrogate

__version__ = "0.1.0"

_MODULES = {
    "methods.loading": ["load_model"],
    "methods.shap": ["shap", "shap_interactions"],
    "methods.games": ["shapley_values"],
    "methods.shapley.explainer": ["Explainer"],
    "results.attribution": ["Attribution", "concat"],
    "results.importance": ["Coefficients", "Importance"],
    "results.storage": ["load"],
    "methods.gradients": ["grad_x_input", "guided_backprop", "integrated_gradients", "saliency", "smoothgrad"],
    "methods.maps": ["attention", "cam", "grad_cam", "guided_grad_cam", "score_cam"],
    "nets.network": ["Network"],
    "results.items": ["ImageAttribution", "TextAttribution"],
    "methods.lime": ["lime"],
    "methods.occlusion": ["occlusion"],
    "results.surrogate": ["Surrogate"],
    "methods.effects": ["ale", "friedman_h", "partial_dependence"],
    "methods.structure": ["coefficients", "impurity_importance"],
    "methods.permutation": ["permutation_importance"],
    "methods.surrogate": ["surrogate"],
    "methods.sensitivity": ["sensitivity"],
    "results.effect": ["Effect", "Effects"],
    "checks.comparison": ["compare"],
    "results.check": ["Check", "Comparison"],
    "reporting.report": ["report"],
    "core.language": ["language"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
_SUBPACKAGES = ["checks", "distributed", "plots"]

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
