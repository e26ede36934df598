"""See-through marks on busy photos, where any small patch has as good a match by chance.

Windows as large as a whole logo or word are slid over the fine lines of other images. The best are then averaged with
their matches, which clears the mark of its ground, and are slid again.
"""

from itertools import product
from math import ceil

import numpy as np
from scipy import fft

from naze.checks.shortcuts.patches import WITH_SCENE, Patch
from naze.checks.shortcuts.pictures import resized
from naze.checks.shortcuts.scenes import likeness_around
from naze.checks.shortcuts.views import lines_of
from naze.runtime.arrays import Array

SHORT, LONG = 80, 120
"""In pixels: the shorter side at which images are searched, and the most that the longer one may have."""
WINDOWS = (20, 20), (12, 36)
"""The height and width of a logo, and of a word."""
N_SOURCES, N_SCREENING, N_SCREENED, N_OTHERS = 14, 8, 24, 16
"""The images that give windows; those that each window meets first; the windows that then meet all images; and the
images of other classes among those."""
N_AVERAGED, N_CONFIRMING = 5, 3
"""The copies in an average, and the further ones that must match it."""
CONFIRMED, HELD = 1.5, 1.4
"""How many times as well as in other classes those must match, and any other copy."""
CHANCE = 0.2
"""Less than unrelated photos match by. Blank ones would make any match seem good."""
CLOSENESS = 0.2
"""So they count as close copies, but not as exact ones."""


class _Canvas:
    """The lines of some images, ready to have windows slid over them."""

    def __init__(self, images: list[Array]) -> None:
        self.lines = [lines_of(resized(each.mean(2, keepdims=True), _shape(each)))[..., 0] for each in images]
        self.spectra = np.array([fft.rfft2(each, (LONG, LONG)) for each in self.lines])

    def matches(self, window: Array, among: Array | slice = slice(None)) -> tuple[Array, Array]:
        """For each image, how well the window matches at best, and the top left corner there."""
        spectrum = fft.rfft2(window / (np.linalg.norm(window) + 1e-9), (LONG, LONG))
        sums = fft.irfft2(self.spectra[among] * spectrum.conj(), (LONG, LONG))
        sums = sums[:, : LONG - window.shape[0] + 1, : LONG - window.shape[1] + 1]
        flat = sums.reshape(len(sums), -1)
        return flat.max(1), np.column_stack(np.divmod(flat.argmax(1), sums.shape[2]))

    def cut(self, i: int, corner: Array, shape: tuple[int, ...]) -> Array:
        part = self.lines[i][corner[0] :, corner[1] :][: shape[0], : shape[1]]
        return np.pad(part, [(0, want - has) for want, has in zip(shape, part.shape, strict=True)])


def _shape(image: Array) -> tuple[int, ...]:
    return tuple(min(round(SHORT * side / min(image.shape[:2])), LONG) for side in image.shape[:2])


def faint_marks(own: list[Array], others: list[Array]) -> list[Patch]:
    """At most one suspect for each shape of window."""
    if np.median([min(image.shape[:2]) for image in own + others]) < SHORT or len(own) < N_AVERAGED + N_CONFIRMING:
        return []
    canvas = _Canvas(own + others[:N_OTHERS])
    found = []
    for shape in WINDOWS:
        cleared = (_cleared(canvas, window, len(own)) for window in _promising(canvas, shape, len(own)))
        confirmation, leads, corners = max(cleared, key=lambda each: each[0])
        if confirmation < CONFIRMED:
            continue
        holders = np.argsort(-leads, kind="stable")[: np.sum(leads >= HELD)]
        sides = np.array([canvas.lines[i].shape for i in holders])
        boxes = (corners[holders].repeat(2, axis=1) + np.array([0, shape[0], 0, shape[1]])) / sides.repeat(2, axis=1)
        places = boxes.reshape(-1, 2, 2).mean(2)
        if likeness_around(own, holders[None], places[None]).item() < WITH_SCENE:
            found.append(Patch(holders, boxes, CLOSENESS, 1 / confirmation, boxes[:, None], is_detail=True))
    return found


def _promising(canvas: _Canvas, shape: tuple[int, int], n_own: int) -> list[Array]:
    """The windows that match two of a few other images far better than most of them."""
    windows, promises = [], []
    for source in range(min(N_SOURCES, n_own)):
        among = (source + 1 + np.arange(min(N_SCREENING, n_own - 1))) % n_own
        room = np.array(canvas.lines[source].shape) - shape
        starts = (
            np.linspace(0, each, ceil(2 * each / side) + 1, dtype=int) for each, side in zip(room, shape, strict=True)
        )
        for corner in product(*starts):
            windows.append(canvas.cut(source, np.array(corner), shape))
            likeness = np.sort(canvas.matches(windows[-1], among)[0])
            promises.append(likeness[-2:].mean() / max(likeness[: len(among) // 2].mean(), CHANCE))
    return [windows[i] for i in np.argsort(promises, kind="stable")[::-1][:N_SCREENED]]


def _cleared(canvas: _Canvas, window: Array, n_own: int) -> tuple[float, Array, Array]:
    """For the average of a window's best copies: how well further ones confirm it, and each image's lead and corner."""
    likeness, corners = canvas.matches(window)
    averaged = np.argsort(-likeness[:n_own], kind="stable")[:N_AVERAGED]
    likeness, corners = canvas.matches(np.mean([canvas.cut(i, corners[i], window.shape) for i in averaged], axis=0))
    leads = likeness[:n_own] / max(np.quantile(likeness[n_own:], 0.75), CHANCE)
    return float(np.sort(np.delete(leads, averaged))[-N_CONFIRMING:].mean()), leads, corners
