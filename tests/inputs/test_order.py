"""A column's rows in order, against NumPy's stable sort."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from naze.data.column import Column

NEIGHBOURS = st.sampled_from([1.0, 1 + 2e-16, 1 + 4e-16, -1.0, -1 - 2e-16, 0.0, -0.0, 5e-324, np.nan, -np.nan])


@given(st.lists(st.floats() | NEIGHBOURS, min_size=1) | st.lists(st.integers(-1, 65_536), min_size=1))
def test_numbers_rise_and_the_missing_come_last(cells):
    numbers = np.array([*cells, 3], float)
    order = Column(numbers).order
    assert sorted(order) == list(range(len(numbers)))
    np.testing.assert_array_equal(numbers[order], np.sort(numbers))
