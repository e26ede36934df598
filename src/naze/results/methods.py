"""What is known of each method that explains single inputs. Results, figures, checks and commands all ask here."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class MethodInfo:
    """One algorithm, under the ``name`` that a result's ``method`` gives.

    Attributes:
        label: What a figure calls it.
        function: The public function that runs it.
        serves: Any model and input; only a network's gradients or insides; or only tables.
        additive: Its values add up to the prediction less the base value.
        signed: The sign of a single value means something.
        sampled: Its values may have standard errors.
        by_area: A value belongs to a pixel's area, so it shrinks as the pixels of a photo grow more.
        unit: Of its values, where that is not the unit of the model's output.
        repeats: It calls the model many times for each input, and not just once or twice.
    """

    name: str
    label: str
    function: str
    serves: Literal["anything", "networks", "tables"] = "anything"
    additive: bool = False
    signed: bool = True
    sampled: bool = False
    by_area: bool = False
    unit: str | None = None
    repeats: bool = True


def _gradient(name: str, label: str, signed: bool = True, additive: bool = False, sampled: bool = False) -> MethodInfo:
    return MethodInfo(
        name, label, name, "networks", additive, signed, sampled, by_area=True, repeats=additive or sampled
    )


def _map(name: str, label: str, function: str = "grad_cam") -> MethodInfo:
    return MethodInfo(name, label, function, "networks", repeats=False)


def _attention(kind: str) -> MethodInfo:
    return MethodInfo(
        f"attention {kind}", f"Attention {kind}", "attention", "networks", by_area=True, unit="weight", repeats=False
    )


METHODS = {
    each.name: each
    for each in (
        MethodInfo("tree", "SHAP", "shap", additive=True),
        MethodInfo("linear", "SHAP", "shap", additive=True),
        MethodInfo("exact", "SHAP", "shap", additive=True),
        MethodInfo("kernel", "SHAP", "shap", additive=True, sampled=True),
        MethodInfo("deep", "Deep SHAP", "shap", "networks", additive=True, by_area=True),
        MethodInfo("lime", "LIME", "lime", sampled=True),
        MethodInfo("occlusion", "Occlusion", "occlusion", sampled=True),
        _gradient("saliency", "Saliency", signed=False),
        _gradient("grad_x_input", "Gradient × input"),
        _gradient("smoothgrad", "SmoothGrad", signed=False, sampled=True),
        _gradient("guided_backprop", "Guided Backprop", signed=False),
        _gradient("integrated_gradients", "Integrated Gradients", additive=True),
        _gradient("lrp", "LRP"),
        _map("cam", "CAM", "cam"),
        _map("grad_cam", "Grad-CAM"),
        _map("grad_cam++", "Grad-CAM++"),
        _map("layer_cam", "LayerCAM"),
        _map("hires_cam", "HiResCAM"),
        _gradient("guided_grad_cam", "Guided Grad-CAM", signed=False),
        MethodInfo("score_cam", "Score-CAM", "score_cam", "networks"),
        _attention("rollout"),
        _attention("gradient"),
        _attention("weights"),
        MethodInfo("sensitivity", "Change per step", "sensitivity", "tables"),
    )
}
FUNCTIONS = tuple(dict.fromkeys(each.function for each in METHODS.values()))
"""The public functions that explain single inputs."""


LOSS_SCALES = ("log loss", "squared error", "absolute error", "loss")
"""The units of an attribution that explains a loss, and not an output."""


def method_info(name: str) -> MethodInfo:
    """For a result's ``method``. One that was joined from several, as in "tree + kernel", goes by the first."""
    first = name.partition(" + ")[0]
    return METHODS.get(first) or MethodInfo(first, first.capitalize(), first)
