"""One request to a page, once it has been let in."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from seamwitness.errors import SeamwitnessError
from seamwitness.web import ROOT
from seamwitness.web.backend import Backend, Holder
from seamwitness.web.rendering import render


@dataclass
class Visit:
    backend: Backend
    request: Request
    holder: Holder
    csrf: str
    form: Mapping[str, str]

    @property
    def id(self) -> Any:
        return self.request.path_params["id"]

    def number(self, name: str) -> int | None:
        """From the query."""
        if not (text := self.request.query_params.get(name)):
            return None
        if not (text.isascii() and text.isdigit() and len(text) < 18):
            raise SeamwitnessError(f"`{name}` must be a row's number")
        return int(text)

    def field(self, name: str) -> str:
        return self.form.get(name, "")

    def page(self, template: str, **values: Any) -> Response:
        return HTMLResponse(render(template, holder=self.holder, csrf=self.csrf, **values))


def redirect(path: str) -> Response:
    return RedirectResponse(ROOT + path, 303)
