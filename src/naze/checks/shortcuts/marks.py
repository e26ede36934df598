"""Marks in images: small patches that go with one class, and that turn other images into it when pasted onto them.

A patch is a suspect if it recurs in the images of one class, if it frames them, or if many maps peak on its place
and it keeps its outline there. A part of a real object may do so too, but is then too small to turn other images.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from naze.checks.findings import Findings
from naze.checks.shortcuts.faint import faint_marks
from naze.checks.shortcuts.frames import frames
from naze.checks.shortcuts.margins import small_print
from naze.checks.shortcuts.overlays import N_DRAWN_FROM, overlaid, pattern_of
from naze.checks.shortcuts.patches import EXACT, Patch, recurring_patches
from naze.checks.shortcuts.peaks import STUCK, Spot
from naze.checks.shortcuts.pictures import OUTWARDS, Pictures, part_of
from naze.checks.shortcuts.stamps import stamped
from naze.results.check import Verdict
from naze.runtime.arrays import Array
from naze.runtime.batching import batches
from naze.runtime.language import tr

N_SEARCHED, N_RECIPIENTS, PER_CALL = 48, 24, 4
"""Images of a class, and as many of the others; the images that get a patch; and those of them in one call."""
LEAST_OTHERS = 4
N_DONORS = 6
CLOSE = 0.22
"""A patch's closeness."""
WON_BY_COPIES, WON, WON_BY_A_SPOT = 0.35, 0.5, 0.7
"""The share of other images that must be turned: by close copies, by looser ones, and by a place alone."""
FOR_A_LINE = 0.1
"""So many more, by a cut as wide as a line of text."""
LEAD = 0.3
"""A cut from elsewhere must turn half as many images, or fewer by this share of them."""
BUDGET = 400
"""The pasted images that the model is given, and one more for each image searched. Many close copies go first."""
FOR_LATER = 100
"""So many more for patterns, and again for faint marks, which are sought only if nothing else is found."""
SQUARE, LINE = np.full(4, 0.2), np.array([0.25, 0.25, 0.55, 0.55])
"""The least height and width of a cut that holds a logo or a line of text, by side."""
AT_BORDER = 0.1


