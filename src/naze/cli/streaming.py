"""``naze explain`` on a table: batch after batch, so that memory does not grow with the file."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from time import monotonic
from typing import Any

import numpy as np
import pandas as pd

import naze
from naze.cli.request import Request
from naze.fileio.reader import Rows
from naze.fileio.resume import Parts
from naze.fileio.writers import JsonWriter, draw, say, table_writer
from naze.results.attribution import Attribution, concat
from naze.results.base import number, text_table
from naze.results.reasons import Reasons, flat
from naze.results.running_totals import Summary
from naze.runtime.errors import ArgumentError
from naze.runtime.progress import Progress
from naze.runtime.validation import refuse

KEPT_ROWS = 10_000
"""Up to this many rows are kept for the figure; a longer file is drawn as its importance."""


def explain(request: Request, method: Callable[..., Any], folder: bool) -> None:
    file, options = request.table_file(request.data, request.identifier, request.by), request.options(method)
    whole = request.out is not None and request.out.suffix.lower() == ".npz"
    if whole:
        refuse(
            "a .npz file, which holds the attribution alone",
            **{"--reasons": request.reasons, "--id": request.identifier},
        )
    stepper, summary = _Stepper(_prepared(request, method, options)), Summary()
    kept: list[Attribution] = []
    shown, resumed = None, 0
    with ExitStack() as stack:
        parts = stack.enter_context(Parts(request)) if folder else None
        write = stack.enter_context(table_writer(request.out)) if request.out and not (folder or whole) else None
        listing = stack.enter_context(JsonWriter()) if request.as_json and not request.out else None
        bar = stack.enter_context(Progress(1, "Explaining", None))
        for i, rows in enumerate(file):
            if parts and (earlier := parts.finished(i)) is not None:
                summary.add(earlier)
                resumed += len(earlier)
                bar.skip(file.share_read())
                continue
            a = concat(stepper(rows.features, bar, file.share_read()))
            frame, own = (
                _frame(request, a, rows),
                Summary.of(a, rows.carried[request.by].to_numpy() if request.by else None),
            )
            summary.add(own)
            if sink := partial(parts.write, i, own) if parts else write or listing:
                sink(frame)
            shown = frame[:5] if shown is None else shown
            kept = [*kept, a] if whole or len(summary) <= KEPT_ROWS else [each[:1] for each in [*kept, a][:1]]
        if parts:
            parts.close(summary)
        if listing:
            listing.extra = _figures(request, summary)
    result = concat(kept) if kept and sum(map(len, kept)) == len(summary) else summary.importance()
    if whole and request.out:
        result.save(request.out)
    draw(request, result)
    if not request.as_json:
        _print(request, result, summary, shown, resumed)
    elif not listing:
        print(JsonWriter.text(_figures(request, summary)))


def _prepared(request: Request, method: Callable[..., Any], options: dict[str, Any]) -> Callable[[Any], Any]:
    takes = set(inspect.signature(naze.Explainer).parameters) - {"groups"}  # it may not know the file's names
    if method is naze.shap and set(options) <= takes and options.get("method") != "deep":
        return naze.Explainer(request.fitted, **options, check="always", progress=False)
    if method is naze.sensitivity and request.background is None:
        options["background"] = request.table_file(request.data).whole().features  # steps must not vary by batch
    return lambda rows: method(request.fitted, rows, **options, progress=False)


class _Stepper:
    """Explains a batch in steps that grow until each takes a second or two, so that the bar moves however slow a row
    is.
    """

    def __init__(self, run: Callable[[Any], Any]) -> None:
        self.run, self.size = run, 32

    def __call__(self, rows: Any, bar: Progress, end: float) -> Iterator[Attribution]:
        start, done = bar.done, 0
        while done < len(rows):
            began = monotonic()
            if not isinstance(found := self.run(rows[done : (done := done + self.size)]), Attribution):
                raise ArgumentError(
                    "These options give no values by row. Use naze importance, or call naze from Python."
                )
            yield found
            taken = monotonic() - began
            self.size = min(self.size * (16 if taken < 0.3 else 2 if taken < 2 else 1), 1 << 17)
            bar.reach(start + (end - start) * min(done / len(rows), 1))


def _frame(request: Request, a: Attribution, rows: Rows) -> Any:
    if request.reasons is not None:
        frame = Reasons.of(a, request.reasons, None, None).wide()
    else:
        frame = flat(a, a.info.sampled or "background_sampled" in a.diagnostics or "dependence" in a.diagnostics)
    which = np.arange(len(a)).repeat(len(frame) // len(a))
    if request.identifier or len(frame) > len(a):
        name, names = (
            (request.identifier, rows.carried[request.identifier])
            if request.identifier
            else ("row", pd.Series(rows.features.index))
        )
        while name in frame:
            name = f"_{name}"
        frame.insert(0, name, names.iloc[which].array)
    return frame


def _figures(request: Request, summary: Summary) -> dict[str, Any]:
    found = {"rows": len(summary), "scale": summary.about["scale"], "outputs": summary.about["output_names"]}
    found["importance"] = summary.importance().to_frame().reset_index().to_dict("records")
    if request.by:
        cohorts = summary.cohorts()
        keys = cohorts.index.to_frame().to_dict("records")
        found["cohorts"] = [key | {"mean": means} for key, means in zip(keys, cohorts.to_dict("records"), strict=True)]
    return found


def _print(request: Request, result: Any, summary: Summary, shown: Any, resumed: int) -> None:
    say(repr(result))
    if request.reasons is not None and shown is not None and not request.out:
        for i, row in enumerate(shown.to_dict("records"), 1):
            ranks = [k for k in range(1, request.reasons + 1) if not pd.isna(row[f"reason_{k}"])]
            reasons = [
                f"{row[f'reason_{k}']} = {row[f'value_{k}']} "
                f"({number(row[f'size_{k}'], True)}{', tied' * row[f'tied_{k}']})"
                for k in ranks
            ]
            say(f"{row.get(request.identifier, i)}: {'; '.join(reasons) or 'no reason'}".replace("\n", " "))
    if request.by:
        cohorts, top = (
            summary.cohorts()[:20],
            [summary.about["feature_names"][j] for j in summary.importance().ranking()[:4]],
        )
        lines = [
            [" / ".join(key[:-1]), f"{key[-1]:,}", *(number(each[name], True) for name in top)]
            for key, each in cohorts.iterrows()
        ]
        say(f"Mean values by {request.by}:\n" + text_table([["", "rows", *top], *lines]))
    if request.out:
        say(f"Wrote {len(summary):,} rows to {request.out}" + f"; {resumed:,} were there already" * bool(resumed))
