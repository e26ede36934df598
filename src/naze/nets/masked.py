"""A network as a black box for masked images and texts."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image

from naze.data.photos import Frame
from naze.models.outputs import checked_outputs
from naze.models.torch.adapter import scores_and_link
from naze.models.torch.network import Network
from naze.nets.batches import Photos, Tensors, called, to_numpy
from naze.nets.documents import Document, encode
from naze.nets.runner import Probe
from naze.runtime.arrays import Array
from naze.runtime.batching import batches
from naze.runtime.errors import ArgumentError, blaming

BATCH_TOKENS = 2048


def settle(probe: Probe, natural: bool) -> str:
    """Find the targets, and return the unit. If ``natural``, that is the probability for a classifier."""
    probe.predict()
    classifies = not np.isnan(probe.probability[0])
    if natural and classifies:
        probe.scale, probe.prediction = "probability", probe.probability
    return "probability" if probe.scale == "probability" else "logit" if classifies else "score"


def fields(probe: Probe, i: int) -> dict[str, Any]:
    subjects, target = probe.subjects, probe.targets.name(int(probe.positions[i]), probe.n_outputs)
    found = {"target": target, "prediction": probe.prediction[i], "probability": probe.probability[i]}
    if isinstance(subjects, Photos):
        return found | {"data": np.asarray(subjects.photos[i]), "box": subjects.frames[i].box}
    return found | {"data": subjects.text if isinstance(subjects, Document) else to_numpy(probe.x[i])}


def canvas(probe: Probe, i: int) -> tuple[Array, Callable[[tuple[int, ...]], Array] | None, Frame | None]:
    """Masking the network's own input spares resizing each sample, and wastes no segment outside the crop."""
    subjects, pixels = probe.subjects, to_numpy(probe.x[i])
    if isinstance(subjects, Photos):
        size = subjects.photos[i].size
        return pixels, lambda colour: to_numpy(subjects.viewer(Image.new("RGB", size, colour))), subjects.frames[i]
    if not isinstance(subjects, Tensors):
        raise ArgumentError(
            "Masking takes photos, strings or one tensor of floats. Use a gradient method for this input."
        )
    return pixels, None, None


def image_outputs(probe: Probe, i: int, images: Array) -> Array:
    return to_numpy(probe.outputs(torch.as_tensor(images).to(probe.x), probe.rows[i].expand(len(images))))


def text_outputs(network: Network, probe: Probe, texts: list[str]) -> Array:
    size = BATCH_TOKENS // probe.x.shape[1] if network.tokenizer.pad_token is not None else 1
    found = []
    for part in batches(len(texts), probe.batch_size or size):
        arguments = encode(network, texts[part])[0]
        with torch.no_grad(), blaming(network.module):
            scores = called(partial(scores_and_link, network.module), arguments)[0]
        found.append(to_numpy(probe.chosen(probe.scaled(scores), probe.rows[0].expand(len(scores)))))
    return checked_outputs(np.concatenate(found), len(texts), "The network")[:, 0]
