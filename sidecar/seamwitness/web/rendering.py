"""Templates. Whatever goes into one is escaped, and shows the codes that would reorder a line."""

from base64 import b64encode
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from seamwitness.audit.phrases import count
from seamwitness.review import wording
from seamwitness.text import legible, spelled
from seamwitness.web import ROOT


class Place(NamedTuple):
    is_hub: bool = False
    path: str = ""
    """Below which a hub has the pages of one log."""
    log: str | None = None
    alarms: Sequence[object] = ()


PLACE = ContextVar("place", default=Place())  # noqa: B039


class _Root:
    """Looked up late, since macros see only the globals."""

    def __str__(self) -> str:
        return ROOT + PLACE.get().path


def _shown(value: object) -> object:
    return legible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    finalize=_shown,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_ENVIRONMENT.globals |= {"root": _Root(), "top": ROOT, "place": PLACE.get, "wording": wording}
_ENVIRONMENT.filters |= {
    "moment": wording.moment,
    "counted": count,
    "spelled": spelled,
    "number": "{:,}".format,
    "base64": lambda data: b64encode(data).decode(),
}


def render(template: str, **values: Any) -> str:
    return _ENVIRONMENT.get_template(f"{template}.html").render(values)
