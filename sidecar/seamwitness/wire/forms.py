"""A multipart form: its short text fields, such as `model`, and its files as memoryviews."""

import re

from seamwitness.wire.fields import Json

_MAX_PARTS = 256
_MAX_PART_BYTES = 2048
_DELIMITER = re.compile(rb"\s{0,8}(--[^\r\n]{1,200}?)[ \t]*\r?\n")
_FIELD = re.compile(
    rb'\bcontent-disposition:\s*form-data;\s*name="?([\w.\[\]-]+)"?(;[^\r\n]*)?\r?\n'
    rb"(?:[^\r\n]+\r?\n)*+\r?\n",
    re.IGNORECASE,
)


def read_form(body: bytes) -> Json:
    """Empty for any other body. The delimiter is the body's own, whatever the content type says."""
    first = _DELIMITER.match(body)
    if not first:
        return {}
    fields: Json = {}
    delimiter, start = b"\n" + first[1], first.end()
    for _ in range(_MAX_PARTS):
        end = body.find(delimiter, start)
        if end < 0:
            break
        field = _FIELD.search(body, start, min(end, start + _MAX_PART_BYTES))
        if field and field[2]:
            fields[field[1].decode()] = memoryview(body)[field.end() : end]
        elif field and end - start <= _MAX_PART_BYTES:
            value = body[field.end() : end].removesuffix(b"\r")
            fields[field[1].decode()] = value.decode(errors="replace")
        start = end + len(delimiter)
    return fields
