"""Integrated Gradients against captum."""

import copy

import numpy as np
import torch
from captum import attr
from PIL import Image

import naze
from benchmarks.harness import race
from benchmarks.networks import resnet, tensors


def integrated(data):
    """The fewest steps that match the error of captum's 50, from a black baseline, over two photos."""
    net, peer, x = resnet().module, copy.deepcopy(resnet().module), tensors(data, 2)
    black, targets = resnet().pixels(Image.new("RGB", (224, 224))), net(x).argmax(1)

    def ours(n_steps):
        return naze.integrated_gradients(net, x, baseline=black, n_steps=n_steps).values

    def theirs():
        method = attr.IntegratedGradients(peer)
        return torch.cat([method.attribute(x[[i]], black[None], targets[i]) for i in range(2)]).detach().numpy()

    reference = ours(1000)

    def error(values):
        return np.mean([np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in zip(values, reference, strict=True)])

    aim = error(theirs())
    n_steps = next(n for n in range(32, 200, 4) if error(ours(n)) <= aim)
    job, peers = f"Integrated Gradients, 2 images, {n_steps} steps against 50", {"captum": theirs}
    yield from race(job, lambda: ours(n_steps), peers, 1.4, 2, lambda a, b: f"errors {error(a):.3f}, {error(b):.3f}")


SUITES = [integrated]
