"""How faithful each method is, and at what cost: the measurements behind `naze.explain`.

Features are put in, and taken out, in the order of a method's values. Its score is the mean output of the first less
that of the second, so higher is better. No code of naze's checks takes part.
"""

from functools import cache, partial
from time import process_time

import numpy as np
import torch
from PIL import Image
from skimage.data import astronaut
from sklearn.datasets import load_sample_images

import naze
from benchmarks import planted
from benchmarks.harness import Row, seconds
from benchmarks.networks import resnet

SHARES = np.array([0.1, 0.25, 0.45, 0.7])
N_TEXTS, SIDE, PATCH = 48, 224, 16
VIEWS = ((0, 0, 1, 1), (0, 0, 0.7, 0.7), (0.3, 0.3, 1, 1))
"""Each photo counts whole, and as crops."""
REVIEWER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
VIT = "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k"

ONE_PASS = {"LRP": naze.lrp, "Grad-CAM": naze.grad_cam, "Gradient × input": naze.grad_x_input}
INTEGRAL = {"Integrated Gradients, 16 steps": partial(naze.integrated_gradients, n_steps=16)}
ATTENTION = {"Gradient attention": partial(naze.attention, kind="gradient"), "Attention rollout": naze.attention}


@cache
def reviewer():
    return naze.load_model(REVIEWER)


def score(values, outputs):
    """``outputs`` takes rows that say which features are present."""
    ties = np.random.default_rng(0).random(len(values))
    ranks = np.lexsort((ties, -values)).argsort()
    first = ranks < np.ceil(SHARES * len(values))[:, None]
    with torch.no_grad():
        inserted, deleted = outputs(np.concatenate([first, ~first])).reshape(2, -1)
    return float((inserted - deleted).mean())


def rows(title, network, inputs, methods, judge, views=1):
    """Each method beside the one that `naze.explain` takes. The views of one photo count as one input."""
    chosen = naze.explain(network, inputs[:1]).method
    costs, scores = {}, {}
    for name, method in methods.items():
        method(network, inputs[:1])
        start = process_time()
        found = method(network, inputs)
        costs[name] = (process_time() - start) / len(inputs)
        scores[name] = np.reshape([judge(*pair) for pair in zip(inputs, found, strict=True)], (-1, views)).mean(1)
        if found.method == chosen:
            default = name
    for name in sorted(scores, key=lambda name: -scores[name].mean()):
        lead = scores[name] - scores[default]
        beside = f"{lead.mean():+.2f} ± {lead.std(ddof=1) / len(lead) ** 0.5:.2f}" if name != default else "the default"
        yield Row(
            f"{title}, {len(inputs)} inputs: {name}",
            seconds(costs[name]),
            agreement=f"{scores[name].mean():.2f} ({beside})",
        )


def texts(data):
    """An absent word is removed. The output is the log-odds of the predicted class."""
    network, known = reviewer(), {}

    def judge(text, found):
        words = np.array([text[start:end] for start, end in found.diagnostics["spans"]])
        sign = 1 if found.target == network.labels[1] else -1

        def outputs(present):
            variants = [" ".join(words[row]) for row in present]
            if new := sorted(set(variants) - set(known)):
                logits = network.module(**network.tokenizer(new, padding=True, return_tensors="pt")).logits
                known.update(zip(new, logits.diff()[:, 0].tolist(), strict=True))
            return sign * np.array([known[each] for each in variants])

        return score(found.values, outputs)

    reviews = [text for text in data.reviews()[0][500:] if 6 <= len(text.split()) <= 12][:N_TEXTS]
    methods = (
        ONE_PASS | INTEGRAL | ATTENTION | {"Deep SHAP": partial(naze.shap, method="deep"), "Occlusion": naze.occlusion}
    )
    yield from rows("DistilBERT", network, reviews, methods, judge)


def of_photos(title, network, data, methods, views):
    """An absent patch takes the mean colour of ImageNet. The output is the logit of the predicted class."""
    photos = data.photos() + [Image.fromarray(each) for each in load_sample_images().images]
    photos += [Image.fromarray(astronaut())] * bool(data.folder)
    crops = [photo.crop(tuple(np.tile(photo.size, 2) * view)) for photo in photos for view in views]
    n = SIDE // PATCH

    def judge(x, found):
        def outputs(present):
            masks = torch.as_tensor(present.reshape(-1, 1, n, n).repeat(PATCH, 2).repeat(PATCH, 3))
            return network.module((x * masks).contiguous(memory_format=torch.channels_last))[:, target]

        target = network.labels.index(found.target)
        return score(found.values.reshape(-1, n, PATCH, n, PATCH).sum((0, 2, 4)).ravel(), outputs)

    methods = methods | {
        "Deep SHAP": partial(naze.shap, method="deep", background="zeros"),
        "Occlusion": naze.occlusion,
    }
    yield from rows(title, network, torch.stack([network.pixels(crop) for crop in crops]), methods, judge, len(views))


def vit(data):
    yield from of_photos("ViT-tiny", naze.load_model(VIT), data, ONE_PASS | ATTENTION, VIEWS[:2])


def cnn(data):
    yield from of_photos("ResNet-18", resnet(), data, ONE_PASS | INTEGRAL, VIEWS)


def of_planted(title, build, shape):
    """The features are 64 equal blocks, and an absent one is zero. The output is the logit of the predicted class."""
    network, along = planted.trained(build, shape), round(64 ** (1 / len(shape)))
    blocks = np.kron(np.arange(64).reshape([along] * len(shape)), np.ones([size // along for size in shape], int))

    def judge(x, found):
        target = network(x[None]).argmax()
        values = np.bincount(blocks.ravel(), found.values.reshape(-1, blocks.size).sum(0))
        return score(values, lambda present: network(x * torch.as_tensor(present[:, None, blocks]))[:, target])

    yield from rows(title, network, planted.inputs(shape, 48, seed=2)[0], ONE_PASS | INTEGRAL, judge)


def signals(data):
    wide = [1, 2, 4, 8, 16, 32]
    yield from of_planted("Signals, plain layers", partial(planted.for_signals, [1, 1, 1]), planted.SIGNAL)
    yield from of_planted("Signals, dilated", partial(planted.for_signals, wide), planted.SIGNAL)
    yield from of_planted("Signals, causal", partial(planted.for_signals, wide, is_causal=True), planted.SIGNAL)
    yield from of_planted("Volumes", planted.for_volumes, planted.VOLUME)


SUITES = [texts, vit, cnn, signals]
