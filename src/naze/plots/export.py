"""An image under its values, at its own size and with nothing around it."""

from typing import Any

import numpy as np
from matplotlib.colors import to_rgb
from PIL import Image, ImageDraw
from scipy.ndimage import minimum_filter

from naze.plots.captions import single
from naze.plots.images import TARGET, is_cropped
from naze.plots.pictures import Look, backdrop, heat_of, in_window, limits_of, sizes_or_values, usual_pooling
from naze.results.items import ImageAttribution
from naze.runtime.errors import ArgumentError


def as_image(a: ImageAttribution, **options: Any) -> Image.Image:
    a, look = single(a, ImageAttribution), Look(**options)
    if a.n_axes != 2:
        raise ArgumentError("Only an image can be exported as one. For a signal or a volume, save a.plot().figure.")
    levels = a.channels_last()
    size = levels.shape[1], levels.shape[0]
    heat = heat_of(a, look.pooling)
    limits = limits_of([heat], a)
    if usual_pooling(a) if look.pooling is None else look.pooling:
        heat = np.asarray(Image.fromarray(heat).resize(size, Image.Resampling.BILINEAR))
    else:
        heat = a.summed(sizes_or_values(a)).astype(np.float32)
    pixels = (255 * backdrop(in_window(a, levels, look.window), limits)).round().astype(np.uint8)
    image = Image.fromarray(pixels)
    colours = Image.fromarray(look.colours(limits)(limits(heat), bytes=True))
    image.paste(colours, mask=colours)
    if is_cropped(a):
        top, bottom, left, right = a.diagnostics["box"].tolist()
        ImageDraw.Draw(image, "RGBA").rectangle((left, top, right, bottom), None, "#FFFFFF90", 1 + max(size) // 900)
    _outline_target(image, a)
    return image


def _outline_target(image: Image.Image, a: ImageAttribution) -> None:
    width = max(round(max(image.size) / 250), 1)
    colour = tuple(round(255 * each) for each in to_rgb(TARGET))
    if "target_box" in a.diagnostics:
        top, bottom, left, right = a.diagnostics["target_box"].tolist()
        ImageDraw.Draw(image).rectangle((left, top, right, bottom), outline=colour, width=width)
    if "target_region" in a.diagnostics:
        region = a.diagnostics["target_region"].astype(bool)
        image.paste(colour, mask=Image.fromarray(region & ~minimum_filter(region, 2 * width + 1, mode="constant")))
