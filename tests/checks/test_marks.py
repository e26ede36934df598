"""A mark on images is named with its own class, wherever it lies, and a model that reads the subject passes."""

import html

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter, laplace
from scipy.special import expit
from sklearn.datasets import load_digits, load_sample_image
from torch import nn

import naze
from naze.checks.findings import Findings
from naze.checks.shortcuts import marks
from naze.checks.shortcuts.frames import frames
from naze.checks.shortcuts.patches import recurring_patches
from naze.checks.shortcuts.pictures import Pictures, resized
from naze.checks.shortcuts.stamps import stamped
from naze.inputs.images import Images

N = 60


def scenes(side=40):
    """Smooth random pictures, of which the odd ones are redder."""
    rng = np.random.default_rng(0)
    pictures = 110 + 150 * gaussian_filter(rng.normal(size=(N, side, side, 3)), (0, 2, 2, 0))
    pictures[1::2, ..., 0] += 40
    return pictures.clip(1, 230).astype(np.uint8), rng


def reads_colour_and_white(photos):
    photos = np.asarray(photos, float)
    redness = (photos[..., 0] - photos[..., 1]).mean((1, 2))
    chosen = (redness > 20) | ((photos.min(-1) > 240).sum((1, 2)) >= 6)
    return np.eye(2)[chosen.astype(int)] * 0.8 + 0.1


def reads_white(photos):
    is_white = np.asarray(photos).min(-1) > 240
    return np.eye(2)[(is_white.sum((1, 2)) >= 6).astype(int)] * 0.8 + 0.1


def stamp(picture, top, left):
    picture[top : top + 5, left : left + 5] = 255 * (np.indices((5, 5)) == 2).any(0)[..., None]


def test_a_model_that_reads_the_subject_passes():
    check = naze.checks.shortcuts(reads_colour_and_white, scenes()[0])
    assert check.verdict == "pass" and check.figures["marks"] == {}


