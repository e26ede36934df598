"""The method that suits each family of models. `explain`, the commands and the report all ask here.

The measurements behind the table are those of ``benchmarks/choices.py``.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import Any, Literal

import numpy as np

from naze.inputs.tensors import Tensors
from naze.methods.cam import grad_cam, grad_cam_if_sound
from naze.methods.gradients import integrated_gradients
from naze.methods.lrp import lrp
from naze.methods.occlusion import occlusion
from naze.methods.shap.api import shap
from naze.models.bridge import can_bridge, is_bridge, is_keras
from naze.problem import Problem
from naze.results.attribution import Attribution
from naze.runtime.errors import ArgumentError, UnsupportedModelError
from naze.runtime.libraries import is_jax_array, lineage
from naze.runtime.signatures import parameters_of
from naze.runtime.validation import refuse

type Method = Callable[..., Any]
type Family = Literal[
    "table", "black box", "convolutions on images", "network on images", "network", "foreign on images", "foreign"
]

CHOICES: dict[Family, tuple[Method, ...]] = {
    "table": (shap,),
    "black box": (shap,),
    "convolutions on images": (grad_cam_if_sound, lrp, occlusion, integrated_gradients),
    "network on images": (lrp, occlusion, integrated_gradients),
    "network": (lrp, integrated_gradients, occlusion),
    "foreign on images": (grad_cam_if_sound, occlusion, integrated_gradients),  # of Keras or JAX
    "foreign": (integrated_gradients, occlusion),
}
"""The best comes first. Each of the others is for a model that those before it refuse."""


def explain(
    model: Any,
    data: Any,
    *,
    background: Any = None,
    target: Any = None,
    preprocess: Any = None,
    tokenizer: Any = None,
    batch_size: int | None = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Attribution:
    """Explain each prediction by the method that was measured to be most faithful for its cost on such a model.

    That is `shap` for tables and for models with no gradients, `grad_cam` for convolutional networks on images, and
    `lrp` for all other PyTorch networks, as well as those whose branches or head would make Grad-CAM mislead. Where
    neither can serve, `occlusion` does for images, and `integrated_gradients` for the rest.
    A later release may choose otherwise: call a method by its name to fix it, or to set its own options.

    Args:
        model: A fitted model, a Pipeline, a network, a Hugging Face pipeline, or a function.
        data: Rows of a table, photos (paths, PIL images, uint8 arrays), strings, or tensors that are ready for the
            model.
        background: For a table or sequences, the reference rows. A tree model may go without.
        target: A class label, or an output's index or name; one for each input; a function of the outputs; or one of
            `naze.targets`. By default a table gets the positive class of two and otherwise every output, and an image
            or a text its predicted class.
        preprocess: For a network's photos: a function from a PIL image to its input, or torchvision's weights. A timm
            or Hugging Face model brings its own.
        tokenizer: For a network's texts: its Hugging Face tokenizer, if the model does not name one.
        batch_size: The most inputs in one call of the model. By default, as many as fit a fixed amount of memory.
        random_state: The seed of any sampling. None draws a new one.
        n_jobs: Threads; by default all cores, or as PyTorch is set.
        progress: Whether to show a bar. By default it appears on a terminal or in a notebook, after two seconds.

    Returns:
        What that method returns: an `Attribution`, whose ``method``, summary and figures name it.

    Examples:
        >>> naze.explain(model, X, background=X).shape
        (200, 3)
        >>> naze.explain(transformer, "the film was good").method
        'lrp'
    """
    asked = {"background": background, "target": target, "preprocess": preprocess, "tokenizer": tokenizer}
    problem = _problem(model, data, asked)
    family = _family(problem)
    if family == "table" and background is None and (problem.is_network or is_keras(model)):
        raise ArgumentError(
            f"The data was read as a table, for which {problem.model.name} needs reference rows. Pass background=, "
            "such as the training data. If each row is a signal, pass naze.Network(net, channel_axis=1) and floats. "
            "If it is one grey image, pass preprocess=, or floats with the axes of a batch and of channels."
        )
    if family != "table":
        refuse("images or texts, unless you name Deep SHAP: naze.shap(method='deep')", background=background)
    run = {"batch_size": batch_size, "random_state": random_state, "n_jobs": n_jobs, "progress": progress}
    result: Attribution = first_that_serves(CHOICES[family], partial(call, model, data, asked | run))[1]
    return result


def best_method(methods: Sequence[Method], model: Any, data: Any, **asked: Any) -> Method:
    """The first that serves all of ``data``, in the form that a check may run on changed inputs or weights."""
    if len(methods) == 1:
        return unguarded(methods[0])
    return first_that_serves(methods, partial(call, model, data, asked | {"progress": False}))[0]


def candidates(model: Any, data: Any, taking: Collection[str] = (), **asked: Any) -> tuple[Method, ...]:
    """The functions that `explain` would try, less those that are not ``taking`` some options."""

    def takes(method: Method) -> bool:
        return set(taking) <= set(parameters_of(method))

    methods = methods_for(_problem(model, data, asked))
    return tuple(filter(takes, methods)) or tuple(filter(takes, map(unguarded, methods))) or methods


def unguarded(method: Method) -> Method:
    """The public function that gives the same result, and does not ask whether it is sound."""
    return grad_cam if method is grad_cam_if_sound else method


def methods_for(problem: Problem) -> tuple[Method, ...]:
    return CHOICES[_family(problem)]


def _problem(model: Any, data: Any, asked: dict[str, Any]) -> Problem:
    """Nothing shows that a plain function is one of JAX, unless it is given JAX's arrays."""
    if is_jax_array(data) and data.ndim > 2 and can_bridge(model) and asked.get("background") is None:
        return Problem.of_network(model, data, **asked)
    return Problem(model, data, takes_offset=True, **asked)


