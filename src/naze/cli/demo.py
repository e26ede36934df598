"""``naze demo``: a first report, on made-up loans whose model has a fault to find."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Option

import naze
from naze.cli.options import Lang
from naze.runtime.files import atomic, make_folder
from naze.runtime.language import Language, language, tr

if TYPE_CHECKING:
    import pandas as pd

N_LOANS, N_PAST = 4000, 2500
PAST_BIAS = 1.3
"""What the records of the past hold against the young, in log-odds."""


def demo(
    out: Annotated[Path, Option(help="The folder for the report.")] = Path("naze-demo"), lang: Lang = "en"
) -> None:
    """Train a model on made-up loans, and write a report and figures that show what is wrong with it."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    from naze.plots import style

    loans, defaulted = _loans()
    past, new = loans[:N_PAST], loans[N_PAST:]
    model = HistGradientBoostingClassifier(max_depth=3, max_iter=60, random_state=0).fit(past, defaulted[:N_PAST])
    with language(cast(Language, lang)):
        print(tr("A made-up bank trains a model on past loans to tell who will not repay. Should it use it?"))
        glossary = _glossary()
        why = naze.shap(model, new, background=past).renamed(glossary, strict=False)
        print(why)
        make_folder(out)
        for name, result in (("waterfall", why[0]), ("beeswarm", why)):
            path = out / f"{name}.png"
            with style.detached(), atomic(path) as draft:
                result.plot().figure.savefig(draft, dpi=120)
            print(f"Wrote {path}")
        page = naze.report(
            model,
            new,
            defaulted[N_PAST:],
            background=past,
            protected="age",
            cuts={"age": [30]},
            glossary=glossary,
            title=tr("Should the bank use this model? A demo on made-up loans"),
            path=out / "report.html",
        )
        print(tr("The past records were biased against people under 30. See whether the report finds that."))
    print(f"Wrote {page}: open it in a browser")


def _loans() -> "tuple[pd.DataFrame, pd.Series]":
    """Age has no bearing on who repays, but the past loans were recorded as though it had."""
    import numpy as np
    import pandas as pd

    rng = np.random.default_rng(0)
    loans = pd.DataFrame(
        {
            "income": rng.lognormal(10.5, 0.35, N_LOANS).round(-2),
            "amount": rng.lognormal(9.2, 0.55, N_LOANS).round(-2),
            "late": rng.poisson(0.7, N_LOANS),
            "job": pd.Categorical(rng.choice(["P", "T", "S"], N_LOANS, p=[0.6, 0.22, 0.18])),
            "home": pd.Categorical(rng.choice(["own", "rent"], N_LOANS)),
            "age": rng.integers(20, 66, N_LOANS),
        },
        index=[f"L{number:04}" for number in range(N_LOANS)],
    )
    risk = 0.2 + 2.2 * np.log(loans["amount"] / loans["income"]) + 1.0 * loans["late"]
    risk += 1.3 * (loans["job"] == "T") + 0.4 * (loans["home"] == "rent")
    risk += PAST_BIAS * ((loans["age"] < 30) & (np.arange(N_LOANS) < N_PAST))
    return loans, (risk + rng.logistic(size=N_LOANS) > 0).astype(int).rename("default")


def _glossary() -> dict[str, Any]:
    jobs = {"P": tr("permanent"), "T": tr("temporary"), "S": tr("self-employed")}
    return {
        "income": {"name": tr("Yearly income"), "unit": "EUR"},
        "amount": {"name": tr("Loan"), "unit": "EUR"},
        "late": tr("Late payments"),
        "job": {"name": tr("Job"), "values": jobs},
        "home": {"name": tr("Home"), "values": {"own": tr("owned"), "rent": tr("rented")}},
        "age": tr("Age"),
        "default": tr("Repayment"),
        "classes": {0: tr("repays"), 1: tr("defaults")},
    }
