"""Gradients and maps on a pretrained ResNet-18."""

import copy
from functools import cache

import numpy as np
import torch
from captum import attr
from PIL import Image
from pytorch_grad_cam import GradCAM, ScoreCAM

import naze
from benchmarks.harness import Row, race, seconds, timed
from benchmarks.processes import printed

NAME = "timm/resnet18.a1_in1k"


@cache
def resnet():
    return naze.load_model(NAME)


def tensors(data, n):
    photos = data.photos()
    return torch.stack([resnet().pixels(photos[i % len(photos)]) for i in range(n)])


def correlation(ours, theirs):
    theirs = theirs.detach() if hasattr(theirs, "detach") else theirs
    each = [np.corrcoef(np.ravel(a), np.ravel(b))[0, 1] for a, b in zip(ours, theirs, strict=True)]
    return f"r ≥ {min(each):.4f}"


def maps(data):
    net, peer, x = resnet().module, copy.deepcopy(resnet().module), tensors(data, 16)
    targets = net(x).argmax(1)

    def by_grad_cam(kind, x):
        with kind(peer, [peer.layer4]) as method:
            return method(x, None)

    def by_captum():
        coarse = attr.LayerGradCam(peer, peer.layer4).attribute(x, targets, relu_attributions=True)
        return attr.LayerAttribution.interpolate(coarse, (224, 224), "bilinear")

    def ours():
        return naze.grad_cam(net, x).values

    job = "Grad-CAM, 16 images"
    yield from race(job, ours, {"grad-cam": lambda: by_grad_cam(GradCAM, x)}, 2.5, compare=correlation)
    yield from race(job, ours, {"captum": by_captum}, 0.95, compare=correlation)
    yield from race(job, ours, {"a plain forward pass": torch.no_grad()(lambda: net(x))}, None, 0.9, lambda *_: "")
    peers = {"grad-cam": lambda: by_grad_cam(ScoreCAM, x[:1])}
    yield from race("Score-CAM, 1 image", lambda: naze.score_cam(net, x[:1]).values, peers, 1, 4, correlation)
    peers = {"captum": lambda: attr.Saliency(peer).attribute(x.clone().requires_grad_(), targets)}
    yield from race("Saliency, 16 images", lambda: naze.saliency(net, x).values, peers, compare=correlation)
    large = data.photos()[0].resize((6000, 4000), Image.Resampling.BICUBIC)
    yield Row("Grad-CAM, one photo of 24 megapixels", seconds(timed(lambda: naze.grad_cam(resnet(), large))[0]))


def memory(data):
    objects = resnet().module, tensors(data, 64)
    for job, call in (
        ("saliency of 64 images", "naze.saliency(model, X)"),
        ("Deep SHAP against 64 images", "naze.shap(model, X[:1], background=X, method='deep')"),
        ("Integrated Gradients, 200 steps", "naze.integrated_gradients(model, X[:1], n_steps=200)"),
        ("LIME, 300 samples", "naze.lime(model, X[:1], n_samples=300)"),
    ):
        used = printed(objects, f"working_memory(lambda: {call})")
        yield Row(f"Working memory, {job}", f"{used:.0f} MB", aim="limit 1,500 MB")


SUITES = [maps, memory]
