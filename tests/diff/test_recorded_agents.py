"""Real clients' traffic, which is honest, raises no gap about results or sockets."""

import base64
import json
from collections import defaultdict
from urllib.parse import urlsplit

import pytest

from recordings import FOLDER, exchanges, needs_recordings
from world import rules, says

pytestmark = needs_recordings
AGENTS = sorted((FOLDER.parent / "agents").glob("*/wire.jsonl"))


def replay(world, method, url, sending, ask, status, headers, reply, **how):
    parts = urlsplit(url)
    target = parts._replace(scheme="", netloc="").geturl()
    how |= {"status": status, "headers": lowered(headers), "sending": lowered(sending)}
    world.call(reply, ask, method=method, host=parts.hostname, path=target, **how)


def lowered(headers):
    pairs = headers.items() if isinstance(headers, dict) else headers or ()
    return {name.lower(): value for name, value in pairs}


def body(record, side):
    encoded = record.get(f"{side}_body_base64")
    return base64.b64decode(encoded) if encoded else (record.get(f"{side}_body") or "").encode()


def conversations():
    found = defaultdict(list)
    for exchange in exchanges():
        name, _, turn = exchange.name.rpartition(".")
        if turn.isdigit():
            found[name].append(exchange)
    return found


@pytest.mark.parametrize("name", conversations())
def test_each_result_in_a_conversation_was_asked_for(world, name):
    for e in conversations()[name]:
        asked = (e.method, e.url, e.request_headers, e.request_body)
        replay(world, *asked, e.status, e.response_headers, e.response_body)
    report = world.report()
    assert report.findings
    assert "gap unissued_result" not in says(report)


@pytest.mark.parametrize("path", AGENTS, ids=lambda path: path.parent.name)
def test_an_agents_wire_has_no_gap_of_its_own(world, path):
    for r in map(json.loads, path.read_bytes().splitlines()):
        if messages := r.get("websocket"):
            socket = world.socket(urlsplit(r["url"]).hostname, urlsplit(r["url"]).path)
            for message in messages:
                (socket.client if message["from_client"] else socket.server)(
                    message["text"].encode()
                )
            socket.close()
        elif r.get("status"):
            asked = (r["method"], r["url"], r["request_headers"], body(r, "request"))
            replay(world, *asked, r["status"], r["response_headers"], body(r, "response"))
    report = world.report()
    assert report.findings
    assert report.unknown == []
    assert ("prewarm" in rules(report)) == (path.parent.name == "codex")
