"""``naze cite``."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import naze
from naze.cli.importing import imported, is_import
from naze.cli.options import Lang
from naze.cli.terminal import say
from naze.runtime.errors import ArgumentError, ModelError, ModelFailedError
from naze.runtime.files import atomic, check_output, reading

_SOURCES = (
    "A text file with a passage in each paragraph, or else on each line; a .json list or object of passages; or a "
    "folder whose .txt and .md files are one passage each. Repeatable. By default the prompt's own sentences."
)


def cite(
    model: Annotated[str, Argument(help="A hub name, a folder, or a model or function as module:attribute.")],
    prompt: Annotated[str | None, Argument(help="The question, or the text to continue.")] = None,
    prompt_file: Annotated[Path | None, Option(help="The prompt as a text file, or chat messages as .json.")] = None,
    sources: Annotated[list[Path] | None, Option(help=_SOURCES)] = None,
    words: Annotated[bool, Option("--words", help="Cite the prompt's own words.")] = False,
    answer: Annotated[str | None, Option(help="The answer to explain. By default the model writes it.")] = None,
    max_sources: Annotated[int, Option(min=1, help="The most to cite for one sentence.")] = 5,
    max_new_tokens: Annotated[int | None, Option(min=1, help="The longest answer that the model may write.")] = None,
    raw: Annotated[bool, Option("--raw", help="Do not put the prompt through the chat template.")] = False,
    max_calls: Annotated[int | None, Option(min=5, help="The most calls of a function.")] = None,
    jobs: Annotated[int | None, Option(min=1, help="Threads, or the calls of a function at a time.")] = None,
    cache: Annotated[Path | None, Option(help="A .json file that keeps a function's answers between runs.")] = None,
    out: Annotated[Path | None, Option(help="Where to write the result: .html, .csv, .parquet, .xlsx or .npz.")] = None,
    plot: Annotated[Path | None, Option(help="Where to draw it: .png, .svg or .pdf.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a summary.")] = False,
    lang: Lang = "en",
) -> int:
    """The sources that made a language model write each sentence of its answer.

    \b
    naze cite HuggingFaceTB/SmolLM2-135M-Instruct "When do you open?" --sources notes/ --out answer.html
    """
    from naze.cli.presenting import draw
    from naze.fileio.passages import read_passages, read_prompt
    from naze.fileio.writers import json_text, table_writer

    if (prompt is None) == (prompt_file is None):
        raise ArgumentError("Give the prompt after the model, or in --prompt-file, and not both.")
    if words and sources:
        raise ArgumentError("--words cites the prompt's own words, so it cannot go with --sources. Leave one out.")
    formats = [(".html", ".csv", ".parquet", ".xlsx", ".npz"), (".png", ".svg", ".pdf"), (".json",)]
    for path, own in zip((out, plot, cache), formats, strict=True):
        if path:
            check_output(path, [prompt_file, *(sources or ())], own)
    asked = read_prompt(prompt_file) if prompt_file else prompt
    passages = read_passages(sources) if sources else "words" if words else None
    with naze.language(lang), _kept(cache) as answers:  # type: ignore[arg-type]
        try:
            cited = naze.cite(
                imported(model) if is_import(model) else naze.load_model(model),
                asked,  # type: ignore[arg-type]
                sources=passages,
                answer=answer,
                max_sources=max_sources,
                max_new_tokens=max_new_tokens,
                chat=False if raw else None,
                max_calls=max_calls,
                cache=answers,
                n_jobs=jobs,
            )
        except ModelFailedError as error:  # the advice for a table's model does not apply
            raise ModelError(str(error)) from error
        if out and out.suffix.lower() == ".html":
            cited.to_html(out)
        elif out and out.suffix.lower() == ".npz":
            cited.save(out)
        elif out:
            with table_writer(out) as writer:
                writer.write(cited.to_frame())
        draw(plot, cited)
        if as_json:
            about = {"answer": cited.answer, "scale": cited.scale, "is_cut": cited.is_cut}
            print(json_text(about | {"values": cited.to_frame().to_dict("records")}))
        else:
            say(repr(cited))
    return 0


@contextmanager
def _kept(path: Path | None) -> Iterator[Any]:
    """A function's answers, written back even if a later call fails."""
    if path is None:
        yield None
        return
    answers = {}
    if path.exists():
        with reading(path, "cache of naze cite"):
            answers = json.loads(path.read_bytes())["naze answers"]
    try:
        yield answers
    finally:
        if answers:
            with atomic(path) as draft:
                draft.write_text(json.dumps({"naze answers": answers}))
