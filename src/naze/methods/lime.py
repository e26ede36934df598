"""LIME: a simple model fitted to a model's outputs around one input."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from naze.data.groups import Groups
from naze.data.terms import Term
from naze.masking import lime_samples
from naze.methods.scenes import Scene, Stage, kind_of
from naze.methods.tables import Rows
from naze.results.surrogate import Surrogate, Tree
from naze.runtime.arrays import Array
from naze.runtime.batching import batches
from naze.runtime.errors import ArgumentError, DataError
from naze.runtime.progress import Progress
from naze.runtime.seeds import generator_for
from naze.runtime.validation import check_choice, check_count, refuse
from naze.solvers import sparse_fit

MAX_FEATURES = 5000
SHOWN_NEIGHBOURS = 6
WIDTH = 0.8
"""With the fourth root of the features, the share of effective samples hardly depends on how many they are."""


def lime(
    model: Any,
    data: Any,
    *,
    background: Any = None,
    target: Any = None,
    scale: str | None = None,
    n_samples: int | None = None,
    n_features: int | None = None,
    selection: str = "lasso",
    surrogate: str = "linear",
    max_depth: int | None = None,
    kernel_width: float | None = None,
    distance: str | None = None,
    bins: int | None = 4,
    groups: Groups | None = None,
    segments: Any = None,
    n_segments: int | None = None,
    fill: Any = None,
    min_kept: int | None = None,
    bag: bool = False,
    preprocess: Any = None,
    tokenizer: Any = None,
    batch_size: int | None = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Any:
    """Fit a sparse linear model, or a small tree, to the model's outputs for neighbours of each input.

    Args:
        model: Any model or function. A function gets photos as an (n, height, width, 3) array, and texts as a list.
        data: Rows of a table, photos, image tensors, or strings.
        background: For a table, the rows that neighbours are drawn from, such as the training data.
        target: As for `shap`. Images and texts explain their predicted class by default.
        scale: By default the probability of a classifier, and otherwise the prediction.
        n_samples: Neighbours: 20,000 for a table, 1,250 for an image, 5,000 for a text.
        n_features: The most non-zero weights: by default 10, and for an image all.
        selection: How those are chosen: ``"lasso"``, ``"forward"`` or ``"weight"``.
        surrogate: ``"linear"`` or ``"tree"``.
        max_depth: Of the tree; 3 by default.
        kernel_width: Sigma in the weights exp(-D² / sigma²). By default 0.8 ∜features for the Euclidean distance,
            and 0.35 for the cosine.
        distance: ``"euclidean"`` (the default for tables) or ``"cosine"``.
        bins: Quantile bins of each numeric column. None samples around the row, and gives slopes.
        groups: Names for sets of columns that are drawn together and get one weight.
        segments: ``"slic"``, ``"quickshift"``, ``"felzenszwalb"``, ``"grid"``, a label for each pixel, or a
            function that gives such labels.
        n_segments: About how many, for SLIC and the grid; 50 by default.
        fill: What an absent segment shows: a colour (grey by default; zeros for a tensor), ``"mean"``, ``"blur"``
            or a number. For text, a string that replaces an absent word; by default it is removed.
        min_kept: The fewest segments or words that a neighbour keeps; by default half.
        bag: Treat all copies of a word as one feature.
        tokenizer: A function from a text to its words or their (start, end) pairs, or a Hugging Face tokenizer.

    Returns:
        An `Attribution` whose ``base_values`` are the intercepts. ``diagnostics`` holds each input's held-out ``r2``,
        ``effective_samples``, ``local_prediction`` and ``poor_fit``; for a table, its ``conditions``; without bins,
        its ``slopes`` in the columns' own units. With ``surrogate="tree"``, a list of one `Surrogate` per input.
    """
    check_count("n_samples", n_samples, least=20)
    check_count("random_state", random_state, least=0)
    kind, items = kind_of(model, data, background, preprocess, tokenizer)
    tabular = kind == "table"
    default_features = 10 if kind in ("table", "text") else MAX_FEATURES
    fitter = _Fitter(
        surrogate,
        n_features,
        selection,
        max_depth,
        kernel_width,
        distance or ("euclidean" if tabular else "cosine"),
        default_features,
    )
    if tabular:
        refuse(
            "a table",
            segments=segments,
            n_segments=n_segments,
            fill=fill,
            min_kept=min_kept,
            bag=bag,
            preprocess=preprocess,
            tokenizer=tokenizer,
        )
        check_count("bins", bins, least=2)
        rows = Rows(model, data, scale, groups, batch_size, n_jobs, target).against(background, "LIME")
        return _of_table(rows, fitter, bins, n_samples or 20_000, random_state, progress)
    refuse("images or text", background=background, groups=groups, bins=bins != 4)
    check_count("min_kept", min_kept, least=0)
    stage = Stage(
        model,
        items,
        kind,
        target,
        scale,
        segments,
        n_segments,
        fill,
        bag,
        preprocess,
        tokenizer,
        batch_size,
        n_jobs,
        progress,
    )
    n = n_samples or (5000 if kind == "text" else 1250)
    found = stage.each("LIME", lambda scene: _of_scene(stage, scene, fitter, min_kept, n, random_state))
    return found if surrogate == "tree" else stage.result("lime", found)


@dataclass
class _Fitter:
    surrogate: str
    n_features: int | None
    selection: str
    max_depth: int | None
    kernel_width: float | None
    distance: str
    default_features: int

    def __post_init__(self) -> None:
        check_choice("surrogate", self.surrogate, ("linear", "tree"))
        check_choice("selection", self.selection, sparse_fit.SELECTIONS)
        check_choice("distance", self.distance, sparse_fit.DISTANCES)
        check_count("n_features", self.n_features)
        check_count("max_depth", self.max_depth)
        if self.surrogate == "tree":
            refuse("a tree", n_features=self.n_features, selection=self.selection != "lasso")
        else:
            refuse("a linear surrogate", max_depth=self.max_depth)
        if self.kernel_width is not None and not self.kernel_width > 0:
            raise ArgumentError(f"kernel_width must be above 0; got {self.kernel_width!r}.")

    def weights(self, samples: Array, point: Array) -> Array:
        width = self.kernel_width or (0.35 if self.distance == "cosine" else WIDTH * len(point) ** 0.25)
        return sparse_fit.kernel_weights(samples, point, self.distance, width).clip(min=1e-100)

    def line(
        self, samples: Array, point: Array, y: Array, weights: Array, whole: bool = False, more: Array | None = None
    ) -> dict[str, Any]:
        fit = sparse_fit.fit(samples, y, weights, self.n_features or self.default_features, self.selection, whole)
        if more is not None:
            fit = sparse_fit.steadied(fit, samples, y, weights, more, self.weights(more, point))
        figures = {"values": fit.weights, "std_error": fit.std_error, "base_values": fit.intercept, "r2": fit.r2}
        return figures | _quality(fit.r2, weights, fit.intercept + fit.weights @ point, whole)

    def tree(
        self, samples: Array, point: Array, y: Array, weights: Array, terms: list[Term], whole: bool, **about: Any
    ) -> Surrogate:
        from sklearn.tree import DecisionTreeRegressor

        cut = sparse_fit.fitted_count(len(y), whole)
        grown = DecisionTreeRegressor(max_depth=self.max_depth or 3, min_weight_fraction_leaf=0.01, random_state=0)
        tree, held = Tree.of(grown.fit(samples.T[:cut], y[:cut], weights[:cut])), slice(0 if whole else cut, None)
        r2 = sparse_fit.r_squared(y[held], tree.predict(samples.T[held]).reshape(y[held].shape), weights[held])
        notes = {"prediction": about["prediction"], **_quality(r2, weights, tree.predict(point[None])[0, 0], whole)}
        return Surrogate(tree, tuple(terms), r2, (str(about["target"]),), about["scale"], notes)


def _quality(r2: float, weights: Array, local: float, whole: bool) -> dict[str, Any]:
    size = float(len(weights)) if whole else sparse_fit.effective_size(weights)
    poor = r2 < sparse_fit.POOR_R2 or (size < sparse_fit.FEW_SAMPLES and not whole)
    return {"effective_samples": size, "local_prediction": float(local), "poor_fit": bool(poor)}


def _check_width(p: int, remedy: str) -> None:
    if p > MAX_FEATURES:
        raise DataError(f"LIME takes up to {MAX_FEATURES:,} features, and this input has {p:,}. {remedy}")


def _of_scene(stage: Stage, scene: Scene, fitter: _Fitter, min_kept: int | None, n: int, seed: int) -> Any:
    masker, p = scene.masker, scene.masker.n_players
    _check_width(p, "Explain it in parts, or use naze.shap with groups=.")
    if min_kept is not None and min_kept >= p:
        raise ArgumentError(f"min_kept={min_kept} leaves nothing to remove from {p} features. Lower it.")
    rng = generator_for(seed, scene.fields["data"] if stage.kind == "text" else masker.labels)
    least = (p // 2 if p > 3 else 0) if min_kept is None else min_kept
    masks, chances = lime_samples.kept_at_random(p, least, n, rng)
    y, samples, point, whole = scene.payoffs(masks), masks.T.astype(float), np.ones(p), chances is not None
    weights = fitter.weights(samples, point) * (1 if chances is None else chances)
    if fitter.surrogate == "tree":
        terms = [Term(text, "given", True) for text in masker.conditions()]
        return fitter.tree(samples, point, y, weights, terms, whole, **scene.fields, scale=stage.unit)
    more = None
    if stage.kind != "text" and not whole and n >= 10 * p and 0 <= y.min() <= y.max() <= 1:
        more, every = lime_samples.kept_at_random(p, least, min(20 * n, max(n, 4_000_000 // p)), rng)
        more = (more if every is None else more[rng.choice(len(more), 20 * n, p=every / every.sum())]).T.astype(float)
    found = fitter.line(samples, point, y, weights, whole, more)
    found |= masker.describe(found["values"], found["std_error"])
    if stage.kind != "text":
        shown = np.argsort(y)[np.linspace(0, len(y) - 1, SHOWN_NEIGHBOURS).astype(int)]
        found |= {"neighbours": masks[shown], "neighbour_outputs": y[shown]}
    return scene.fields | found | {"model_rows": scene.rows}


def _of_table(rows: Rows, fitter: _Fitter, n_bins: int | None, n: int, seed: int, shown: bool | None) -> Any:
    from threadpoolctl import threadpool_limits

    _check_width(len(rows.players), "Use groups=, or pass the texts and the whole Pipeline.")
    if fitter.distance == "cosine" and n_bins is None:
        raise ArgumentError("The cosine distance needs bins, as the row itself is the origin without them.")
    mixer, outputs, table = rows.mixer(), rows.outputs, rows.table
    source: lime_samples.Binned | lime_samples.Nearby
    if n_bins is None:
        source = lime_samples.Nearby(mixer, rows.players, rows.background, n, seed)
    else:
        source = lime_samples.Binned(mixer, rows.players, rows.background, n_bins, n, seed)
    found: list[Any] = []
    # Products this small run faster on one thread.
    with (
        Progress(len(table), "LIME", shown) as progress,
        threadpool_limits(1 if len(table) > 20 and n_bins else None, "blas"),
    ):
        shared: Any = None, None
        for part in batches(len(table), (1 << 18) // table.width):
            for row, near in enumerate(source.of(table.rows(part)), part.start):
                shared = shared if shared[0] is near.outputs else (near.outputs, outputs.of(near.outputs).T.copy())
                found.append(_of_row(rows, row, near, shared[1], fitter))
                progress.advance(1)
    if fitter.surrogate == "tree":
        return found
    fields = {name: np.array([[each[name] for each in fits] for fits, _ in found]) for name in found[0][0][0]}
    fields = {name: np.moveaxis(value, 1, -1) if value.shape[1] > 1 else value[:, 0] for name, value in fields.items()}
    notes = {"conditions": np.array([near[0] for _, near in found], object), "model_rows": np.full(len(table), n)}
    if n_bins is None:
        notes["slopes"] = (fields["values"].T / np.array([near[1] for _, near in found]).T).T
    values, errors, base = (fields.pop(name) for name in ("values", "std_error", "base_values"))
    return rows.attribution(
        "lime", values, base, errors, "drawn from the background" if n_bins else "drawn nearby", fields | notes
    )


def _of_row(rows: Rows, row: int, near: lime_samples.Neighbourhood, ys: Array, fitter: _Fitter) -> Any:
    outputs, weights = rows.outputs, fitter.weights(near.samples, near.point)
    wanted = range(len(outputs)) if outputs.pick is None else [outputs.pick[row]]
    if fitter.surrogate == "linear":
        return [fitter.line(near.samples, near.point, ys[k], weights) for k in wanted], (near.conditions, near.units)
    k = max(wanted, key=lambda k: rows.prediction[row, k])
    terms = [Term(text, "given", True) for text in near.conditions]
    for j in np.flatnonzero(~np.isnan(near.units)):
        own, unit = rows.numbers_of(row, rows.players.members[j][0]), near.units[j]
        terms[j] = Term(rows.players.names[j], own[1], scale=1 / unit, shift=-own[0] / unit)
    name = outputs.names[k] if outputs.pick is None else outputs.label[row]
    about = {"target": name, "prediction": rows.prediction[row, k], "scale": rows.model.unit}
    return fitter.tree(near.samples, near.point, ys[k], weights, terms, False, **about)
