"""Single rows: a few worked examples, and the data from which ``explorer.js`` shows any row."""

from functools import partial
from typing import Any

import numpy as np

from naze import plots
from naze.data.column import Column, cell_text
from naze.plots import style
from naze.reporting.changes import find_changes
from naze.reporting.content import Explorer, Heading, Lines, Text
from naze.reporting.drivers import moved
from naze.reporting.page import picture
from naze.reporting.study import Study
from naze.reporting.wording import percent
from naze.results.base import number
from naze.results.weak_spots import Spot
from naze.runtime.arrays import Array
from naze.runtime.language import tr

MOST_ROWS, MOST_FEATURES, MOST_CELLS = 10_000, 200, 400_000


def write_rows(study: Study, spots: list[Spot], protected: list[str]) -> None:
    features = list(study.shares)[:MOST_FEATURES]
    positions = [j for name in features for j in study.columns_of(name)][: 2 * MOST_FEATURES]
    examples = _examples(study)
    first = [row for _, row in examples]
    held = _held(study, first, min(MOST_ROWS, MOST_CELLS // len(positions)))
    changes, searched = find_changes(study, first, held, protected)
    place = {row: i for i, row in enumerate(held.tolist())}
    data = {
        "names": study.names[held].tolist(),
        "columns": _outcomes(study, held) + [_feature(study, j, held) for j in positions],
        "reasons": _reasons(study, features, held),
        "changes": {place[row]: answer for row, answer in changes.items()},
        "searched": searched,
        "spots": [{"rule": spot.rule, "rows": np.flatnonzero(spot.members[held]).tolist()} for spot in spots],
        "holds": _holdings(study, held, len(positions)),
    }
    study.page.section("rows", tr("Explore the rows"), str(data["holds"])).append(Explorer(data))
    study.page.notes.append(searched)
    _write_examples(study, examples, changes)


def _held(study: Study, first: list[int], most: int) -> Array:
    """The examples, then the rows that are explained, then others; each at random."""
    rng = np.random.default_rng(study.page.seed)
    wanted = [*first, *rng.permutation(study.picked).tolist(), *rng.permutation(len(study.rows))[:most].tolist()]
    return np.sort(list(dict.fromkeys(wanted))[:most])


def _holdings(study: Study, held: Array, n_columns: int) -> str:
    total, width = len(study.rows), study.rows.table.width
    explained = int(np.isin(held, study.picked).sum())
    if len(held) == total:
        sentences = [tr("All {n:,} rows are here.", n=total)]
    else:
        sentences = [
            tr("To keep the file small, a random {n:,} of the {total:,} rows are here.", n=len(held), total=total)
        ]
    if explained < len(held):
        sentences.append(tr("To bound the time, reasons were worked out for a random {n:,} of them.", n=explained))
    if n_columns < width:
        sentences.append(tr("It holds the {n:,} most influential of {total:,} columns.", n=n_columns, total=width))
    return " ".join(sentences)


def _numbers(values: Array, digits: int = 7) -> list[float | None]:
    return [_shortened(value, digits) for value in np.clip(np.asarray(values, float), -1e300, 1e300).tolist()]


def _shortened(value: float, digits: int) -> float | None:
    """For JSON. Whole numbers, and amounts with two decimals, keep every digit."""
    if value != value:
        return None
    if value.is_integer() and abs(value) < 1e15:
        return int(value)
    return value if round(value, 2) == value else float(f"{value:.{digits}g}")


def _categories(key: str, name: str, texts: list[str]) -> dict[str, Any]:
    levels, codes = np.unique(np.array(texts, object), return_inverse=True)
    return {"key": key, "name": name, "levels": levels.tolist(), "cells": codes.tolist()}


def _feature(study: Study, position: int, held: Array) -> dict[str, Any]:
    own = study.rows.players.columns[position]
    column = Column(study.words.cells(own, study.rows.table.column(position)[held]))
    key, name = f"x{position}", study.words.column(own)
    if column.is_ordered and not column.is_date:
        return {"key": key, "name": name, "own": own, "cells": _numbers(column.numbers)}
    codes, levels = column.factors
    texts = [style.name(level, 200) for level in levels]
    found = _categories(key, name, [texts[code] for code in codes])
    found |= {"own": own, "isDate": column.is_date}
    gaps = column.cells.isna().tolist()
    return found | {"cells": [None if is_gap else code for code, is_gap in zip(found["cells"], gaps, strict=True)]}


def _outcomes(study: Study, held: Array) -> list[dict[str, Any]]:
    predictions = study.predictions
    decisions = predictions.decisions
    scores = predictions.score[held] * (100 if predictions.is_chance else 1)
    columns = [
        {
            "key": "score",
            "name": predictions.score_name,
            "cells": _numbers(scores, 8),
            "isChance": predictions.is_chance,
        }
    ]
    if decisions is not None:
        columns.append(_categories("decision", tr("Decision"), list(map(decisions.name, decisions.given[held]))))
    if predictions.errors is not None:
        errors = predictions.errors[held]
        true = study.problem.own[held, predictions.focus or 0] - errors
        columns.append({"key": "actual", "name": tr("Actual"), "cells": _numbers(true, 10)})
        columns.append({"key": "error", "name": tr("Size of the error"), "cells": _numbers(np.abs(errors), 5)})
    elif study.labels is not None:
        columns.append(_categories("actual", tr("Actual"), [_truth(study, row) for row in held]))
    if decisions is not None and decisions.wrong is not None:
        cells = decisions.wrong[held].astype(int).tolist()
        columns.append({"key": "wrong", "name": tr("Result"), "levels": [tr("right"), tr("wrong")], "cells": cells})
    return columns


def _truth(study: Study, row: int) -> str:
    assert study.labels is not None
    label = study.labels.y[row]
    if study.labels.task == "survival":
        time = cell_text(label[0])
        return tr("event at {time}", time=time) if label[1] else tr("no event by {time}", time=time)
    if np.ndim(label):
        return cell_text(tuple(label), 200)
    return study.words.class_name(cell_text(label, 200))


def _reasons(study: Study, features: list[str], held: Array) -> dict[str, Any]:
    """Contributions are whole multiples of a step, for the one output that each row is about."""
    a = study.a
    among = np.flatnonzero(np.isin(study.picked, held))
    values, bases, ends = a.values[among], a.base_values[among], a.prediction[among]
    outputs = np.zeros(len(among), int)
    names: list[str | None] = [None]
    if values.ndim == 3:
        names = list(a.output_names)
        if study.predictions.focus is None:
            outputs = study.problem.decided[study.picked[among]]
        rows = np.arange(len(among))
        values, bases, ends = values[rows, :, outputs], bases[rows, outputs], ends[rows, outputs]
    decimals = 3 - int(np.floor(np.log10(np.abs(values).max() or 1)))

    def steps(numbers: Array) -> Any:
        return np.rint(numbers * 10.0**decimals).astype(int).tolist()

    return {
        "rows": np.searchsorted(held, study.picked[among]).tolist(),
        "decimals": decimals,
        "bases": steps(bases),
        "ends": steps(ends),
        "outputs": outputs.tolist(),
        "moved": [moved(study, name) for name in names],
        "units": [style.quantity(a.scale, (study.words.class_name(name),)) for name in a.output_names],
        "features": [
            {
                "name": study.words.column(name),
                "columns": [f"x{j}" for j in study.columns_of(name)],
                "values": steps(values[:, a.feature_names.index(name)]),
            }
            for name in features
        ],
    }


def _examples(study: Study) -> list[tuple[str, int]]:
    """Why each is shown, and its row."""
    predictions, picked = study.predictions, study.picked
    scores = predictions.score[picked]
    chosen = {picked[scores.argmax()]: tr("Highest"), picked[scores.argmin()]: tr("Lowest")}
    wrong = None if predictions.decisions is None else predictions.decisions.wrong
    misses = None if study.labels is None or study.labels.y.ndim > 1 else study.labels.misses()
    if misses is not None:
        misses = (misses if wrong is None else (1 + misses) * wrong)[picked]
        if misses.max() > 0:
            chosen[picked[misses.argmax()]] = tr("Worst error")
    return [(why, int(row)) for row, why in chosen.items()]


def _write_examples(study: Study, examples: list[tuple[str, int]], changes: dict[int, Any]) -> None:
    predictions = study.predictions
    lead = tr("From the base value, each feature pushes the prediction up (orange) or down (blue).")
    if len(study.picked) < len(study.rows):
        lead += " " + tr("These are the extremes among the {n:,} rows that were explained.", n=len(study.picked))
    blocks = study.page.section("examples", tr("Single predictions"), lead)
    for why, row in examples:
        score = (percent if predictions.is_chance else number)(predictions.score[row])
        text = f"{predictions.score_name}: {score}"
        if predictions.decisions is not None:
            text += tr(", ") + tr("predicted {name}", name=predictions.decisions.name(predictions.decisions.given[row]))
        if study.labels is not None:
            text += tr("; actually {truth}", truth=_truth(study, row))
        one = study.worded(study.a[int(np.flatnonzero(study.picked == row)[0])])
        blocks += [Heading(f"{why}: {study.names[row]}"), Text(text), picture(partial(plots.waterfall, one), text)]
        if row in changes:
            blocks.append(Lines(tr("What would change the outcome"), [*changes[row]["moves"], changes[row]["text"]]))
