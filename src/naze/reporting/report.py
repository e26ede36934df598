"""The report that users ask for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from naze.data.glossary import Glossary, GlossaryLike
from naze.models import witness
from naze.models.target import NetworkTarget
from naze.problem import Problem
from naze.reporting.html import render
from naze.reporting.page import Page
from naze.reporting.record import record
from naze.runtime.files import PathLike, as_path, atomic, check_output
from naze.runtime.language import LANGUAGES, Language, current, language
from naze.runtime.options import RunOptions
from naze.runtime.validation import check_choice, check_flags, refuse


@dataclass(frozen=True)
class NamedLabels:
    """True labels that do not carry their column's name themselves."""

    y: Any
    name: str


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
    groups: Mapping[str, Sequence[str | int]] | None = None,
    scale: Literal["raw", "probability", "prediction"] | None = None,
    glossary: "GlossaryLike | None" = None,
    ids: Any = None,
    include_rows: bool = True,
    title: str | None = None,
    lang: Language | None = None,
    preprocess: Any = None,
    tokenizer: Any = None,
    random_state: int | None = 0,
    progress: bool | None = None,
) -> Path:
    """Write one HTML file that says what a model predicts, how well and why, and what looks wrong.

    It opens with one verdict in plain words, and lets its reader explore the rows. It makes no network request.

    Args:
        model: A fitted model, a Pipeline, a network, or a function.
        data: A table, photos, or texts.
        y: The true labels, which add the performance, the weak spots and the search for leaks. A Series' name is
            taken for what is predicted. Photos or texts with several labels each take a column of 0 and 1 for each.
        path: Where to write it.
        background: For a table, the reference rows; by default ``data`` itself, which then needs 50 rows. Other
            rows add a section on drift.
        target: For a table, the class or output to explain. By default the positive class of two, and otherwise every
            output. For a network's photos or texts, one of `naze.targets`, such as a `Region`.
        protected: Columns that should not drive the prediction, in any form that `naze.checks.fairness` takes. They add
            that check, and a table of each group's rates.
        cuts: Where the groups of a protected number or date begin, as in ``{"age": [40, 65]}``.
        threshold: For a table: the probability of ``target``, or the value of an output that is no probability, from
            which a row counts as selected. By default the model's own ``predict`` decides.
        groups: For a table, names for sets of columns that each act as one feature.
        scale: For a table, the unit of the contributions, as `naze.shap` takes it; by default ``"raw"``.
        glossary: Your words for columns, units, categories and classes, in any form that `Glossary.of` takes. Entries
            for columns that the data lacks are passed over.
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
        refuse("a report without protected columns", cuts=cuts)
    check_choice("scale", scale, (None, "raw", "probability", "prediction"))
    words = Glossary.of(glossary)
    name = getattr(y, "name", None)
    label = name if isinstance(name, str) and name else None
    if isinstance(y, NamedLabels):
        y = y.y
    check_output(as_path(path, "path"), (), (".html", ".htm"))
    run = RunOptions(progress=progress, random_state=random_state)
    helpers = {"preprocess": preprocess, "tokenizer": tokenizer}
    problem = Problem(model, data, target=target, scale=None, background=background, run=run, **helpers)
    steps = 14 if problem.is_table else 5 if problem.inputs.has_words else 7
    with (
        language(lang or current.get()),
        witness.remembering(),
        Page(title, include_rows, run.seed, progress, steps) as page,
    ):
        if problem.is_table:
            from naze.reporting.study import Options, Study
            from naze.reporting.tables import write_table

            words = words if label is None else words.with_label(label)
            options = Options(label, background, threshold, groups, scale, words)
            write_table(Study(page, problem.as_a_whole(), y, ids, options), protected, cuts)
        else:
            from naze.reporting.items import write_items

            subject = "a report on images or text, which explains the predicted classes"
            is_aimed = isinstance(target, NetworkTarget)
            refuse(subject, background=background, protected=protected, target=None if is_aimed else target)
            refuse("a report on a target from naze.targets", y=y if is_aimed else None)
            refuse(subject, threshold=threshold, groups=groups, scale=scale)
            write_items(page, problem, y, ids, helpers | ({"target": target} if is_aimed else {}), words)
        page.content.record = record(problem, run.seed)
        with atomic(Path(path)) as draft:
            draft.write_text(render(page.content), "utf-8", errors="replace")
    return Path(path)