class MarkSearch:
    """``classes`` holds each picture's predicted class, and ``objects`` any masks of where its subject is."""

    def __init__(
        self, findings: Findings, pictures: Pictures, classes: Array, objects: list[Array] | None, seed: int
    ) -> None:
        self.findings = findings
        self.pictures = pictures
        self.classes = classes
        self.objects = objects
        self.rng = np.random.default_rng(seed)
        self.shuffled = self.rng.permutation(len(classes))
        self.marks: dict[str, dict[str, Any]] = {}
        self._budget = BUDGET + len(classes)
        self._n_untried = 0

    def run(self, names: list[str], spots: dict[str, list[Spot]]) -> list[str]:
        """Search these classes, and return those for which there were other images to paste onto."""
        tried = [name for name in names if self._can_try(name)]
        suspects = [each for name in tried for each in self._suspects(name)]
        for name, patch in sorted(suspects, key=lambda each: each[1].doubt / len(each[1].holders)):
            if name not in self.marks and self._has_budget():
                self._try(name, patch)
        if not self.marks:
            for name in tried:
                for spot in spots.get(name, ()):
                    if self._has_budget():
                        self._at(spot)
        if not self.marks:
            self._budget = max(self._budget, 0) + FOR_LATER
            for name in tried:
                self._try_overlay(name)
        if not self.marks:
            self._budget = max(self._budget, 0) + FOR_LATER
            for name in tried:
                for patch in faint_marks(*self._thumbnails(name)):
                    if name not in self.marks and self._has_budget():
                        self._try(name, patch)
        if self.marks and self.objects is None:
            text = "It is no shortcut if it is the subject itself, as a drawn shape is. masks= leaves the subjects out."
            self.findings.remarks.append(tr(text))
        if self._n_untried:
            text = "To bound the time, {n:,} of the less likely marks were not pasted onto other images."
            self.findings.remarks.append(tr(text, n=self._n_untried))
        if tried:
            self.findings.figures["marks"] = self.marks
        return tried

    def _members(self, name: str, inside: bool = True) -> Array:
        return np.asarray(self.shuffled[(self.classes[self.shuffled] == name) == inside][:N_SEARCHED])

    def _can_try(self, name: str) -> bool:
        return len(self._members(name, inside=False)) >= LEAST_OTHERS

    def _has_budget(self) -> bool:
        """For one more suspect, which is otherwise counted as untried."""
        self._n_untried += self._budget <= 0
        return self._budget > 0

    def _thumbnails(self, name: str) -> tuple[list[Array], list[Array]]:
        """Of the class and of the others, on one scale."""
        own = self._members(name)
        small = self.pictures.thumbnails(np.r_[own, self._members(name, inside=False)])
        return small[: len(own)], small[len(own) :]

    def _suspects(self, name: str) -> list[tuple[str, Patch]]:
        own = self._members(name)
        compared = np.r_[own, self._members(name, inside=False)]
        inside, outside = self._thumbnails(name)
        patches = frames(inside, outside) + recurring_patches(inside, outside)
        if self.pictures.have_finer_detail(compared):
            margins, depths = self.pictures.margins(compared)
            patches += small_print(margins[: len(own)], margins[len(own) :], depths)
        return [(name, patch) for patch in patches]

    def _try(self, name: str, patch: Patch) -> None:
        own = self._members(name)
        holders = own[patch.holders]
        if self._is_on_objects(holders, patch.boxes):
            return
        for boxes, least in _cuts(patch):
            won = self._won(name, holders, boxes, least)
            most = _most_by_chance(won)
            if won >= least and (patch.is_frame or self._won(name, holders, _elsewhere(boxes), most) <= most):
                self._add_copies(name, patch, holders, len(holders) / len(own), won)
                return

    def _add_copies(self, name: str, patch: Patch, holders: Array, share: float, won: float) -> None:
        verdict: Verdict = "fail" if _is_plain(patch) else "warn"
        down, across = patch.boxes[0].reshape(2, 2).mean(1)
        self.marks[name] = {"images": holders, "boxes": patch.boxes, "won": won}
        text = (
            "For “{name}”, {share} of the images hold the same patch (in one, {across:.0%} across and "
            "{down:.0%} down), and pasting it turns {won:.0%} of other images: look for a watermark or a frame."
        )
        self.findings.add(verdict, text, name=name, share=_at_least(share), across=across, down=down, won=won)

    def _try_overlay(self, name: str) -> None:
        own = self._members(name)
        holders = own[overlaid(*self._thumbnails(name))]
        if not len(holders) or not self._has_budget():
            return
        drawn = holders[:N_DRAWN_FROM].tolist()
        objects = None if self.objects is None else [self.objects[i] for i in drawn]
        pattern, noise = pattern_of((self.pictures[i] for i in drawn), objects, self.rng)

        def won_by(layer: Array, least: float) -> float:
            return self._turned(name, lambda _, recipients: self.pictures.decide_overlaid(layer, recipients), least)

        won = won_by(pattern, WON_BY_COPIES)
        if won >= WON_BY_COPIES and won_by(noise, _most_by_chance(won)) <= _most_by_chance(won):
            self.marks[name] = {"images": holders, "boxes": np.tile([0.0, 1, 0, 1], (len(holders), 1)), "won": won}
            text = (
                "For “{name}”, {share} of the images lie under the same pattern, and laying it over other images "
                "turns {won:.0%} of them: look for a large or tiled watermark, or a grid."
            )
            self.findings.add("warn", text, name=name, share=_at_least(len(holders) / len(own)), won=won)

    def _at(self, spot: Spot) -> None:
        compared = np.r_[self._members(spot.name), self._members(spot.name, inside=False)]
        donors = compared[stamped(self.pictures.thumbnails(compared), self.classes[compared], spot.box)]
        if not len(donors):
            return
        name = self.classes[donors[:1]].item()
        boxes = np.tile(spot.box, (len(donors), 1))
        if name in self.marks or not self._can_try(name) or self._is_on_objects(donors, boxes):
            return
        if (won := self._won(name, donors, boxes[:, None], WON_BY_A_SPOT)) >= WON_BY_A_SPOT:
            self.marks[name] = {"images": donors, "boxes": boxes, "won": won}
            text = (
                "For “{name}”, pasting one spot at which many maps peak ({across:.0%} across, {down:.0%} down) turns "
                "{won:.0%} of other images: look for a watermark or a frame."
            )
            verdict: Verdict = "fail" if spot.share >= STUCK else "warn"
            self.findings.add(verdict, text, name=name, across=spot.across, down=spot.down, won=won)

    def _is_on_objects(self, holders: Array, boxes: Array) -> bool:
        if self.objects is None:
            return False
        inside = [part_of(self.objects[i], box).mean() for i, box in zip(holders, boxes, strict=True)]
        return bool(np.mean(inside) > 0.5)

    def _won(self, name: str, donors: Array, boxes: Array, least: float) -> float:
        """The share of other classes' images that the donors' boxes turn."""

        def decide(numbers: Array, recipients: Array) -> Array:
            turns = numbers % min(len(donors), N_DONORS)
            return self.pictures.decide_pasted(donors[turns], boxes[turns], recipients)

        return self._turned(name, decide, least)

    def _turned(self, name: str, decide: Callable[[Array, Array], Array], least: float) -> float:
        """``decide`` changes some recipients, given with their numbers. It stops early if far below ``least``."""
        recipients = self._members(name, inside=False)[:N_RECIPIENTS]
        turned: list[bool] = []
        for part in batches(len(recipients), PER_CALL):
            decided = decide(np.arange(len(recipients))[part], recipients[part])
            self._budget -= len(decided)
            turned += (decided == name).tolist()
            if sum(turned) + np.sqrt(len(turned)) * 0.9 < least * len(turned):
                break
        return float(np.mean(turned))


