"""Which library an object comes from, told without importing any."""

from typing import Any


def lineage(thing: Any, library: str) -> set[str]:
    """The names of the classes from ``library`` that ``thing`` is an instance of. Imports nothing."""
    return {kind.__name__ for kind in type(thing).__mro__ if kind.__module__.partition(".")[0] == library}


def stock_name(thing: Any) -> str:
    """The class name, if the class is scikit-learn's own: a subclass may compute anything."""
    kind = type(thing)
    return kind.__name__ if kind.__module__.partition(".")[0] in ("sklearn", "imblearn") else ""


def is_tensor(value: Any) -> bool:
    return "Tensor" in lineage(value, "torch")


def without_tensor(value: Any) -> Any:
    """A PyTorch tensor, on any device, as a NumPy array; anything else unchanged."""
    if not is_tensor(value):
        return value
    tensor = value.detach().cpu()
    return (tensor.float() if "bfloat" in str(tensor.dtype) else tensor).numpy()


def is_jax_array(value: Any) -> bool:
    return type(value).__module__.partition(".")[0] in ("jax", "jaxlib")
