"""A report's content as one HTML file, with its styles and scripts inlined."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from naze.reporting.content import Content, Topic
from naze.runtime.language import current, tr
from naze.runtime.validation import choices_of


def render(content: Content) -> str:
    environment = Environment(
        loader=PackageLoader("naze.reporting", "web"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False, "allow_nan": False}
    environment.filters["kind"] = lambda block: type(block).__name__
    sections = sorted(content.sections, key=lambda section: choices_of(Topic).index(section.topic))
    return environment.get_template("report.html").render(page=content, sections=sections, tr=tr, lang=current.get())
