import os
import pickle
import shutil
import subprocess
import sys

import dask.dataframe as dd
import lightgbm
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from samples import model_of_missing_cells
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import naze


@pytest.fixture(scope="module", params=["three classes", "sampled"])
def case(request, customers, pipeline):
    X, y = customers
    if request.param == "sampled":
        model = make_pipeline(pipeline[0], LogisticRegression(max_iter=999)).fit(X, y)
        explainer = naze.Explainer(model, background=X, scale="probability", n_samples=400)
    else:
        X = X.rename(columns={"tenure": "tenure.months"}).astype({"plan": "category", "地域": "category"})
        model = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1).fit(X, X["tenure.months"] // 24 * (y == "left"))
        explainer = naze.Explainer(model, background=X)
    return explainer, X[:90].assign(**{"row.id": np.arange(90)}).reset_index(drop=True)


def assert_same(found, importance, explainer, rows):
    expected = explainer(rows)
    found = found.sort_values(["row.id", *(["output"] if "output" in found else [])])
    np.testing.assert_allclose(found[list(expected.to_frame())], expected.to_frame(), atol=1e-12)
    np.testing.assert_allclose(found["prediction"], expected.prediction.ravel(), atol=1e-12)
    np.testing.assert_allclose(importance.values, expected.importance().values)
    np.testing.assert_allclose(importance.std_error, expected.importance().std_error, atol=1e-12)


@pytest.fixture(scope="module")
def java():
    if not shutil.which("java") and "CI" not in os.environ:
        pytest.skip("Spark needs Java")
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}


@pytest.fixture(scope="module")
def spark(java):
    from pyspark.sql import SparkSession

    settings = {"spark.ui.enabled": "false", "spark.sql.shuffle.partitions": "2", "spark.driver.host": "127.0.0.1"}
    with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as session:
        yield session


def test_spark(spark, case):
    explainer, rows = case
    records = rows.astype(object).where(rows.notna(), None).to_numpy().tolist()
    frame = spark.createDataFrame(records, list(rows))
    explained = naze.distributed.explain(explainer, frame.limit(0).repartition(1).union(frame), keep="row.id")
    assert_same(explained.toPandas(), naze.distributed.importance(explainer, explained), explainer, rows)


THROUGH_CONNECT = """
import pickle, sys
from pathlib import Path
from pyspark.sql import SparkSession
import naze

file = Path(sys.argv[1])
explainer, rows = pickle.loads(file.read_bytes())
settings = {"spark.ui.enabled": "false", "spark.connect.grpc.binding.address": "127.0.0.1"}
spark = SparkSession.builder.remote("local[1]").config(map=settings).getOrCreate()
frame = spark.createDataFrame(rows).coalesce(1)
assert "connect" in type(frame).__module__
explained = naze.distributed.explain(explainer, frame, keep="row.id")
file.write_bytes(pickle.dumps((explained.toPandas(), naze.distributed.importance(explainer, explained))))
spark.stop()
"""


def test_spark_connect(java, customers, pipeline, tmp_path):
    """In a process of its own, which may hold only one kind of session."""
    pytest.importorskip("pyspark", minversion="4.0")
    explainer, rows = naze.Explainer(pipeline), customers[0][:90].assign(**{"row.id": np.arange(90)})
    file = tmp_path / "job.pickle"
    file.write_bytes(pickle.dumps((explainer, rows)))
    subprocess.run([sys.executable, "-c", THROUGH_CONNECT, file], check=True, cwd=tmp_path, timeout=600)
    assert_same(*pickle.loads(file.read_bytes()), explainer, rows)


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as local, Client(local) as client:
        yield client


def test_dask_with_an_empty_partition_and_a_killed_worker(cluster, case, tmp_path):
    explainer, rows = case

    def die_once(part):
        if 50 in part["row.id"].to_numpy() and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return part

    frame = dd.from_pandas(rows, npartitions=6)
    frame = frame[frame["row.id"] >= 15]
    explained = naze.distributed.explain(explainer, frame.map_partitions(die_once, meta=frame._meta), keep=["row.id"])
    assert not (tmp_path / "died").exists()
    assert_same(explained.compute(), naze.distributed.importance(explainer, explained), explainer, rows[15:])
    assert (tmp_path / "died").exists()


def test_mistakes_are_refused_before_a_job_starts(customers, pipeline):
    explainer, frame = naze.Explainer(pipeline), dd.from_pandas(customers[0], 2)
    with pytest.raises(naze.DataError, match="lacks columns"):
        naze.distributed.explain(explainer, frame.drop(columns="plan"))
    with pytest.raises(naze.ArgumentError, match="prefix="):
        naze.distributed.explain(explainer, frame, keep="plan")
    assert "shap_plan" in naze.distributed.explain(explainer, frame, keep="plan", prefix="shap_").columns
    with pytest.raises(naze.ArgumentError, match="directly"):
        naze.distributed.explain(explainer, pd.DataFrame())


@pytest.mark.parametrize("missing", [np.nan, None])
def test_missing_strings_and_booleans_are_those_of_training(missing, spark):
    model, X = model_of_missing_cells(missing)
    explainer = naze.Explainer(model)
    in_dask = naze.distributed.explain(explainer, dd.from_pandas(X, npartitions=2)).compute(scheduler="synchronous")
    rows = [[None if cell != cell else cell for cell in row] for row in X.to_numpy(object).tolist()]
    in_spark = naze.distributed.explain(explainer, spark.createDataFrame(rows, list(X))).toPandas()
    for found in (in_dask, in_spark):
        np.testing.assert_allclose(found["prediction"], model.predict(X), atol=1e-9)
