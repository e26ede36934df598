"""On a GPU, each method gives what it gives on the CPU. These are skipped where there is none."""

import copy
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
import transformers as hf
from language_models import NOTES, language_model, tokenizer
from networks import bert, cnn, images, to_tensor
from torch import nn
from toy_images import UNet, clip, detr, photo, segformer
from toy_networks import SIZE, TEXT, Net, bert_tokenizer
from toy_texts import answering, bart, causal, t5, tagging, zero_shot

import naze
from naze.targets import Contrast, Region, Similarity, ZeroShot

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")

PHOTOS = [np.random.default_rng(1).integers(0, 255, size, np.uint8) for size in ((20, 30, 3), (25, 25, 3))]
TEXTS = ["the film was not bad", "good, unbelievable"]
GRADIENTS = {
    "saliency": naze.saliency,
    "grad_x_input": naze.grad_x_input,
    "lrp": naze.lrp,
    "explain": naze.explain,
    "smoothgrad": partial(naze.smoothgrad, n_samples=4),
    "integrated_gradients": naze.integrated_gradients,
    "deep": partial(naze.shap, method="deep", background="zeros"),
}
MAPS = {name: getattr(naze, name) for name in ("cam", "grad_cam", "guided_grad_cam", "score_cam", "guided_backprop")}
MASKING = {
    "occlusion": naze.occlusion,
    "shap": partial(naze.shap, n_samples=300),
    "lime": partial(naze.lime, n_samples=120),
}
METHODS = GRADIENTS | MAPS | MASKING | {"attention": naze.attention}


def on_gpu(network, dtype=torch.float32):
    moved = copy.deepcopy(network)
    getattr(moved, "module", moved).to("cuda", dtype)
    return moved


def assert_alike(found, expected, share=1e-3):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours.values, theirs.values, atol=share * np.abs(theirs.values).max())
    np.testing.assert_allclose(found.prediction, expected.prediction, rtol=share, atol=share / 10)


@pytest.mark.parametrize("kind", ["tensor", "tensor on the GPU", "photo"])
@pytest.mark.parametrize("name", GRADIENTS | MAPS | MASKING)
def test_images(name, kind):
    net, data = naze.Network(cnn(), to_tensor), PHOTOS if kind == "photo" else images()
    random_state = torch.cuda.get_rng_state()
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        found = METHODS[name](on_gpu(net), data.cuda() if "GPU" in kind else data)
    assert_alike(found, METHODS[name](net, data))
    assert torch.equal(torch.cuda.get_rng_state(), random_state)
    np.ravel(found.plot())[0].figure.canvas.draw()


@pytest.mark.parametrize("name", GRADIENTS | MAPS | MASKING)
def test_images_under_tf32(name):
    """PyTorch's default for convolutions. Its rounding may shut a ReLU, which moves a few pixels much."""
    for ours, theirs in zip(METHODS[name](on_gpu(cnn()), images()), METHODS[name](cnn(), images()), strict=True):
        assert np.linalg.norm(ours.values - theirs.values) <= 0.01 * np.linalg.norm(theirs.values)


@pytest.mark.parametrize("name", [*GRADIENTS, *MASKING, "attention", "grad_cam"])
def test_texts(name):
    assert_alike(METHODS[name](on_gpu(bert()), TEXTS), METHODS[name](bert(), TEXTS))


@pytest.mark.parametrize("name", ["integrated_gradients", "shap", "lime"])
def test_tables(name):
    net = nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Linear(8, 1))
    X = pd.DataFrame(torch.randn(30, 3).numpy(), columns=["age", "income", "visits"])
    options = {} if name in GRADIENTS else {"background": X}
    assert_alike(METHODS[name](on_gpu(net), X[:3], **options), METHODS[name](net, X[:3], **options))


