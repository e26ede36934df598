"""A loan is refused. Give the applicant the reasons, and make sure that they would be the same tomorrow."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

import naze

rng = np.random.default_rng(0)
X = pd.DataFrame({"income": rng.lognormal(10.7, 0.4, 4000).round(-2), "debt": rng.exponential(9000, 4000).round(-2)})
X["late payments"] = rng.poisson(0.5, 4000)
X["housing"] = pd.Categorical(rng.choice(["owns", "rents"], 4000))
risk = 6 * X["debt"] / X["income"] + X["late payments"] + 0.5 * (X["housing"] == "rents") + rng.logistic(size=4000)
model = HistGradientBoostingClassifier(max_depth=3, random_state=0).fit(X, np.where(risk > 3.5, "refused", "granted"))

# "Why me?" means "why me, and not those who got a loan?", so they are the background.
granted = X[model.predict(X) == "granted"]
applicant = {"income": 38_000, "debt": 21_000, "late payments": 2, "housing": "owns"}
explain = partial(naze.shap, target="refused", scale="probability")
why = explain(model, applicant, background=granted)

print(f"Risk {why.prediction[0]:.0%}, against {why.base_values[0]:.0%} for those granted a loan.")
for reason in why.reasons(4).itertuples():
    print(f"  {reason.rank}. {reason.feature} = {reason.value} adds {reason.contribution:.0%}")
print(naze.checks.stability(model, applicant, method=explain, background=granted))
why[0].plot().figure.savefig("decision.png")
