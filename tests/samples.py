"""Honest runs of real clients: the wire and the ledgers. Like recordings, they live outside."""

import base64
import json
from urllib.parse import urlsplit

from recordings import FOLDER as RECORDINGS

FOLDER = RECORDINGS.parent / "agents"
NAMES = sorted(path.parent.name for path in FOLDER.glob("*/wire.jsonl"))
_NO_LEDGERS = ("wire.jsonl", "mcp-stdio.jsonl", "stdio-c2s.jsonl", "stdio-s2c.jsonl")


def wire(name):
    return [json.loads(line) for line in (FOLDER / name / "wire.jsonl").read_bytes().splitlines()]


def files(name, starting=""):
    """A sample's ledger files, as bytes by name."""
    folder = FOLDER / name
    paths = (p for p in sorted(folder.rglob("*")) if p.is_file() and p.name not in _NO_LEDGERS)
    named = {str(path.relative_to(folder)): path for path in paths}
    return {name: path.read_bytes() for name, path in named.items() if name.startswith(starting)}


def body(record, side):
    encoded = record.get(f"{side}_body_base64")
    return base64.b64decode(encoded) if encoded else (record.get(f"{side}_body") or "").encode()


def replay(world, method, url, sending, ask, status, headers, reply, **how):
    parts = urlsplit(url)
    target = parts._replace(scheme="", netloc="").geturl()
    how |= {"status": status, "headers": lowered(headers), "sending": lowered(sending)}
    return world.call(reply, ask, method=method, host=parts.hostname, path=target, **how)


def lowered(headers):
    pairs = headers.items() if isinstance(headers, dict) else headers or ()
    return {name.lower(): value for name, value in pairs}


def play(world, records):
    """Puts a sample's wire into a `World`, one whole exchange after another."""
    for r in records:
        if messages := r.get("websocket"):
            socket = world.socket(urlsplit(r["url"]).hostname, urlsplit(r["url"]).path)
            for message in messages:
                say = socket.client if message["from_client"] else socket.server
                say(message["text"].encode())
            socket.close()
        elif r.get("status"):
            error = r.get("proxy_error")
            cut = error and ("client" if error.startswith("Client") else "upstream")
            asked = (r["method"], r["url"], r["request_headers"], body(r, "request"))
            replay(world, *asked, r["status"], r["response_headers"], body(r, "response"), cut=cut)
