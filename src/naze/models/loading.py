"""Models from files. A file is known by its first bytes, since its name may be anything."""

import json
import re
from importlib import import_module
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

from naze.runtime.errors import FileError, MissingDependencyError, require
from naze.runtime.files import PathLike, as_path, check_archive, reading
from naze.runtime.validation import check_flags, listing

_SUFFIXES = (
    ".json",
    ".ubj",
    ".txt",
    ".cbm",
    ".skops",
    ".pkl",
    ".pickle",
    ".joblib",
    ".pt",
    ".pth",
    ".bin",
    ".onnx",
    ".keras",
    ".h5",
)
# What fitted models hold beyond the types that skops trusts by itself. None of these runs what it is given.
_TRUSTED = {
    "collections.OrderedDict",
    "functools.partial",
    "numpy.dtype",
    "numpy.mean",
    "numpy.median",
    "scipy._lib.array_api_compat.numpy._aliases.asarray",
    "scipy.interpolate._bsplines.BSpline",
    "scipy.interpolate._bsplines._BSpline",
    "scipy.sparse._csr.csr_matrix",
    "sklearn.cluster._bisect_k_means._BisectingTree",
    "sklearn.cluster._kmeans._kmeans_single_elkan",
    "sklearn.cluster._kmeans._kmeans_single_lloyd",
    "sklearn.gaussian_process._gpc._BinaryGaussianProcessClassifierLaplace",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.compose._column_transformer._RemainderColsList",  # of scikit-learn 1.6
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.tree._tree.Tree",
    "sklearn.utils._bunch.Bunch",
    "sklearn.utils.validation.check_array",
    "xgboost.core.Booster",
    "lightgbm.basic.Booster",
}
_TRUSTED_PREFIXES = (
    *(
        "sklearn.metrics._" + module
        for module in ("classification.", "dist_metrics.", "ranking.", "regression.", "scorer._")
    ),
    "sklearn._loss.",
    "sklearn.feature_selection._mutual_info.mutual_info_",
    "sklearn.gaussian_process.kernels.",
    "sklearn.feature_selection._univariate_selection.",
    "sklearn.model_selection._split.",
    "sklearn.neural_network._stochastic_optimizers.",
    "xgboost.sklearn.XGB",
    "lightgbm.sklearn.LGBM",
    "catboost.core.CatBoost",
)


def load_model(source: PathLike, *, trust_pickle: bool = False) -> Any:
    """Open a model: a file of XGBoost, LightGBM, CatBoost, skops, ONNX or Keras, an MLflow folder, or a network.

    Any other folder, or a hub name such as ``"timm/resnet18.a1_in1k"``, gives a `Network` with its preprocessing and
    labels, or a language model in float32 with its tokenizer. No code from it is run. Pickle and joblib files, whole
    PyTorch modules, skops files that hold types unknown to naze, Keras's lambdas and HDF5 files, and MLflow's Python
    models can run any code as they open, so they need ``trust_pickle=True``.

    Args:
        source: The path of a file or a folder, or a name on the Hugging Face hub.
        trust_pickle: Also open a file that can run code.

    Returns:
        The library's own model, or a `Network`.

    Examples:
        >>> import skops.io
        >>> skops.io.dump(model, "model.skops")
        >>> type(naze.load_model("model.skops")).__name__
        'Pipeline'
    """
    path = as_path(source, "source")
    check_flags(trust_pickle=trust_pickle)
    if isinstance(source, str) and re.match(r"\w{2,}:/", source) and not path.exists():
        raise FileError(f"{source} is an address, and naze opens only local models. Download it, and give its path.")
    if (path / "MLmodel").is_file():
        from naze.models.mlflow.folder import from_folder

        with reading(path, "MLflow model"):
            return from_folder(path, trust_pickle, _from_file)
    on_hub = (
        isinstance(source, str)
        and re.fullmatch(r"[\w-][\w.-]*/[\w.-]+", source)
        and path.suffix.lower() not in _SUFFIXES
    )
    if path.is_dir() or (on_hub and not path.exists() and not path.parent.is_dir()):
        from naze.models.hub import from_hub_or_folder

        return from_hub_or_folder(str(source))
    if not path.exists() and re.fullmatch(r"[\w-]+", str(source)):
        raise FileError(
            f"{source} does not exist. Check the path; or, for a model on the hub, put its owner first, as in "
            "distilbert/distilgpt2."
        )
    return _from_file(source, trust_pickle)


