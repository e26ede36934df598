"""LIME's sums from packed bits, against plain products."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from naze.solvers.moments import BitMoments
from naze.solvers.sparse_fit import kernel_weights


@given(st.integers(1, 20), st.integers(1, 700), st.sampled_from([0.0, 0.1, 0.5, 0.97, 1.0]), st.integers(0, 99))
def test_the_gram_matrix_of_bits(p, n, chance, seed):
    rng = np.random.default_rng(seed)
    samples, y, cut = rng.random((p, n)) < chance, rng.normal(size=n), n - n // 5
    weights = kernel_weights(samples, np.ones(p), "euclidean", 1.5)
    terms = np.vstack([samples, y, np.ones(n)])[:, :cut]
    expected = terms * weights[:cut] @ terms.T
    np.testing.assert_allclose(BitMoments(samples, y, weights, cut).fitted(), expected, atol=1e-10)
