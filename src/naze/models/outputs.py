"""What a model gives for each input, and what those numbers are called."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from naze.models.named_columns import in_order_of
from naze.models.units import Unit, through_link
from naze.runtime.arrays import Array, plain
from naze.runtime.errors import ArgumentError, MismatchError, ModelError
from naze.runtime.libraries import is_tensor
from naze.runtime.validation import listing, suggestion


@dataclass(frozen=True)
class Outputs:
    """The k numbers that a model gives, and the choices that they offer as a target.

    A model of two ``classes`` offers both even where it gives one number: the other class has the opposite score,
    or the rest of the probability. A number is then a class, and otherwise a position. ``labels`` are the
    names that a network gives its choices, or the columns of a returned frame.
    """

    names: tuple[str, ...]
    unit: Unit
    classes: tuple[Any, ...] | None = None
    labels: tuple[Any, ...] | None = None

    @property
    def is_binary(self) -> bool:
        return self.classes is not None and len(self.classes) == 2

    @property
    def n_choices(self) -> int:
        return len(self.classes or self.names)

    def name(self, position: int) -> str:
        return str((self.labels or self.classes or self.names)[position])

    def label(self, position: int) -> Any:
        """What to pass as ``target`` to get this choice."""
        known = self.labels or self.classes
        return position if known is None else known[position]

    def in_order(self, y: Array, columns: Sequence[str]) -> Array:
        """True values whose ``columns`` stand for the choices, in the order of those."""
        names = [self.name(j) for j in range(self.n_choices)]
        return in_order_of(names, y, columns, must_match=bool(self.labels or self.classes))

    def position(self, asked: Any) -> int:
        asked = asked.item() if is_tensor(asked) else plain(asked)
        if self.classes is not None and asked in self.classes:
            return self.classes.index(asked)
        if self.classes is None and isinstance(asked, Integral) and 0 <= int(asked) < self.n_choices:
            return int(asked)
        names = [self.name(j) for j in range(self.n_choices)]
        found = [j for j, name in enumerate(names) if name == asked]
        found = found or [j for j, label in enumerate(self.labels or ()) if asked in str(label).split(", ")]
        if len(found) == 1:
            return found[0]
        if found:
            raise ArgumentError(f"target {asked!r} fits the outputs {listing(found)}. Give one of those numbers.")
        raise ArgumentError(self._no_such(asked, names))

    def _no_such(self, asked: Any, names: list[str]) -> str:
        if self.classes is not None and self.labels is None:
            return f"target must be one of the model's classes, {listing(self.classes)}; got {asked!r}."
        hint = suggestion(asked, (synonym for name in names for synonym in name.split(", ")))
        if names == ["output"]:
            hint = (
                "If the one output of a network is the log-odds of a class, say so: naze.Network(net, link='sigmoid')."
            )
        return f"target must be an output's index, from 0 to {len(names) - 1}, or its name; got {asked!r}. {hint}"

    def as_sums(self, positions: Array) -> tuple[Array, Array]:
        """Some choices as ``own @ weights + offset``."""
        k, is_probability = len(self.names), self.unit == "probability"
        if self.is_binary and k == 1:
            return np.array([[-1.0, 1.0]])[:, positions], np.array([float(is_probability), 0.0])[positions]
        weights = np.zeros((k, len(positions)))
        weights[positions, np.arange(len(positions))] = 1
        if self.is_binary and not is_probability:
            weights[1 - positions, np.arange(len(positions))] = -1
        return weights, np.zeros(len(positions))

    def by_choice(self, own: Array) -> Array:
        """(n, choices) from the model's own (n, k)."""
        if not self.is_binary:
            return own
        weights, offset = self.as_sums(np.arange(2))
        return np.asarray(own @ weights + offset)

    def likeliest(self, own: Array) -> Array:
        """Each row's highest choice; of clusters, the nearest."""
        scores = self.by_choice(own)
        return np.asarray((-scores if self.unit == "distance" else scores).argmax(1))

    def decided(self, own: Array, names: Array | None) -> Array:
        """Each row's choice that is named; the likeliest where that is none of them, as for an abstention."""
        likeliest = self.likeliest(own)
        if names is None:
            return likeliest
        position = {self.name(j): j for j in range(self.n_choices)}
        return np.array([position.get(str(name), j) for name, j in zip(names, likeliest.tolist(), strict=True)])

    def chances(self, own: Array) -> Array | None:
        """Each choice's probability, if the unit says how to get it or the outputs plainly are that."""
        if self.unit in ("probability", "log-odds", "logit"):
            return through_link(self.unit, self.by_choice(own))
        return own if are_distributions(own) else None


def check_probabilities(outputs: Array) -> None:
    """Of a network whose loss, or whose user, says that it gives them."""
    if len(outside := outputs[(outputs < -1e-2) | (outputs > 1 + 1e-2)]):
        raise ModelError(
            f"The network's loss or link says that it gives probabilities, but it gave {outside[0]:.3g}. For logits, "
            "compile a Keras model with a loss that has from_logits=True, or give naze.Network the link 'softmax' or "
            "'sigmoid'."
        )


def are_distributions(own: Array) -> bool:
    """Whether each row holds several shares that sum to one, which no scores do by chance."""
    return bool(own.shape[-1] > 1 and own.min() >= 0 and np.allclose(own.sum(-1), 1, rtol=0, atol=1e-4))


def checked_outputs(given: Any, n: int, name: str, k: int | None = None) -> Array:
    """What a model returned for ``n`` inputs, as (n, k) finite numbers."""
    try:
        outputs = np.asarray(given.detach().cpu().double() if hasattr(given, "detach") else given)
        if outputs.dtype.kind in "US" or (outputs.dtype == object and isinstance(outputs.flat[0], str)):
            raise TypeError("labels")
        outputs = outputs.astype(np.float64)
    except (TypeError, ValueError, IndexError) as error:
        raise ModelError(
            f"{name} returned labels or objects ({str(given)[:60]}), not numbers. Pass the fitted classifier "
            "itself, or a function that returns scores or probabilities."
        ) from error
    if n == 1 and outputs.ndim < 2:
        outputs = outputs.reshape(1, -1)
    if outputs.ndim not in (1, 2) or len(outputs) != n or not outputs.size:
        raise ModelError(f"{name} returned shape {outputs.shape} for {n} rows. It must return ({n},) or ({n}, k).")
    if k is not None and outputs.size != n * k:
        raise ModelError(f"{name} returned shape {outputs.shape} for {n} rows. It must return {k} for each row.")
    if not np.isfinite(outputs).all():
        raise ModelError(
            f"{name} returned NaN or infinity for {(~np.isfinite(outputs.reshape(n, -1))).any(1).sum()} of {n} inputs. "
            "It must give a finite number for every input, those mixed from several rows included."
        )
    return outputs.reshape(n, -1)


def check_totals(totals: Array, own: Array, tolerance: Array | float) -> Array:
    """Each row's gap between what was read from the model's insides and its own prediction, if all are small."""
    gap: Array = np.abs(totals - own).max(1)
    if not (gap <= tolerance).all():
        raise MismatchError(
            f"what naze read from it misses its own prediction by up to {gap.max():.3g}, so it does something "
            "that naze does not know of"
        )
    return gap
