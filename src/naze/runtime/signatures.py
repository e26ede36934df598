"""What a user's callable takes."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping
from typing import Any


def parameters_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """Its annotations are not evaluated, since they may name what is imported only for a type checker."""
    return inspect.signature(function, annotation_format=Format.STRING).parameters
