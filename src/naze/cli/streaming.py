"""``naze explain`` on a table: batch after batch, so that memory does not grow with the file."""

import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
import pandas as pd

import naze
from naze.cli.cohorts import By
from naze.cli.importing import is_import
from naze.cli.presenting import draw
from naze.cli.request import Request
from naze.cli.terminal import say
from naze.data.glossary import Glossary
from naze.fileio import resume
from naze.fileio.reader import Rows
from naze.fileio.writers import JsonWriter, Writer, json_text, table_writer
from naze.problem import Problem
from naze.results.attribution import Attribution
from naze.results.base import number
from naze.results.counterfactuals import Counterfactuals
from naze.results.joining import concat
from naze.results.reasons import Reasons, flat, in_words
from naze.results.running_totals import Summary
from naze.runtime.errors import ArgumentError
from naze.runtime.files import check_outside
from naze.runtime.language import tr
from naze.runtime.progress import Progress
from naze.runtime.validation import refuse

KEPT_ROWS = 10_000
"""Up to this many rows are kept for the figure; a longer file is drawn as its importance."""


class TableRun:
    """Explains the file of a request by ``method``, writes each batch as it is done, and prints a summary."""

    def __init__(
        self,
        request: Request,
        method: Callable[..., Any],
        options: dict[str, Any],
        reasons: int | None,
        by: By | None,
        to_folder: bool,
        ways: Path | None,
    ) -> None:
        self.request = request
        self.method = method
        self.options = dict(options)
        # What raises one of several classes' probability depends on the others, so all of them are explained.
        has_rivals = reasons is not None and len(request.wrapped.adapter.classes or ()) > 2
        self.reasons_for = self.options.pop("target", None) if has_rivals else None
        self.reasons = reasons
        self.ways_file = ways
        self.ways = _load_ways(ways) if ways else None
        self.ways_in_words: Any = request.worded(self.ways) if ways else None
        self.by = by
        self.to_folder = to_folder
        self.out = request.output.out
        self.identifier = request.input.identifier
        self.to_npz = self.out is not None and self.out.suffix.lower() == ".npz"
        if self.to_npz:
            refuse("a .npz file, which holds the attribution alone", **{"--reasons": reasons, "--id": self.identifier})
        self.file = request.table_file(self.identifier, by.name if by else None, request.input.label)
        self.summary = Summary()
        self.kept: list[Attribution] = []
        self.first_rows: Any = None
        self.resumed = 0

    def run(self) -> None:
        stepper = _Stepper(self._prepared())
        parts = self._parts()
        with ExitStack() as stack:
            writer = self._writer(stack)
            bar = stack.enter_context(Progress(1, "Explaining", None))
            for i, rows in enumerate(self.file):
                earlier = parts.finished(i) if parts else None
                if earlier is not None:
                    self.summary.add(earlier)
                    self.resumed += len(earlier)
                    bar.skip(self.file.share_read())
                    continue
                self.request.add_offset(self.file, rows)
                explained = concat(stepper(rows.features, bar, self.file.share_read()))
                frame = self._frame(explained, rows)
                if self.reasons_for is not None:
                    explained = explained[..., str(self.reasons_for)]
                summary = Summary.of(explained, self.by.keys(self.file, rows) if self.by else None)
                if parts:
                    parts.write(i, summary, frame)
                elif writer:
                    writer.write(frame)
                self._remember(explained, summary, frame)
        if parts:
            parts.close(self.summary)
        self._present(writer)

    def _prepared(self) -> Callable[[Any], Any]:
        """A function of rows."""
        model = self.request.fitted
        options = dict(self.options)
        if options.get("scale") == "loss":
            y = np.asarray(self.request.loaded.y)  # all at once, since a batch need not hold every class
            return lambda rows: self.method(model, rows, y=y[rows.index], **options, progress=False)
        taken = set(inspect.signature(naze.Explainer).parameters) - {"groups"}  # it may not know the file's names
        if self.method is naze.shap and set(options) <= taken | {"offset"} and options.get("method") != "deep":
            offset = options.pop("offset", None)
            return partial(naze.Explainer(model, **options, check="always", progress=False), offset=offset)
        if self.method is naze.sensitivity and "background" not in options:
            options["background"] = self.file.whole().features  # steps must not vary by batch
        return lambda rows: self.method(model, rows, **options, progress=False)

    def _writer(self, stack: ExitStack) -> Writer | None:
        if self.out is None:
            return JsonWriter() if self.request.output.as_json else None
        if self.to_folder or self.to_npz:
            return None
        return stack.enter_context(table_writer(self.out))

    def _parts(self) -> resume.Parts | None:
        if self.out is None or not self.to_folder:
            return None
        given = self.request.input
        check_outside(self.out, (given.data, given.background))
        settings = asdict(given) | asdict(self.request.run)
        for name in ("model", "data", "background", "trust_pickle"):
            del settings[name]
        settings.update(method=self.method.__name__, scale=self.options.get("scale"), reasons=self.reasons)
        settings["by"] = asdict(self.by) if self.by else None
        if self.request.output.glossary and self.reasons is not None:
            settings["glossary"] = resume.digest(self.request.output.glossary)
        if self.ways_file:
            settings["ways"] = resume.digest(self.ways_file)
        job = {
            "model": self._model_digest(),
            "input": resume.sizes_and_times(self.request.data),
            "background": resume.digest(given.background) if given.background else None,
            "settings": settings,
        }
        return resume.Parts(self.out, job)

    def _model_digest(self) -> str:
        """An imported model is known by its code, and by what it predicts, which tells of weights that it loads."""
        name = self.request.input.model
        if not is_import(name):
            return resume.digest(Path(name)) if Path(name).exists() else name
        model = self.request.wrapped
        rows = model.align(next(iter(self.file)).features[:200])
        predictions = hashlib.sha256(model(rows).round(8).tobytes()).hexdigest()
        source = sys.modules[name.partition(":")[0]].__file__
        return name + resume.digest(Path(source or "")) + predictions

    def _frame(self, explained: Attribution, rows: Rows) -> Any:
        """What is written for a batch."""
        if self.reasons is not None:
            frame = self._reasons(explained, rows, self.reasons)
        else:
            has_errors = explained.info.sampled or bool(
                {"background_sampled", "dependence"} & set(explained.diagnostics)
            )
            frame = flat(explained, has_errors)
        lines_per_row = len(frame) // len(explained)
        offset = explained.diagnostics.get("offset", ())
        if np.shape(offset) == (len(frame),) and "offset" not in frame:
            frame["offset"] = offset
        if not self.identifier and lines_per_row == 1:
            return frame
        names = rows.carried[self.identifier] if self.identifier else pd.Series(rows.features.index)
        heading = self.identifier or "row"
        while heading in frame:
            heading = f"_{heading}"
        frame.insert(0, heading, names.iloc[np.arange(len(explained)).repeat(lines_per_row)].array)
        return frame

    def _reasons(self, explained: Attribution, rows: Rows, most: int) -> Any:
        in_workbook = self.out is not None and self.out.suffix.lower() == ".xlsx"
        reasons = Reasons.of(explained, most, self.reasons_for, None)
        frame = reasons.wide(self._decisions(rows), typed=in_workbook)
        if self.ways is not None:
            for rank, options in enumerate(reasons.remedies(self.ways).T, 1):
                frame[f"what_would_change_it_{rank}"] = in_words(self.ways_in_words, options)
        if words := self.request.glossary:
            frame = frame.assign(**_reasons_in_words(frame, most, words))
        return frame

    def _decisions(self, rows: Rows) -> dict[str, Any]:
        """A classifier's own decision on each row, and the probability that it gives that class."""
        if self.request.wrapped.adapter.classes is None:
            return {}
        problem = Problem.of_table(
            self.request.fitted, rows.features, offset=self.options.get("offset"), takes_offset=True
        )
        outputs = problem.outputs
        if outputs.classes is None:
            return {}
        names = np.array([outputs.name(j) for j in range(outputs.n_choices)], object)
        columns = {"decision": pd.array(names[problem.decided], "string")}
        chances = outputs.chances(problem.own)
        if chances is not None:
            columns["decision_probability"] = chances[np.arange(len(chances)), problem.decided]
        return columns

    def _remember(self, explained: Attribution, summary: Summary, frame: Any) -> None:
        self.summary.add(summary)
        if self.first_rows is None:
            self.first_rows = frame[:5].copy()
        if self.to_npz or len(self.summary) <= KEPT_ROWS:
            self.kept.append(explained)
        else:
            self.kept.clear()

    def _present(self, writer: Writer | None) -> None:
        kept_all = sum(map(len, self.kept)) == len(self.summary)
        result = concat(self.kept) if kept_all else self.summary.importance()
        if self.out and self.to_npz:
            result.save(self.out)
        result = self.request.worded(result)
        cohorts = self.request.worded(self.by.cohorts(self.summary)) if self.by else None
        draw(self.request.output.plot, cohorts if self.by else result)
        if isinstance(writer, JsonWriter):
            writer.finish(self._figures())
            return
        if self.request.output.as_json:
            print(json_text(self._figures()))
            return
        say(repr(result))
        if self.reasons is not None and not self.out:
            self._print_reasons(self.reasons)
        if self.by:
            say(repr(cohorts))
        if self.out:
            already = tr("; {n:,} were there already", n=self.resumed) if self.resumed else ""
            say(tr("Wrote {n:,} rows to {path}", n=len(self.summary), path=self.out) + already)

    def _figures(self) -> dict[str, Any]:
        summary = self.summary
        figures = {"rows": len(summary), "scale": summary.about["scale"], "outputs": summary.about["output_names"]}
        figures["importance"] = summary.importance().to_frame().reset_index().to_dict("records")
        if self.by:
            figures["cohorts"] = self.by.records(summary)
        return figures

    def _print_reasons(self, most: int) -> None:
        for i, row in enumerate(self.first_rows.to_dict("records"), 1):
            reasons = [_reason(row, rank) for rank in range(1, most + 1) if not pd.isna(row[f"reason_{rank}"])]
            say(f"{row.get(self.identifier, i)}: {'; '.join(reasons) or 'no reason'}".replace("\n", " "))


