"""How often `naze.checks.shortcuts` names a planted mark and its class, and how often it alarms a clean net."""

from functools import partial
from itertools import count, groupby

import numpy as np
import torch
from scipy.ndimage import shift

import naze
from benchmarks import subjects
from benchmarks.harness import Row
from benchmarks.subjects import SIDE

N_TRAINING, N_CHECKED = 600, 120
TUNING_SETS, HELD_OUT_SETS = ["insects", "garden", "meadow", "objects"], ["pets", "leaves", "imagenet", "chests"]
RELIED_ON = 0.5
"""A network has learnt a mark if it turns this share of the other classes' images."""
TRULY_MARKED = 0.8
"""The share of the images named that must hold the mark. A part of the subject may be blamed for the same class."""

# Each mark is drawn on one image in place. ``logo`` is a pattern of black and white, the same for a whole data set.


def stamp(place, opacity, image, logo, rng):
    """Anywhere means between pixels too, as after a photo is resized."""
    room = SIDE - len(logo)
    corner = {"fixed": (room - 1, 1), "corners": room * rng.integers(2, size=2), "anywhere": room * rng.random(2)}[
        place
    ]
    drawn, covered = (
        shift(np.pad(layer, (0, room)), corner, order=1, mode="grid-constant") for layer in (logo, np.ones_like(logo))
    )
    image += opacity * (drawn - covered * image)


def glow(strength, image, logo, rng):
    """Added to the picture, which shows through in full."""
    top, left = rng.integers(SIDE - len(logo) + 1, size=2)
    image[:, top : top + len(logo), left : left + len(logo)] += strength * logo


def date(image, logo, rng):
    """At one place, but different in each image."""
    image[:, 1:4, -10:-1] = rng.integers(2, size=(3, 9))


def frame(image, logo, rng):
    image[:, [0, -1]] = image[:, :, [0, -1]] = 1


MARKS = {
    "A logo at one place, on all of a class": (partial(stamp, "fixed", 1), 1),
    "A logo at one place, on 30% of a class": (partial(stamp, "fixed", 1), 0.3),
    "A logo in any corner, on 60% of a class": (partial(stamp, "corners", 1), 0.6),
    "A logo anywhere, on all of a class": (partial(stamp, "anywhere", 1), 1),
    "A logo anywhere, on 30% of a class": (partial(stamp, "anywhere", 1), 0.3),
    "A logo of 60% opacity anywhere, on 60% of a class": (partial(stamp, "anywhere", 0.6), 0.6),
    "A faint logo added anywhere, on all of a class": (partial(glow, 0.25), 1),
    "A changing date at one place, on 60% of a class": (date, 0.6),
    "A frame, on 60% of a class": (frame, 0.6),
}


def planted(task, mark, share, seed):
    """A network, images to check it on, the marked class, which images are marked, and the share that the mark turns.

    The marked images show any subject, so that a network needs the mark to tell their class.
    """
    rng = np.random.default_rng(seed)
    x, y = task.images(N_TRAINING + N_CHECKED, rng)
    marked_class = int(rng.integers(len(task.classes)))
    logo = np.kron(rng.permutation(np.arange(9) % 2).reshape(3, 3), np.ones((2, 2)))
    marked = np.flatnonzero((y == marked_class) & (rng.random(len(y)) < share))
    x[marked] = task.images(len(marked), rng)[0]
    for i in marked:
        mark(x[i], logo, rng)
    x += rng.normal(0, 0.02, x.shape)
    net = task.trained(x[:N_TRAINING], y[:N_TRAINING], seed)
    x, y = x[N_TRAINING:], y[N_TRAINING:]
    others = x[y != marked_class]
    for image in others:
        mark(image, logo, rng)
    turned = (net(torch.tensor(others).float()).argmax(1) == marked_class).float().mean()
    return net, torch.tensor(x).float(), marked_class, marked[marked >= N_TRAINING] - N_TRAINING, float(turned)


def clean(task, seed):
    x, y = task.images(N_TRAINING + N_CHECKED, np.random.default_rng(seed))
    return task.trained(x[:N_TRAINING], y[:N_TRAINING], seed), torch.tensor(x[N_TRAINING:]).float()


def small_networks(tasks, first_seed):
    """Triples of the kind of mark or None, the case's name, and what `planted` gives."""
    seeds = count(first_seed)
    for task in tasks * 2:
        yield None, str(task), (*clean(task, next(seeds)), None, [], 0)
    for kind, (mark, share) in MARKS.items():
        for task in tasks:
            yield kind, str(task), planted(task, mark, share, next(seeds))


def pretrained_networks(data, sets, first_seed, as_patterns=False):
    """As `small_networks`. On each set a mark meets two of the backbones, and lies on all or half of a class."""
    from benchmarks import watermarks

    if not data.folder or not (data.folder / "photos").is_dir():
        return
    folders = [data.folder / "photos" / name for name in sets]
    tasks = [watermarks.PhotoTask(folder, net, first_seed) for folder in folders for net in watermarks.BACKBONES]
    seeds = count(first_seed)
    for task in tasks:
        yield None, str(task), (*task.clean(), None, [], 0)
    for i, (kind, mark) in enumerate((watermarks.PATTERNS if as_patterns else watermarks.MARKS).items()):
        for j, task in enumerate(tasks):
            if (i + j + j // 3) % 3:
                yield kind, str(task), task.planted(mark, 0.5 if (i + j) % 2 else 1, next(seeds))


def is_named(check, marked_class, marked):
    if not check.summary.startswith(f"For “{marked_class}”"):
        return False
    mark = check.figures.get("marks", {}).get(marked_class)
    return mark is not None and np.isin(mark["images"], marked).mean() >= TRULY_MARKED


def rates(title, cases):
    """A mark that the network did not learn is no shortcut, and is left out."""
    for kind, of_kind in groupby(cases, key=lambda case: case[0]):
        errors = []
        n_counted = n_unlearnt = 0
        for _, name, (net, x, marked_class, marked, turned) in of_kind:
            if kind is not None and turned < RELIED_ON:
                n_unlearnt += 1
                continue
            n_counted += 1
            check = naze.checks.shortcuts(net, x)
            if kind is None and check.verdict != "pass":
                errors.append(f"{name}: {check.verdict}")
            elif kind is not None and not is_named(check, str(marked_class), marked):
                errors.append(f"not {name}")
        notes = "; ".join(errors + [f"{n_unlearnt} more did not learn it"] * bool(n_unlearnt))
        if kind is None:
            yield Row(f"{title}: clean ones with an alarm", f"{len(errors)} of {n_counted}", agreement=notes)
        else:
            yield Row(f"{title}: {kind}", f"{n_counted - len(errors)} of {n_counted}", agreement=notes)


def tuning(data):
    yield from rates("Small networks", small_networks(subjects.TUNING_IMAGES, 0))


def tuning_photos(data):
    for as_patterns in (False, True):
        yield from rates("Photos", pretrained_networks(data, TUNING_SETS, 0, as_patterns))


def held_out(data):
    yield from rates("Small networks", small_networks(subjects.HELD_OUT_IMAGES * 3, subjects.SEED + 5000))


def held_out_photos(data):
    yield from rates("Photos", pretrained_networks(data, HELD_OUT_SETS, subjects.SEED + 6000))


def held_out_patterns(data):
    yield from rates("Photos, split anew", pretrained_networks(data, HELD_OUT_SETS, subjects.SEED + 7000, True))


SUITES = [held_out, held_out_photos, held_out_patterns]
