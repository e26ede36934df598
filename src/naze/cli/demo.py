"""``naze demo``: a first report, from data that every installation has."""

from pathlib import Path
from typing import Annotated, cast

from typer import Option

import naze
from naze.cli.options import Lang
from naze.runtime.files import atomic, make_folder
from naze.runtime.language import Language, language


def demo(
    out: Annotated[Path, Option(help="The folder for the report.")] = Path("naze-demo"), lang: Lang = "en"
) -> None:
    """Train a model on a data set that scikit-learn ships, and write a report and figures."""
    from sklearn.datasets import load_breast_cancer
    from sklearn.ensemble import GradientBoostingClassifier
    from sklearn.model_selection import train_test_split

    from naze.plots import style

    data = load_breast_cancer(as_frame=True)
    train, test, known, y = train_test_split(data.data, data.target_names[data.target], test_size=0.4, random_state=0)
    model = GradientBoostingClassifier(random_state=0).fit(train, known)
    with language(cast(Language, lang)):
        why = naze.shap(model, test, background=train)
        print(why)
        make_folder(out)
        for name, result in (("waterfall", why[0]), ("beeswarm", why)):
            path = out / f"{name}.png"
            with style.detached(), atomic(path) as draft:
                result.plot().figure.savefig(draft, dpi=120)
            print(f"Wrote {path}")
        page = naze.report(model, test, y, background=train, path=out / "report.html")
    print(f"Wrote {page}: open it in a browser")