def _most_by_chance(won: float) -> float:
    """The share that a cut from elsewhere, or a pattern out of line, may turn."""
    return max(won / 2, won - LEAD)


def _at_least(share: float) -> str:
    return tr("at least {share:.0%}", share=share) if share < 0.995 else f"{share:.0%}"


def _cuts(patch: Patch) -> Iterator[tuple[Array, float]]:
    """The ways to cut a patch out, as boxes of (copies, boxes, 4), each with the share that it must turn.

    It may be a mere piece of a mark. But a wider cut takes more of the subject along, so the copies must be close,
    or else show a detail.
    """
    is_close = patch.closeness <= CLOSE
    least = WON_BY_COPIES if is_close else WON
    if patch.is_frame:
        yield patch.extents, least
    elif patch.is_detail:
        yield _widened(patch.extents, SQUARE), least
        yield _widened(patch.extents, LINE), least + FOR_A_LINE
    else:
        boxes = patch.boxes[:, None]
        yield boxes, least
        if is_close:
            yield _widened(boxes, 1.5 * _sizes(boxes)), least
        if _is_plain(patch):
            yield _widened(boxes, LINE), least + FOR_A_LINE


def _is_plain(patch: Patch) -> bool:
    """Whether its copies are nearly exact, and at the border."""
    half = (patch.boxes[0, 1] - patch.boxes[0, 0]) / 2  # a patch may hold just the inner corner of a mark
    return bool(patch.closeness <= EXACT and np.median(_gaps_to_border(patch.boxes)) <= max(AT_BORDER, half))


def _sizes(boxes: Array) -> Array:
    """The height twice, and the width twice."""
    return np.asarray((boxes[..., 1::2] - boxes[..., ::2]).repeat(2, axis=-1))


def _widened(boxes: Array, least: Array) -> Array:
    return np.asarray(boxes + (least - _sizes(boxes)).clip(min=0) / 2 * OUTWARDS)


def _elsewhere(boxes: Array) -> Array:
    """The same boxes, half the image's height away. They show what the donors' subject does without the mark."""
    is_above = boxes[..., :2].mean(-1, keepdims=True) < 0.5
    return np.asarray(boxes + np.where(is_above, 0.5, -0.5) * [1, 1, 0, 0])


def _gaps_to_border(boxes: Array) -> Array:
    return np.asarray(np.abs(boxes - [0, 1, 0, 1]).min(1))
