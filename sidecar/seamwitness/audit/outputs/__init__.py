"""A report as a file: JSON, Markdown, JUnit XML or CSV."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from seamwitness.audit.outputs import junit, markdown, table
from seamwitness.errors import SeamwitnessError
from seamwitness.log.report import Report

type FormName = Literal["json", "markdown", "junit", "csv"]


class Form(NamedTuple):
    media_type: str
    suffixes: tuple[str, ...]
    render: Callable[[Report], str]


def _json(report: Report) -> str:
    # Escaped to ASCII, so that an agent's text cannot steer a terminal.
    return json.dumps(msgspec.to_builtins(report), indent=2) + "\n"


FORMS: dict[FormName, Form] = {
    "json": Form("application/json", (".json",), _json),
    "markdown": Form("text/markdown", (".md", ".markdown"), markdown.render),
    "junit": Form("application/xml", (".xml",), junit.render),
    "csv": Form("text/csv", (".csv",), table.render),
}


def render(report: Report, form: FormName) -> bytes:
    return FORMS[form].render(report).encode()


def form_of(path: Path) -> FormName:
    """By its suffix, else JSON. Refuses a place that cannot be written, before any long work."""
    if path.is_dir():
        raise SeamwitnessError(f"{path} is a folder; give a file's name for the report")
    if not path.parent.is_dir():
        raise SeamwitnessError(f"cannot save the report: there is no folder {path.parent}")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise SeamwitnessError(f"cannot save the report: no permission to write {path}")
    return next((n for n, form in FORMS.items() if path.suffix.lower() in form.suffixes), "json")


def save(report: Report, path: Path) -> None:
    path.write_bytes(render(report, form_of(path)))
