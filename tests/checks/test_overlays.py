"""A pattern over whole pictures is named, and a subject that is alike in each picture is not taken for one."""

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter, laplace, zoom
from sklearn.datasets import load_digits

import naze
from naze.checks.shortcuts.overlays import overlaid, pattern_of

N, SIDE = 40, 64


def scenes(seed):
    """Smooth random pictures, of which the odd ones are redder."""
    rng = np.random.default_rng(seed)
    pictures = 110 + 150 * gaussian_filter(rng.normal(size=(N, SIDE, SIDE, 3)), (0, 2, 2, 0))
    pictures[1::2, ..., 0] += 40
    return pictures.clip(1, 200), rng


def grid(shift):
    down, across = np.indices((SIDE, SIDE)) + np.reshape(shift, (2, 1, 1))
    return 50.0 * ((down % 16 == 0) | (across % 16 == 0))[..., None]


def reads_colour_and_lines(photos):
    """It needs more lines than any small patch holds."""
    photos = np.array([np.asarray(each, float) for each in photos])
    is_red = (photos[..., 0] - photos[..., 1]).mean((1, 2)) > 20
    is_lined = np.array([(laplace(each.mean(2)) < -60).sum() > 250 for each in photos])
    return np.eye(2)[(is_red | is_lined).astype(int)] * 0.8 + 0.1


@pytest.mark.parametrize("as_photos", [False, True])
def test_a_grid_that_lies_elsewhere_in_each_picture_is_named(as_photos):
    pictures, rng = scenes(0)
    marked = list(range(1, N, 4))
    pictures[marked] += [grid(rng.integers(16, size=2)) for _ in marked]
    pictures = pictures.astype(np.uint8)
    before = pictures.copy()
    check = naze.checks.shortcuts(
        reads_colour_and_lines, list(map(Image.fromarray, pictures)) if as_photos else pictures
    )
    assert check.verdict == "warn" and check.summary.startswith("For “1”") and "same pattern" in check.summary
    assert sorted(check.figures["marks"]["1"]["images"]) == marked
    assert (pictures == before).all()


def test_a_pattern_on_the_objects_is_theirs():
    pictures, rng = scenes(0)
    pictures[1::4] += [grid(rng.integers(16, size=2)) for _ in pictures[1::4]]
    check = naze.checks.shortcuts(reads_colour_and_lines, pictures.astype(np.uint8), masks=np.ones((N, SIDE, SIDE)))
    assert check.figures["marks"] == {}


def test_pictures_with_and_without_opacity_give_one_pattern():
    pictures = scenes(0)[0][:4] + grid([0, 0])
    mixed = [np.dstack([each, np.full((SIDE, SIDE), 255)]) if i % 2 else each for i, each in enumerate(pictures)]
    found, expected = (pattern_of(each, None, np.random.default_rng(0))[0] for each in (mixed, pictures))
    np.testing.assert_allclose(found, expected)


def test_noise_is_no_pattern_beside_blank_pictures():
    noise = np.random.default_rng(0).random((10, SIDE, SIDE, 1))
    assert not len(overlaid(list(noise), list(np.zeros_like(noise))))


def test_a_grid_that_the_model_ignores_passes():
    def reads_colour(photos):
        return reads_colour_and_lines(gaussian_filter(np.asarray(photos, float), (0, 4, 4, 0)))

    pictures, rng = scenes(1)
    pictures[1::4] += [grid(rng.integers(16, size=2)) for _ in pictures[1::4]]
    assert naze.checks.shortcuts(reads_colour, pictures.astype(np.uint8)).verdict == "pass"


def test_the_pattern_is_recovered_as_it_lies_in_the_first_picture():
    pictures, rng = scenes(2)
    layers = [grid(rng.integers(16, size=2)) for _ in range(12)]
    pattern, noise = pattern_of(list(pictures[:12] + layers), None, rng)
    likeness = [np.corrcoef(each.mean(2).ravel(), layers[0].ravel())[0, 1] for each in (pattern, noise)]
    assert likeness[0] > 0.8 and abs(likeness[1]) < 0.2


@pytest.mark.parametrize("digit", range(10))
def test_handwriting_of_one_digit_is_no_pattern(digit):
    digits = load_digits()
    large = zoom(digits.images[:300] / 16, (1, 8, 8), order=1)[..., None]
    is_own = digits.target[:300] == digit
    assert not len(overlaid(list(large[is_own]), list(large[~is_own])))
