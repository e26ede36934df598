"""Write docs/reference.md from the docstrings."""

import inspect
import textwrap
from pathlib import Path

import naze

PAGE = Path(__file__).with_name("reference.md")
INTRODUCTION = """Made from the docstrings by `python docs/make_reference.py`.

The examples take these for granted: `X`, a frame of 200 rows with the columns age, income and plan; its labels `y`; a
fitted Pipeline `model`; a small CNN `net` and two `images` for it; a `photo`, and a function `redness` of photos; a
Pipeline `reader` that classifies strings; and a `transformer` with its tokenizer."""
ADAPTER_METHODS = ("accepts", "predict", "decide", "weights")


def signature(thing):
    found = inspect.signature(thing)
    kept = [p.replace(annotation=p.empty) for p in found.parameters.values() if p.name not in ("self", "cls")]
    kept = [p.replace(default=Named(p.default.__name__)) if inspect.isfunction(p.default) else p for p in kept]
    return found.replace(parameters=kept, return_annotation=found.empty)


class Named(str):
    def __repr__(self):
        return str(self)


def prose(thing):
    """The docstring as Markdown: its arguments and attributes become lists, and its examples a block of code."""
    text, _, examples = inspect.cleandoc(thing.__doc__ or "").replace("``", "`").partition("\nExamples:\n")
    lines, listing = [], False
    for line in text.splitlines():
        if line in ("Args:", "Attributes:"):
            listing = True
        elif line == "Returns:":
            lines.append(line)
            listing = False
        elif listing and line.startswith("    ") and line[4] != " ":
            lines.append("- `{}`:{}".format(*line.strip().split(":", 1)))
        else:
            lines.append(("  " if listing and line.startswith(" ") else "") + line.strip())
    return "\n".join(lines) + (f"\n```pycon\n{textwrap.dedent(examples)}\n```" if examples else "")


def members(kind):
    """The documented methods and properties that a class defines itself."""
    for name, member in vars(kind).items():
        function = getattr(member, "__func__", member)
        shown = name in ADAPTER_METHODS if kind is naze.Adapter else name[0] != "_" or name == "__call__"
        if shown and (isinstance(function, property) or inspect.isfunction(function)) and function.__doc__:
            yield name, function


def entry(name, thing):
    called = inspect.isfunction(thing) or thing in (naze.Explainer, naze.Network)
    parts = [f"### {name}", f"`{name}{signature(thing)}`" if called else "", prose(thing)]
    for own, member in members(thing) if inspect.isclass(thing) else ():
        parts.append(f"`.{own}{signature(member) if inspect.isfunction(member) else ''}`: {prose(member)}")
    return "\n\n".join(filter(None, parts))


def reference():
    public = {f"naze.{name}": getattr(naze, name) for name in sorted(naze.__all__)}
    sections = {
        "Functions": {name: each for name, each in public.items() if inspect.isfunction(each)},
        "Classes and errors": {name: each for name, each in public.items() if inspect.isclass(each)},
    }
    for name, module in public.items():
        if inspect.ismodule(module):
            sections[name] = {f"{name}.{own}": getattr(module, own) for own in module.__all__}
    parts = ["# API reference", INTRODUCTION]
    for title, things in sections.items():
        parts += [f"## {title}", *(entry(name, thing) for name, thing in things.items())]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
