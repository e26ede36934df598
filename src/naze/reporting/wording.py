"""How a report writes chances and lists, and what it calls the classes."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from naze.data.glossary import Glossary, Labels
from naze.models.named_columns import are_numbered
from naze.runtime.language import tr


def percent(share: float) -> str:
    """A chance is never rounded to a certainty."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share:.1%}"


def quoted(names: Iterable[Any]) -> str:
    return tr(", ").join(tr("“{name}”", name=name) for name in names)


def with_classes(words: Glossary, names: dict[str, str]) -> Glossary:
    return replace(words, classes=Labels("the classes", words.classes.by_text | names))


def with_columns_as_outputs(words: Glossary, columns: Sequence[str], outputs: Sequence[Any]) -> Glossary:
    """Outputs that have only numbers take the names of some ``columns``, unless the glossary has others."""
    own = list(map(str, outputs))
    if len(columns) != len(own) or are_numbered(columns) or not are_numbered(own) or set(columns) & set(own):
        return words
    named = {name: column + "".join(name.partition(" = ")[1:]) for name, column in zip(own, columns, strict=True)}
    return with_classes(words, {name: new for name, new in named.items() if words.class_name(name) == name})


def with_label_in_classes(words: Glossary, label: str, outputs: Iterable[Any]) -> Glossary:
    """A bare ``1`` says nothing, so it becomes ``churn = 1``. A nameless output takes the label's name."""
    names = {}
    for output in map(str, outputs):
        if words.class_name(output) != output:
            continue
        if output == "output":
            names[output] = words.column(label)
        elif output in ("True", "False") or output.lstrip("-").removesuffix(".0").isdigit():
            names[output] = f"{words.name(label)} = {output}"
    return with_classes(words, names)
