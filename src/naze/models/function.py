"""A plain function from rows, images or texts to numbers."""

import sys
from contextlib import suppress
from typing import Any

import numpy as np

from naze.data.table import Table
from naze.models.adapter import Adapter
from naze.models.feeds import in_sizes
from naze.runtime.arrays import Array
from naze.runtime.libraries import is_jax_array, lineage


class FunctionAdapter(Adapter):
    """Nothing is known of what a function's outputs mean, so they are explained as they are.

    One of JAX shows itself by the array that it returns. If it takes no frame, it gets the frame's numbers.
    """

    is_unknown_code = True
    _is_jax = False
    _wants_jax_arrays = False

    @classmethod
    def accepts(cls, estimator: Any) -> bool:
        return callable(estimator)

    def predict(self, rows: Any) -> Any:
        if lineage(self.estimator, "equinox") and takes_one_input(self.estimator, _for_jax(rows)):
            self._is_jax = True
            return sys.modules["jax"].vmap(self.estimator)(_for_jax(rows))
        if self._wants_jax_arrays:
            return self.estimator(_for_jax(rows))
        try:
            answer = self.estimator(rows)
        except Exception:
            answer = self._answer_of_jax(rows)
            if answer is None:
                raise
        self._is_jax = is_jax_array(answer) and hasattr(rows, "shape")
        return answer

    def _answer_of_jax(self, rows: Any) -> Any:
        if "jax" in sys.modules:
            with suppress(Exception):  # the first failure is the one to report
                answer = self.estimator(_for_jax(rows))
                self._wants_jax_arrays = is_jax_array(answer)
        return answer if self._wants_jax_arrays else None

    def response(self, table: Table) -> Any:
        rows = self.rows_for(table)
        if not self._is_jax:
            return self.predict(rows)

        def on_some(positions: list[Array]) -> Array:
            return np.asarray(self.predict(table.rows(positions[0]).native))

        return in_sizes(on_some, [np.arange(len(table))], cells_per_row=int(np.prod(rows.shape[1:])))


def takes_one_input(function: Any, *batches: Any, **named: Any) -> bool:
    """Modules of Equinox are written for one input, unless this one fails on that."""
    if not lineage(function, "equinox"):
        return False
    jax = sys.modules["jax"]
    with suppress(Exception):
        jax.eval_shape(jax.vmap(function), *batches, **named)
        return True
    return False


def _for_jax(rows: Any) -> Any:
    cells = np.asarray(rows)
    return sys.modules["jax"].numpy.asarray(cells.astype(float) if cells.dtype == object else cells)
