"""One object of a detector."""

import numpy as np
import pytest
import torch
import torchvision
import transformers as hf
from numpy.testing import assert_allclose
from torch import nn
from toy_images import as_tensor, detr, photo

import naze
from naze.targets import Box

GRID = {"segments": "grid", "n_segments": 4}


def pipeline(**options):
    processor = hf.DetrImageProcessor(size={"shortest_edge": 32, "longest_edge": 64})
    return hf.pipeline("object-detection", detr(**options), image_processor=processor, device="cpu")


class Squares(nn.Module):
    """Finds a box of class 1 around what is red in each half of the image, as sure of it as that half is red."""

    def forward(self, images):
        found = []
        for image in images:
            halves = [(start, image[0, :, start : start + 8]) for start in (0, 8)]
            halves = [(start, half) for start, half in halves if half.max() > 0.2]
            corners = [torch.nonzero(half > 0.2).flip(1) + torch.tensor([start, 0]) for start, half in halves]
            boxes = [torch.cat([each.amin(0), each.amax(0) + 1]).tolist() for each in corners]
            scores = torch.cat([image.new_zeros(0), *(half.max()[None] for _, half in halves)])
            labels = torch.ones(len(boxes), dtype=int)
            found.append({"boxes": torch.tensor(boxes).reshape(-1, 4), "scores": scores, "labels": labels})
        return found


def squares():
    x = torch.zeros(1, 3, 16, 16)
    x[0, 0, 2:6, 2:6], x[0, 0, 10:14, 10:14] = 0.9, 0.6
    return x


def test_a_pipelines_surest_object_is_explained_by_default():
    pipe = pipeline()
    best = max(pipe(photo(), threshold=0), key=lambda each: each["score"])
    why = naze.shap(pipe, photo(), scale="probability", **GRID)[0]
    assert why.label() == f"{best['label']} ({best['score']:.1%})"
    assert_allclose(why.base_values + why.diagnostics["weights"].sum(), best["score"], atol=1e-4)
    corners = np.clip([best["box"][name] for name in ("ymin", "ymax", "xmin", "xmax")], 0, [40, 40, 60, 60])
    assert_allclose(why.diagnostics["target_box"], corners, atol=1)
    assert naze.saliency(pipe, photo(), target=Box(best))[0].label() == why.label()
    assert [one.output_names for one in naze.saliency(pipe, photo(), target=["dog", "cat"])] == [("dog",), ("cat",)]


def test_a_detector_with_a_sigmoid_for_each_class_agrees_with_its_pipeline():
    model = detr(hf.ConditionalDetrForObjectDetection, hf.ConditionalDetrConfig)
    nn.init.zeros_(model.class_labels_classifier.bias)
    x = torch.randn(1, 3, 32, 32)
    assert_allclose(naze.saliency(model, x).prediction, model(x).logits.max().item(), atol=1e-4)


def test_grad_cam_of_detr_is_that_of_its_encoder():
    model, x = detr(), torch.randn(1, 3, 32, 32)
    caught = []
    with model.model.encoder.register_forward_hook(lambda _, __, output: caught.append(output.last_hidden_state)):
        chances = model(x.clone().requires_grad_()).logits.softmax(-1)[..., :-1]
    (gradient,) = torch.autograd.grad(chances.max().logit(), caught[0])
    right = nn.functional.interpolate((gradient * caught[0]).sum(2).view(1, 1, 4, 4).relu(), (32, 32), mode="bilinear")
    heat = naze.grad_cam(model, x)
    assert heat.method == "hires_cam"
    assert heat.values.any()
    assert_allclose(heat.values, right[:, 0].detach(), atol=1e-5)
    assert naze.grad_cam(model, x, target=lambda scores: scores[:, 1, 0]).diagnostics["layer"] == "model.encoder"
    given = naze.grad_cam(
        model, {"pixel_values": x, "pixel_mask": torch.ones(1, 32, 32, dtype=int)}, variant="hires_cam"
    )
    assert_allclose(given["pixel_values"].values, heat.values, atol=1e-5)


def test_gradients_of_a_box_add_up():
    model, x = detr(), torch.randn(1, 3, 32, 32)
    for why in (
        naze.shap(model, x, background=0.5 * x, method="deep"),
        naze.integrated_gradients(model, x, baseline=0.9 * x),
    ):
        assert_allclose(why.values.sum(), why.prediction - why.base_values, rtol=0.03)