def test_labels_and_segments_on_the_gpu():
    net, X = nn.Sequential(nn.Linear(3, 2), nn.Softmax(1)), torch.randn(60, 3)
    y, cells = (X[:, 0] > 0).long(), torch.arange(16 * 24).reshape(16, 24) // 96
    found = naze.permutation_importance(on_gpu(net), X.cuda(), y.cuda())
    np.testing.assert_allclose(found.values, naze.permutation_importance(net, X, y).values, atol=1e-3)
    found = naze.occlusion(on_gpu(cnn()), images().cuda(), target=y.cuda()[0], segments=cells.cuda())
    assert_alike(found, naze.occlusion(cnn(), images(), target=int(y[0]), segments=cells.numpy()))


def test_a_recurrent_network():
    net = Net(lambda x, lstm, head: head(lstm(x)[0][:, -1]), nn.LSTM(5, 8, batch_first=True), nn.Linear(8, 2))
    x = torch.randn(2, 20, 5)
    assert_alike(naze.integrated_gradients(on_gpu(net), x), naze.integrated_gradients(net, x))


@pytest.mark.parametrize("name", GRADIENTS | MASKING)
def test_a_network_wide_enough_for_tensor_cores_gives_one_answer_in_any_batch(name):
    layers = [layer for _ in range(6) for layer in (nn.Conv2d(64, 64, 3, padding=1), nn.GroupNorm(4, 64), nn.GELU())]
    net = nn.Sequential(nn.Conv2d(3, 64, 3), *layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 3))
    x = torch.randn(4, 3, 32, 32)
    assert_alike(METHODS[name](on_gpu(net), x), METHODS[name](on_gpu(net), x, batch_size=1), 1e-2)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", ["grad_cam", "integrated_gradients", "deep"])
def test_half_precision(name, dtype):
    assert_alike(METHODS[name](on_gpu(cnn(), dtype), images(), target=1), METHODS[name](cnn(), images(), target=1), 0.3)


def test_autocast_changes_nothing():
    net = on_gpu(cnn())
    with torch.autocast("cuda"):
        found = METHODS["deep"](net, images())
    assert_alike(found, METHODS["deep"](net, images()))


@pytest.mark.parametrize("kind", ["llama", "gemma2", "gpt2", "t5"])
@pytest.mark.parametrize("options", [{"answer": "Doors open at nine. Take bus 4."}, {"max_new_tokens": 8}])
def test_citations(kind, options):
    cite = partial(naze.cite, prompt="When do you open?", sources=NOTES, tokenizer=tokenizer(), **options)
    found, expected = cite(on_gpu(language_model(kind))), cite(language_model(kind))
    assert (found.answer, found.verdicts) == (expected.answer, expected.verdicts)
    for name in ("values", "alone", "together", "without_any"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), atol=0.02)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_citations_in_half_precision(dtype):
    cite = partial(naze.cite, prompt="When?", sources=NOTES, answer="Doors open at nine.", tokenizer=tokenizer())
    found, expected = cite(on_gpu(language_model(), dtype)), cite(language_model())
    assert np.isfinite(found.values).all()
    np.testing.assert_allclose(found.without_any, expected.without_any, rtol=0.2)


def test_checks_and_the_report(tmp_path):
    net, x = cnn(), images(12)
    moved = on_gpu(net)
    verdicts = [naze.checks.faithfulness(each, naze.grad_cam(each, x)).verdict for each in (net, moved)]
    assert verdicts[0] == verdicts[1]
    for check in (naze.checks.randomization, naze.checks.stability):
        assert check(moved, x, method=naze.saliency).verdict == check(net, x, method=naze.saliency).verdict
    naze.report(moved, x.cuda(), torch.arange(12).cuda() % 4, path=tmp_path / "images.html")
    naze.report(on_gpu(bert()), TEXTS * 4, path=tmp_path / "texts.html")
    assert all(page.stat().st_size for page in tmp_path.iterdir())


# Tasks. Each gives a model on a device, its inputs, and a target.


def on(device, network):
    getattr(network, "module", network).to(device)
    return network


def detector(device):
    processor = hf.DetrImageProcessor(size={"shortest_edge": 32, "longest_edge": 64})
    return hf.pipeline("object-detection", detr(), image_processor=processor, device=device)


