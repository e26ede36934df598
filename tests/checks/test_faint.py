"""A see-through word is found on busy ground, where it lies, and the ground alone gives no suspect."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter

from naze.checks.shortcuts.faint import faint_marks

SIDE = 80


def busy(n, rng):
    return list(0.5 + gaussian_filter(rng.normal(size=(n, SIDE, SIDE, 1)), (0, 0.8, 0.8, 0)) / 3)


def word(top, left):
    layer = Image.new("L", (SIDE, SIDE))
    ImageDraw.Draw(layer).text((left, top), "Stock", 255, font_size=14)
    return np.asarray(layer)[..., None] / 255


@pytest.mark.parametrize("seed", range(2))
def test_a_see_through_word_is_found_where_it_lies(seed):
    rng = np.random.default_rng(seed)
    own, others = busy(24, rng), busy(12, rng)
    assert faint_marks(own, others) == []
    layers = {i: word(*rng.integers([60, 40])) for i in range(0, 24, 2)}
    for i, layer in layers.items():
        own[i] = own[i] + 0.6 * layer * (1 - own[i])
    patch = max(faint_marks(own, others), key=lambda each: len(each.holders))
    assert len(patch.holders) >= 10 and set(patch.holders) <= set(layers)
    for i, (top, bottom, left, right) in zip(patch.holders, (patch.boxes * SIDE).round().astype(int), strict=True):
        assert layers[i][top:bottom, left:right].sum() > layers[i].sum() / 3


def test_blank_images_give_no_suspect():
    blank = list(np.zeros((10, SIDE, SIDE, 1)))
    assert faint_marks(blank, blank) == []
