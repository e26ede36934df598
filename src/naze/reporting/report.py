"""The report that users ask for."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from naze.methods.scenes import kind_of
from naze.reporting.page import Page
from naze.runtime.files import PathLike, check_output
from naze.runtime.language import current, language
from naze.runtime.validation import check_count, refuse


def report(
    model: Any,
    data: Any,
    y: Any = None,
    *,
    path: PathLike = "report.html",
    background: Any = None,
    target: Any = None,
    protected: str | Sequence[str] | None = None,
    ids: Any = None,
    include_rows: bool = True,
    title: str | None = None,
    lang: str | None = None,
    preprocess: Any = None,
    tokenizer: Any = None,
    random_state: int = 0,
    progress: bool | None = None,
) -> Path:
    """Write one HTML file that says what a model relies on, what looks wrong, and how far to trust that.

    The page makes no network request.

    Args:
        data: A table, photos, or texts.
        y: The true labels, which add the errors and the search for leaks.
        background: For a table, the reference rows; by default ``data`` itself, which then needs 50 rows.
        protected: Columns that should not drive the prediction.
        ids: A name for each input; by default a frame's index, or a file's name.
        include_rows: False leaves out every single row, photo and text. Column names, category labels and the most
            telling words remain.
        lang: ``"en"`` or ``"ja"``; by default the `language` in force.
    """
    check_count("random_state", random_state, least=0)
    check_output(Path(path), (), (".html", ".htm"))
    kind, items = kind_of(model, data, background, preprocess, tokenizer)
    with language(lang or current.get()), Page(title, include_rows, random_state, progress) as page:
        if kind == "table":
            from naze.reporting.tables import TableReport

            refuse("a table", preprocess=preprocess, tokenizer=tokenizer)
            TableReport(page, model, data, y, background, target, ids).write(protected)
        else:
            from naze.reporting.items import write_items

            refuse(
                "a report on images or text, which explains the predicted classes",
                background=background,
                protected=protected,
                target=target,
            )
            write_items(page, model, items, kind, y, ids, {"preprocess": preprocess, "tokenizer": tokenizer})
        return page.save(Path(path))
