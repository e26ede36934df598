"""A missing cell among whole numbers changes nothing for the other rows."""

import category_encoders as ce
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor

import naze
from naze.fileio.formats import ReadOptions
from naze.fileio.reader import TableFile
from naze.models.model import Model

rng = np.random.default_rng(0)
X = pd.DataFrame({"age": rng.integers(18, 80, 200), "zip": rng.choice([1001, 2002, 3003], 200)})
Y = X["age"] / 10 + 5 * (X["zip"] == 2002)
ROWS = [{"age": 40, "zip": 2002}, {"age": 50, "zip": None}]


def zip_as_text(rows):
    return rows.assign(zip=rows["zip"].astype(str), age=np.where(rows["age"] > 45, 60, 30))


def fitted(rows=X):
    return make_pipeline(FunctionTransformer(zip_as_text), ce.TargetEncoder(), Ridge()).fit(rows, Y)


def check_first_row(why, model, trained=X):
    """The model is a sum, so a value is the mean change when its column alone takes the row's cell."""
    own = model.predict(pd.DataFrame(ROWS[:1]).astype(trained.dtypes))[0]
    effect = model.predict(trained.assign(zip=2002).astype(trained.dtypes)) - model.predict(trained)
    assert (why.prediction[0], why.values[0, 1]) == pytest.approx((own, effect.mean()))


@pytest.mark.parametrize("trained", [X, X.astype({"zip": float})], ids=["integers", "floats"])
@pytest.mark.parametrize("container", [list, pa.Table.from_pylist])
@pytest.mark.parametrize("rows", [ROWS, ROWS[:1]], ids=["gap", "alone"])
def test_a_row_gets_the_same_values_beside_a_gap(rows, container, trained):
    model = fitted(trained)
    check_first_row(naze.shap(model, container(rows), background=trained), model, trained)
    check_first_row(naze.Explainer(model, background=trained)(container(rows)), model, trained)


def code_of_zip(rows):
    return rows.assign(zip=(rows["zip"].astype(str) == "2002").astype(float))


@pytest.mark.parametrize("container", [list, pa.Table.from_pylist, "partition"])
def test_an_explainer_without_a_background_takes_the_integers_from_each_call(container):
    steps = make_column_transformer((FunctionTransformer(code_of_zip), ["zip"]), remainder="passthrough")
    model = make_pipeline(steps, DecisionTreeRegressor(max_depth=4)).fit(X, Y)
    explainer, expected = naze.Explainer(model), naze.shap(model, pd.DataFrame(ROWS[:1]))
    for rows in (ROWS[:1], ROWS, ROWS[:1], ROWS):
        given = explainer.as_trained(pd.DataFrame(rows), ["zip"]) if container == "partition" else container(rows)
        why = explainer(given)
        assert why.prediction[0] == pytest.approx(model.predict(pd.DataFrame(ROWS[:1]))[0])
        np.testing.assert_allclose(why.values[0], expected.values[0])


def test_a_function_gets_whole_numbers_too():
    model = fitted()
    check_first_row(naze.shap(lambda rows: model.predict(rows), ROWS, background=X), model)


def test_a_gap_in_the_row_leaves_the_background_whole():
    model = fitted()
    why = naze.shap(model, ROWS[1], background=X, method="exact")
    assert why.base_values[0] == pytest.approx(model.predict(X).mean())


def test_a_step_that_does_not_care_keeps_its_plain_floats():
    model = fitted()
    check_first_row(naze.shap(model, [*ROWS, {"age": None, "zip": 1001}], background=X), model)


def test_the_users_own_frame_of_floats_is_refused_where_it_matters():
    with pytest.raises(naze.DataError, match=r"'zip'.*Int64"):
        naze.shap(fitted(), pd.DataFrame(ROWS), background=X)
    explainer = naze.Explainer(fitted(), background=X)
    explainer(ROWS[0])
    with pytest.raises(naze.DataError, match="Int64"):
        explainer(pd.DataFrame(ROWS))


def test_a_partition_that_a_gap_has_made_floats_of_is_put_back():
    explainer = naze.Explainer(model := fitted(), background=X)
    check_first_row(explainer(explainer.as_trained(pd.DataFrame(ROWS))), model)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_file_with_a_gap_keeps_its_whole_numbers(tmp_path, kind):
    model, path, notes = fitted(), tmp_path / f"rows.{kind}", []
    getattr(pd.DataFrame(ROWS).astype("Int64"), f"to_{kind}")(path, index=False)
    rows = TableFile(path, Model(model), [], ReadOptions(), notes.append).whole().features
    check_first_row(naze.shap(model, rows, background=X), model)
    assert "2002" not in " ".join(notes).replace(str(path), "")
