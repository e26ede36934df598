"""A churn model scores far too well. The shortcut check finds the column that gives the answer away."""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split

import naze

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {"tenure": rng.integers(0, 72, 3000), "fee": rng.uniform(20, 120, 3000), "calls": rng.poisson(2, 3000)}
)
left = X["fee"] / 40 - X["tenure"] / 20 + X["calls"] / 2 + rng.logistic(size=3000) > 2
X["final_bill"] = np.where(left, X["fee"] * rng.uniform(0.2, 1, 3000), 0)  # sent only to those who have gone
train, test, known, y = train_test_split(X, left, random_state=0)

for columns in (list(X), ["tenure", "fee", "calls"]):
    model = HistGradientBoostingClassifier(max_depth=3).fit(train[columns], known)
    print(f"With {columns}, the accuracy is {model.score(test[columns], y):.0%}.")
    print(naze.checks.shortcuts(model, test, y))
