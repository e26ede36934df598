"""``naze demo``: a first explanation, from data that every installation has."""

from pathlib import Path

from matplotlib.figure import Figure
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import GradientBoostingClassifier

import naze
from naze.core.files import atomic, make_folder


def run(folder: Path) -> None:
    data = load_breast_cancer(as_frame=True)
    model = GradientBoostingClassifier(random_state=0).fit(data.data, data.target_names[data.target])
    why = naze.shap(model, data.data, background=data.data)
    print(why)
    make_folder(folder)
    plots = naze.plots
    for plot in (plots.waterfall, plots.beeswarm, plots.bar, plots.scatter, plots.heatmap):
        figure = Figure((9, 6), layout="constrained")
        plot(why[0] if plot is plots.waterfall else why, ax=figure.subplots())
        with atomic(path := folder / f"{plot.__name__}.png") as draft:
            figure.savefig(draft, dpi=120)
        print(f"Wrote {path}")
