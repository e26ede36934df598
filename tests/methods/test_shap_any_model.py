import pickle
import tracemalloc

import lightgbm
import numpy as np
import oracles
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost
from scipy import sparse
from sklearn import ensemble, linear_model
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.svm import SVC, LinearSVC

import naze

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 5))
z = X[:, 0] * X[:, 1] + X[:, 2] + 0.3 * rng.normal(size=300)
y, y3 = (z > 0).astype(int), np.digitize(z, [-0.5, 0.5])
logistic = linear_model.LogisticRegression
members = [("a", logistic()), ("b", ensemble.RandomForestClassifier(5, random_state=0))]


def positive(model):
    return lambda rows: model.predict_proba(rows)[:, 1]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("model", "output", "method"),
    [
        (SVC(), "decision_function", "exact"),
        (KNeighborsClassifier(), None, "exact"),
        (CalibratedClassifierCV(LinearSVC(), cv=2), None, "exact"),
        (ensemble.VotingClassifier(members, voting="soft"), None, "exact"),
        (ensemble.StackingClassifier(members, cv=2), "decision_function", "exact"),
        (make_pipeline(PCA(3), ensemble.GradientBoostingClassifier(n_estimators=9)), "decision_function", "exact"),
        (make_pipeline(PolynomialFeatures(3), logistic()), "decision_function", "exact"),
        (ensemble.AdaBoostRegressor(n_estimators=9), "predict", "exact"),
        (lightgbm.LGBMRegressor(n_estimators=5, linear_tree=True, verbose=-1), "predict", "exact"),
        (make_pipeline(StandardScaler(), logistic()), "decision_function", "linear"),
        (SVC(kernel="linear"), "decision_function", "linear"),
        (linear_model.Ridge(), "predict", "linear"),
    ],
)
def test_every_kind_of_model_matches_brute_force(model, output, method):
    model.fit(X, y)
    a = naze.shap(model, X[:3], background=X[10:30])
    predict = getattr(model, output) if output else positive(model)
    np.testing.assert_allclose(a.values, oracles.marginal(predict, X[:3], X[10:30]), atol=1e-9)
    assert a.method == method and method in repr(a)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("labels", [y, y3])
@pytest.mark.parametrize(
    "model",
    [
        MLPClassifier(max_iter=20),
        logistic(),
        xgboost.XGBClassifier(n_estimators=20),
        lightgbm.LGBMClassifier(n_estimators=20, verbose=-1),
        ensemble.HistGradientBoostingClassifier(max_iter=20),
        ensemble.AdaBoostClassifier(n_estimators=5),
    ],
)
def test_values_of_the_probability(model, labels):
    model = clone(model).fit(X, labels)
    expected = oracles.marginal(model.predict_proba, X[:2], X[:20])
    a = naze.shap(model, X[:2], background=X[:20], scale="probability")
    np.testing.assert_allclose(a.values, expected[..., 1] if labels is y else expected, atol=1e-6)
    np.testing.assert_allclose(naze.shap(model.predict_proba, X[:2], background=X[:20]).values, a.values)


@pytest.mark.parametrize("labels", [y, y3])
def test_the_guided_estimate_for_boosted_trees_is_right_and_beats_the_plain_one(labels):
    model = lightgbm.LGBMClassifier(n_estimators=30, verbose=-1).fit(X, labels)
    options = {"background": np.random.default_rng(1).normal(size=(3000, 5)), "scale": "probability"}
    exact = naze.shap(model, X[:20], **options, method="exact").values
    guided, plain = (naze.shap(model, X[:20], **options, n_samples=3000, method=m) for m in ("auto", "kernel"))
    assert np.mean(np.abs(guided.values - exact) <= 1.96 * guided.std_error) >= 0.9
    assert np.std(guided.values - exact) < np.std(plain.values - exact)
    np.testing.assert_allclose(guided.values.sum(1), exact.sum(1), atol=1e-9)


def test_linear_values_through_a_pipeline_of_encoders_and_on_sparse_rows(customers, pipeline):
    frame, outcome = customers
    model = make_pipeline(pipeline[0], StandardScaler(), logistic()).fit(frame, outcome)
    a = naze.shap(model, frame[:3], background=frame[:30], groups={"g": ["plan", "paperless"]})
    expected = oracles.marginal(model.decision_function, frame[:3], frame[:30], [0, 1, 2, 3, 1])
    np.testing.assert_allclose(a.values, expected, atol=1e-10)
    counts = sparse.csr_matrix(X.clip(min=0))
    glm = linear_model.PoissonRegressor().fit(counts, y3)
    a = naze.shap(glm, counts[:4], background=counts)
    np.testing.assert_allclose(a.values, glm.coef_ * (counts[:4].toarray() - counts.toarray().mean(0)))
    assert (a.method, a.scale) == ("linear", "log")
    a = naze.shap(glm, counts[:4], background=counts[:20], scale="prediction")
    np.testing.assert_allclose(a.values, oracles.marginal(glm.predict, X[:4].clip(0), X[:20].clip(0)), atol=1e-12)


def test_a_model_that_is_not_what_it_seems_falls_back_aloud():
    class Bent(linear_model.Ridge):
        def predict(self, X):
            return np.tanh(super().predict(X))

    class Doubled(ensemble.RandomForestRegressor):
        def predict(self, X):
            return 2 * super().predict(X)

    for model in (Bent().fit(X, z), Doubled(3).fit(X, z)):
        with pytest.warns(naze.NazeWarning, match="black box"):
            a = naze.shap(model, X[:2], background=X[:9])
        np.testing.assert_allclose(a.values, oracles.marginal(model.predict, X[:2], X[:9]), atol=1e-12)


