"""Write docs/reference.md from the docstrings."""

import inspect
from pathlib import Path

import naze

PAGE = Path(__file__).with_name("reference.md")


def signature(thing):
    found = inspect.signature(thing)
    kept = [p.replace(annotation=p.empty) for p in found.parameters.values() if p.name[0] != "_" and p.name != "self"]
    kept = [p.replace(default=Named(p.default.__name__)) if inspect.isfunction(p.default) else p for p in kept]
    return found.replace(parameters=kept, return_annotation=found.empty)


class Named(str):
    def __repr__(self):
        return str(self)


def prose(thing):
    """The docstring as Markdown: its sections of arguments and attributes become lists."""
    lines, listing = [], False
    for line in inspect.cleandoc(thing.__doc__ or "").replace("``", "`").splitlines():
        if line in ("Args:", "Attributes:", "Returns:"):
            lines, listing = [*lines, *["Returns:"] * (line == "Returns:")], line != "Returns:"
        elif listing and line.startswith("    ") and line[4] != " ":
            lines.append("- `{}`:{}".format(*line.strip().split(":", 1)))
        elif line.startswith((">>>", "array(")):
            lines.append(f"    {line.partition('  # doctest')[0]}")
        else:
            lines.append(("  " if listing and line.startswith(" ") else "") + line.strip())
    return "\n".join(lines)


def entry(name, thing):
    called = inspect.isfunction(thing) or thing is naze.Explainer
    parts = [f"### {name}", *[f"`{name}{signature(thing)}`" if called else ""], prose(thing)]
    for own, member in vars(thing).items() if inspect.isclass(thing) else ():
        if own[0] != "_" and isinstance(member, property) | inspect.isfunction(member) and member.__doc__:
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
    parts = ["# API reference", "Made from the docstrings by `python docs/make_reference.py`."]
    for title, things in sections.items():
        parts += [f"## {title}", *(entry(name, thing) for name, thing in things.items())]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
