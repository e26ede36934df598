"""Models as they are shipped: ONNX, MLflow, Keras and JAX. Each against the model that it was made from."""

import json

import numpy as np
import pandas as pd
import pytest
import xgboost
from command import run  # noqa: F401
from oracles import marginal
from samples import noise, table
from scipy.special import softmax
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.multioutput import MultiOutputClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

import naze

X = table(120).astype("float32")
SIGNAL = X["a"] - X["b"] + noise(120) / 2
WORDS = np.array(["low", "mid", "top"])[np.digitize(SIGNAL, [-1, 1])]
YES = np.where(SIGNAL > 0, "yes", "no")
MIXED = X.rename(columns={"a": "monthly fee"}).assign(plan=["01", "02", "pro"] * 40, visits=np.arange(120) % 7)


def session_of(model, rows, **options):
    from onnxruntime import InferenceSession
    from skl2onnx import to_onnx

    return InferenceSession(to_onnx(model, rows[:1], options=options or None).SerializeToString())


def mixed_pipeline():
    encode = make_column_transformer((OneHotEncoder(), ["plan", "visits"]), remainder="passthrough")
    return make_pipeline(encode, LogisticRegression()).fit(MIXED, YES)


def assert_explained_alike(exported, original, rows, **options):
    ours = naze.shap(exported, rows[:3], background=rows[:10], **options)
    theirs = naze.shap(original, rows[:3], background=rows[:10], **options)
    assert (ours.scale, ours.output_names, ours.feature_names) == (
        theirs.scale,
        theirs.output_names,
        theirs.feature_names,
    )
    np.testing.assert_allclose(ours.values, theirs.values, atol=1e-5)
    return ours


# ONNX


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("zipmap", [True, False])
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (LogisticRegression(), WORDS),
        (RandomForestClassifier(3, max_depth=3, random_state=0), YES),
        (MLPClassifier(4, max_iter=5, random_state=0), np.where(YES == "yes", 7, 3)),
        (KNeighborsClassifier(), WORDS),
    ],
    ids=["linear", "forest", "network", "neighbours"],
)
def test_an_onnx_classifier_keeps_its_classes_and_probabilities(model, y, zipmap):
    rows = X.to_numpy()
    session = session_of(model.fit(rows, y), rows, zipmap=zipmap)
    assert_explained_alike(session, model, rows, scale="probability")
    assert naze.permutation_importance(session, rows, y).diagnostics["score"] == model.score(rows, y)


@pytest.mark.parametrize("y", [YES, WORDS])
def test_margins_that_are_exported_as_probabilities_are_called_scores(y):
    rows = X.to_numpy()
    model = LinearSVC().fit(rows, y)
    assert assert_explained_alike(session_of(model, rows), model, rows).scale == "score"
    with pytest.raises(naze.ArgumentError, match="no probabilities"):
        naze.shap(session_of(model, rows), rows[:1], background=rows, scale="probability")


def test_importance_scores_an_exported_classifier_by_its_own_label():
    from onnx import TensorProto, helper
    from onnxruntime import InferenceSession
    from skl2onnx import to_onnx

    y = (SIGNAL > 0).to_numpy(int)
    exported = to_onnx(LogisticRegression().fit(X.to_numpy(), y), X.to_numpy()[:1], options={"zipmap": False})
    graph = exported.graph  # a second, reluctant classifier gives the label
    (scorer,) = [node for node in graph.node if node.op_type == "LinearClassifier"]
    settings = {each.name: helper.get_attribute_value(each) for each in scorer.attribute}
    settings["intercepts"] = [3.0, -3.0]
    decider = helper.make_node("LinearClassifier", ["X"], ["label", "unused"], domain="ai.onnx.ml", **settings)
    scorer.output[0] = "likeliest"
    graph.node.append(decider)
    graph.value_info.append(helper.make_tensor_value_info("likeliest", TensorProto.INT64, [None]))
    session = InferenceSession(exported.SerializeToString())
    labels, chances = session.run(None, {"X": X.to_numpy()})
    assert (labels != chances.argmax(1)).sum() > 10
    assert naze.permutation_importance(session, X, y).diagnostics["score"] == pytest.approx((labels == y).mean())


