"""Recorded traffic, through the running proxy, split at random."""

import gzip
import random
from hashlib import sha256

from recordings import exchanges, needs_recordings
from seamwitness.layout import DataFolder
from seamwitness.log.content import Content
from seamwitness.log.rows import keyed
from seamwitness.wire import canonical

FRAMING = ("content-length", "transfer-encoding", "connection", "host")


def split(data, rng):
    cuts = sorted(rng.sample(range(len(data) + 1), min(len(data), rng.choice([0, 3, 30, 300]))))
    return [data[a:b] for a, b in zip([0, *cuts], [*cuts, len(data)], strict=True)]


def unframed(headers):
    return [(name, value) for name, value in headers if name not in FRAMING]


def replay(client, server, recorded, rng):
    body = recorded.response_body

    def respond(peer):
        framing = rng.choice(["chunked", "close", len(body)])
        peer.begin(recorded.status, unframed(recorded.response_headers), framing)
        for piece in split(body, rng):
            peer.send(piece)
        peer.end()

    server.respond = respond
    sent = recorded.request_body
    with client.stream(
        recorded.method,
        f"https://{recorded.host}{recorded.target}",
        headers=unframed(recorded.request_headers),
        content=iter(split(sent, rng)) if sent and rng.random() < 0.5 else sent,
    ) as response:
        assert (response.status_code, b"".join(response.iter_raw())) == (recorded.status, body)
    assert (server.seen[-1].path, server.seen[-1].body) == (recorded.target, sent)


@needs_recordings
def test_every_recording_passes_unchanged_and_gives_its_facts(sidecar, run, upstream):
    with sidecar.client(run) as client:
        for recorded in exchanges():
            replay(client, upstream, recorded, random.Random(recorded.name))

    salt = Content.for_reading(DataFolder(sidecar.data)).salt(run["id"])
    assert len(exchanges()) >= 163
    for recorded, seen in zip(exchanges(), sidecar.exchanges(run), strict=True):
        body, expect = recorded.response_body, dict(recorded.expect)
        if ("content-encoding", "gzip") in recorded.response_headers:
            body = gzip.decompress(body)
        tools = [
            (tool["id"], tool["name"], keyed(salt, canonical.digest(tool["arguments"])))
            for tool in expect.pop("tool_calls", [])
        ]
        call = seen["call"]
        assert {name: call[name] for name in expect} == expect, recorded
        assert [(t["id"], t["name"], t["arguments_digest"]) for t in call["tool_calls"]] == tools, (
            recorded
        )
        assert (seen["outcome"], seen["unparsed"]) == ("complete", None), recorded
        assert seen["request"]["sha256"] == sha256(recorded.request_body).hexdigest(), recorded
        assert seen["response"]["sha256"] == sha256(body).hexdigest(), recorded
