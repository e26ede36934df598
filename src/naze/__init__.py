"""naze explains trained models. Each name is imported on first use, so ``import naze`` is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from naze.runtime.errors import (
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
    from naze.checks.compare import compare as compare
    from naze.methods.ale import ale as ale
    from naze.methods.attention import attention as attention
    from naze.methods.cam import cam as cam
    from naze.methods.cam import grad_cam as grad_cam
    from naze.methods.cam import guided_grad_cam as guided_grad_cam
    from naze.methods.cam import score_cam as score_cam
    from naze.methods.coefficients import coefficients as coefficients
    from naze.methods.friedman_h import friedman_h as friedman_h
    from naze.methods.gradients import grad_x_input as grad_x_input
    from naze.methods.gradients import guided_backprop as guided_backprop
    from naze.methods.gradients import integrated_gradients as integrated_gradients
    from naze.methods.gradients import saliency as saliency
    from naze.methods.gradients import smoothgrad as smoothgrad
    from naze.methods.impurity import impurity_importance as impurity_importance
    from naze.methods.lime import lime as lime
    from naze.methods.occlusion import occlusion as occlusion
    from naze.methods.partial_dependence import partial_dependence as partial_dependence
    from naze.methods.permutation import permutation_importance as permutation_importance
    from naze.methods.sensitivity import sensitivity as sensitivity
    from naze.methods.shap.api import shap as shap
    from naze.methods.shap.api import shap_interactions as shap_interactions
    from naze.methods.shap.explainer import Explainer as Explainer
    from naze.methods.shap.games import shapley_values as shapley_values
    from naze.methods.surrogate import surrogate as surrogate
    from naze.models.loading import load_model as load_model
    from naze.models.torch.network import Network as Network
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
    from naze.runtime.language import language as language

__version__ = "0.1.0"

_MODULES = {
    "models.loading": ["load_model"],
    "methods.shap.api": ["shap", "shap_interactions"],
    "methods.shap.games": ["shapley_values"],
    "methods.shap.explainer": ["Explainer"],
    "results.attribution": ["Attribution", "concat"],
    "results.importance": ["Coefficients", "Importance"],
    "results.storage": ["load"],
    "methods.gradients": ["grad_x_input", "guided_backprop", "integrated_gradients", "saliency", "smoothgrad"],
    "methods.attention": ["attention"],
    "methods.cam": ["cam", "grad_cam", "guided_grad_cam", "score_cam"],
    "models.torch.network": ["Network"],
    "results.items": ["ImageAttribution", "TextAttribution"],
    "methods.lime": ["lime"],
    "methods.occlusion": ["occlusion"],
    "results.surrogate": ["Surrogate"],
    "methods.ale": ["ale"],
    "methods.friedman_h": ["friedman_h"],
    "methods.partial_dependence": ["partial_dependence"],
    "methods.coefficients": ["coefficients"],
    "methods.impurity": ["impurity_importance"],
    "methods.permutation": ["permutation_importance"],
    "methods.surrogate": ["surrogate"],
    "methods.sensitivity": ["sensitivity"],
    "results.effect": ["Effect", "Effects"],
    "checks.compare": ["compare"],
    "results.check": ["Check", "Comparison"],
    "reporting.report": ["report"],
    "runtime.language": ["language"],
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
