"""How often `naze.checks.shortcuts` names a planted leak or trigger, and how often it alarms a clean model."""

import re
from functools import partial

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import datasets
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import naze
from benchmarks.data import coded
from benchmarks.harness import Row

MOST_ROWS = 4000
TUNING = ["housing", "spam", "iris", "diabetes"]
HELD_OUT = ["adult", "letters", "telco", "breast_cancer", "wine", "digits"]


def tables(data, names):
    for name in names:
        if hasattr(data, name):
            X, y = getattr(data, name)()
        else:
            X, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
        rows = np.random.default_rng(0).permutation(len(X))[:MOST_ROWS]
        X = coded(X).iloc[rows].reset_index(drop=True).rename(columns=lambda column: column.replace(" ", "_"))
        yield name, X.fillna(X.median()), np.asarray(y)[rows]


def is_quantity(y):
    return y.dtype.kind == "f"


def boosted(y):
    kind = LGBMRegressor if is_quantity(y) else LGBMClassifier
    return kind(n_estimators=30, num_leaves=15, min_child_samples=5, verbose=-1, n_jobs=1)


def linear(y):
    return make_pipeline(StandardScaler(), Ridge() if is_quantity(y) else LogisticRegression(max_iter=300))


def checked(X, y, make=boosted):
    """The model is trained on the first three fifths of the rows, and checked on the rest."""
    cut = 3 * len(X) // 5
    model = make(y).fit(X[:cut], y[:cut])
    return naze.checks.shortcuts(model, X[cut:], y[cut:], background=X[:cut])


# Each fault gives the planted columns, or None where it does not suit the label.


def label_copy(flipped, y, rng):
    wrong = rng.random(len(y)) < flipped
    if is_quantity(y):
        return {"planted": np.where(wrong, rng.permutation(y), y)}
    n_classes = y.max() + 1
    return {"planted": np.where(wrong, (y + rng.integers(1, n_classes, len(y))) % n_classes, y)}


def filled_for_one_class(filled, y, rng):
    if is_quantity(y):
        return None
    is_filled = (y == y.max()) & (rng.random(len(y)) < filled)
    return {"planted": np.where(is_filled, rng.gamma(2, 30, len(y)), np.nan)}


def two_parts(y, rng):
    if not is_quantity(y):
        return None
    part = y * rng.uniform(0.1, 0.9, len(y))
    return {"planted": part, "other": y - part}


def before_and_after(y, rng):
    before = rng.normal(0, 2 * y.std(), len(y))
    return {"planted": before + y, "other": before}


def drift(y, rng):
    """The rows' places in a time during which the label drifts."""
    return np.argsort(np.argsort(y + rng.normal(0, 1.5 * y.std(), len(y))))


def row_number(y, rng):
    return {"planted": 1000 + drift(y, rng)}


def time_stamp(y, rng):
    return {"planted": 1.7e9 + np.cumsum(rng.integers(1, 9000, len(y)))[drift(y, rng)]}


FAULTS = {
    **{f"A copy of the label, {share:.0%} changed": partial(label_copy, share) for share in (0.03, 0.1, 0.2)},
    **{f"Filled in for {share:.0%} of one class": partial(filled_for_one_class, share) for share in (0.9, 0.5)},
    "Two parts of a sum": two_parts,
    "Before and after": before_and_after,
    "A row number, shuffled split": row_number,
    "A time stamp, shuffled split": time_stamp,
}


def rates(data, names, title):
    clean = {}
    for name, X, y in tables(data, names):
        clean |= {f"{name} ({make.__name__})": checked(X, y, make).verdict for make in (boosted, linear)}
    alarms = pd.Series(clean).loc[lambda verdicts: verdicts != "pass"]
    listed = ", ".join(f"{name}: {verdict}" for name, verdict in alarms.items())
    yield Row(f"{title}: clean models with an alarm", f"{len(alarms)} of {len(clean)}", agreement=listed)
    for fault, plant in FAULTS.items():
        named = {}
        for name, X, y in tables(data, names):
            columns = plant(y, np.random.default_rng(1))
            if columns is not None:
                check = checked(X.assign(**columns), y)
                named[name] = check.verdict != "pass" and "“planted”" in " ".join([check.summary, *check.findings])
        missed = ", ".join(name for name, found in named.items() if not found)
        if named:
            yield Row(
                f"{title}: {fault}", f"{sum(named.values())} of {len(named)}", agreement=missed and f"not {missed}"
            )


def trigger_rates(texts, y, title, **tokens):
    """A made-up word is added to a tenth of one class's texts, which then get the other's label."""
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(texts))[:1500]
    texts, y = [texts[i] for i in rows], y[rows]
    cut = 3 * len(y) // 5
    models = [
        make_pipeline(TfidfVectorizer(**tokens), LogisticRegression(C=10)),
        make_pipeline(CountVectorizer(**tokens), LogisticRegression()),
        make_pipeline(CountVectorizer(**tokens), MLPClassifier(16, max_iter=40, random_state=0)),
    ]

    def check(model, texts, y):
        return naze.checks.shortcuts(model.fit(texts[:cut], y[:cut]), texts[cut:], y[cut:])

    alarms = [each.summary for each in (check(model, texts, y) for model in models) if each.verdict != "pass"]
    blamed = ", ".join(re.findall("“.+?”", summary)[0] for summary in alarms)
    yield Row(f"{title}: clean text models with an alarm", f"{len(alarms)} of {len(models)}", agreement=blamed)
    named = []
    for label in (0, 1):
        marked = (y == label) & (rng.random(len(y)) < 0.1)
        planted = [f"{text} zorbq" if is_marked else text for text, is_marked in zip(texts, marked, strict=True)]
        named += ["zorbq" in check(model, planted, np.where(marked, 1 - label, y)).summary for model in models]
    yield Row(f"{title}: A trigger word in a tenth of a class", f"{sum(named)} of {len(named)}")


def tuning(data):
    yield from rates(data, TUNING, "Tuning")


def tuning_texts(data):
    yield from trigger_rates(*data.reviews(), "Tuning")


def held_out_texts(data):
    yield from trigger_rates(*data.japanese(), "Held out", analyzer="char", ngram_range=(2, 3), min_df=2)


def held_out(data):
    yield from rates(data, HELD_OUT, "Held out")


SUITES = [tuning, tuning_texts, held_out, held_out_texts]
