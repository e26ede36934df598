"""naze's own pass through scikit-learn's perceptrons gives what their methods give."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import logit
from sklearn.neural_network import MLPClassifier, MLPRegressor

import naze
from naze.data.containers import as_table
from naze.models.model import Model

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).normal(size=(4000, 4))
LABELS = {"two": X[:, 0] > 0, "three": X[:, :3].argmax(1), "several at once": X[:, :2] > 0}


def fitted(kind, y, dtype=float, **options):
    return kind(hidden_layer_sizes=(300, 7), max_iter=2, random_state=0, **options).fit(X[:100].astype(dtype), y[:100])


@pytest.mark.parametrize("activation", ["identity", "relu", "tanh", "logistic"])
@pytest.mark.parametrize("labels", LABELS)
def test_probabilities(activation, labels):
    model = fitted(MLPClassifier, LABELS[labels], activation=activation)
    np.testing.assert_allclose(Model(model, "probability")(as_table(X)), model.predict_proba(X), atol=1e-13)


def test_log_odds():
    model = fitted(MLPClassifier, LABELS["two"])
    np.testing.assert_allclose(Model(model)(as_table(X))[:, 0], logit(model.predict_proba(X)[:, 1]), atol=1e-10)


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
@pytest.mark.parametrize("trained_as", [np.float32, np.float64])
@pytest.mark.parametrize("given_as", [np.float32, np.float64, np.int8, bool, sparse.csr_array])
def test_predictions(loss, trained_as, given_as):
    model = fitted(MLPRegressor, np.exp(X[:, :2]), trained_as, loss=loss)
    rows = given_as(X) if given_as is sparse.csr_array else X.astype(given_as)
    np.testing.assert_allclose(Model(model)(as_table(rows)), model.predict(rows), atol=1e-5)


def test_a_missing_cell_is_refused_as_by_the_model():
    model, rows = fitted(MLPRegressor, X[:, 0]), X[:3].copy()
    rows[1, 2] = np.nan
    with pytest.raises(naze.NazeError, match=r"NaN|missing"):
        naze.shap(model, rows, background=X[:20])
