"""The OpenAPI document as a page. It loads no script, so none ever runs beside the token."""

import json
from collections.abc import Iterator
from html import escape
from typing import Any

_STYLE = """
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
body { max-width: 56rem; margin: 2rem auto; padding: 0 1rem }
h3 { font-family: ui-monospace, monospace; margin: 2rem 0 0 }
td { padding: .1rem 1rem .1rem 0; vertical-align: top }
td:first-child { font-family: ui-monospace, monospace }
"""


def page(spec: dict[str, Any]) -> str:
    return "\n".join(_parts(spec))


def _parts(spec: dict[str, Any]) -> Iterator[str]:
    title = escape(spec["info"]["title"])
    yield f'<!doctype html><html lang="en"><title>{title}</title><style>{_STYLE}</style>'
    yield f"<h1>{title}</h1><p>{escape(spec['info']['description'])}"
    yield '<p><a href="openapi.json">openapi.json</a><h2>Routes</h2>'
    for path, operations in spec["paths"].items():
        for method, operation in operations.items():
            yield f"<h3>{method.upper()} {escape(path)}</h3><p>{escape(operation['description'])}"
            yield _table({p["name"]: p["schema"] for p in operation.get("parameters", [])})
            messages = {"Takes": operation.get("requestBody", {}), **operation["responses"]}
            for label, message in messages.items():
                for media, body in message.get("content", {}).items():
                    yield f"<div>{label}: {_type(body.get('schema', {}))} as {escape(media)}</div>"
    yield "<h2>Shapes</h2>"
    for name, schema in sorted(spec["components"]["schemas"].items()):
        yield f'<h3 id="{escape(name)}">{escape(name)}</h3>'
        yield f"<p>{escape(schema.get('description', ''))}{_table(schema.get('properties', {}))}"


def _table(fields: dict[str, Any]) -> str:
    cells = ((escape(n), _type(s), escape(s.get("description", ""))) for n, s in fields.items())
    return f"<table>{''.join('<tr><td>' + '<td>'.join(row) for row in cells)}</table>"


def _type(schema: dict[str, Any]) -> str:
    if name := escape(schema.get("$ref", "").rpartition("/")[2]):
        return f'<a href="#{name}">{name}</a>'
    if options := schema.get("anyOf"):
        return " | ".join(map(_type, options))
    if values := schema.get("enum"):
        return escape(" | ".join(map(json.dumps, values)))
    if items := schema.get("items"):
        return f"list of {_type(items)}"
    return escape(schema.get("format") or schema.get("type", "any"))
