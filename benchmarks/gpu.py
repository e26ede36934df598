"""Networks on a CUDA device, in PyTorch's default precision. Each side ends with its values in NumPy."""

import copy
from functools import cache

import numpy as np
import timm
import torch
from captum import attr
from lime.lime_image import LimeImageExplainer
from pytorch_grad_cam import GradCAM, ScoreCAM

import naze
from benchmarks.harness import race
from benchmarks.networks import correlation, resnet, tensors


@cache
def networks(name):
    """One for naze and one for its peer. Only the ResNet-18 is trained, as weights do not change these times."""
    torch.manual_seed(0)
    net = copy.deepcopy(resnet().module) if name == "ResNet-18" else timm.create_model(name.lower().replace("-", ""))
    return net.eval().cuda(), copy.deepcopy(net).eval().cuda()


def to_numpy(values):
    return values.detach().cpu().numpy()


def maps_of(name, x):
    net, peer = networks(name)
    job = f"{name}, {len(x)} image{'s' * (len(x) > 1)}"

    def by_grad_cam():
        with GradCAM(peer, [peer.layer4]) as method:
            return method(x, None)

    def predicted():
        with torch.no_grad():
            return peer(x).argmax(1)

    def by_captum():
        coarse = attr.LayerGradCam(peer, peer.layer4).attribute(x, predicted(), relu_attributions=True)
        return to_numpy(attr.LayerAttribution.interpolate(coarse, (224, 224), "bilinear"))

    peers = {"captum": by_captum, "grad-cam": by_grad_cam}
    yield from race(f"Grad-CAM, {job}", lambda: naze.grad_cam(net, x).values, peers, compare=correlation)
    peers = {"captum": lambda: to_numpy(attr.Saliency(peer).attribute(x.clone().requires_grad_(), predicted()))}
    yield from race(f"Saliency, {job}", lambda: naze.saliency(net, x).values, peers, compare=correlation)


def maps(data):
    for name, n in (("ResNet-18", 1), ("ResNet-18", 64), ("ResNet-50", 256)):
        yield from maps_of(name, tensors(data, n).cuda())


def many_passes(data):
    (net, peer), x = networks("ResNet-18"), tensors(data, 4).cuda()
    targets = net(x).argmax(1)

    def by_score_cam():
        with ScoreCAM(peer, [peer.layer4]) as method:
            return method(x[:1], None)

    job, peers = "Score-CAM, ResNet-18, 1 image", {"grad-cam": by_score_cam}
    yield from race(job, lambda: naze.score_cam(net, x[:1]).values, peers, compare=correlation)

    reference = naze.integrated_gradients(net, x, n_steps=2000).values

    def error(values):
        return np.mean([np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in zip(values, reference, strict=True)])

    yield from race(
        "Integrated Gradients, ResNet-18, 4 images",
        lambda: naze.integrated_gradients(net, x).values,
        {"captum": lambda: to_numpy(attr.IntegratedGradients(peer).attribute(x, target=targets))},
        compare=lambda ours, theirs: f"errors {error(ours):.3f}, {error(theirs):.3f}",
    )


def photos(data):
    from PIL import Image

    net, peer = networks("ResNet-18")
    network, photo = naze.Network(net, resnet().preprocess), data.photos()[0].resize((224, 224))

    def chances(batch):
        x = torch.stack([network.pixels(Image.fromarray(each)) for each in batch]).cuda()
        with torch.no_grad():
            return to_numpy(peer(x).softmax(1))

    peers = {"lime": lambda: LimeImageExplainer(random_state=0).explain_instance(np.asarray(photo), chances)}
    yield from race("LIME, ResNet-18, 1 photo", lambda: naze.lime(network, photo), peers, compare=lambda *_: "")


SUITES = [maps, many_passes, photos] if torch.cuda.is_available() else []
