"""Grey and 16-bit images reach the preprocessing as they are, and values come back to the right pixels."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from toy_networks import Net, cnn

import naze
from naze.data.photos import Frame

LEVELS = np.random.default_rng(0).integers(0, 4096, (32, 40))
SCANS = {
    "I;16": LEVELS.astype(np.uint16),
    "I": (LEVELS - 1024).astype(np.int16),
    "F": (LEVELS / 7).astype(np.float32),
    "L": (LEVELS // 16).astype(np.uint8),
}
SCALINGS = {
    "fixed": lambda x: x / 4095,
    "window": lambda x: (x.clip(60, 200) - 60) / 140,
    "own range": lambda x: (x - x.min()) / (x.max() - x.min()),
    "z-score": lambda x: (x - x.mean()) / (x.std() + 1e-6),
    "negative log": lambda x: -np.log1p(x.clip(0)),
}


def preprocess(image):
    assert image.mode in SCANS
    return torch.tensor(np.asarray(image, np.float32) / 4095)[None]


@pytest.mark.parametrize("mode", SCANS)
def test_every_form_of_a_scan_gives_the_networks_own_gradient(mode, tmp_path):
    inner, scan = cnn(2), SCANS[mode]
    net = Net(lambda x, inner: inner(x.expand(-1, 3, -1, -1)), inner)  # one channel for a network made for colour
    x = torch.tensor(scan / 4095).float()[None, None].requires_grad_()
    right = (x * torch.autograd.grad(net(x)[0, 1], x)[0]).detach()[0, 0]
    image = Image.fromarray(scan)
    image.save(tmp_path / "scan.tiff")
    for data in (scan, scan[..., None], [scan, scan], image, tmp_path / "scan.tiff"):
        why = naze.grad_x_input(net, data, preprocess=preprocess, target=1)[0]
        assert_allclose(why.heat(), right, atol=1e-7)
        assert_array_equal(why.data[..., 0], scan)


@pytest.mark.parametrize("scale", SCALINGS.values(), ids=SCALINGS)
def test_any_scaling_of_the_levels_has_values_in_place_and_a_black_baseline(scale):
    def scaled(image):
        return scale(np.asarray(image, np.float32))[None, 4:28, 6:30]

    net, scan = cnn(2, channels=1), SCANS["I"]
    why = naze.integrated_gradients(net, scan, preprocess=scaled, target=1)[0]
    assert_allclose(why.diagnostics["box"], [4, 28, 6, 30], atol=0.1)
    assert_allclose(why.prediction, net(torch.tensor(scaled(scan))[None])[0, 1].item(), atol=1e-5)
    assert_allclose(why.values.sum(), why.prediction - why.base_values, rtol=0.02, atol=1e-5)
    assert naze.occlusion(net, scan, preprocess=scaled, n_segments=4).values.any()


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 40), st.integers(0, 40), st.integers(24, 200), st.sampled_from(list(SCALINGS)), st.booleans())
def test_a_frame_is_found_whatever_happens_to_the_levels(top, left, side, scaling, flips):
    def prepare(image):
        small = image.convert("F").resize((side, side), Image.Resampling.BILINEAR, (left, top, left + 110, top + 80))
        return SCALINGS[scaling](np.asarray(small))[None, :, :: -1 if flips else 1]

    frame = Frame.of(prepare, (120, 150))
    assert_allclose(frame.box, [top, top + 80, left, left + 110], atol=max(110 / side, 1) * 1.5)
    assert (frame.edges[1][0] > frame.edges[1][-1]) == flips


def test_levels_are_not_squeezed_into_bytes_by_a_guess(tmp_path):
    def for_colour(image):
        return torch.tensor(np.asarray(image) / 255).permute(2, 0, 1).float()

    with pytest.raises(naze.DataError, match=f"levels from {LEVELS.min()} to {LEVELS.max()}"):
        naze.saliency(cnn(2), SCANS["I;16"], preprocess=for_colour)
    for grey in (SCANS["L"], SCANS["L"].astype(np.uint16) * 257):
        assert_array_equal(naze.saliency(cnn(2), grey, preprocess=for_colour)[0].data, np.dstack([SCANS["L"]] * 3))


def test_a_tiff_of_several_pages_is_refused(tmp_path):
    page = Image.fromarray(SCANS["I;16"])
    page.save(tmp_path / "stack.tiff", save_all=True, append_images=[page])
    with pytest.raises(naze.DataError, match="2 pages"):
        naze.saliency(cnn(2, channels=1), tmp_path / "stack.tiff", preprocess=preprocess)


def test_a_function_gets_all_levels(tmp_path):
    Image.fromarray(SCANS["I;16"]).save(tmp_path / "scan.png")
    why = naze.occlusion(lambda scans: scans.mean((1, 2, 3)), tmp_path / "scan.png", n_segments=4)
    assert_allclose(why.prediction, LEVELS.mean())


@pytest.mark.parametrize("is_network", [False, True])
@pytest.mark.parametrize(("dtype", "tissue", "lesion"), [(np.uint16, 2800, 1400), (np.uint8, 200, 128)])
def test_a_grey_lesion_shows_under_the_default_fill_of_a_scan(is_network, dtype, tissue, lesion):
    scan = np.full((32, 32), tissue, dtype)
    scan[8:16, 16:24] = lesion

    def darkness(x):
        return -1.0 * x.reshape(len(x), -1).min(1)

    model = naze.Network(Net(lambda x: -4095 * x.amin((2, 3))), preprocess=preprocess) if is_network else darkness
    why = naze.occlusion(model, scan[..., None], n_segments=16)[0]
    assert why.absent == "fill average"
    assert_allclose(why.values, (scan == lesion) * (scan.mean() - lesion), atol=0.5)


def test_a_result_names_both_fills_of_grey_and_colour_photos():
    photos = [np.zeros((8, 8, n_channels), np.uint8) for n_channels in (3, 1)]
    assert naze.occlusion(lambda x: x.mean((1, 2, 3)), photos, n_segments=4).absent == "fill average or fill grey"


@pytest.mark.parametrize("mode", ["I;16", "L"])
def test_a_report_and_its_checks_see_the_scans_as_they_are(mode, tmp_path):
    def strict(image):
        modes.add(image.mode)
        return preprocess(image)

    modes, paths = set(), [tmp_path / f"{i}.png" for i in range(4)]
    for i, path in enumerate(paths):
        Image.fromarray(np.roll(SCANS[mode], 5 * i)).save(path)
    naze.report(cnn(2, channels=1), paths, preprocess=strict, path=tmp_path / "report.html")
    assert modes == {mode}
