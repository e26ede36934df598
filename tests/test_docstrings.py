"""Every public function describes all of its parameters, says what it returns, and has an example that runs."""

import doctest
import inspect
import re
import typing

import networks
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from torch import nn

import naze
from naze.models import registry

CALLED = {
    f"{module.__name__}.{name}": thing
    for module in (naze, naze.checks, naze.plots, naze.distributed)
    for name in module.__all__
    if inspect.isfunction(thing := getattr(module, name)) or name in ("Adapter", "Explainer", "Network")
}

ANY_OBJECT = ("naze.load", "naze.load_model", "naze.distributed.explain")
"""These give whatever a file holds, or a frame of the user's own engine."""


@pytest.fixture(scope="module")
def names():
    """What the examples take for granted. docs/reference.md lists them for the reader."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.integers(18, 80, 200), "income": rng.uniform(20, 120, 200)})
    X["plan"] = rng.choice(["basic", "plus", "pro"], 200)
    y = (X["age"] - X["income"] / 2 + 20 * (X["plan"] == "basic") > rng.normal(20, 9, 200)).astype(int)
    encode = make_column_transformer((OneHotEncoder(), ["plan"]), remainder="passthrough")
    torch.manual_seed(0)
    body = nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return {
        "naze": naze,
        "np": np,
        "pd": pd,
        "torch": torch,
        "X": X,
        "y": y,
        "model": make_pipeline(encode, GradientBoostingClassifier(n_estimators=20, random_state=0)).fit(X, y),
        "net": nn.Sequential(*body, nn.Linear(8, 2)),
        "images": torch.randn(2, 3, 16, 16),
        "photo": rng.integers(0, 255, (40, 60, 3), np.uint8),
        "redness": lambda photos: photos[..., 0].mean((1, 2)) - photos[..., 2].mean((1, 2)),
        "reader": make_pipeline(CountVectorizer(), LogisticRegression()).fit(["good film", "bad film"], ["yes", "no"]),
        "transformer": networks.bert(),
    }


@pytest.mark.parametrize("name", CALLED)
def test_a_docstring(name, names, tmp_path, monkeypatch):
    thing = CALLED[name]
    text = inspect.getdoc(thing)
    arguments = re.search(r"Args:\n(.*?)\n\n", text, re.S)[1]
    assert re.findall(r"^    (\w+):", arguments, re.M) == list(inspect.signature(thing).parameters)
    if inspect.isfunction(thing) and thing is not naze.language:
        assert "Returns:" in text
        assert inspect.signature(thing).return_annotation not in (typing.Any, "Any") or name in ANY_OBJECT
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_ADAPTERS", list(registry._ADAPTERS))
    example = doctest.DocTestParser().get_doctest(text, dict(names), name, None, None)
    outcome = doctest.DocTestRunner().run(example)
    assert outcome.attempted and not outcome.failed