def _load_ways(path: Path) -> Counterfactuals:
    """Indexed by position, as the batches are."""
    ways = naze.load(path)
    if not isinstance(ways, Counterfactuals):
        raise ArgumentError(f"{path} holds no counterfactuals. Write them with naze counterfactuals --out ways.npz.")
    return replace(ways, index=None, index_names=())


def _reason(row: dict[str, Any], rank: int) -> str:
    size = number(row[f"size_{rank}"], True)
    tied = ", tied" if row[f"tied_{rank}"] else ""
    plain = f"{row[f'reason_{rank}']} = {row[f'value_{rank}']}"
    remedy = row.get(f"what_would_change_it_{rank}")
    way = "" if pd.isna(remedy) else f" [{remedy}]"
    return f"{row.get(f'words_{rank}', plain)} ({size}{tied}){way}"


def _reasons_in_words(frame: Any, most: int, words: Glossary) -> dict[str, Any]:
    """Further columns, since ``reason_1`` and ``value_1`` are what joins with the data."""
    columns = {"words_for": frame["reasons_for"].map(words.class_name).astype("string")}
    for rank in range(1, most + 1):
        pairs = zip(frame[f"reason_{rank}"], frame[f"value_{rank}"], strict=True)
        texts = [None if pd.isna(name) else f"{words.name(name)} = {words.value(name, cell)}" for name, cell in pairs]
        columns[f"words_{rank}"] = pd.array(texts, "string")
    return columns


class _Stepper:
    """Explains a batch in steps that grow until each takes a second or two, so that the bar keeps moving."""

    def __init__(self, run: Callable[[Any], Any]) -> None:
        self.run = run
        self.size = 32

    def __call__(self, rows: Any, bar: Progress, end: float) -> Iterator[Attribution]:
        start = bar.done
        done = 0
        while done < len(rows):
            began = monotonic()
            found = self.run(rows[done : done + self.size])
            if not isinstance(found, Attribution):
                raise ArgumentError("These options give no values by row. Use naze importance, or naze from Python.")
            yield found
            done += len(found)
            self._grow(monotonic() - began)
            bar.reach(start + (end - start) * done / len(rows))

    def _grow(self, seconds: float) -> None:
        if seconds < 2:
            factor = 16 if seconds < 0.3 else 2
            self.size = min(self.size * factor, 1 << 17)
