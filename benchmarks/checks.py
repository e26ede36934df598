"""The checks, the report and the figures, which have no peer that gives the same."""

import io
import tempfile
from functools import partial
from pathlib import Path
from time import perf_counter, process_time

import numpy as np
from matplotlib.figure import Figure
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import naze
from benchmarks.choices import reviewer
from benchmarks.data import pipeline_for
from benchmarks.harness import Row, race, seconds, timed
from naze import checks


def alone(jobs, aim=""):
    for job, call in jobs.items():
        yield Row(job, seconds(timed(call, most=2)[0]), aim=aim)


def table(data):
    X, y = data.telco()
    model = pipeline_for(X, GradientBoostingClassifier(random_state=0)).fit(X, y)
    a = naze.shap(model, X, background=X)
    yield from alone(
        {
            "Faithfulness, boosted Pipeline, 7,043 rows": lambda: checks.faithfulness(model, a, background=X),
            "Randomisation (three refits)": lambda: checks.randomization(model, X, y=y),
            "Stability": lambda: checks.stability(model, X, background=X),
            "Correlation": lambda: checks.correlation(X),
            "Shortcuts": lambda: checks.shortcuts(model, X, y, protected=X.columns[0]),
            "Compare, 20 rows": lambda: naze.compare(model, X[:20], background=X),
        }
    )
    with tempfile.TemporaryDirectory() as folder:
        report = partial(naze.report, model, X, y, path=Path(folder, "report.html"))
        report()  # it may have to compile
        taken, path = timed(report, most=1)
        yield Row("Report", f"{seconds(taken)}, {path.stat().st_size / 1e6:.1f} MB", aim="limits 30 s, 5 MB")


def image(data):
    net, photo = naze.load_model("timm/resnet18.a1_in1k"), data.photos()[0]
    a = naze.grad_cam(net, photo)
    yield from alone(
        {
            "Faithfulness, one ResNet-18 photo": lambda: checks.faithfulness(net, a),
            "Randomisation of saliency, the same": lambda: checks.randomization(net, photo),
        },
        aim="20 s",
    )
    yield from alone(
        {
            "Occlusion, the same": lambda: naze.occlusion(net, photo),
            "SmoothGrad, the same": lambda: naze.smoothgrad(net, photo),
            "Deep SHAP against black, the same": lambda: naze.shap(net, photo, background="black", method="deep"),
        }
    )


def reviews(data):
    network, (texts, y) = reviewer(), data.reviews()
    labels = [network.labels[int(each)] for each in y[:40]]
    with tempfile.TemporaryDirectory() as folder:
        start, busy = perf_counter(), process_time()
        naze.report(network, texts[:40], labels, path=Path(folder, "report.html"))
        taken = f"{seconds(perf_counter() - start)} ({seconds(process_time() - busy)} of CPU)"
        yield Row("Report on 40 short reviews, DistilBERT", taken, aim="10 s of CPU")


def long_text(data):
    texts, y = data.reviews()
    model, text = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts, y), " ".join(texts[:100])
    from lime.lime_text import LimeTextExplainer

    peers = {"lime": lambda: LimeTextExplainer().explain_instance(text, model.predict_proba)}
    job = f"LIME, one text of {len(text.split()):,} words"
    yield from race(job, lambda: naze.lime(model, text, bag=True), peers, compare=lambda *_: "")
    yield from alone({"SHAP by sentence, the same": lambda: naze.shap(model, text, groups="sentences")})


def figures(data):
    import shap
    from matplotlib import pyplot

    X = np.random.default_rng(0).normal(size=(1_000_000, 10))
    a = naze.shap(LogisticRegression().fit(X[:999], X[:999].sum(1) > 0), X, background=X[:100])

    def ours():
        naze.plots.beeswarm(a, ax=Figure().subplots()).figure.savefig(io.BytesIO(), format="png")

    def theirs():
        shap.plots.beeswarm(a.to_shap(), show=False).figure.savefig(io.BytesIO(), format="png")
        pyplot.close("all")

    yield from race("Beeswarm of a million rows (naze draws 10,000)", ours, {"shap": theirs}, compare=lambda *_: "")


SUITES = [table, image, reviews, long_text, figures]
