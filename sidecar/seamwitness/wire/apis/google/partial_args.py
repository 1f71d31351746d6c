"""A function call's arguments, which Vertex can stream as values at JSON paths."""

import re
from typing import Any

from seamwitness.wire import canonical, limits
from seamwitness.wire.apis.google.proto import member
from seamwitness.wire.apis.model import ModelReader
from seamwitness.wire.fields import Json

_STEP = re.compile(
    r"""\.([^.\[]++) | \[(\d{1,9})\] | \["((?:[^"\\]|\\.)*+)"\] | \['((?:[^'\\]|\\.)*+)'\]""",
    re.VERBOSE | re.ASCII,
)
_MAX_PATH_CHARS = 2048
_BYTES_PER_STEP = 256


class PartialArgs:
    def __init__(self, reader: ModelReader) -> None:
        self._reader = reader
        self._whole: Json = {}
        self._values: dict[str, Any] = {}
        """By path. A string is the list of its pieces."""
        self._continued: set[str] = set()

    def add(self, call: Json) -> None:
        reader = self._reader
        if (whole := reader.mapping(call.get("args"))) and reader.hold(
            len(canonical.canonical(whole))
        ):
            self._whole |= whole
        for part in reader.mappings(member(call, "partialArgs")):
            path, text = reader.string(member(part, "jsonPath")), member(part, "stringValue")
            steps = 0 if path in self._values else path.count(".") + path.count("[")
            text = None if text is None else reader.string(text)
            if reader.hold(len(path) + len(text or "") + steps * _BYTES_PER_STEP):
                self._add(path, text, part)

    def _add(self, path: str, text: str | None, part: Json) -> None:
        if path in self._continued:
            self._values[path].append(text or "")
        elif text is not None:
            self._values[path] = [text]
        else:
            given = (member(part, "numberValue"), member(part, "boolValue"))
            self._values[path] = next((v for v in given if isinstance(v, int | float)), None)
        if member(part, "willContinue") and isinstance(self._values[path], list):
            self._continued.add(path)
        else:
            self._continued.discard(path)

    def value(self) -> Json:
        for path, value in self._values.items():
            try:
                _put(self._whole, _steps(path), "".join(value) if type(value) is list else value)
            except ValueError:
                self._reader.fail(limits.WRONG_SHAPE)
        return self._whole


def _steps(path: str) -> list[str | int]:
    steps: list[str | int] = []
    at = 1
    while len(path) <= _MAX_PATH_CHARS and (step := _STEP.match(path, at)):
        name, index, double, single = step.groups()
        if single is not None:
            double = single.replace("\\'", "'").replace('"', '\\"')
        steps.append(name or (int(index) if index else canonical.parse(f'"{double}"')))
        at = step.end()
    if not (path.startswith("$") and at == len(path) and 0 < len(steps) < canonical.MAX_DEPTH):
        raise ValueError("not a path to one value")
    return steps


def _put(node: Any, steps: list[str | int], value: Any) -> None:
    for step, following in zip(steps, [*steps[1:], None], strict=True):
        fresh = value if following is None else [] if isinstance(following, int) else {}
        if isinstance(node, dict) and isinstance(step, str):
            node.setdefault(step, fresh)
        elif isinstance(node, list) and isinstance(step, int) and step <= len(node):
            node += [fresh] if step == len(node) else []
        else:
            raise ValueError("the path does not fit the values so far")
        if following is None:
            node[step] = value
        node = node[step]
