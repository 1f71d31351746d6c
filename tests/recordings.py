"""Recorded provider traffic. It is other people's work, so it lives outside the repository."""

import base64
import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import pytest

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "wire"

needs_recordings = pytest.mark.skipif(
    not FOLDER.is_dir(), reason="the recordings in ../shared/wire are not part of a clone"
)


@dataclass(frozen=True, repr=False)
class Exchange:
    """Bodies are as sent: de-chunked, and encoded where the headers say so."""

    name: str
    method: str
    url: str
    request_headers: list[tuple[str, str]]
    request_body: bytes
    status: int
    response_headers: list[tuple[str, str]]
    response_body: bytes
    expect: dict

    def __repr__(self):
        return self.name

    @property
    def scheme(self):
        return urlsplit(self.url).scheme

    @property
    def host(self):
        return urlsplit(self.url).hostname

    @property
    def port(self):
        return urlsplit(self.url).port or (443 if self.scheme == "https" else 80)

    @property
    def target(self):
        return urlsplit(self.url)._replace(scheme="", netloc="").geturl()


@cache
def exchanges():
    """All of them, in order. Empty without the folder."""
    files = sorted(FOLDER.glob("*.jsonl"))
    records = [json.loads(line) for file in files for line in file.read_bytes().splitlines()]
    return [_exchange(record) for record in records]


def _exchange(record):
    request, response = record["request"], record["response"]
    return Exchange(
        name=record["name"],
        method=request["method"],
        url=request["url"],
        request_headers=[tuple(pair) for pair in request["headers"]],
        request_body=_body(request),
        status=response["status"],
        response_headers=[tuple(pair) for pair in response["headers"]],
        response_body=_body(response),
        expect=record["expect"],
    )


def _body(message):
    if message.get("body_b64"):
        return base64.b64decode(message["body_b64"])
    return (message.get("body") or "").encode()
