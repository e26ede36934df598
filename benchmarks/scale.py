"""Files larger than memory, and clusters."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

import naze
from benchmarks.harness import Row, seconds, timed
from benchmarks.trees import booster

PEAK = """
import atexit, sys
from naze.cli.main import main
atexit.register(lambda: print(next(x for x in open("/proc/self/status") if "VmHWM" in x).split()[1], file=sys.stderr))
main()
"""


def write(X, n, path):
    table = pa.Table.from_pandas(X.sample(100_000, replace=True, random_state=0), preserve_index=False)
    with (csv.CSVWriter if path.suffix == ".csv" else parquet.ParquetWriter)(path, table.schema) as writer:
        for _ in range(n // len(table)):
            writer.write_table(table)


def command(data):
    X, y = data.adult()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (model := booster(X, y)).save_model(folder / "model.json")
        naze.shap(model, X[:99])
        for n, suffix in ((10**5, "parquet"), (10**6, "parquet"), (10**7, "parquet"), (10**6, "csv")):
            write(X, n, rows := folder / f"rows.{suffix}")
            out = "why.csv" if suffix == "csv" else f"why{n}"
            start = perf_counter()
            run = [sys.executable, "-c", PEAK, "explain", "model.json", rows, "--out", out]
            peak = int(subprocess.run(run, cwd=folder, capture_output=True, check=True).stderr.split()[-1])
            taken = perf_counter() - start
            figures = f"{seconds(taken)}, {n / taken:,.0f} rows/s, peak {peak / 1000:,.0f} MB"
            yield Row(f"`naze explain`, XGBoost 300 × depth 6, {n:,} rows of {suffix}", figures)


def clusters(data):
    import dask.dataframe as dd
    from distributed import Client, LocalCluster
    from pyspark.sql import SparkSession

    X, y = data.adult()
    explainer, rows = naze.Explainer(booster(X, y)), X.sample(1_000_000, replace=True, random_state=0)
    plain, expected = timed(lambda: explainer(rows).importance().values, 9, 2)
    yield Row("Importance of a million rows by the plain call", seconds(plain))

    def engine(name, frame):
        def importance():
            return naze.distributed.importance(explainer, naze.distributed.explain(explainer, frame)).values

        importance()
        taken, found = timed(importance, 9, 2)
        overhead = f"{seconds(taken)}, overhead {taken / plain - 1:.0%}"
        return Row(
            f"The same by {name}, once started", overhead, agreement=f"{np.abs(found - expected).max():.0e}", aim="30%"
        )

    with LocalCluster(2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as local, Client(local):
        yield engine("Dask, 2 workers", dd.from_pandas(rows.reset_index(drop=True), 8).persist())
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    settings = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
    with (
        SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as spark,
        tempfile.TemporaryDirectory() as folder,
    ):
        for i in range(2):
            rows[i::2].to_parquet(f"{folder}/{i}.parquet", index=False)
        yield engine("Spark, local[2]", spark.read.parquet(folder))


SUITES = [command, clusters]
