"""How often a whole report on a clean model shows a warning or a failure. The verdicts are read from its page."""

import html
import re
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import Mock, patch

import numpy as np
import torch
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import naze
from benchmarks import subjects
from benchmarks.harness import Row
from naze.reporting.content import Picture

N_IMAGES, N_TRAINING_IMAGES = 100, 600
ALARM = re.compile(r'<h3><span class="badge (warn|fail)">\w+</span> ([^<]+)</h3>\s*<p>([^<]*)')


def alarms(model, data, y, **options):
    """The verdict, name and summary of each check that raised one. Figures take most of the time, and stay blank."""
    blank = Mock(return_value=Picture("", "", 1))
    with TemporaryDirectory() as folder, ExitStack() as stack:
        for module in ("drivers", "effects", "performance", "verdict"):
            stack.enter_context(patch(f"naze.reporting.{module}.picture", blank))
        page = naze.report(model, data, y, path=Path(folder, "report.html"), include_rows=False, **options)
        return ALARM.findall(html.unescape(page.read_text("utf-8")))


def forest(y):
    kind = RandomForestRegressor if subjects.is_quantity(y) else RandomForestClassifier
    return kind(30, max_depth=7, max_features=0.4, random_state=0)


def of_tables(tables):
    for name, X, y in tables:
        cut = 3 * len(X) // 5
        for make in (subjects.boosted, subjects.linear, forest):
            model = make(y).fit(X[:cut], y[:cut])
            yield f"{name} ({make.__name__})", alarms(model, X[cut:], y[cut:], background=X[:cut])


def of_texts(models):
    for name, model, (texts, y) in models:
        cut = 3 * len(y) // 5
        yield name, alarms(model.fit(texts[:cut], y[:cut]), texts[cut:], y[cut:])


def of_images(tasks, first_seed):
    for seed, task in enumerate(tasks, first_seed):
        rng = np.random.default_rng(seed)
        net = task.trained(*task.images(N_TRAINING_IMAGES, rng), seed)
        x, y = task.images(N_IMAGES, rng)
        yield str(task), alarms(net, torch.tensor(x).float(), y)


def rates(title, reports):
    found = dict(reports)
    alarmed = {name: each for name, each in found.items() if each}
    n_failed = sum(any(verdict == "fail" for verdict, _, _ in each) for each in alarmed.values())
    listed = [f"{name}: {check.lower()} {verdict}s" for name, each in alarmed.items() for verdict, check, _ in each]
    yield Row(title, f"{len(alarmed)} of {len(found)} alarms, {n_failed} failures", agreement="; ".join(listed))


def tuning(data):
    yield from rates("Tuning: tables", of_tables(subjects.tuning_tables(data)))
    yield from rates("Tuning: texts", of_texts(subjects.tuning_texts(data)))
    yield from rates("Tuning: images", of_images(subjects.TUNING_IMAGES, 0))


def held_out(data):
    yield from rates("Held out: tables", of_tables(subjects.held_out_tables(data)))
    yield from rates("Held out: texts", of_texts(subjects.held_out_texts(data)))
    yield from rates("Held out: images", of_images(subjects.HELD_OUT_IMAGES, subjects.SEED))


SUITES = [held_out]
