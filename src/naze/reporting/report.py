"""The report that users ask for."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from naze.models import witness
from naze.problem import Problem
from naze.reporting.page import Page
from naze.runtime.files import PathLike, as_path, check_output
from naze.runtime.language import LANGUAGES, Language, current, language
from naze.runtime.options import RunOptions
from naze.runtime.validation import check_choice, check_flags, refuse


def report(
    model: Any,
    data: Any,
    y: Any = None,
    *,
    path: PathLike = "report.html",
    background: Any = None,
    target: Any = None,
    protected: Any = None,
    cuts: Mapping[str, Any] | None = None,
    threshold: float | None = None,
    ids: Any = None,
    include_rows: bool = True,
    title: str | None = None,
    lang: Language | None = None,
    preprocess: Any = None,
    tokenizer: Any = None,
    random_state: int | None = 0,
    progress: bool | None = None,
) -> Path:
    """Write one HTML file that says what a model relies on, what looks wrong, and how far to trust that.

    The page makes no network request.

    Args:
        model: A fitted model, a Pipeline, a network, or a function.
        data: A table, photos, or texts.
        y: The true labels, which add the errors and the search for leaks.
        path: Where to write it.
        background: For a table, the reference rows; by default ``data`` itself, which then needs 50 rows.
        target: For a table, the class or output to explain. By default the positive class of two, and otherwise every
            output.
        protected: Columns that should not drive the prediction, in any form that `naze.checks.fairness` takes. They add
            that check, and a table of each group's rates.
        cuts: Where the groups of a protected number or date begin, as in ``{"age": [40, 65]}``.
        threshold: For the comparison of groups: the probability of ``target``, or the value of an output that is no
            probability, from which a row counts as selected. By default the model's own ``predict`` decides.
        ids: A name for each input; by default a frame's index, or a file's name.
        include_rows: False leaves out every single row, photo and text. Column names remain, and categories,
            values and words that five or more rows share.
        title: The page's heading.
        lang: ``"en"`` or ``"ja"``; by default the `language` in force.
        preprocess: For a network's photos: a function from a PIL image to its input, or torchvision's weights. A timm
            or Hugging Face model brings its own.
        tokenizer: For a network's texts: its Hugging Face tokenizer, if the model does not name one.
        random_state: The seed of any sampling. None draws a new one.
        progress: Whether to show a bar. By default it appears on a terminal or in a notebook, after two seconds.

    Returns:
        The path of the file.

    Examples:
        >>> naze.report(model, X, y, path="report.html").name
        'report.html'
    """
    check_choice("lang", lang, (None, *LANGUAGES))
    check_flags(include_rows=include_rows)
    if protected is None:
        refuse("a report without protected columns", cuts=cuts, threshold=threshold)
    check_output(as_path(path, "path"), (), (".html", ".htm"))
    run = RunOptions(progress=progress, random_state=random_state)
    helpers = {"preprocess": preprocess, "tokenizer": tokenizer}
    problem = Problem(model, data, target=target, scale=None, background=background, run=run, **helpers)
    with language(lang or current.get()), witness.remembering(), Page(title, include_rows, run.seed, progress) as page:
        if problem.is_table:
            from naze.reporting.tables import TableReport

            TableReport(page, problem.as_a_whole(), y, background, ids).write(protected, cuts, threshold)
        else:
            from naze.reporting.items import write_items

            subject = "a report on images or text, which explains the predicted classes"
            refuse(subject, background=background, protected=protected, target=target)
            write_items(page, problem, y, ids, helpers)
        return page.save(Path(path))