def test_the_number_of_an_exported_cluster_is_not_explained():
    rows = X.to_numpy()
    model = KMeans(2, n_init=1, random_state=0).fit(rows)
    why = naze.shap(session_of(model, rows), rows[:2], background=rows[:5])
    np.testing.assert_allclose(why.prediction, model.transform(rows[:2]), atol=1e-5)


def test_an_exported_classifier_of_several_labels_has_all_their_outputs():
    rows = X.to_numpy()
    model = MultiOutputClassifier(LogisticRegression()).fit(rows, (rows[:, :2] > 0).astype(int))
    why = naze.shap(session_of(model, rows, zipmap=False), rows[:2], background=rows[:5])
    np.testing.assert_allclose(why.prediction, np.hstack(model.predict_proba(rows[:2])), atol=1e-5)


def test_one_input_for_each_column_is_matched_by_name_and_typed():
    model = mixed_pipeline()
    session = session_of(model, MIXED)
    as_read = MIXED[MIXED.columns[::-1]].astype({"b": float, "visits": float})
    assert_explained_alike(session, model, as_read, scale="probability")
    with pytest.raises(naze.DataError, match="'visits' takes int64"):
        naze.shap(session, MIXED[:2].assign(visits=0.5), background=MIXED)
    with pytest.raises(naze.DataError, match="'plan' takes strings"):
        naze.shap(session, MIXED[:2].assign(plan=1), background=MIXED)


@pytest.mark.parametrize("batch", [1, 7])
def test_a_fixed_size_of_batch_is_met(batch):
    from skl2onnx import to_onnx
    from skl2onnx.common.data_types import FloatTensorType

    model = LinearRegression().fit(X.to_numpy(), SIGNAL)
    graph = to_onnx(model, initial_types=[("rows", FloatTensorType([batch, 3]))])
    assert_explained_alike(graph, model, X.to_numpy())


# MLflow


def saved(flavour, model, folder, rows=None, **options):
    from mlflow.models import infer_signature

    signature = None if rows is None else infer_signature(rows)
    flavour.save_model(model, str(folder), signature=signature, pip_requirements=[], **options)
    return folder


def test_an_mlflow_booster_stays_exact_and_takes_its_columns_from_the_signature(tmp_path):
    import mlflow.xgboost

    model = xgboost.XGBClassifier(n_estimators=5, n_jobs=1).fit(X.to_numpy(), YES == "yes")
    folder = saved(mlflow.xgboost, model, tmp_path / "model", X)
    own = model.get_booster().predict(xgboost.DMatrix(X[:4].to_numpy()), pred_contribs=True)[:, :-1]
    for opened in (naze.load_model(folder), mlflow.pyfunc.load_model(str(folder))):
        why = naze.shap(opened, X[["c", "a", "b"]][:4])
        assert (why.method, why.scale) == ("tree", "log-odds")
        np.testing.assert_allclose(why.to_frame()[["a", "b", "c"]], own, atol=1e-5)


def test_a_signature_names_the_columns_of_statsmodels_arrays(tmp_path):
    import mlflow.statsmodels
    import statsmodels.api as sm

    model = sm.OLS(SIGNAL.to_numpy(), X.to_numpy()).fit()
    opened = naze.load_model(saved(mlflow.statsmodels, model, tmp_path / "model", X), trust_pickle=True)
    why = naze.shap(opened, X[["c", "a", "b"]][:2], background=X)
    np.testing.assert_allclose(why.to_frame()[list(X)], (X[:2] - X.mean()) * model.params, atol=1e-5)