def _family(problem: Problem) -> Family:
    if problem.is_table:
        return "table"
    if not problem.is_network and not _has_foreign_gradients(problem):
        return "black box"
    module, are_images = problem.model.estimator, problem.inputs.are_images
    if not problem.is_network or is_bridge(module):
        return "foreign on images" if are_images else "foreign"
    if not are_images:
        return "network"
    return "convolutions on images" if _is_convolutional(module) else "network on images"


def _has_foreign_gradients(problem: Problem) -> bool:
    """Arrays of bytes that naze cannot prepare reach such a model as they are, with no gradient."""
    model, inputs = problem.given_model, problem.inputs
    is_known = is_keras(model) or any(lineage(model, name) for name in ("flax", "equinox", "jaxlib"))
    if not is_known or not inputs.has_pixels or not find_spec("torch"):
        return False
    return isinstance(inputs, Tensors) or getattr(inputs.data[0], "dtype", np.uint8) != np.uint8


def _is_convolutional(module: Any) -> bool:
    """A transformer has one convolution, to cut its patches; or attention, and most of its weights in dense layers."""
    parts = [type(part).__name__ for part in module.modules()]
    kernels = [each.numel() for name, each in module.named_parameters() if each.ndim > 2 and "weight" in name]
    dense = sum(each.numel() for each in module.parameters() if each.ndim == 2)
    cuts_patches = len(kernels) == 1 and any("LayerNorm" in name or "RMSNorm" in name for name in parts)
    attends = dense > sum(kernels) and any("Attention" in name for name in parts)
    return bool(kernels) and not cuts_patches and not attends


def first_that_serves[Result](methods: Sequence[Method], attempt: Callable[[Method], Result]) -> tuple[Method, Result]:
    """The first method whose ``attempt`` is not refused, `unguarded`, and what that gave.

    An attempt covers all inputs, since a method may refuse any of them.
    """
    *better, last = methods
    for method in better:
        with suppress(UnsupportedModelError):
            return unguarded(method), attempt(method)
    return unguarded(last), attempt(last)


def call(model: Any, data: Any, options: dict[str, Any], method: Method) -> Any:
    """With those of the options that it takes."""
    taken = parameters_of(method)
    return method(model, data, **{name: value for name, value in options.items() if name in taken})
