"""Small trees on sets of 256 rows, against the libraries' own predictions."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesRegressor

from naze.data.containers import as_table
from naze.data.groups import Players
from naze.masking.tree_rows import TreeMixer
from naze.models.model import Model
from naze.trees.kernels.sliced import SlicedForest


def mixed(model, X, n, seed):
    """The mixer, and its raw outputs for ``n`` mixed rows; those rows."""
    table = as_table(X)
    mixer = TreeMixer(Model(model), Players(table.names), table)
    index = np.random.default_rng(seed).integers(len(X), size=(n, table.width))
    return mixer, mixer.gather(index), table.gather(index).native


def is_sliced(mixer):
    return all(isinstance(forest, SlicedForest) for _, forest in mixer._summed)


@settings(max_examples=25)
@given(st.sampled_from([2, 7, 8, 9, 64, 65, 129, 256, 257]), st.integers(1, 9), st.integers(1, 600), st.integers(0, 99))
def test_any_count_of_leaves_trees_and_rows(n_leaves, n_trees, n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(4, size=(1500, 6)).astype(float)
    X[rng.random(X.shape) < 0.1] = np.nan
    model = lightgbm.LGBMRegressor(n_estimators=n_trees, num_leaves=n_leaves, min_child_samples=1, n_jobs=1, verbose=-1)
    mixer, ours, rows = mixed(model.fit(X, rng.normal(size=len(X))), X, n_rows, seed)
    assert is_sliced(mixer) == (n_leaves <= 256)
    np.testing.assert_allclose(ours[:, 0], model.booster_.predict(rows), atol=1e-12)


@pytest.mark.parametrize("n_labels", [3, 70])
def test_categories_and_classes(n_labels):
    rng = np.random.default_rng(0)
    codes = rng.integers(-1, n_labels, 2000)
    X = pd.DataFrame({"kind": pd.Categorical.from_codes(codes, range(n_labels)), "size": rng.normal(size=2000)})
    model = lightgbm.LGBMClassifier(n_estimators=5, min_data_per_group=1, n_jobs=1, verbose=-1)
    mixer, ours, rows = mixed(model.fit(X, (codes + (X["size"] > 0)) % 3), X, 700, 0)
    assert is_sliced(mixer)
    np.testing.assert_allclose(ours, model.predict(rows, raw_score=True), atol=1e-12)


def test_a_row_gets_the_same_bits_in_any_company():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4))
    mixer, _, _ = mixed(ExtraTreesRegressor(11, max_depth=5, random_state=0).fit(X, X.sum(1)), X, 1, 0)
    assert is_sliced(mixer)
    together = mixer.scores_of(np.arange(300))
    np.testing.assert_array_equal(together, np.vstack([mixer.scores_of(np.array([i])) for i in range(300)]))