def test_an_mlflow_pickle_needs_trust_and_a_skops_file_does_not(tmp_path):
    import mlflow.sklearn

    model = LinearRegression().fit(X, SIGNAL)
    pickled = saved(mlflow.sklearn, model, tmp_path / "pickled", serialization_format="cloudpickle")
    with pytest.raises(naze.FileError, match="trust-pickle"):
        naze.load_model(pickled)
    assert_explained_alike(naze.load_model(pickled, trust_pickle=True), model, X)
    plain = saved(mlflow.sklearn, model, tmp_path / "plain", serialization_format="skops")
    assert_explained_alike(naze.load_model(plain), model, X)
    about = plain / "MLmodel"
    about.write_text(about.read_text().replace("pickled_model: ", "pickled_model: ../pickled/"))
    with pytest.raises(naze.FileError, match="points outside"):
        naze.load_model(plain)


def python_model(folder):
    import mlflow.pyfunc
    from mlflow.models import infer_signature

    class Scorecard(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            points = model_input["monthly fee"] * model_input["visits"] + (model_input["plan"] == "01")
            return pd.DataFrame({"band": np.where(points > 0, "A", "B"), "points": points})

    signature = infer_signature(MIXED)
    mlflow.pyfunc.save_model(str(folder), python_model=Scorecard(), signature=signature, pip_requirements=[])
    return folder


def test_a_python_model_needs_trust_and_is_given_the_types_of_its_signature(tmp_path):
    folder = python_model(tmp_path / "model")
    with pytest.raises(naze.FileError, match="trust-pickle"):
        naze.load_model(folder)
    model = naze.load_model(folder, trust_pickle=True)
    rows = MIXED.astype({"b": float, "visits": float})
    why = naze.shap(model, rows[:3], background=rows[:10])
    assert (why.output_names, why.scale) == (("points",), "prediction")
    np.testing.assert_allclose(why.base_values + why.values.sum(1), model.predict(MIXED[:3])["points"], atol=1e-6)


def test_an_address_of_a_registry_is_refused():
    with pytest.raises(naze.FileError, match="only local models"):
        naze.load_model("models:/churn/1")


# Keras and JAX


def network(units, activation, loss=None):
    import keras

    keras.utils.set_random_seed(0)
    hidden = [keras.layers.Dense(4, "tanh"), keras.layers.Dropout(0.5)]
    model = keras.Sequential([keras.Input((3,)), *hidden, keras.layers.Dense(units, activation)])
    if loss:
        of_logits = {
            "logits": keras.losses.CategoricalCrossentropy(from_logits=True),
            "sparse logits": keras.losses.SparseCategoricalCrossentropy(from_logits=True),
            "a list": [keras.losses.CategoricalCrossentropy(from_logits=True)],
        }
        model.compile(loss=of_logits.get(loss, loss))
    return model


@pytest.mark.parametrize(
    ("units", "activation", "loss", "unit"),
    [
        (1, "sigmoid", None, "probability"),
        (3, "softmax", None, "probability"),
        (3, None, "logits", "logit"),
        (3, None, "sparse logits", "logit"),
        (3, None, "a list", "logit"),
        (3, None, "categorical_crossentropy", "prediction"),
        (3, None, None, "prediction"),
        (1, "sigmoid", "mse", "prediction"),
    ],
)
def test_a_keras_output_means_what_its_activation_or_its_loss_says(units, activation, loss, unit):
    model, rows = network(units, activation, loss), X.to_numpy()
    why = naze.shap(model, X[:2], background=X[:5])
    assert why.scale == unit
    expected = marginal(lambda cells: np.asarray(model(cells.astype("float32"))), rows[:2], rows[:5])
    np.testing.assert_allclose(why.values.reshape(expected.shape), expected, atol=1e-5)
    if unit == "logit":
        chances = naze.shap(model, X[:2], background=X[:5], scale="probability").prediction
        np.testing.assert_allclose(chances, softmax(why.prediction, 1), atol=1e-5)


@pytest.mark.parametrize("method", [naze.shap, naze.integrated_gradients])
def test_keras_outputs_that_only_the_loss_calls_probabilities_must_be_such(method):
    model = network(3, "tanh", "sparse_categorical_crossentropy")
    with pytest.raises(naze.ModelError, match="from_logits=True"):
        method(model, X.to_numpy()[:9], **{"background": X.to_numpy()} if method is naze.shap else {})


def test_keras_inputs_are_matched_by_name():
    import keras

    inputs = {name: keras.Input((1,), name=name) for name in "ba"}
    model = keras.Model(inputs, inputs["a"] * 2 - inputs["b"])
    why = naze.shap(model, X[:2], background=X)
    np.testing.assert_allclose(why.values, (X[:2] - X.mean())[["a", "b"]] * [2, -1], atol=1e-5)
    with pytest.raises(naze.DataError, match="finds its columns by name"):
        naze.shap(model, X[["b", "a"]].to_numpy(), background=X)


def test_a_keras_file_with_a_lambda_needs_trust(tmp_path):
    import keras

    keras.Sequential([keras.Input((3,)), keras.layers.Lambda(lambda rows: rows * 2)]).save(tmp_path / "model.keras")
    with pytest.raises(naze.FileError, match="trust-pickle"):
        naze.load_model(tmp_path / "model.keras")


def test_a_jax_function_takes_a_frame_and_is_compiled_for_few_sizes():
    import jax

    sizes = []

    def product(rows):
        sizes.append(len(rows))
        return jax.numpy.tanh(rows[:, 0] * rows[:, 1])

    expected = marginal(lambda cells: np.tanh(cells[:, :1] * cells[:, 1:2]), X[:3].to_numpy(), X[:10].to_numpy())
    for function in (product, jax.jit(product), jax.vmap(lambda row: jax.numpy.tanh(row[0] * row[1]))):
        for rows in (X, jax.numpy.asarray(X.to_numpy())):
            why = naze.shap(function, rows[:3], background=rows[:10])
            np.testing.assert_allclose(why.values, expected[..., 0], atol=1e-5)
    sizes.clear()
    compiled = jax.jit(product)
    for n in range(100, 120):
        naze.shap(compiled, X[:3], background=X[:n])
    assert len(sizes) < 8


# The command line


def onnx_file(folder):
    from skl2onnx import to_onnx

    (folder / "model.onnx").write_bytes(to_onnx(mixed_pipeline(), MIXED[:1]).SerializeToString())
    return ["model.onnx"], MIXED.assign(y=YES)


def keras_file(folder):
    network(1, "sigmoid").save(folder / "model.keras")
    return ["model.keras"], X.assign(y=(YES == "yes").astype(int))


def mlflow_trees(folder):
    import mlflow.sklearn

    model = GradientBoostingRegressor(n_estimators=5).fit(X.to_numpy(), SIGNAL)
    saved(mlflow.sklearn, model, folder / "model", X, serialization_format="cloudpickle")
    return ["model", "--trust-pickle"], X.assign(y=SIGNAL)


def mlflow_code(folder):
    python_model(folder / "model")
    return ["model", "--trust-pickle"], MIXED.assign(y=SIGNAL)


def jax_module(folder):
    (folder / "jax_model.py").write_text("import jax\npredict = jax.jit(lambda rows: rows[:, 0] - rows[:, 1])\n")
    return ["jax_model:predict"], X.assign(y=SIGNAL)


@pytest.mark.parametrize("shipped", [onnx_file, keras_file, mlflow_trees, mlflow_code, jax_module])
def test_the_commands_take_a_shipped_model(shipped, run, tmp_path):  # noqa: F811
    (model, *trust), data = shipped(tmp_path)
    data.to_csv("labelled.csv", index=False)
    data.drop(columns="y")[:20].to_csv("rows.csv", index=False)
    done = run("explain", model, "rows.csv", "--background", "rows.csv", "--out", "why.csv", *trust)
    assert done.code == 0, done.err
    why = pd.read_csv("why.csv")
    np.testing.assert_allclose(why.drop(columns="prediction").sum(axis=1), why["prediction"], atol=1e-4)
    done = run("importance", model, "labelled.csv", "--method", "permutation", "--label", "y", "--json", *trust)
    assert done.code == 0 and json.loads(done.out), done.err
    done = run("effect", model, "rows.csv", "b", *trust)
    assert done.code == 0, done.err
