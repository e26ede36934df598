"""Integrated Gradients against captum, with the default steps on both sides and the same baseline."""

import copy
from time import perf_counter

import numpy as np
import torch
from captum import attr
from PIL import Image

import naze
from benchmarks.choices import reviewer
from benchmarks.harness import Row, seconds
from benchmarks.networks import resnet

FINE_STEPS = 331
"""For the reference. A prime, so that it shares no node with either side."""
N_PHOTOS, N_TEXTS = 3, 30


def race(job, inputs, ours, theirs):
    """An input's error is its distance from the reference, over the reference's length."""
    times, errors = np.zeros((2, 2, len(inputs)))
    ours(inputs[0], n_steps=16)
    for i, each in enumerate(inputs):
        reference = ours(each, n_steps=FINE_STEPS)
        for side, method in enumerate((ours, theirs)):
            start = perf_counter()
            values = method(each)
            times[side, i] = perf_counter() - start
            errors[side, i] = np.linalg.norm(values - reference) / np.linalg.norm(reference)
    mine, peer = times.mean(1)
    agreement = "errors: mean {:.3f} and {:.3f}, worst {:.3f} and {:.3f}".format(*errors.mean(1), *errors.max(1))
    yield Row(
        f"{job}, each of {len(inputs)}", seconds(mine), f"captum, {seconds(peer)}", peer / mine, 1.3, 2, agreement
    )
    mine, peer = times[:, np.argmax(times[0] / times[1])]
    yield Row(f"{job}, the worst for naze", seconds(mine), f"captum, {seconds(peer)}", peer / mine, 0.25)


def photos(data):
    net, peer = resnet().module, attr.IntegratedGradients(copy.deepcopy(resnet().module))
    black = resnet().pixels(Image.new("RGB", (224, 224)))[None]

    def ours(x, **options):
        return naze.integrated_gradients(net, x, baseline=black, **options).values

    def theirs(x):
        return peer.attribute(x, black, net(x).argmax(1)).detach().numpy()

    mirrored = [resnet().pixels(photo).flip(-1)[None] for photo in data.photos()[-N_PHOTOS:]]
    yield from race("ResNet-18, photos", mirrored, ours, theirs)


def texts(data):
    net, tokenizer = reviewer().module, reviewer().tokenizer
    peer = attr.LayerIntegratedGradients(lambda ids: net(ids).logits, net.get_input_embeddings())

    def masked(ids):
        return torch.cat([ids[:, :1], torch.full_like(ids[:, 1:-1], tokenizer.mask_token_id), ids[:, -1:]], 1)

    def ours(ids, **options):
        return naze.integrated_gradients(net, ids, baseline=masked(ids), **options).values

    def theirs(ids):
        return peer.attribute(ids, masked(ids), net(ids).logits.argmax(1)).sum(-1).detach().numpy()

    reviews = [text for text in data.reviews()[0][700:] if 5 <= len(text.split()) <= 9][:N_TEXTS]
    yield from race(
        "DistilBERT, texts", [tokenizer(text, return_tensors="pt").input_ids for text in reviews], ours, theirs
    )


SUITES = [photos, texts]
