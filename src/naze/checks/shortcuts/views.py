"""How patches are cut from images and compared.

Patches are first whitened, which plays down the shading and the plain edges that all pictures share. So a faint mark
stands out from a bold subject, and shows through it. Two patches then lie apart by their squared difference, over the
sum of their own squares. That is 0 for copies, and about 1 for patches that have nothing in common.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter

from naze.runtime.arrays import Array

FAINT = 0.02
"""Differences under this share of the pixels' range are noise."""
LOOSE, BY_WIDTH = 0.4, 0.05
"""The most closeness of a suspect; and for lines, that for each pixel of width, as wide ones seldom match by chance."""
STROKE = 1.5
"""In pixels: the reach of the blur that parts fine lines from shading."""


class View:
    """The patches of one ``width``, whitened by what is usual in these ``images`` of (height, width, channels)."""

    n_sources, per_image = 16, 40
    """The images that seeds are cut from, and the seeds from each."""
    strays = 0.05
    """The share of the other classes' images that may hold a mark too."""

    def __init__(self, images: list[Array], width: int) -> None:
        self.width = width
        samples = [self._windows(image)[::3, ::3] for image in images]
        usual = np.concatenate([each.reshape(-1, each[0, 0].size) for each in samples])
        less_mean = np.kron(np.eye(images[0].shape[2]), np.eye(width**2) - 1 / width**2)  # of each channel
        variances, directions = np.linalg.eigh(less_mean @ (usual.T @ usual) @ less_mean / len(usual))
        variances, directions = variances[self._kept()].clip(min=0), directions[:, self._kept()]
        gains = 1 / np.sqrt(variances + FAINT**2)
        self._whitening = (less_mean @ directions * gains).astype(np.float32)
        self._noise = float(np.sum(np.minimum(variances, FAINT**2) * gains**2)) + 1e-9

    def patches(self, image: Array) -> Array:
        """(rows, columns, values): the one at each position."""
        windows = self._windows(image)
        flat = windows.reshape(-1, len(self._whitening)) @ self._whitening
        return np.asarray(flat.reshape(*windows.shape[:2], -1))

    def seeds(self, image: Array) -> tuple[Array, Array]:
        """The image's most unusual patches, each in the place of its close neighbours.

        With them comes how far the best match elsewhere in the same image lies. A texture or an edge has a close one.
        """
        patches = self.patches(image)
        squares = _squares(patches)
        rarity = self._rarity(image, squares)
        reach = self.width // 4
        chosen: list[tuple[int, int]] = []
        while len(chosen) < self.per_image and rarity.max() >= 0:
            row, column = divmod(int(rarity.argmax()), rarity.shape[1])
            chosen.append((row, column))
            rarity[max(row - reach, 0) : row + reach + 1, max(column - reach, 0) : column + reach + 1] = -1
        rows, columns = np.array(chosen).T
        seeds = patches[rows, columns]
        apart = 1 - 2 * (patches @ seeds.T) / (squares[..., None] + squares[rows, columns] + self._noise)
        down, across = np.arange(len(squares))[:, None], np.arange(squares.shape[1])
        is_near = (abs(down[..., None] - rows) < self.width) & (abs(across[..., None] - columns) < self.width)
        return seeds, np.where(is_near, 1, apart).min((0, 1))

    def matches(self, seeds: Array, images: list[Array]) -> tuple[Array, Array]:
        """(seeds, images): how far the patch that is most alike lies, and its top left corner."""
        distances, places = [], []
        for image in images:
            patches = self.patches(image).reshape(-1, seeds.shape[1])
            squares = _squares(patches) + self._noise
            best = (seeds @ (patches / np.sqrt(squares)[:, None]).T).argmax(1)
            places.append(np.column_stack(np.divmod(best, image.shape[1] - self.width + 1)))
            distances.append(1 - 2 * (seeds * patches[best]).sum(1) / (_squares(seeds) + squares[best]))
        return np.transpose(distances), np.stack(places, axis=1)

    def turned_matches(self, seed: Array, image: Array, corner: Array, reach: float) -> list[float]:
        """For each quarter turn of the image, how far the best match lies that is out of ``reach`` of a copy."""
        down, across = np.indices(np.array(image.shape[:2]) - self.width + 1)
        is_far = np.maximum(abs(down - corner[0]), abs(across - corner[1])) > reach
        turned = (self.patches(np.rot90(image, k))[np.rot90(is_far, k)] for k in (1, 2, 3))
        squares = _squares(seed) + self._noise
        return [float(np.min(1 - 2 * each @ seed / (_squares(each) + squares), initial=1)) for each in turned]

    def is_suspect(self, closeness: Array, doubts: Array) -> Array:
        return closeness <= LOOSE

    def _kept(self) -> slice:
        """Of the ways in which patches differ, from the rarest to the commonest."""
        return slice(None)

    def _windows(self, image: Array) -> Array:
        return sliding_window_view(image, (self.width, self.width), axis=(0, 1))

    def _rarity(self, image: Array, squares: Array) -> Array:
        return squares.copy()


class Lines(View):
    """Of images with one channel. It sees their fine lines alone, so that a mark looks alike on any ground.

    The finest grain is left out, as it changes when a mark moves by part of a pixel. Chance matches are so poor that
    the ordinary ones may set the scale, which allows for marked images that the model gets wrong.
    """

    n_sources, per_image = 28, 14
    strays = 0.25

    def is_suspect(self, closeness: Array, doubts: Array) -> Array:
        """Looser copies count too, unless their own images or their surroundings explain them."""
        return np.asarray(closeness <= np.where(doubts < 1, max(BY_WIDTH * self.width, LOOSE), LOOSE))

    def _kept(self) -> slice:
        return slice(-6 * (self.width - 2), None)

    def _windows(self, image: Array) -> Array:
        return super()._windows(lines_of(image))

    def _rarity(self, image: Array, squares: Array) -> Array:
        """How much busier a patch is than its surroundings. The best copy of a mark lies on calm ground."""
        grey = image[..., 0]
        busy = gaussian_filter(np.abs(grey - gaussian_filter(grey, 1)), self.width / 4)
        rarity = busy / (gaussian_filter(busy, self.width) + FAINT / 6)
        return np.asarray(rarity[self.width // 2 :, self.width // 2 :][: len(squares), : squares.shape[1]])


def lines_of(image: Array) -> Array:
    """The image less its shading, with one contrast wherever there is any."""
    fine = image - gaussian_filter(image, STROKE, axes=(0, 1))
    contrast = gaussian_filter(np.square(fine).mean(2, keepdims=True), STROKE, axes=(0, 1))
    return np.asarray(5 * FAINT * fine / np.sqrt(contrast + (FAINT / 2) ** 2))


def _squares(patches: Array) -> Array:
    return np.asarray(np.einsum("...i,...i", patches, patches))
