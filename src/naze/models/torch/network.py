"""A module together with what naze cannot know from the module alone."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from naze.models import huggingface, text_tasks
from naze.models.bridge import bridge, can_bridge
from naze.runtime.errors import ArgumentError, UnsupportedModelError, name_of
from naze.runtime.libraries import lineage
from naze.runtime.validation import check_choice, choices_of

if TYPE_CHECKING:
    from torch import Tensor

type Link = Literal["softmax", "sigmoid", "probability", "identity"]


@dataclass(frozen=True)
class Network:
    """A network, with what turns photos or texts into its input and what its outputs mean.

    Every method takes it in place of the bare module, and `load_model` gives one.

    Args:
        module: The ``torch.nn.Module``, Keras model or JAX function.
        preprocess: From a PIL image to the module's input tensor.
        tokenizer: A Hugging Face tokenizer.
        labels: The name of each output, in order or as a dict with their positions. One sigmoid may have two.
        link: What turns the outputs into probabilities: ``"softmax"`` for one class of several, or ``"sigmoid"`` for
            yes-or-no outputs. ``"probability"`` says that they are that already, and ``"identity"`` that they are
            quantities. naze sees a link that the module applies itself, and reads that of a Hugging Face classifier
            or an ImageNet model. Without one, the outputs are scores.
        output: Picks the tensor of scores from what the module returns, where that holds several.
        channel_axis: The axis of a batch that runs over the channels of an image, or over the features of a series:
            usually 1 or -1. By default it is read from the first layer; failing that, it is 1.
        tokenizer_options: The keywords with which your application calls the tokenizer, such as
            ``{"truncation": True}``. Without them, a text that is too long for the model is refused.

    Examples:
        >>> tagger = naze.Network(net, labels=["cat", "dog"], link="sigmoid")
        >>> naze.grad_cam(tagger, images, target="dog").scale
        'log-odds'
    """

    module: Any
    preprocess: Callable[..., Any] | None = None
    tokenizer: Any = None
    labels: Sequence[str] | None = None
    link: Link | None = None
    output: Callable[[Any], Any] | None = None
    channel_axis: int | None = None
    tokenizer_options: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        if can_bridge(self.module):
            object.__setattr__(self, "module", bridge(self.module))
            object.__setattr__(self, "link", self.link or self.module.link)
        if "Module" not in lineage(self.module, "torch"):
            raise ArgumentError(
                f"A Network holds a torch.nn.Module, a Keras model or a JAX function; "
                f"got a {type(self.module).__name__}."
            )
        check_choice("link", self.link, (*choices_of(Link), None))
        if self.channel_axis is not None and (not isinstance(self.channel_axis, int) or self.channel_axis == 0):
            raise ArgumentError(
                f"channel_axis must be an axis after the batch's, such as -1; got {self.channel_axis!r}."
            )
        if not isinstance(self.tokenizer_options, Mapping | None):
            raise ArgumentError(f"tokenizer_options must be a dict of keywords; got {self.tokenizer_options!r}.")
        if self.labels is not None:
            object.__setattr__(self, "labels", _in_order(self.labels))
        if self.output is not None and not callable(self.output):
            raise ArgumentError(f"output must be a function, such as lambda out: out[1]; got {self.output!r}.")
        if (
            self.preprocess is not None
            and not callable(self.preprocess)
            and not is_torchvision_weights(self.preprocess)
        ):
            raise ArgumentError(f"preprocess must be a function from a PIL image to a tensor; got {self.preprocess!r}.")

    def __repr__(self) -> str:
        takes = "photos" if self.preprocess else "text" if self.tokenizer else "tensors"
        n_labels = "no" if self.labels is None else len(self.labels)
        return f"Network({name_of(self.module)}, for {takes}, {n_labels} labels)"

    def pixels(self, photo: Any) -> "Tensor":
        """Apply ``preprocess`` to one photo.

        Args:
            photo: A PIL image.

        Returns:
            A tensor of shape (channels, height, width).
        """
        if not callable(self.preprocess):
            raise ArgumentError("This Network has no function that prepares a photo. Give it one as preprocess=.")
        tensor = preprocessed(self.preprocess, photo)
        if self.channel_axis == -1:
            tensor = tensor.movedim(-1, -3)
        return tensor.reshape(-1, *tensor.shape[-2:])


def preprocessed(preprocess: Callable[..., Any], photo: Any) -> "Tensor":
    """What a transform or a Hugging Face processor gives, in its own layout."""
    import torch

    given = preprocess(photo, return_tensors="pt") if lineage(preprocess, "transformers") else preprocess(photo)
    given = given["pixel_values"] if isinstance(given, Mapping) else given
    return given if isinstance(given, torch.Tensor) else torch.from_numpy(np.array(given))


def _in_order(labels: Any) -> list[Any]:
    """From a list, a dict of names by position, or one of positions by name."""
    if isinstance(labels, Mapping):
        for by_position in (labels, {position: name for name, position in labels.items()}):
            if set(by_position) == set(range(len(labels))):
                return [by_position[j] for j in range(len(labels))]
    elif isinstance(labels, Iterable) and not isinstance(labels, str | set):
        return list(labels)
    raise ArgumentError(
        f"labels must list the outputs' names in order, or map them to 0, 1, 2 and so on; got {labels!r}."
    )


def is_network(model: Any) -> bool:
    return isinstance(model, Network) or "Module" in lineage(model, "torch") or text_tasks.is_around_model(model)


def is_torchvision_weights(preprocess: Any) -> bool:
    return hasattr(preprocess, "transforms") and hasattr(preprocess, "meta")


def as_network(model: Any) -> Network:
    """Any network as a `Network` around the plain module, with what its own metadata says."""
    if huggingface.is_pipeline(model):
        labels, link = huggingface.labels(model.model), huggingface.link_of_pipeline(model)
        if model.image_processor is not None:  # its inputs are photos, whatever texts it compares them with
            return Network(model.model, model.image_processor, labels=labels, link=link)
        options = text_tasks.tokenizer_options(model)
        return Network(model.model, None, model.tokenizer, labels, link, tokenizer_options=options)
    if text_tasks.is_cross_encoder(model):
        return _of_cross_encoder(model)
    if isinstance(model, Network):
        module = _unwrapped(model.module)
        return replace(model, module=module, link=model.link or huggingface.link(module))
    module = _unwrapped(model)
    return Network(module, labels=huggingface.labels(module), link=huggingface.link(module))


def _of_cross_encoder(model: Any) -> Network:
    plain = as_network(model.model)
    if not any(name.endswith("ForSequenceClassification") for name in lineage(plain.module, "transformers")):
        raise UnsupportedModelError("This CrossEncoder holds no classifier. Pass its predict method in its place.")
    link = "sigmoid" if type(model.activation_fn).__name__ == "Sigmoid" else plain.link
    labels = ["score"] if plain.labels == ["LABEL_0"] else plain.labels
    return Network(
        plain.module, None, model.tokenizer, labels, link, tokenizer_options=text_tasks.tokenizer_options(model)
    )


def _unwrapped(module: Any) -> Any:
    """These wrappers change no output, but hide the module's arguments, layers and metadata."""
    kinds = lineage(module, "torch")
    if "OptimizedModule" in kinds:
        return _unwrapped(module._orig_mod)
    if kinds & {"DataParallel", "DistributedDataParallel"}:
        return _unwrapped(module.module)
    return module
