"""What a report says, as plain data. All text is plain text, which `html` escapes."""

from dataclasses import dataclass, field
from typing import Any, Literal

from markupsafe import Markup

type Level = Literal["fail", "warn", "note", "pass"]
GRAVEST_FIRST: tuple[Level, ...] = ("fail", "warn", "note", "pass")
type Topic = Literal[
    "performance", "groups", "spots", "drift", "drivers", "effects", "pairs", "rules", "rows", "examples", "checks"
]
"""The sections, in the order of the page."""


@dataclass(frozen=True)
class Picture:
    """``source`` is a data URL, and ``width`` is in CSS pixels."""

    source: str
    alt: str
    width: int


@dataclass(frozen=True)
class Panels:
    pictures: list[Picture]


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Lines:
    """A list that is folded away under its title."""

    title: str
    lines: list[str]


@dataclass(frozen=True)
class Grid:
    """A table. A cell's first line is its figure, and any others are in small print."""

    title: str
    header: list[str]
    rows: list[list[list[str]]]
    is_open: bool = True


@dataclass(frozen=True)
class Bar:
    """``size`` runs from 0 to 1. ``selection`` is a state of the explorer that shows the rows behind the bar."""

    name: str
    size: float
    figure: str
    remark: str = ""
    selection: str = ""


@dataclass(frozen=True)
class Bars:
    bars: list[Bar]


@dataclass(frozen=True)
class Verdict:
    """One check."""

    name: str
    level: Level
    summary: str
    findings: tuple[str, ...]
    picture: Picture | None


@dataclass(frozen=True)
class Item:
    """A photo or a text. ``markup`` holds a text's highlighted words, already escaped."""

    name: str
    predicted: str
    caption: str
    is_wrong: bool
    picture: Picture | None = None
    markup: Markup | None = None


@dataclass(frozen=True)
class Items:
    items: list[Item]
    classes: list[str]
    has_labels: bool


@dataclass(frozen=True)
class Explorer:
    """``data`` is what ``explorer.js`` reads."""

    data: dict[str, Any]


type Block = Picture | Panels | Text | Heading | Lines | Grid | Bars | Verdict | Items | Explorer


@dataclass
class Section:
    topic: Topic
    title: str
    lead: str
    blocks: list[Block] = field(default_factory=list)


@dataclass(frozen=True)
class Statement:
    """A sentence of the first screen, and the section that bears it out."""

    text: str
    topic: Topic | None = None
    level: Level | None = None


@dataclass
class Summary:
    level: Level = "pass"
    verdict: str = ""
    predicts: list[Statement] = field(default_factory=list)
    quality: list[Statement] = field(default_factory=list)
    drivers: list[Statement] = field(default_factory=list)
    wrong: list[Statement] = field(default_factory=list)
    trust: list[Statement] = field(default_factory=list)


@dataclass
class Content:
    title: str
    has_rows: bool
    subtitle: str = ""
    summary: Summary = field(default_factory=Summary)
    sections: list[Section] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    record: dict[str, str] = field(default_factory=dict)