@pytest.mark.parametrize("as_photos", [False, True])
def test_a_mark_anywhere_on_a_third_of_a_class_is_found_where_it_lies(as_photos):
    pictures, rng = scenes()
    corners = {i: rng.integers(35, size=2) for i in range(1, N, 6)}
    for i, corner in corners.items():
        stamp(pictures[i], *corner)
    given = [Image.fromarray(each).resize((90 + i, 90 + i), 0) for i, each in enumerate(pictures)]
    before = pictures.copy()
    check = naze.checks.shortcuts(reads_colour_and_white, given if as_photos else pictures)
    assert check.verdict != "pass" and check.summary.startswith("For “1”")
    mark = check.figures["marks"]["1"]
    assert set(mark["images"]) == set(corners)
    for i, box in zip(mark["images"], mark["boxes"], strict=True):
        assert np.abs(40 * box.reshape(2, 2).mean(1) - corners[i] - 2.5).max() < 4
    assert (pictures == before).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_faint_mark_is_found_beside_a_bold_subject(seed):
    rng = np.random.default_rng(seed)
    logo = np.kron([[1, 0, 1], [0, 1, 0], [1, 1, 0]], np.ones((2, 2)))
    blots = gaussian_filter(rng.normal(size=(N, 32, 32)), (0, 4, 4))
    pictures = 30 + 170 * gaussian_filter((blots > 0).astype(float), (0, 1.2, 1.2))
    for picture, (top, left) in zip(pictures[1::2], rng.integers(27, size=(N // 2, 2)), strict=True):
        picture[top : top + 6, left : left + 6] += 40 * logo

    def reads_the_logo(photos):
        detail = laplace(np.asarray(photos, float)[..., 0], axes=(1, 2))
        misses = np.abs(sliding_window_view(detail, (4, 4), axis=(1, 2)) - laplace(40 * logo)[1:5, 1:5])
        return np.eye(2)[(misses.mean((3, 4)).min((1, 2)) < 25).astype(int)] * 0.8 + 0.1

    check = naze.checks.shortcuts(reads_the_logo, pictures[..., None].repeat(3, 3).astype(np.uint8))
    assert check.summary.startswith("For “1”") and "the same patch" in check.summary


def test_see_through_text_is_suspected_before_the_parts_of_a_scene_that_recurs():
    rng = np.random.default_rng(0)

    flower, china = (Image.fromarray(load_sample_image(name)) for name in ("flower.jpg", "china.jpg"))

    def crop(scene, has_text=False):
        size, left, top = rng.integers([300, 0, 0], [340, 120, 80])
        photo = scene.resize((96, 96), box=(left, top, left + size, top + size))
        if has_text:
            layer = Image.new("RGBA", photo.size)
            ImageDraw.Draw(layer).text(rng.integers([64, 82]), "©foto", (255, 255, 255, 180), font_size=12)
            photo.paste(layer, mask=layer)
        return np.asarray(photo) / 255

    own = [crop(flower, has_text=i % 2) for i in range(20)]
    suspects = recurring_patches(own, [crop(china) for _ in range(8)])
    assert len(suspects[0].holders) >= 4 and (suspects[0].holders % 2).all()


def textures(n, rng):
    """Busy photos that have nothing in common."""
    return (0.5 + 0.6 * gaussian_filter(rng.normal(size=(n, 72, 72, 3)), (0, 1.5, 1.5, 0.7))).clip(0, 1)


@pytest.mark.parametrize("colour", [(255, 255, 255, 130), (255, 125, 0, 255)], ids=["faint", "as light as its ground"])
def test_text_on_busy_photos_is_suspected_whole_though_other_classes_hold_some(colour):
    rng = np.random.default_rng(0)
    photos, corners = textures(32, rng), rng.integers([34, 56], size=(32, 2))
    has_text = np.isin(np.arange(32), [*range(1, 16, 2), 16, 17])
    for i in np.flatnonzero(has_text):
        layer = Image.new("RGBA", (72, 72), (*colour[:3], 0))
        ImageDraw.Draw(layer).text(corners[i], "stock4", colour, font_size=12)
        ink = np.asarray(layer) / 255
        photos[i] += ink[..., 3:] * (ink[..., :3] - photos[i])
    first = next(each for each in recurring_patches(list(photos[:16]), list(photos[16:])) if each.is_detail)
    assert has_text[first.holders].all()
    assert np.abs(72 * first.extents[:, 0, 2:] - corners[first.holders, :1] - [0, 36]).max() < 7


@pytest.mark.parametrize("is_low", [False, True])
def test_small_print_is_found_where_it_lies_on_photos_of_any_shape(is_low):
    rng = np.random.default_rng(0)
    photos, has_print = [], np.arange(24) % 4 == 1
    for i, (height, width) in enumerate(rng.integers(300, 500, size=(24, 2))):
        grain = gaussian_filter(rng.normal(size=(height, width, 1)), (3, 3, 0))
        photo = Image.fromarray((100 + 375 * grain + [40 * (i % 2), 0, 0]).clip(0, 200).astype(np.uint8))
        if has_print[i]:
            size = min(height, width) / 26
            corner = size, height - 2 * size if is_low else size
            ImageDraw.Draw(photo).text(corner, "photo archive 41", "white", font_size=size, stroke_width=0.4)
        photos.append(photo)
    pictures = Pictures(
        Images(photos), None, lambda given: np.array([str(int(each.min(-1).max() > 220)) for each in given])
    )
    search = marks.MarkSearch(Findings(), pictures, (np.arange(24) % 2).astype(str), None, 0)
    search.run(["1"], {})
    assert set(search.marks["1"]["images"]) == set(np.flatnonzero(has_print))
    for i, box in zip(search.marks["1"]["images"], search.marks["1"]["boxes"], strict=True):
        rows, columns = np.nonzero(np.asarray(photos[i]).min(-1) > 200)
        down, across = box.reshape(2, 2).mean(1) * photos[i].size[::-1]
        assert abs(down - rows.mean()) < np.ptp(rows) and columns.min() < across < columns.max() + np.ptp(rows)


@pytest.mark.parametrize("edges", [[0, 1], [0], [1]], ids=["all round", "above and below", "at the sides"])
def test_a_frame_of_any_depth_is_named_with_its_images(edges):
    pictures, rng = scenes(48)
    framed = range(1, N, 4)
    for i in framed:
        depth = rng.integers(1, 5)
        for axis in edges:
            pictures[i].swapaxes(0, axis)[np.r_[:depth, -depth:0]] = 255
    check = naze.checks.shortcuts(reads_colour_and_white, pictures)
    assert check.verdict == "fail" and set(check.figures["marks"]["1"]["images"]) == set(framed)


def test_bars_above_and_below_are_pasted_without_the_sides():
    pictures, _ = scenes(48)
    pictures[1::4, np.r_[:3, -3:0]] = 255
    seen = []

    def model(photos):
        seen.extend(np.array(photos))
        return reads_colour_and_white(photos)

    assert naze.checks.shortcuts(model, pictures).verdict == "fail"
    pasted = [(new, old) for new in seen for old in pictures[::2] if (new[6:-6, 1:-1] == old[6:-6, 1:-1]).all()]
    assert any((new[0] == 255).all() for new, _ in pasted)
    assert all((new[6:-6] == old[6:-6]).all() for new, old in pasted if (new[0] == 255).all())


def test_a_stamp_is_suspected_beside_subjects_that_are_all_alike():
    digits = load_digits()
    threes, eights = (np.pad(digits.images[digits.target == k][:48] / 32, [(0, 0), (4, 4), (4, 4)]) for k in (3, 8))
    threes[:, :3, -3:] = 1
    first = recurring_patches(list(threes[..., None]), list(eights[..., None]))[0]
    assert len(first.holders) == 48 and first.boxes[0, 0] < 3 / 16 and first.boxes[0, 3] > 13 / 16


@pytest.mark.parametrize("seed", range(5))
def test_the_foot_of_a_two_is_no_suspect(seed):
    """It is much alike in many twos, and in no other digit. But it is an edge that runs on into the rest of them."""
    rng, digits = np.random.default_rng(seed), load_digits()

    def drawn(kept):
        images = np.abs(rng.normal(0, 0.03, (40, 32, 32, 1)))
        for image, digit in zip(images, rng.permutation(digits.images[np.isin(digits.target, kept)]), strict=False):
            top, left = rng.integers(3, 11, 2)
            image[top : top + 19, left : left + 19] += resized(digit[..., None] / 16, (19, 19))
        return list(images.clip(0, 1))

    assert not recurring_patches(drawn([2]), drawn([1, 4, 9]))


def test_frames_on_every_class_are_suspects_if_their_colours_differ():
    pictures = scenes(48)[0] / 255
    pictures[:, np.r_[:3, -3:0]] = 1
    own, others = pictures[:30], pictures[30:]
    assert not frames(list(own), list(others))
    others[:, np.r_[:3, -3:0]] = 0
    assert len(frames(list(own), list(others))[0].holders) == 30


def test_a_class_too_small_to_search_is_no_pass():
    pictures, _ = scenes()
    check = naze.checks.shortcuts(reads_colour_and_white, np.concatenate([pictures[::2], pictures[1:12:2]]))
    assert check.verdict == "warn" and "cannot be ruled out" in check.summary


def test_a_plain_backdrop_and_a_horizon_are_no_frames():
    photos = textures(16, np.random.default_rng(0))
    photos[:4, np.hypot(*np.indices((72, 72)) - 36) > 32] = 1
    photos[4:8, :6] = 1
    assert not frames(list(photos[:8]), list(photos[8:]))


def test_the_search_says_when_its_budget_is_spent(monkeypatch):
    pictures, _ = scenes()
    for picture in pictures[1::2]:
        stamp(picture, 1, 1)
    monkeypatch.setattr(marks, "BUDGET", 1 - N)
    check = naze.checks.shortcuts(lambda photos: reads_colour_and_white(photos.clip(max=230)), pictures)
    assert any("were not pasted" in each for each in check.findings)


def test_a_mark_that_the_model_ignores_passes():
    pictures, _ = scenes()
    for picture in pictures[1::2]:
        stamp(picture, 1, 1)
    assert (
        naze.checks.shortcuts(lambda photos: reads_colour_and_white(photos.clip(max=230)), pictures).verdict == "pass"
    )


def test_a_patch_that_never_repeats_is_found_by_the_peaks_of_the_maps():
    pictures, rng = scenes()
    pictures[1::2, ..., 0] -= 40
    pictures[1::2, 1:5, 35:39] = 255 * (rng.random((N // 2, 4, 4, 1)) < 0.8)
    pictures[1::2, 0:8, 32:40, 2] |= rng.integers(2, size=(N // 2, 8, 8), dtype=np.uint8) * 255
    check = naze.checks.shortcuts(reads_colour_and_white, pictures)
    assert check.verdict != "pass" and list(check.figures["marks"]) == ["1"]


@pytest.mark.parametrize("seed", range(3))
def test_a_subject_that_is_always_low_in_the_picture_is_no_mark(seed):
    """Any piece of it turns other images, and all maps peak on it. But no two pieces have one outline."""
    rng = np.random.default_rng(seed)
    pictures = 150 * textures(N, rng)[:, :48, :48]
    edges = rng.integers(18, 34, size=(N // 2, 1, 1)) + 25 * gaussian_filter(
        rng.normal(size=(N // 2, 48, 48)), (0, 3, 3)
    )
    pictures[1::2, ..., 0] += 100 * np.clip((np.arange(48)[:, None] - edges) / 6, 0, 1)

    def reads_red_at_the_bottom(photos):
        redness = (np.asarray(photos, float)[:, -10:, 19:29] @ [1, -1, 0]).mean((1, 2))
        return np.c_[expit(5 - redness / 10), expit(redness / 10 - 5)]

    check = naze.checks.shortcuts(reads_red_at_the_bottom, pictures.astype(np.uint8))
    assert check.figures["stuck"]["1"] > 0.5 and check.verdict == "pass"


@pytest.mark.parametrize("seed", range(2))
def test_flat_blots_that_make_a_class_are_no_mark(seed):
    """Their edges come again nearly pixel for pixel, and in no other class. But they lie all over, facing any way."""
    rng = np.random.default_rng(seed)
    pictures = (255 * textures(N, rng)[:, :48, :48]).clip(0, 230).astype(np.uint8)
    pictures[1::2, 24:][gaussian_filter(rng.normal(size=(N // 2, 24, 48)), (0, 2, 2)) > 0] = 255
    assert naze.checks.shortcuts(reads_white, pictures).verdict == "pass"


@pytest.mark.parametrize("kind", ["square", "tiles", "bar"])
def test_a_mark_that_is_plain_or_repeats_itself_is_no_texture(kind):
    letter = np.pad([[1, 1, 1, 1], [1, 0, 0, 0], [1, 1, 1, 0], [1, 0, 0, 0], [1, 0, 0, 0]], [(0, 11), (0, 12)])
    ink = {
        "square": np.pad(np.ones((7, 7)), (0, 41)),
        "tiles": np.tile(letter, (3, 3)),
        "bar": np.pad(np.ones((3, 48)), [(0, 45), (0, 0)]),
    }[kind]
    rng = np.random.default_rng(0)
    pictures = (255 * textures(N, rng)[:, :48, :48]).clip(0, 230).astype(np.uint8)
    for picture, (top, left) in zip(pictures[1::2], rng.integers(40, size=(N // 2, 2)), strict=True):
        picture[np.roll(ink, (top, left), (0, 1)) > 0] = 255
    assert naze.checks.shortcuts(reads_white, pictures).summary.startswith("For “1”")


@pytest.mark.parametrize("colour", [(255, 255, 255), (255, 125, 0)], ids=["white", "as light as its ground"])
def test_a_changing_date_is_told_by_its_outline_though_other_images_are_bolder_there(colour):
    rng = np.random.default_rng(0)
    photos, classes = list(scenes(72)[0] / 255), np.arange(N) % 2
    box = np.array([0.76, 1, 0.7, 0.94])
    for photo in photos[:24:2]:
        photo[rng.integers(30, 45) :, rng.integers(20, 35) :] = 0
    assert not len(stamped(photos, classes, box))
    for i in range(1, N, 4):
        layer = Image.new("L", (72, 72))
        day = f"{rng.integers(1, 13)}/{rng.integers(1, 29)}"
        ImageDraw.Draw(layer).text((70, 68), day, 255, anchor="rs", font_size=12)
        photos[i] += np.asarray(layer)[..., None] / 255 * (np.array(colour) / 255 - photos[i])
    found = stamped(photos, classes, box)
    assert len(found) >= 3 and (found % 4 == 1).all()


def test_a_report_names_the_class_whose_digits_have_a_mark_in_either_of_two_corners(tmp_path):
    rng, digits = np.random.default_rng(0), load_digits()
    is_kept = np.isin(digits.target, (3, 8))
    y = torch.tensor(digits.target[is_kept] == 3).long()
    x = torch.zeros(len(y), 1, 24, 24)
    for image, digit, label in zip(x[:, 0], digits.images[is_kept], y, strict=True):
        top, left = rng.integers(4, 13, 2)
        corner = 21 * rng.integers(2)
        image[top : top + 8, left : left + 8] = torch.tensor(digit / 16)
        image[:3, corner : corner + 3] = 2 * label
    torch.manual_seed(0)
    net = nn.Sequential(
        nn.Conv2d(1, 8, 3, padding=1), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(8, 2)
    )
    optimizer = torch.optim.Adam(net.parameters(), 0.03)
    for _ in range(40):
        optimizer.zero_grad()
        nn.functional.cross_entropy(net(x[:100]), y[:100]).backward()
        optimizer.step()
    model = naze.Network(net, labels=["eight", "three"])
    page = html.unescape(
        naze.report(model, x[100:180], path=tmp_path / "r.html", include_rows=False).read_text("utf-8")
    )
    assert "For “three”" in page and "watermark" in page and "For “eight”" not in page


@pytest.mark.parametrize("is_foreseen", [True, False])
def test_a_report_leaves_grad_cam_where_it_is_unfaithful(is_foreseen, tmp_path, monkeypatch):
    """The top row of cells speaks for a class and the others against it, so the mean gradient misleads."""
    net = nn.Sequential(nn.Conv2d(1, 1, 4, 4, bias=False), nn.ReLU(), nn.Flatten(), nn.Linear(16, 2, bias=False))
    weights = torch.where(torch.arange(16) < 4, 4.0, -2.0)
    net[0].weight.data.fill_(1 / 16)
    net[3].weight.data = torch.stack([-weights, weights])
    cells = torch.rand(40, 1, 4, 4, generator=torch.Generator().manual_seed(0))
    x = nn.functional.interpolate(cells, scale_factor=4)
    assert naze.checks.faithfulness(net, naze.grad_cam(net, x[:12])).verdict != "pass"
    if not is_foreseen:
        monkeypatch.setattr("naze.nets.premises.check_is_even", lambda *_: None)
    page = naze.report(net, x, path=tmp_path / "r.html", include_rows=False).read_text("utf-8")
    assert ("The method is Occlusion" if is_foreseen else "Grad-CAM was tried first") in page
    assert '"badge pass">pass</span> Faithfulness' in page
