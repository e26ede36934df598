"""A model folder of MLflow's. Only the folder is read, and no tracking server is asked."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from naze.models.mlflow.adapter import NATIVE_FILES, with_columns
from naze.runtime.errors import FileError, require


def from_folder(folder: Path, trusting: bool, open_file: Callable[[Path, bool], Any]) -> Any:
    """The library's own model where the folder holds one, which opens as that file would; or else a ``PyFuncModel``."""
    about = require("yaml", "An MLflow model", "pyyaml").safe_load((folder / "MLmodel").read_text("utf-8"))
    flavours = about["flavors"]
    pyfunc = flavours.get("python_function", {})
    loader = pyfunc.get("loader_module") or f"mlflow.{next(iter(flavours))}"
    flavour = flavours.get(loader.removeprefix("mlflow."), {})
    if loader not in NATIVE_FILES or flavour.get("save_exported_model"):
        if not trusting:
            raise FileError(
                f"{folder} is an MLflow model that runs its own code as it opens: if you trust its source, add "
                "--trust-pickle (trust_pickle=True in Python)."
            )
        return require("mlflow.pyfunc", "This MLflow model", "mlflow-skinny").load_model(str(folder.resolve()))
    if trusting and flavour.get("code"):  # as in MLflow, it stays importable while the model is in use
        sys.path.append(str(_inside(folder, flavour["code"])))
    file = _inside(folder, flavour[NATIVE_FILES[loader]])
    native = open_file(file / "model.keras" if loader == "mlflow.keras" else file, trusting)
    return with_columns(native, _column_names(about))


def _inside(folder: Path, name: str) -> Path:
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise FileError(f"The MLmodel file of {folder} points outside that folder, to {name}. Save the model again.")
    return folder / name


def _column_names(about: dict[str, Any]) -> list[str] | None:
    inputs = json.loads((about.get("signature") or {}).get("inputs") or "[]")
    are_columns = all(each.get("name") is not None and each["type"] != "tensor" for each in inputs)
    return [str(each["name"]) for each in inputs] if are_columns else None
