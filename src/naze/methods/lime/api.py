"""The function that users call."""

from typing import Any, Literal

from naze.data.groups import Groups
from naze.masking.base import MaskOptions
from naze.methods.lime.fitter import MAX_FEATURES, Fitter
from naze.methods.lime.masked import masked_lime
from naze.methods.lime.tables import table_lime
from naze.models.units import Scale
from naze.problem import Problem
from naze.results.attribution import Attribution
from naze.results.surrogate import Surrogate
from naze.runtime.options import RunOptions
from naze.runtime.validation import check_count, refuse


def lime(
    model: Any,
    data: Any,
    *,
    background: Any = None,
    target: Any = None,
    scale: Scale | None = None,
    n_samples: int | None = None,
    n_features: int | None = None,
    selection: Literal["lasso", "forward", "weight"] = "lasso",
    surrogate: Literal["linear", "tree"] = "linear",
    max_depth: int | None = None,
    kernel_width: float | None = None,
    distance: Literal["euclidean", "cosine"] | None = None,
    bins: int | None = 4,
    groups: Groups | Literal["steps", "features"] | None = None,
    segments: Any = None,
    n_segments: int | None = None,
    fill: Any = None,
    min_kept: int | None = None,
    bag: bool = False,
    preprocess: Any = None,
    tokenizer: Any = None,
    batch_size: int | None = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Attribution | list[Surrogate]:
    """Fit a sparse linear model, or a small tree, to the model's outputs for neighbours of each input.

    Args:
        model: A fitted model, a Pipeline, a network, or a function. A function gets rows in your container, photos as
            an (n, height, width, 3) array, and texts as a list.
        data: Rows of a table (an array, a pandas, polars or Arrow frame, a sparse matrix, or one row as a Series or
            dict), photos, image tensors, or strings.
        background: For a table, the rows that neighbours are drawn from, such as the training data.
        target: A class label, or an output's index or name; one for each input; or a function of the outputs. By
            default a table gets the positive class of two and otherwise every output, and an image or a text its
            predicted class.
        scale: ``"raw"``, ``"probability"`` or ``"prediction"``. By default the probability of a classifier, the
            prediction of a regressor, and otherwise the raw score.
        n_samples: Neighbours: 20,000 for a table, 1,250 for an image, 5,000 for a text.
        n_features: The most non-zero weights: by default 10, and for an image all.
        selection: How those are chosen: ``"lasso"``, ``"forward"`` or ``"weight"``.
        surrogate: ``"linear"`` or ``"tree"``.
        max_depth: Of the tree; 3 by default.
        kernel_width: Sigma in the weights exp(-D² / sigma²). By default 0.8 ∜features for the Euclidean distance, and
            0.35 for the cosine.
        distance: ``"euclidean"`` (the default for tables) or ``"cosine"``.
        bins: Quantile bins of each numeric column; a value that would fill a bin gets its own. None samples around
            the row, and gives slopes.
        groups: Names for sets of columns that are drawn together and get one weight; or ``"steps"`` or ``"features"``
            of (rows, steps, features) with a background.
        segments: How an image is cut: ``"slic"`` (the default), ``"quickshift"``, ``"felzenszwalb"``, ``"grid"``, a
            label for each pixel, or a function that gives such labels.
        n_segments: About how many, for SLIC and the grid; 50 by default.
        fill: What an absent segment shows: a colour, its own ``"mean"``, the whole image's ``"average"``, ``"blur"``
            or a number. The default is grey for a colour photo, the average for one of one channel, and zeros for a
            tensor. For text, a string that replaces an absent word; by default it is removed.
        min_kept: The fewest segments or words that a neighbour keeps; by default half.
        bag: Treat all copies of a word as one feature.
        preprocess: For a network's photos: a function from a PIL image to its input, or torchvision's weights. A timm
            or Hugging Face model brings its own.
        tokenizer: A network's Hugging Face tokenizer; or your own way to find the words: a function from a text to them
            or to their (start, end) pairs.
        batch_size: The most inputs in one call of the model. By default, as many as fit a fixed amount of memory.
        random_state: The seed of any sampling. None draws a new one.
        n_jobs: Threads; by default all cores.
        progress: Whether to show a bar. By default it appears on a terminal or in a notebook, after two seconds.

    Returns:
        An `Attribution`, shaped as that of `shap`, whose ``base_values`` are the intercepts. ``diagnostics`` holds each
        input's held-out ``r2``, ``effective_samples``, ``local_prediction``, ``poor_fit`` and ``noisy``; for a
        table, its ``conditions`` and ``additivity``, which must also be low for a poor fit; without bins, its
        ``slopes`` in the columns' own units. With ``surrogate="tree"``, a list of one `Surrogate` per input.

    Examples:
        >>> naze.lime(model, X[:2], background=X, n_samples=1000).shape
        (2, 3)
        >>> naze.lime(reader, "the film was good")[0].feature_names
        ('the', 'film', 'was', 'good')
    """
    check_count("n_samples", n_samples, least=20)
    check_count("bins", bins, least=2)
    check_count("min_kept", min_kept, least=0)
    run = RunOptions(batch_size=batch_size, n_jobs=n_jobs, progress=progress, random_state=random_state)
    masking = MaskOptions(segments=segments, n_segments=n_segments, fill=fill, bag=bag)
    problem = Problem(
        model,
        data,
        target=target,
        scale=scale,
        background=background,
        groups=groups,
        preprocess=preprocess,
        tokenizer=tokenizer,
        run=run,
    )
    is_image = problem.inputs.has_pixels
    fitter = Fitter(
        surrogate=surrogate,
        n_features=n_features,
        default_features=MAX_FEATURES if is_image else 10,
        selection=selection,
        max_depth=max_depth,
        kernel_width=kernel_width,
        distance=distance or ("euclidean" if problem.is_table else "cosine"),
    )
    if problem.is_table:
        refuse("a table", min_kept=min_kept)
        problem.inputs.refuse_masking(masking)
        return table_lime(problem, fitter, bins, n_samples or 20_000)
    refuse("images or text", groups=groups, bins=bins != 4)
    return masked_lime(problem, fitter, masking, min_kept, n_samples or (1250 if is_image else 5000))
