"""What the figures of images, signals and volumes draw."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from matplotlib import colormaps
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import naze
from naze.results.items import ImageAttribution

PHOTO = np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8)
SPOT = np.pad(np.ones((10, 10)), ((10, 40), (50, 20)))


def attribution(values, data=PHOTO, method="grad_cam", target="cat", channel_axis=0, **notes):
    if data.shape[:2] == PHOTO.shape[:2]:
        notes["box"] = np.array([0.0, 60, 0, 80])
    fields = {"std_error": 0 * values, "base_values": np.nan, "prediction": 1.0, "scale": "logit", "method": method}
    names = {"target": target, "output_names": (target,), "feature_names": (), "axes": ("item",), "absent": None}
    return ImageAttribution(values=values, data=data, diagnostics=notes, channel_axis=channel_axis, **fields, **names)


def test_an_export_is_the_photo_itself_under_the_colours_asked_for(tmp_path):
    image = attribution(SPOT).to_image(tmp_path / "map.png", cmap="viridis", opacity=0.5)
    pixels = np.asarray(image)
    assert_array_equal(pixels[SPOT == 0], PHOTO[SPOT == 0])
    assert_allclose(pixels[SPOT == 1], (PHOTO[SPOT == 1] + 255 * np.array(colormaps["viridis"](1.0)[:3])) / 2, atol=2)
    with Image.open(tmp_path / "map.png") as saved:
        assert_array_equal(saved, pixels)
    assert_allclose(attribution(SPOT).plot().images[0].get_array(), PHOTO / 255, atol=1e-6)


def test_pooling_shows_a_faint_area_in_speckles_and_keeps_the_sum():
    values = SPOT[..., None] + np.random.default_rng(1).normal(0, 2, PHOTO.shape)
    a = attribution(values, method="grad_x_input")
    drawn = a.plot().images[-1].get_array()
    assert SPOT.flat[drawn.argmax()] == 1
    assert_allclose(drawn.sum(), values.sum(), rtol=1e-3)
    assert_allclose(a.plot(pooling=0).images[-1].get_array(), values.sum(-1), atol=1e-5)


def test_a_scan_is_windowed_without_its_extremes():
    scan = np.linspace(-1000, 1000, 4800).reshape(60, 80, 1).astype(np.int32)
    scan[0, 0] = 30000
    a = attribution(0 * SPOT, scan)
    assert np.ptp(a.plot().images[0].get_array()[1:]) > 0.95
    expected = (scan[..., 0].clip(-160, 240) + 160) / 400
    assert_allclose(np.asarray(a.to_image(window=(-160, 240)))[..., 0] / 255, expected, atol=0.003)


def test_a_grid_shares_a_scale_only_where_maps_can_be_compared():
    def tops(*results, **options):
        return [ax.images[-1].norm.vmax for ax in naze.plots.grid(list(results), **options)]

    cat = attribution(SPOT)
    dog, other_model = attribution(3 * SPOT, target="dog"), attribution(3 * SPOT)
    assert tops(cat, dog) == tops(cat, other_model, share=True) == [3, 3]
    for other in (other_model, replace(dog, scale="probability"), replace(dog, method="layer_cam")):
        assert tops(cat, other) == [1, 3]
    assert tops(cat, replace(dog, data=255 - PHOTO)) == tops(cat, dog, share=False) == [1, 3]


def test_a_box_and_a_region_are_outlined_where_they_are_even_in_a_smaller_copy():
    a = attribution(0 * SPOT, target_box=np.array([10.0, 30, 20, 60]), target_region=SPOT > 0)
    for one, step in ((a, 1), (a.shrunk(40), 2)):
        ax = one.plot()
        assert_allclose(ax.patches[-1].get_bbox().extents * step, [20, 10, 60, 30])
        assert_allclose(ax.collections[0].get_paths()[0].get_extents().extents * step, [50, 10, 60, 20])
    changed = (np.asarray(a.to_image()) != PHOTO).any(-1)
    assert changed[[30, 19], [40, 55]].all()
    assert not changed[15, 55]


@pytest.mark.parametrize("channel_axis", [0, -1])
def test_each_channel_of_a_signal_has_its_own_row_of_values(channel_axis):
    signal, values = np.sin(np.arange(3 * 20_000).reshape(3, -1) / 50), np.zeros((3, 20_000))
    values[1, 15_000] = 1
    laid_out = [np.moveaxis(each, 0, channel_axis) for each in (values, signal)]
    a = attribution(*laid_out, method="grad_x_input", channel_axis=channel_axis)
    ax = a.plot(names=["I", "II", "III"], channels=["III", 1], rate=1000, pooling=0)
    drawn = ax.images[-1].get_array()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["III", "II"]
    assert drawn.max(1).tolist() == [0, 1]
    assert_allclose(drawn[1].argmax() / drawn.shape[1] * ax.get_xlim()[1], 15, atol=0.05)
    assert np.corrcoef(ax.lines[0].get_ydata(), signal[2])[0, 1] == pytest.approx(-1)  # the axis runs downward


def test_a_map_without_channels_says_so_under_a_signal():
    def says(values):
        ax = attribution(values, np.arange(150.0).reshape(3, 50)).plot()
        return any("channels apart" in each.get_text() for each in ax.figure.findobj(Text))

    assert says(np.ones(50))
    assert not says(np.ones((3, 50)))


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_slices_include_the_strongest_along_any_axis(axis):
    volume, values = np.random.default_rng(0).random((1, 12, 14, 16)), np.zeros((12, 14, 16))
    values[3, 9, 13] = 1
    ax = attribution(values, volume).plot(axis=axis, at=3, window=(0, 1))
    j = [label.get_text() for label in ax.texts].index(str(position := (3, 9, 13)[axis]))
    assert len(ax.images) == 6
    assert_allclose(ax.images[2 * j].get_array()[..., 0], volume[0].take(position, axis), atol=1e-6)
    assert_array_equal(ax.images[2 * j + 1].get_array(), values.take(position, axis))


def test_a_title_names_a_function_by_its_formula():
    def title(target):
        why = naze.occlusion(lambda photos: photos.mean((1, 2)), PHOTO, target=target, n_segments=4)
        return why.plot().get_title()

    def contrast(scores, j):
        return scores[:, j] - scores[:, 0]

    both = lambda s: s[:, 2] - s[:, 0], lambda s: s.max(1)
    assert list(map(title, both)) == ["s[:, 2] - s[:, 0]", "s.max(1)"]
    assert title(partial(contrast, j=1)) == "contrast"
    assert title(eval("lambda s: s[:, 1]")) == "target function"


@pytest.mark.parametrize(
    "option", [{"cmap": "jte"}, {"opacity": 60}, {"window": (240, -160)}, {"window": 3}, {"pooling": -1}]
)
def test_a_wrong_option_is_named(option):
    with pytest.raises(naze.ArgumentError, match=f"{next(iter(option))}|colour map"):
        attribution(SPOT).plot(**option)


def test_the_label_of_the_colour_bar_is_within_the_figure():
    figure = attribution(2e-4 * (SPOT - 0.1), method="occlusion").plot().figure
    figure.canvas.draw()
    assert figure.get_tightbbox().x1 < figure.get_figwidth()


def test_a_large_object_is_not_drawn_faintly_beside_a_small_one():
    small = attribution(10 * SPOT, target="ball", target_box=np.array([10, 20, 50, 60]))
    large = attribution(SPOT, target="dog", target_box=np.array([0, 60, 0, 80]))
    for share, tops in [(None, [10, 1]), (True, [10, 10])]:
        assert [ax.images[-1].norm.vmax for ax in naze.plots.grid([small, large], share=share)] == tops


def test_the_one_output_of_a_reranker_is_called_its_score():
    assert attribution(SPOT, target="LABEL_0").plot().get_title() == "score"
