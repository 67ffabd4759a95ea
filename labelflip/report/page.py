"""Fills the templates. Everything that they are given is escaped, unless it is `Markup`."""

import json
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from pydantic import BaseModel

from labelflip.report import words
from labelflip.report.plain import four_fifths
from labelflip.report.provenance import Provenance
from labelflip.wording import points, visible

_STYLESHEET = files("labelflip.report").joinpath("templates/report.css").read_text(encoding="utf-8")
_STYLESHEET_HASH = b64encode(sha256(_STYLESHEET.encode()).digest()).decode()
# The page carries this too, so that it still holds for a saved copy. The one image is an empty icon.
CONTENT_SECURITY_POLICY = (
    f"default-src 'none'; style-src 'sha256-{_STYLESHEET_HASH}'; img-src data:; base-uri 'none'; "
    "form-action 'none'"
)


def _json_lines(options: BaseModel) -> list[str]:
    """A field a line, which is shorter to read and to print than a value a line."""
    fields = options.model_dump(mode="json", exclude_none=True)
    lines = [f'  "{name}": {json.dumps(value, ensure_ascii=False)}' for name, value in fields.items()]
    return ["{", *(f"{line}," for line in lines[:-1]), *lines[-1:], "}"]


TEMPLATES = Environment(
    loader=PackageLoader("labelflip.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    finalize=lambda value: visible(value) if type(value) is str else value,
)
TEMPLATES.globals |= {"stylesheet": Markup(_STYLESHEET), "policy": CONTENT_SECURITY_POLICY}
TEMPLATES.filters |= {
    "cell": words.cell,
    "counted": words.counted,
    "json_lines": _json_lines,
    "four_fifths": four_fifths,
    "percent": words.percent,
    "points": points,
    "sentence": lambda text: text[:1].upper() + text[1:],
    "thousands": "{:,}".format,
}


def render(template: str, vocabulary: words.Words, provenance: Provenance | None, **context: object) -> str:
    """The page that a template makes of these variables."""
    context |= {"words": vocabulary, "options": vocabulary.options, "provenance": provenance or Provenance()}
    return TEMPLATES.get_template(template).render(context)
