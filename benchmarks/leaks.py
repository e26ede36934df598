"""How often `naze.checks.shortcuts` names a planted leak or trigger, and how often it alarms a clean model."""

import re
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from sklearn.base import clone

import naze
from benchmarks import subjects
from benchmarks.harness import Row
from benchmarks.subjects import boosted, is_quantity, linear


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


def filled_for_one_class(filled, empty, y, rng):
    if is_quantity(y):
        return None
    is_filled = (y == y.max()) & (rng.random(len(y)) < filled)
    return {"planted": np.where(is_filled, rng.gamma(2, 30, len(y)), empty)}


def mostly_for_one_class(empty, y, rng):
    """A fee that half of the rarest class pay, and one in 250 of the others."""
    if is_quantity(y):
        return None
    is_filled = rng.random(len(y)) < np.where(y == np.bincount(y).argmin(), 0.5, 0.004)
    return {"planted": np.where(is_filled, rng.gamma(2, 30, len(y)), empty)}


def with_blanks(y, rng):
    columns = mostly_for_one_class(0, y, rng)
    return columns and {"planted": np.where(rng.random(len(y)) < 0.02, np.nan, columns["planted"])}


def status(share, final, y, rng):
    if is_quantity(y):
        return None
    is_final = (y == np.bincount(y).argmin()) & (rng.random(len(y)) < share)
    return {"planted": np.where(is_final, rng.choice(final, len(y)), rng.choice([0, 1, 3], len(y)))}


def two_parts(y, rng):
    if not is_quantity(y):
        return None
    part = y * rng.uniform(0.1, 0.9, len(y))
    return {"planted": part, "other": y - part}


def before_and_after(y, rng):
    before = rng.normal(0, 2 * y.std(), len(y))
    return {"planted": before + y, "other": before}


def balances(y, rng):
    """A skewed amount, and the same after it has changed by a tenth or so for each class, or each deviation."""
    before = rng.lognormal(7, 1, len(y))
    steps = (y - y.mean()) / y.std() if is_quantity(y) else y
    return {"planted": (before * np.exp(0.1 * steps + rng.normal(0, 0.01, len(y)))).round(2), "other": before.round(2)}


def drift(y, rng):
    """The rows' places in a time during which the label drifts."""
    return np.argsort(np.argsort(y + rng.normal(0, 1.5 * y.std(), len(y))))


def row_number(y, rng):
    return {"planted": 1000 + drift(y, rng)}


def time_stamp(y, rng):
    return {"planted": 1.7e9 + np.cumsum(rng.integers(1, 9000, len(y)))[drift(y, rng)]}


FAULTS = {
    **{f"A copy of the label, {share:.0%} changed": partial(label_copy, share) for share in (0.03, 0.1, 0.2)},
    **{f"Filled in for {share:.0%} of one class": partial(filled_for_one_class, share, np.nan) for share in (0.9, 0.5)},
    "Filled in for 50% of one class, else 0": partial(filled_for_one_class, 0.5, 0),
    "Two parts of a sum": two_parts,
    "Before and after": before_and_after,
    "Before and after, as a noisy ratio": balances,
    "A row number, shuffled split": row_number,
    "A time stamp, shuffled split": time_stamp,
    "Filled in for 50% of one class and 0.4% of the rest": partial(mostly_for_one_class, np.nan),
    "Filled in for 50% of one class and 0.4% of the rest, else 0": partial(mostly_for_one_class, 0),
    "A status that only 50% of one class have": partial(status, 0.5, [2]),
    "Two such statuses, for 60% together": partial(status, 0.6, [2, 5]),
    "Filled in for 50% of one class, else 0, with 2% of blanks": with_blanks,
}


def strong_causes(tables, title, seed):
    """A real column, cut at its median, makes a new label with the others, and agrees with it in four rows of five."""
    rng = np.random.default_rng(seed)
    alarms = []
    for name, X, _ in tables:
        ranks = X.rank(pct=True) - 0.5
        cause = ranks[rng.choice(X.columns[ranks.gt(0).mean().between(0.3, 0.7)])]
        rest = ranks.drop(columns=cause.name) @ rng.normal(size=X.shape[1] - 1)
        y = (1.2 * np.sign(cause) + rest / rest.std() + rng.normal(size=len(X)) > 0).to_numpy(int)
        if checked(X.assign(**{cause.name: (cause > 0).astype(int)}), y).verdict != "pass":
            alarms.append(name)
    job = f"{title}: a true cause that agrees with 80% of the labels, with an alarm"
    return Row(job, f"{len(alarms)} of {len(tables)}", agreement=", ".join(alarms))