@pytest.mark.parametrize(
    ("target", "cell", "chance"), [(Box(), 0, 0.9), (Box(at=(12, 12)), 3, 0.6), (Box(1, at=(9, 9, 14, 14)), 3, 0.6)]
)
def test_an_object_is_not_confused_with_another_of_its_class(target, cell, chance):
    why = naze.occlusion(Squares(), squares(), target=target, scale="probability", **GRID)
    assert_allclose(why.diagnostics["weights"][0], chance * np.eye(4)[cell], atol=1e-4)


def test_an_object_is_followed_while_its_box_changes_a_little():
    labels = np.zeros((16, 16), int)
    labels[:, 2], labels[:, 3:6] = 1, 2
    why = naze.occlusion(Squares(), squares(), target=Box(), scale="probability", segments=labels)
    assert_allclose(why.diagnostics["weights"][0], [0, 0, 0.9], atol=1e-4)


def test_a_box_is_given_in_the_pixels_of_a_photo_that_is_cropped_and_flipped():
    pixels = np.zeros((32, 48, 3), np.uint8)
    pixels[4:12, 12:20, 0] = 200
    target = Box(at=(14, 6))
    why = naze.saliency(
        Squares(), pixels, target=target, preprocess=lambda each: as_tensor(each.crop((8, 0, 40, 32)).reduce(2)).flip(2)
    )
    assert_allclose(why.diagnostics["target_box"][0], [4, 12, 12, 20], atol=0.3)


def test_a_torchvision_detector_needs_no_option():
    detection = torchvision.models.detection
    backbone = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.ReLU(), nn.Conv2d(8, 16, 3, 2, 1), nn.ReLU())
    backbone.out_channels = 16
    anchors = detection.rpn.AnchorGenerator(((16,),), ((1.0,),))
    pool = torchvision.ops.MultiScaleRoIAlign(["0"], 2, 2)
    options = {"rpn_anchor_generator": anchors, "box_roi_pool": pool, "rpn_post_nms_top_n_test": 8}
    model = detection.FasterRCNN(backbone, 3, min_size=40, max_size=60, **options).eval()
    caught = []
    with backbone.register_forward_hook(lambda _, __, maps: caught.append(maps)):
        (found,) = model([as_tensor(photo())])
    (gradient,) = torch.autograd.grad(found["scores"][0].logit(), caught[0])
    padded = nn.functional.interpolate((gradient * caught[0]).sum(1, keepdim=True).relu(), (64, 64), mode="bilinear")
    heat = naze.grad_cam(model, photo(), variant="hires_cam")
    assert_allclose(heat.diagnostics["probability"], found["scores"][:1].detach(), atol=1e-5)
    assert_allclose(heat.values, padded[:, 0, :40, :60].detach(), atol=1e-7)
    assert naze.occlusion(model, [photo(), photo(1)], **GRID).shape == (2, 40, 60)


def test_what_is_not_found_is_refused():
    with pytest.raises(naze.DataError, match=r"no object at \(1.0, 15.0\)"):
        naze.occlusion(Squares(), squares(), target=Box(at=(1, 15)))
    with pytest.raises(naze.ArgumentError, match="cat"):
        naze.saliency(pipeline(), photo(), target="cot")
    with pytest.raises(naze.UnsupportedModelError, match="boxes, labels and scores"):
        naze.saliency(nn.Flatten(), squares(), target=Box())
    with pytest.raises(naze.ArgumentError, match="left, top, right, bottom"):
        Box(at=(5, 5, 1, 1))


def test_output_turns_another_detectors_answer_into_such_a_list():
    class Nested(Squares):
        def forward(self, images):
            return {"found": super().forward(images)}

    network = naze.Network(Nested(), output=lambda out: out["found"], labels=["nothing", "square"])
    assert naze.saliency(network, squares(), target=Box("square"))[0].label() == "square (90.0%)"


def test_a_saved_detector_is_loaded_with_its_preprocessing(tmp_path):
    pipe = pipeline()
    pipe.model.save_pretrained(tmp_path)
    pipe.image_processor.save_pretrained(tmp_path)
    pipe = hf.pipeline("object-detection", str(tmp_path), device="cpu")  # which may load another kind of processor
    loaded, given = (naze.saliency(model, photo()) for model in (naze.load_model(tmp_path), pipe))
    assert loaded.target == given.target
    assert_allclose(loaded.values, given.values, atol=1e-6)
