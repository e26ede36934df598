"""LIME's sums from packed bits, against plain products."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from naze.solvers.moments import BitMoments, DenseMoments
from naze.solvers.sparse_fit import kernel_weights


@given(st.integers(1, 20), st.integers(1, 700), st.sampled_from([0.0, 0.1, 0.5, 0.97, 1.0]), st.integers(0, 99))
def test_the_sums_of_bits(p, n, chance, seed):
    rng = np.random.default_rng(seed)
    samples, y, cut = rng.random((p, n)) < chance, rng.normal(size=n), n - n // 5
    weights = kernel_weights(samples, np.ones(p), "euclidean", 1.5)
    terms = np.vstack([samples, y, np.ones(n)])[:, :cut]
    expected = terms * weights[:cut] @ terms.T
    bits, dense = BitMoments(samples, y, weights, cut), DenseMoments(samples, y, weights, cut)
    np.testing.assert_allclose(bits.fitted(), expected, atol=1e-10)
    chosen = rng.permutation(p)[: rng.integers(13)]
    line = rng.normal(size=len(chosen) + 1)
    bits.keep(chosen)
    dense.keep(chosen)
    np.testing.assert_allclose(bits.held(), dense.held(), atol=1e-10)
    np.testing.assert_allclose(bits.misses(line), dense.misses(line), atol=1e-10)