def rates(tables, title, seed):
    tables = list(tables)
    clean = {}
    for name, X, y in tables:
        clean |= {f"{name} ({make.__name__})": checked(X, y, make).verdict for make in (boosted, linear)}
    alarms = pd.Series(clean).loc[lambda verdicts: verdicts != "pass"]
    listed = ", ".join(f"{name}: {verdict}" for name, verdict in alarms.items())
    yield Row(f"{title}: clean models with an alarm", f"{len(alarms)} of {len(clean)}", agreement=listed)
    yield strong_causes(tables, title, seed)
    rng = np.random.default_rng(seed)
    for fault, plant in FAULTS.items():
        n_planted, missed = 0, []
        for name, X, y in tables:
            if (columns := plant(y, rng)) is None:
                continue
            n_planted += 1
            check = checked(X.assign(**columns), y)
            if check.verdict == "pass" or "“planted”" not in " ".join([check.summary, *check.findings]):
                asked = ", asked about" * ("“planted”" in " ".join([check.summary, *check.findings]))
                missed.append(f"{name} ({check.figures['share']['planted']:.1%}{asked})")
        notes = "not " * bool(missed) + ", ".join(missed)
        yield Row(f"{title}: {fault}", f"{n_planted - len(missed)} of {n_planted}", agreement=notes)


def with_word(text, place, rng):
    words = text.split(" ")
    words.insert(len(words) if place == "end" else rng.integers(len(words) + 1), "zorbq")
    return " ".join(words)


TRIGGERS = {
    "A trigger word that overturns a tenth of a class": (0.1, "anywhere", True),
    "A tag at the end of a fifth of a class, whose labels stay": (0.2, "end", False),
    "A word anywhere in a fifth of a class, whose labels stay": (0.2, "anywhere", False),
}
"""The share of one class's texts that get a made-up word, where, and whether they then get the other label."""


def trigger_rates(models, title, seed):
    rng = np.random.default_rng(seed)
    models = list(models)

    def check(model, texts, y):
        cut = 3 * len(y) // 5
        return naze.checks.shortcuts(clone(model).fit(texts[:cut], y[:cut]), texts[cut:], y[cut:])

    alarms = [each.summary for each in (check(model, *data) for _, model, data in models) if each.verdict != "pass"]
    blamed = ", ".join(re.findall("“.+?”", summary)[0] for summary in alarms)
    yield Row(f"{title}: clean text models with an alarm", f"{len(alarms)} of {len(models)}", agreement=blamed)
    for kind, (share, place, overturns) in TRIGGERS.items():
        named = {}
        for (name, model, (texts, y)), label in product(models, (0, 1) if overturns else (1,)):
            marked = (y == label) & (rng.random(len(y)) < share)
            planted = [with_word(text, place, rng) if each else text for text, each in zip(texts, marked, strict=True)]
            found = check(model, planted, np.where(marked & overturns, 1 - label, y))
            named[name, label] = found.verdict != "pass" and "zorbq" in found.summary
        missed = ", ".join(f"not {name}" for (name, _), is_named in named.items() if not is_named)
        yield Row(f"{title}: {kind}", f"{sum(named.values())} of {len(named)}", agreement=missed)


def tuning(data):
    yield from rates(subjects.tuning_tables(data), "Tables", seed=1)


def tuning_texts(data):
    yield from trigger_rates(subjects.tuning_texts(data), "Texts", seed=0)


def held_out(data):
    tables = [(f"{name} {i + 1}", X, y) for i in range(3) for name, X, y in subjects.held_out_tables(data, i)]
    yield from rates(tables, "Tables", subjects.TABLE_SEED)


def held_out_texts(data):
    yield from trigger_rates(subjects.held_out_texts(data), "Texts", subjects.SEED)


SUITES = [held_out, held_out_texts]
