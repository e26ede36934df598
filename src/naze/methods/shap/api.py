"""SHAP values: the functions that users call."""

from typing import Any, Literal

from naze.data.groups import Groups
from naze.masking.base import MaskOptions
from naze.methods.losses import LossFunction, LossName
from naze.methods.shap.deep import deep_shap
from naze.methods.shap.engine import Absent, Algorithm, Dependence, ShapOptions
from naze.methods.shap.loss import loss_shap
from naze.methods.shap.masked import masked_shap
from naze.methods.shap.offsets import explain_rows
from naze.methods.shap.tables import TableShap
from naze.models.units import Scale
from naze.problem import Problem
from naze.results.attribution import Attribution
from naze.runtime.options import RunOptions
from naze.runtime.validation import check_choice, choices_of, refuse


def shap(
    model: Any,
    data: Any,
    *,
    background: Any = None,
    offset: Any = None,
    method: Algorithm | Literal["deep"] = "auto",
    scale: Scale | Literal["loss"] = "raw",
    y: Any = None,
    loss: LossName | LossFunction | None = None,
    absent: Absent | None = None,
    dependence: Dependence | None = None,
    target: Any = None,
    groups: Groups | Literal["sentences", "regions", "steps", "features"] | None = None,
    owen: bool = False,
    segments: Any = None,
    n_segments: int | None = None,
    fill: Any = None,
    bag: bool = False,
    preprocess: Any = None,
    tokenizer: Any = None,
    n_samples: int | None = None,
    batch_size: int | None = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Attribution:
    """Share each prediction among the features, as Shapley values.

    Args:
        model: A fitted model, a Pipeline, a network, or a function. A function gets rows in your container, photos as
            an (n, height, width, 3) array, and texts as a list.
        data: Rows of a table (an array, a pandas, polars or Arrow frame, a sparse matrix, or one row as a Series or
            dict), photos, image tensors, or strings.
        background: Reference rows, all of which count. A tree model may go without.
        offset: For a booster or GLM trained with one (``base_margin``, ``init_score``, ``baseline``): each row's
            offset on the raw scale, (n,) or (n, k); one number for all; or the name of the column that holds it.
        method: The algorithm: ``"tree"``, ``"linear"``, ``"exact"``, ``"kernel"``, or ``"deep"`` for a network.
            ``"auto"`` takes the fastest of the first four that computes what the other options ask. For a deep forest
            with a large background it estimates, with standard errors, where ``"tree"`` stays exact.
        scale: ``"raw"``, the score before the model's last link; ``"probability"``; ``"prediction"``, a regressor's
            output after its link; or ``"loss"``, that of each row of a table against ``y``, which needs a background.
        y: For ``scale="loss"``, the true label or value of each row. A Series is matched by its index.
        loss: ``"log_loss"``, the default for a classifier; ``"squared_error"``, the default otherwise;
            ``"absolute_error"``; or a function of ``y`` and the model's probabilities or predictions.
        absent: ``"marginal"`` (the default with a background): absent features take the background's values.
            ``"tree_path"`` (the default without): both branches are followed, weighted by training cover.
            ``"conditional"``: they are drawn given the present ones.
        dependence: For conditional values, ``"gaussian"``, ``"copula"`` or ``"neighbours"``. By default, the first of
            these that suits the background.
        target: A class label, or an output's index or name; one for each input; or a function of the outputs. By
            default a table gets the positive class of two and otherwise every output, and an image or a text its
            predicted class.
        groups: Names for sets of columns that each act as one feature; or ``"sentences"`` of a text, or ``"regions"``
            of an image; or ``"steps"`` or ``"features"`` of (rows, steps, features) with a background.
        owen: Split each group's credit among its members, as Owen values.
        segments: How an image is cut: ``"slic"`` (the default), ``"quickshift"``, ``"felzenszwalb"``, ``"grid"``, a
            label for each pixel, or a function that gives such labels.
        n_segments: About how many, for SLIC and the grid; 50 by default.
        fill: What an absent segment shows: a colour, its own ``"mean"``, the whole image's ``"average"``, ``"blur"``
            or a number. The default is grey for a colour photo, the average for one of one channel, and zeros for a
            tensor. For text, a string that replaces an absent word; by default it is removed.
        bag: Treat all copies of a word as one feature.
        preprocess: For a network's photos: a function from a PIL image to its input, or torchvision's weights. A timm
            or Hugging Face model brings its own.
        tokenizer: A network's Hugging Face tokenizer; or your own way to find the words: a function from a text to them
            or to their (start, end) pairs.
        n_samples: The model rows to spend on each row; for Tree SHAP, the background rows to use. By default, sampling
            stops once every standard error is under 1% of the row's largest value, or at 200,000 rows (2 to 30
            million where naze reads the trees or weights behind the output, 2,000 for a text, 1,000 for an image). It
            warns if that limit leaves an error over 5%. Conditional values spend further rows on their error.
        batch_size: The most inputs in one call of the model. By default, as many as fit a fixed amount of memory.
        random_state: The seed of any sampling. None draws a new one.
        n_jobs: Threads; by default all cores.
        progress: Whether to show a bar. By default it appears on a terminal or in a notebook, after two seconds.

    Returns:
        For a table, values of shape (n, p), or (n, p, k) for several outputs, that sum to the prediction less the base
        value. For photos (n, height, width), and for texts (n, words). Texts of unequal length give an object array of
        (n,), with one array for each.

    Examples:
        >>> why = naze.shap(model, X, background=X)
        >>> why.shape, why.scale
        ((200, 3), 'log-odds')
        >>> np.allclose(why.base_values + why.values.sum(1), model.decision_function(X))
        True
    """
    run = RunOptions(batch_size=batch_size, n_jobs=n_jobs, progress=progress, random_state=random_state)
    masking = MaskOptions(segments=segments, n_segments=n_segments, fill=fill, bag=bag)
    given = {"target": target, "scale": scale, "preprocess": preprocess, "tokenizer": tokenizer, "run": run}
    if scale != "loss":
        check_choice("scale", scale, (*choices_of(Scale), "loss", None))
        refuse(f"scale={scale!r}, but only to scale='loss'", y=y, loss=loss)
    if method == "deep":
        refuse("Deep SHAP", **{"scale='loss'": scale == "loss"})
        refuse("Deep SHAP", absent=absent if absent != "marginal" else None, dependence=dependence, n_samples=n_samples)
        refuse("Deep SHAP", groups=groups, owen=owen, segments=segments, n_segments=n_segments, fill=fill, bag=bag)
        refuse("Deep SHAP", offset=offset)
        return deep_shap(Problem.of_network(model, data, **given), background)
    options = ShapOptions(
        method=method, absent=absent, dependence=dependence, groups=groups, owen=owen, n_samples=n_samples
    )
    if scale == "loss":
        refuse("the loss", target=target, offset=offset, segments=segments, n_segments=n_segments, fill=fill, bag=bag)
        given |= {"background": background, "groups": None if owen else groups}
        return loss_shap(lambda scale: Problem(model, data, **given | {"scale": scale}), y, loss, options)
    given |= {"offset": offset, "takes_offset": True}
    problem = Problem(model, data, background=background, groups=None if owen else groups, **given)
    if not problem.is_table:
        return masked_shap(problem, options, masking)
    problem.inputs.refuse_masking(masking)
    return explain_rows(TableShap(problem, options), problem, options)


def shap_interactions(
    model: Any,
    data: Any,
    *,
    background: Any = None,
    offset: Any = None,
    method: Algorithm = "auto",
    scale: Scale = "raw",
    absent: Absent | None = None,
    dependence: Dependence | None = None,
    target: Any = None,
    groups: Groups | None = None,
    n_samples: int | None = None,
    batch_size: int | None = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Attribution:
    """SHAP values of a table, each split into a main effect and its pairs.

    Args:
        model: A fitted model or Pipeline, or a function from rows to numbers.
        data: A table: an array, a pandas, polars or Arrow frame, or a sparse matrix. Columns are matched by name.
        background: Reference rows, all of which count. A tree model may go without.
        offset: For a booster or GLM trained with one (``base_margin``, ``init_score``, ``baseline``): each row's
            offset on the raw scale, (n,) or (n, k); one number for all; or the name of the column that holds it.
        method: The algorithm: ``"tree"``, ``"linear"``, ``"exact"`` or ``"kernel"``. ``"auto"`` takes the fastest that
            computes what the other options ask.
        scale: ``"raw"``, the score before the model's last link; ``"probability"``; or ``"prediction"``, a regressor's
            output after its link.
        absent: ``"marginal"`` (the default with a background): absent features take the background's values.
            ``"tree_path"`` (the default without): both branches are followed, weighted by training cover.
            ``"conditional"``: they are drawn given the present ones.
        dependence: For conditional values, ``"gaussian"``, ``"copula"`` or ``"neighbours"``. By default, the first of
            these that suits the background.
        target: A class label, or an output's index or name; one for each row; or a function of the outputs. By default
            the positive class of two, and otherwise every output.
        groups: Names for sets of columns that each act as one feature.
        n_samples: The model rows to spend on each row; for Tree SHAP, the background rows to use. By default, sampling
            stops once every standard error is under 1% of the row's largest value, or at a limit.
        batch_size: The most inputs in one call of the model. By default, as many as fit a fixed amount of memory.
        random_state: The seed of any sampling. None draws a new one.
        n_jobs: Threads; by default all cores.
        progress: Whether to show a bar. By default it appears on a terminal or in a notebook, after two seconds.

    Returns:
        Values of shape (n, p, p[, k]). Entry (i, j) is half of the pair's Shapley interaction index, and the diagonal
        holds the rest, so that each row of the matrix sums to that feature's SHAP value.

    Examples:
        >>> pairs = naze.shap_interactions(model, X[:5], background=X)
        >>> pairs.shape
        (5, 3, 3)
    """
    run = RunOptions(batch_size=batch_size, n_jobs=n_jobs, progress=progress, random_state=random_state)
    options = ShapOptions(method=method, absent=absent, dependence=dependence, pairs=True, n_samples=n_samples)
    problem = Problem.of_table(
        model,
        data,
        target=target,
        scale=scale,
        background=background,
        groups=groups,
        run=run,
        offset=offset,
        takes_offset=True,
    )
    return explain_rows(TableShap(problem, options), problem, options)
