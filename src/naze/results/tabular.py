"""Results that show as a few sentences above a small table, in a terminal and in a notebook alike."""

from dataclasses import dataclass
from html import escape

from naze.data.column import cell_text
from naze.results.base import Result, number, printable, text_table
from naze.runtime.language import tr


@dataclass(frozen=True)
class View:
    """``table`` starts with its header, and may be empty."""

    title: str
    notes: list[str]
    table: list[list[str]]
    footer: str = ""

    def text(self) -> str:
        lines = [printable(self.title), *(f"  {printable(note)}" for note in self.notes)]
        if self.table:
            lines += [line.rstrip() for line in text_table(self.table).splitlines()]
        if self.footer:
            lines.append(f"  {self.footer}")
        return "\n".join(lines)

    def html(self) -> str:
        heading = "<br>".join([f"<b>{escape(self.title)}</b>", *map(escape, self.notes)])
        rows = [_html_row(cells, "td" if i else "th") for i, cells in enumerate(self.table)]
        return f"<div><p>{heading}</p><table>{''.join(rows)}</table><p>{escape(self.footer)}</p></div>"


def _html_row(cells: list[str], tag: str) -> str:
    first, *others = map(escape, cells)
    rest = "".join(f"<{tag}>{cell}</{tag}>" for cell in others)
    return f'<tr><{tag} style="text-align: left">{first}</{tag}>{rest}</tr>'


@dataclass(frozen=True, eq=False, repr=False)
class Tabular(Result):
    def _view(self) -> View:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._view().text()

    def _repr_html_(self) -> str:
        return self._view().html()


def quantity(scale: str, outputs: tuple[str, ...]) -> str:
    """Such as ``log-odds of “Yes”``."""
    if outputs in (("output",), (scale,)) or len(outputs) > 1:
        return tr(scale)
    if scale == "distance":
        cluster = tr("each row's cluster") if outputs == ("target",) else cluster_name(outputs[0])
        return tr("distance from {cluster}", cluster=cluster)
    if outputs == ("target",):
        return tr("{unit} of each row's target", unit=tr(scale))
    if outputs[0].lstrip("-").isdigit():
        return tr("{unit} of class {name}", unit=tr(scale), name=outputs[0])
    return tr("{unit} of “{name}”", unit=tr(scale), name=cell_text(outputs[0]))


def cluster_name(output: str) -> str:
    return tr("cluster {number}", number=output.removeprefix("cluster "))


def with_margin(value: float, margin: float) -> str:
    """Such as ``+0.412 ± 0.031``: the value and its 95% margin, where that is known."""
    if not margin > 0:
        return number(value, signed=True)
    return f"{number(value, signed=True)} ± {number(float(f'{margin:.2g}'))}"


def and_more(total: int, shown: int) -> str:
    return tr("{n:,} more", n=total - shown) if total > shown else ""
