"""A surrogate's rules, read back as a person would."""

import re

import numpy as np
import pandas as pd
import pytest

import naze


def holds(condition, X):
    if found := re.fullmatch(r"\((.*) or missing\)", condition):
        return holds(found[1], X) | X[re.search("[a-z]+", found[1])[0]].isna()
    if found := re.fullmatch(r"(\w+) is none of \[(.*)\]", condition):
        return ~X[found[1]].isin(found[2].split(", "))
    if found := re.fullmatch(r"(\w+) is (not )?missing", condition):
        return X[found[1]].isna() != bool(found[2])
    if found := re.fullmatch(r"(\w+) ([=≠]) (.*)", condition):
        return (X[found[1]] == found[3]) == (found[2] == "=")
    return X.eval(condition)


@pytest.mark.parametrize("seed", range(6))
def test_merged_rules_take_in_exactly_the_rows_of_their_leaf(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"rate": rng.beta(2, 20, 400), "plan": rng.choice(list("ABCD"), 400)})
    X.loc[rng.random(400) < 0.15, "rate"] = np.nan
    by_plan = dict(zip("ABCD", rng.normal(size=4), strict=True))
    gap = rng.uniform(0, 0.2)
    rules = naze.surrogate(lambda X: np.sin(40 * X.rate.fillna(gap)) + X.plan.map(by_plan), X, max_depth=5)
    read = np.zeros(len(X))
    for rule, value in rules.to_frame().iloc[:, 0].items():
        assert rule.count("plan") <= 1 and rule.count("rate") <= 1
        assert not re.search(r"\.0*[1-9]\d{4}", rule)
        read += value * np.all([holds(condition, X) for condition in rule.split(" and ")], 0)
    np.testing.assert_allclose(read, rules.predict(X))
