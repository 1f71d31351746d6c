"""JSON as Google's APIs spell it, which is by the rules of protocol buffers."""

import re
from functools import cache
from typing import Any

from seamwitness.wire.fields import Fields, Json

HOSTS = re.compile(r"(?:generativelanguage|(?:.+-)?aiplatform(?:\..+)?)\.googleapis\.com")


@cache
def snake(name: str) -> str:
    return re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", name)


def member(value: Any, *path: str) -> Any:
    """Servers take a name in either spelling, and the Python SDK dumps the one with underscores."""
    for name in path:
        if not isinstance(value, dict):
            return None
        value = found if (found := value.get(name)) is not None else value.get(snake(name))
    return value


def repeated(value: Any, fields: Fields) -> list[Json]:
    """A lone object may stand for a list of one."""
    return [value] if isinstance(value, dict) else fields.mappings(value)


def number(value: Any, fields: Fields) -> int | None:
    """64-bit counts come as text."""
    spelled = isinstance(value, str) and len(value) < 20 and value.isascii() and value.isdigit()
    return fields.count(int(value) if spelled else value)


def word(value: Any, names: tuple[str, ...], fields: Fields) -> str:
    """An enum's name. The older clients ask for its number, which counts `names` from 1."""
    if type(value) is not int:
        return fields.string(value)
    return names[value - 1] if 0 < value <= len(names) else str(value or "")


def short_name(resource: Any) -> Any:
    """`models/m` and `projects/p/locations/l/publishers/google/models/m` are both `m`."""
    return resource.rpartition("models/")[2] if isinstance(resource, str) else resource


def model_of(request: Json) -> Any:
    return short_name(request.get("model"))
