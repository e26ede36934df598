"""A function's outputs and its vector-Jacobian product, by the library that it is written in.

A function here takes the arrays that are moved and whatever is fixed, and gives a list of arrays.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from naze.runtime.arrays import Array

type Function = Callable[[list[Any], Any], list[Any]]


class Derivatives:
    """Nothing is kept between the two passes, so memory is that of one batch of the bridge's own choosing."""

    forward: Function
    backward: Callable[[list[Array], Any, list[Array]], list[Any]]
    """From the gradients at the outputs to those at the moved arrays."""


class OfJax(Derivatives):
    def __init__(self, function: Function, compiled: bool) -> None:
        import jax

        def forward(moved: list[Any], fixed: Any) -> list[Any]:
            return function(*jax.tree.map(jax.numpy.asarray, (moved, fixed)))

        def backward(moved: list[Array], fixed: Any, slopes: list[Array]) -> list[Any]:
            outputs, pull = jax.vjp(partial(forward, fixed=fixed), moved)
            return list(pull([slope.astype(each.dtype) for slope, each in zip(slopes, outputs, strict=True)])[0])

        self.forward = jax.jit(forward) if compiled else forward
        self.backward = jax.jit(backward) if compiled else backward


class OfTensorFlow(Derivatives):
    def __init__(self, function: Function) -> None:
        import tensorflow as tf

        def forward(moved: list[Any], fixed: Any) -> list[Any]:
            return function(*tf.nest.map_structure(tf.convert_to_tensor, (moved, fixed)))

        def backward(moved: list[Array], fixed: Any, slopes: list[Array]) -> list[Any]:
            watched = list(map(tf.convert_to_tensor, moved))
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(watched)
                outputs = forward(watched, fixed)
            given = [tf.cast(slope, each.dtype) for slope, each in zip(slopes, outputs, strict=True)]
            gradients = tape.gradient(outputs, watched, given, tf.UnconnectedGradients.ZERO)
            return list(map(tf.convert_to_tensor, gradients))

        self.forward, self.backward = forward, backward