TYPED = pd.DataFrame(
    {
        "n": pd.array([1, None, 3, 4], "Int64"),
        "c": pd.Categorical(["a", "b", None, "a"], ["b", "a", "z"]),
        "s": ["x", "y", "x", "w"],
        "t": pd.date_range("2020-01-01", periods=4, tz="UTC"),
        "f": np.float32([0.5, 1, 2, 4]),
        "b": [True, False, True, True],
    }
)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize("as_pandas", [False, True])
def test_the_model_receives_the_users_container_and_dtypes(make, as_pandas):
    data = make(TYPED)

    def score(rows):
        return rows["f"] * (rows["s"] == "x") + rows["n"].fillna(0).astype(float) * rows["t"].dt.day * rows["c"].isna()

    def f(rows):
        if len(rows) != 4:  # mixed rows
            assert type(rows) is type(data)
            assert rows.dtypes.equals(data.dtypes) if make is pd.DataFrame else rows.schema == data.schema
        return score(rows if isinstance(rows, pd.DataFrame) else rows.to_pandas())

    a = naze.shap(f, data[:3], background=TYPED if as_pandas else data)
    np.testing.assert_allclose(a.values, oracles.marginal(score, TYPED[:3], TYPED), atol=1e-12)


def test_whole_numbers_do_not_truncate_the_background():
    a = naze.shap(lambda rows: rows.sum(1), np.array([[1, 2]]), background=np.array([[0.5, 0.25]]))
    assert a.values.tolist() == [[0.5, 1.75]]


def test_a_torch_module_on_a_frame():
    import torch

    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Linear(5, 8), torch.nn.Dropout(), torch.nn.Tanh(), torch.nn.Linear(8, 3))
    frame = pd.DataFrame(X, columns=list("abcde"))
    ended = torch.nn.Sequential(net, torch.nn.Softmax(1))
    raw, probability = (naze.shap(ended, frame[:2], background=frame[:9], scale=s) for s in ("raw", "probability"))
    assert net[1].training and raw.feature_names == tuple("abcde")
    for a, module in ((raw, net.eval()), (probability, ended)):
        expected = oracles.marginal(lambda rows, f=module: f(torch.tensor(rows).float()).detach(), X[:2], X[:9])
        np.testing.assert_allclose(a.values, expected, atol=1e-6)


def wide(rows):
    return np.tanh(rows[:, :20].sum(1) / 4) + rows.sum(1)


def test_no_feature_is_zeroed_and_memory_is_bounded_with_hundreds_of_features():
    background, sizes = np.random.default_rng(0).normal(size=(21_000, 345)), []
    tracemalloc.start()
    a = naze.shap(lambda rows: sizes.append(len(rows)) or wide(rows), np.ones((1, 345)), background=background)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400e6 and np.median(sizes) > 1000
    assert a.base_values[0] == pytest.approx(wide(background).mean())
    assert np.abs(a.values[0, 20:] - (1 - background.mean(0)[20:])).max() < 0.06


def test_a_row_gets_the_same_answer_whatever_stands_beside_it():
    rows = np.random.default_rng(0).normal(size=(320, 22))
    explain = naze.Explainer(wide, background=rows[20:], n_samples=2000)
    whole = explain(rows[:5]).values
    np.testing.assert_allclose(pickle.loads(pickle.dumps(explain))(rows[3]).values[0], whole[3], atol=1e-12)
    other = naze.shap(wide, rows[4::-1], background=rows[20:], n_samples=2000, batch_size=77, n_jobs=1)
    np.testing.assert_allclose(other.values[::-1], whole, atol=1e-12)


def test_targets_by_row_and_by_function():
    model = SVC().fit(X, y3)
    every = naze.shap(model, X[:3], background=X[:9]).values
    by_row = naze.shap(model, X[:3], background=X[:9], target=[2, 0, 2], method="kernel")
    np.testing.assert_allclose(by_row.values, every[[0, 1, 2], :, [2, 0, 2]], atol=1e-12)
    margin = naze.shap(model, X[:3], background=X[:9], target=lambda out: out[:, 2] - out[:, 0])
    np.testing.assert_allclose(margin.values, every[..., 2] - every[..., 0], atol=1e-12)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (lambda rows: rows["age"], {}, "failed with IndexError"),
        (lambda rows: np.where(rows[:, 0] > 0, np.nan, 1), {}, "NaN"),
        (lambda rows: np.where(rows[:, 0] > 0, "a", "b"), {}, "labels"),
        (SVC().fit(X, y).predict, {}, "labels only"),
        (lambda rows: rows[1:, 0], {}, "returned shape"),
        (SVC().fit(X, y), {"scale": "probability"}, "gives no probabilities"),
        (SVC().fit(X, y), {"background": None}, "Pass background="),
        (SVC().fit(X, y), {"method": "linear"}, "not a linear model"),
        (SVC().fit(X, y), {"n_samples": 10}, "too few"),
        (SVC().fit(X, y), {"dependence": "copula"}, "applies only with"),
        (SVC().fit(X, y), {"owen": True}, "Pass groups="),
    ],
)
def test_bad_input(model, options, message):
    with pytest.raises(naze.NazeError, match=message) as caught:
        naze.shap(model, X[:2], **{"background": X[:30], **options})
    assert "failed" not in message or isinstance(caught.value.__cause__, IndexError)


@pytest.mark.filterwarnings("error")
def test_a_linear_svm_of_three_classes_is_a_vote_and_raises_no_alarm():
    rows = np.random.default_rng(0).normal(size=(60, 3))
    model = SVC(kernel="linear").fit(rows, rows.argmax(1))
    why = naze.shap(model, rows[:2], background=rows[:10])
    np.testing.assert_allclose(why.base_values + why.values.sum(1), model.decision_function(rows[:2]))
