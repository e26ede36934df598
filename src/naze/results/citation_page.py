"""Citations as HTML. Styles alone answer the pointer, so it works in a notebook that runs no scripts."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from naze.results.citations import Citations, excerpt
from naze.runtime.language import current, tr


def render(cited: Citations, is_page: bool) -> str:
    environment = Environment(
        loader=PackageLoader("naze.results", "web"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    tops = np.max(cited.values, 0, where=cited.cited, initial=1e-9)
    return environment.get_template("citations.html").render(
        cited=cited,
        answer=list(_pieces(cited.answer, ((j, *span) for j, span in enumerate(cited.spans)))),
        prompt=list(_pieces(cited.prompt, (place for place in cited.places if cited.cited[place[0]].any()))),
        citing=lambda source: np.flatnonzero(cited.cited[source]),
        strengths=(cited.values / tops).clip(0, 1),
        excerpt=excerpt,
        is_page=is_page,
        lang=current.get(),
        tr=tr,
    )


def _pieces(text: str, spans: Iterable[Any]) -> Iterator[tuple[int | None, str]]:
    """The spans with their numbers, and the text between them with None."""
    position = 0
    for number, start, end in spans:
        yield None, text[position:start]
        yield int(number), text[start:end]
        position = end
    yield None, text[position:]
