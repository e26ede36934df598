"""What a result calls the user's own function of the outputs."""

import ast
import linecache
from contextlib import suppress
from functools import lru_cache, partial
from types import CodeType
from typing import Any

from naze.runtime.errors import name_of

UNNAMED = "target function"
LONGEST = 60


def target_name(function: Any) -> str:
    """Its name; or for a lambda, its formula as it was written, if that is short and can be found."""
    if isinstance(function, partial):
        return target_name(function.func)
    name = name_of(function)
    if name != "<lambda>":
        return name
    formula = _formula(function.__code__)
    return formula if formula and len(formula) <= LONGEST else UNNAMED


@lru_cache(64)
def _formula(code: CodeType) -> str | None:
    """The body that spans what the code's instructions span. A line may hold several lambdas."""
    places = [each for each in code.co_positions() if None not in each and each[2:] != (0, 0)]
    if not places:
        return None
    start = min((line, column) for line, _, column, _ in places)
    end = max((line, column) for _, line, _, column in places)
    with suppress(SyntaxError):  # a notebook's cell may hold magics
        for node in ast.walk(ast.parse("".join(linecache.getlines(code.co_filename)))):
            if isinstance(node, ast.Lambda):
                spans = [
                    ((each.lineno, each.col_offset), (each.end_lineno, each.end_col_offset))
                    for each in (node, node.body)
                ]
                if (start, end) in spans:
                    return ast.unparse(node.body)
    return None
