"""``naze demo``: a first report, from data that every installation has."""

from pathlib import Path
from typing import Any

from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.model_selection import train_test_split

import naze
from naze.plots import style
from naze.runtime.files import atomic, make_folder
from naze.runtime.language import language


def run(folder: Path, lang: Any) -> None:
    data = load_breast_cancer(as_frame=True)
    train, test, known, y = train_test_split(data.data, data.target_names[data.target], test_size=0.4, random_state=0)
    model = GradientBoostingClassifier(random_state=0).fit(train, known)
    with language(lang), style.detached():
        print(why := naze.shap(model, test, background=train))
        make_folder(folder)
        for name, result in (("waterfall", why[0]), ("beeswarm", why)):
            with atomic(path := folder / f"{name}.png") as draft:
                result.plot().figure.savefig(draft, dpi=120)
            print(f"Wrote {path}")
    print(
        f"Wrote {naze.report(model, test, y, background=train, path=folder / 'report.html', lang=lang)}: "
        "open it in a browser"
    )