def segmenter(device):
    processor = hf.SegformerImageProcessor(size={"height": 40, "width": 60})
    return hf.pipeline("image-segmentation", segformer(), image_processor=processor, device=device)


def text_encoder():
    return naze.Network(hf.BertModel(hf.BertConfig(**SIZE, intermediate_size=16)).eval(), tokenizer=bert_tokenizer())


def dual_encoder():
    model, processor = clip()
    return naze.Network(model, processor, tokenizer=bert_tokenizer(model_input_names=["input_ids", "attention_mask"]))


class Listing(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.district, self.head = nn.Conv2d(3, 8, 3), nn.Embedding(20, 4), nn.Linear(14, 2)

    def forward(self, photo, district, sizes):
        return self.head(torch.cat([self.body(photo).tanh().mean((2, 3)), self.district(district), sizes], 1))


def listings():
    return {"photo": images(), "district": torch.tensor([4, 17]), "sizes": torch.randn(2, 2)}


LABELS = ["sport", "unusually cold", "cooking"]
TEXT_TASKS = {
    "pair": lambda device: (on(device, bert()), [tuple(TEXTS)], None),
    "zero-shot": lambda device: (zero_shot(device=device), TEXT, ZeroShot(LABELS)),
    "span": lambda device: (on(device, answering()), [("was this cold", TEXT)], None),
    "word": lambda device: (tagging(device=device, aggregation_strategy="average"), TEXT, "was unusually"),
    "continuation": lambda device: (on(device, causal()), TEXT, None),
    "contrast": lambda device: (on(device, causal()), TEXT, Contrast("unusually cold", "sport")),
    "T5": lambda device: (on(device, t5()), TEXT, "cold soup"),
    "BART": lambda device: (on(device, bart()), TEXT, Contrast("sport", "unusually")),
    "similar text": lambda device: (on(device, text_encoder()), TEXT, Similarity("this is sport", pooling="mean")),
}
IMAGE_TASKS = {
    "box": lambda device: (detector(device), photo(), None),
    "segment": lambda device: (segmenter(device), photo(), None),
    "region": lambda device: (on(device, UNet(3)), images(), Region(at=(4, 4))),
    "similar image": lambda device: (on(device, cnn()), images(1), Similarity(images(1, seed=2)[0])),
    "caption": lambda device: (on(device, dual_encoder()), photo(), ZeroShot(LABELS)),
    "several inputs": lambda device: (on(device, Listing()), listings(), 1),
    "several classes": lambda device: (on(device, cnn()), images(1), [2, 0, 3]),
}
FEW_STEPS = partial(naze.integrated_gradients, n_steps=8)


def assert_alike_on_both(task, method):
    """Without cuDNN, whose TF32 could make another object the surest, or move the border of a region."""
    results = []
    for device in ("cuda", "cpu"):
        torch.manual_seed(0)
        model, data, target = task(device)
        with torch.backends.cudnn.flags(enabled=False):
            why = method(model, data, target=target)
        results.append([each for each in why.values() if each is not None] if isinstance(why, dict) else [why])
    for found, expected in zip(*results, strict=True):
        assert_alike(found, expected, 1e-2)
        assert found.target.tolist() == expected.target.tolist()


@pytest.mark.filterwarnings("ignore::naze.NazeWarning")
@pytest.mark.parametrize("method", [naze.grad_x_input, naze.lrp, naze.occlusion, FEW_STEPS])
@pytest.mark.parametrize("task", TEXT_TASKS)
def test_tasks_on_texts(task, method):
    assert_alike_on_both(TEXT_TASKS[task], method)


@pytest.mark.filterwarnings("ignore::naze.NazeWarning")
@pytest.mark.parametrize("method", [naze.grad_cam, partial(naze.occlusion, segments="grid", n_segments=4), FEW_STEPS])
@pytest.mark.parametrize("task", IMAGE_TASKS)
def test_tasks_on_images(task, method):
    assert_alike_on_both(IMAGE_TASKS[task], method)