def _from_file(source: PathLike, trust_pickle: bool) -> Any:
    with reading(source, "model file") as path:
        with path.open("rb") as file:
            head = file.read(64).removeprefix(b"\xef\xbb\xbf")
        if head.startswith(b"PK"):
            held = check_archive(path)
            opener = _skops if "schema.json" in held else _keras if "config.json" in held else _torch
            return opener(path, trust_pickle)
        if head.startswith(b"\x89HDF"):
            return _keras(path, trust_pickle)
        if head.startswith(b"\x08") or head[4:8] == b"ORTM":  # a protocol buffer that opens with its version
            from naze.models.onnx.adapter import open_session

            return open_session(str(path))
        if head.startswith(b"CBM1"):
            return require("catboost", "A CatBoost model").CatBoost().load_model(str(path))
        if head.startswith((b"tree\n", b"tree\r")):
            return _lightgbm(path)
        if head.lstrip().startswith(b"{"):
            return _json_model(path)
        if path.suffix.lower() in (".csv", ".tsv", ".parquet", ".xlsx", ".jsonl"):
            raise FileError(f"{source} is a table, not a model. Give the model first, then the data.")
        if not trust_pickle:
            raise FileError(
                f"{source} is no XGBoost, LightGBM, CatBoost, skops, ONNX or Keras file. If it is a pickle or joblib "
                "file, opening it runs its code: if you trust its source, add --trust-pickle (trust_pickle=True in "
                "Python)."
            )
        import joblib

        try:
            return joblib.load(path)
        except ModuleNotFoundError as error:
            raise FileError(
                f"{source} needs the module {error.name!r}. Install it, or run naze in the folder that holds it."
            ) from error


def _skops(path: Path, trusting: bool) -> Any:
    from skops import io

    from naze.models.sklearn.soundness import check_trees

    types = io.get_untrusted_types(file=path)
    unknown = [name for name in types if name not in _TRUSTED and not name.startswith(_TRUSTED_PREFIXES)]
    if unknown and not trusting:
        raise FileError(
            f"{path} names code that would run when the model is used: {listing(unknown)}. "
            "If you trust its source, add --trust-pickle (trust_pickle=True in Python)."
        )
    try:
        model = io.load(path, trusted=types)
    except (AttributeError, ImportError) as error:
        raise FileError(
            f"{path} needs a class that is not installed here ({error}). It was probably saved with another release "
            "of scikit-learn. Install that release, or fit and save the model again with this one."
        ) from error
    check_trees(model)
    return model


def _torch(path: Path, trusting: bool) -> Any:
    if not trusting:
        raise FileError(
            f"{path} looks like a PyTorch file, and opening a whole module runs its code: if you trust its source, "
            "add --trust-pickle (trust_pickle=True in Python)."
        )
    found = require("torch", "A network", "'naze[torch]'").load(path, map_location="cpu", weights_only=False)
    if not callable(found):
        raise FileError(f"{path} holds weights but no network. Build the module in Python, and load them into it.")
    return found


def _keras(path: Path, trusting: bool) -> Any:
    if path.suffix not in (".keras", ".h5", ".hdf5"):
        raise FileError(f"Keras opens only a file whose name ends in .keras or .h5. Rename {path}.")
    if not trusting and (path.suffix != ".keras" or not is_zipfile(path) or _names_foreign_code(path)):
        raise FileError(
            f"{path} is a Keras file that may run code as it opens: if you trust its source, add --trust-pickle "
            "(trust_pickle=True in Python)."
        )
    try:
        keras = import_module("keras")
    except ImportError as error:
        raise MissingDependencyError(
            f"A Keras model needs keras and one of its backends ({error}). Run: pip install keras jax, and set "
            "KERAS_BACKEND=jax."
        ) from error
    return keras.saving.load_model(path, safe_mode=not trusting)


def _names_foreign_code(path: Path) -> bool:
    """Whether a Keras file holds a lambda, or names a module that is not Keras's."""
    parts: list[dict[str, Any]] = []
    with ZipFile(path) as archive:
        json.loads(archive.read("config.json"), object_hook=parts.append)
    has_lambda = any(part.get("class_name") in ("__lambda__", "Lambda", "TorchModuleWrapper") for part in parts)
    modules = {str(part["module"]).partition(".")[0] for part in parts if part.get("module")}
    return has_lambda or not modules <= {"keras", "builtins"}


def _lightgbm(path: Path) -> Any:
    text = path.read_text("utf-8-sig")
    if "\nend of trees" not in text:  # LightGBM ends the whole process on a file cut short
        raise ValueError("it ends before its last tree")
    return require("lightgbm", "A LightGBM model").Booster(model_str=text)


def _json_model(path: Path) -> Any:
    content = path.read_bytes()
    if b'"features_info"' in content and b'"scale_and_bias"' in content:
        return require("catboost", "A CatBoost model").CatBoost().load_model(str(path), format="json")
    xgboost = require("xgboost", "An XGBoost model")
    booster = xgboost.Booster(model_file=bytearray(content))
    kind = json.loads(booster.attr("scikit_learn") or "{}").get("_estimator_type")
    if kind is None:
        return booster
    # A wrapper saved it, and a wrapper stops at the best round where a bare booster does not.
    wrapper = xgboost.XGBClassifier if kind == "classifier" else xgboost.XGBRegressor
    model = wrapper(enable_categorical=True) if kind != "ranker" else xgboost.XGBRanker(enable_categorical=True)
    model.load_model(bytearray(content))
    return model
