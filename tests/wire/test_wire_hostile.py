"""Whatever the bytes, they are hashed, nothing is raised, and memory and rows stay bounded."""

import gzip
import hashlib
import random
import tracemalloc

import pytest
import zstandard

from seamwitness.errors import TooLargeError
from seamwitness.log import rows
from seamwitness.wire import ReplyReader, canonical, limits, read_dumped_response
from wire import kit
from wire.kit import (
    COMPRESSORS,
    MODELS,
    answer,
    ask,
    assert_sound,
    assert_storable,
    bytewise,
    chunk,
    mutations,
    split,
    sse,
    tool_chunk,
)

MIB = 1 << 20
each_encoding = pytest.mark.parametrize(("name", "compress"), COMPRESSORS)


def as_sent(data, encoded=False):
    return rows.Body(sha256=hashlib.sha256(data).hexdigest(), size=len(data), encoded=encoded)


@pytest.mark.parametrize("api", MODELS)
def test_any_field_of_a_reply_may_hold_anything(api):
    request, reply, events, _ = MODELS[api]
    request = request()
    for changed in mutations(reply):
        assert_sound(answer(request, changed))
        dumped = read_dumped_response(changed) if isinstance(changed, dict) else None
        assert dumped is None or dumped[0].api == api
    for at, event in enumerate(events):
        for changed in mutations(event):
            assert_sound(answer(request, sse(*events[:at], changed, *events[at + 1 :])))


def test_any_field_of_a_request_or_an_mcp_answer_may_hold_anything():
    result = {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": ""}]}
    bodies = {
        "messages": {"model": "m", "messages": [{"role": "user", "content": [result]}]},
        "chat/completions": {"messages": [{"role": "tool", "tool_call_id": "a", "content": ""}]},
        "responses": {"model": "m", "input": [{"type": "shell_call_output", "call_id": "a"}]},
        "mcp": [kit.rpc(name="f", arguments={"a": 1}, _meta={"traceparent": ""})],
    }
    for path, body in bodies.items():
        for changed in mutations(body):
            assert_storable(ask(f"https://llm.test/v1/{path}", changed).entries)
    for changed in mutations([kit.rpc_result(), {"id": 2, "error": {"code": 1}}]):
        assert_sound(answer(kit.mcp(), sse(changed)))


def test_a_wrong_type_is_flagged_and_costs_no_tool_call():
    outcome = answer(kit.messages(), kit.MESSAGE | {"id": [], "usage": {"input_tokens": "private"}})
    assert (outcome.summary.unparsed, len(outcome.tool_calls)) == (limits.WRONG_TYPE, 1)


def test_the_widest_rows_fit():
    wide = "\x01" * 125
    turns = [{"role": "tool", "tool_call_id": f"{wide}{n}"} for n in range(100)]
    cookies = "; ".join(f"{wide}{n}=\udc80" for n in range(99))
    url = "https://llm.test/\udc80%ff/chat/completions?key=%ff\udc80"
    assert_storable(ask(url, {"model": wide, "messages": turns}, [("cookie", cookies)]).entries)
    arguments = {f"{wide[:62]}{n}": "\ud800" * 99 for n in range(64)}
    assert_storable(kit.mcp(kit.rpc(wide, name=wide, arguments=arguments)).entries)


@pytest.mark.parametrize("api", MODELS)
def test_damaged_streams_read_alike_however_they_are_split(api):
    request, _, events, _ = MODELS[api]
    request, rng = request(), random.Random(api)
    for _ in range(150):
        body = bytearray(sse(*events))
        for _ in range(4):
            body.insert(rng.randrange(len(body)), rng.choice(b'\r\n\r\n"{}:\\\xff '))
        outcome = answer(request, bytes(body))
        assert outcome == answer(request, tuple(split(bytes(body), rng)))
        assert_sound(outcome)


@each_encoding
def test_compressed_a_byte_at_a_time(name, compress):
    body, headers = sse(*kit.CHAT_EVENTS), [("content-encoding", name)]
    chunks = tuple(bytewise(compress(body)))
    assert answer(kit.chat(), chunks, headers=headers) == answer(kit.chat(), body)


@each_encoding
def test_large_compressed_bodies(name, compress):
    body = random.Random(1).randbytes(100_000) + bytes(3 * MIB)
    request, headers = ask("https://x.test/"), [("content-encoding", name)]
    assert answer(request, compress(body), headers=headers).summary.body == as_sent(body)
    assert answer(request, b"", headers=headers).summary.body == as_sent(b"")


@pytest.mark.parametrize(("name", "compress"), [("gzip", gzip.compress), COMPRESSORS[4]])
def test_every_member_of_a_compressed_body_is_read(name, compress):
    body = b"".join(compress(sse(event)) for event in kit.CHAT_EVENTS)
    outcome = answer(kit.chat(), body, headers=[("content-encoding", name)])
    assert outcome == answer(kit.chat(), sse(*kit.CHAT_EVENTS))


@pytest.mark.parametrize(("name", "compress"), [*COMPRESSORS, ("compress", gzip.compress)])
def test_a_broken_encoding_is_hashed_as_sent(name, compress):
    whole = compress(kit.encode(kit.COMPLETION))
    for body in (whole[:40], b"\xff" * 9 + whole, whole + b"\xff" * 9):
        summary = answer(kit.chat(), body, headers=[("content-encoding", name)]).summary
        assert (summary.body, summary.unparsed) == (as_sent(body, True), limits.BAD_ENCODING)


def peak_memory(request, headers, chunks):
    tracemalloc.start()
    try:
        reader = ReplyReader(request, 200, headers)
        for piece in chunks:
            reader.feed(piece)
        assert not reader.may_be_whole
        reader.end(True)
        return tracemalloc.get_traced_memory()[1], reader.summary()
    finally:
        tracemalloc.stop()


def test_a_download_is_never_buffered():
    peak, summary = peak_memory(ask("https://x.test/"), [], [b"[" * MIB + b"]"] * 32)
    assert peak < MIB
    assert (summary.body.size, summary.unparsed) == (32 * MIB + 32, None)


@pytest.mark.parametrize(("name", "compress"), [COMPRESSORS[0], *COMPRESSORS[3:]])
def test_bombs(monkeypatch, name, compress):
    monkeypatch.setattr(limits, "MAX_VALUE_BYTES", MIB)
    monkeypatch.setattr(limits, "MAX_REQUEST_BYTES", MIB)
    bomb, headers = compress(bytes(32 * MIB)), [("content-encoding", name)]
    peak, summary = peak_memory(ask("https://x.test/"), headers, [bomb])
    assert peak < 24 * MIB
    assert summary.body == as_sent(bomb, encoded=True)
    with pytest.raises(TooLargeError):
        ask("https://x.test/", bomb, headers)


def test_a_request_may_reach_the_limit():
    headers, body = [("content-encoding", "zstd")], zstandard.compress(bytes(MIB)) * 128
    assert ask("https://x.test/", body, headers).row.body.size == 128 * MIB
    with pytest.raises(TooLargeError, match="128 MiB"):
        ask("https://x.test/", body + zstandard.compress(b"x"), headers)


@pytest.mark.parametrize(
    ("start", "unit"),
    [
        (b'{"a": "', b"x"),
        (b"data: ", b"x"),
        (b"", b"data: " + b"x" * 999 + b"\n"),
        (b"", sse(chunk(content="x" * 999))),
        (b"", sse(tool_chunk("x" * 999))),
    ],
    ids=["value", "line", "event", "text", "arguments"],
)
def test_endless_input_stays_bounded(monkeypatch, start, unit):
    monkeypatch.setattr(limits, "MAX_VALUE_BYTES", MIB // 4)
    chunks = [start, *[unit * (20_000 // len(unit))] * 200]
    peak, summary = peak_memory(kit.chat(), [], chunks)
    assert peak < 2 * MIB
    assert (summary.body, summary.unparsed) == (as_sent(b"".join(chunks)), limits.TOO_LARGE)


def test_reading_goes_on_after_an_oversized_event(monkeypatch):
    monkeypatch.setattr(limits, "MAX_VALUE_BYTES", 1000)
    body = sse(chunk(content="x" * 1000), *kit.CHAT_EVENTS)
    outcome = answer(kit.chat(), body)
    assert (outcome.summary.unparsed, len(outcome.tool_calls)) == (limits.TOO_LARGE, 1)
    assert outcome == answer(kit.chat(), tuple(bytewise(body)))


def test_floods_of_calls_and_changes_are_bounded_and_flagged(monkeypatch):
    changes = [tool_chunk("{}", "f"), *[tool_chunk("x"), chunk("stop")] * 500]
    outcome = answer(kit.chat(), sse(*changes))
    assert (outcome.summary.unparsed, len(outcome.entries)) == (limits.TOO_MANY, 17)
    assert outcome.tool_calls[0].arguments == canonical.arguments("{}" + "x" * 500)

    monkeypatch.setattr(limits, "MAX_TOOL_CALLS", 5)
    outcome = answer(kit.chat(), sse(*(tool_chunk("{}", "f", n) for n in range(9))))
    assert (outcome.summary.unparsed, len(outcome.entries)) == (limits.TOO_MANY, 5)
    assert kit.mcp([kit.rpc(n) for n in range(9)]).row.unparsed == limits.TOO_MANY


def test_a_crowd_of_empty_objects_is_not_parsed():
    body = b'{"messages": [' + b"{}," * limits.MAX_CONTAINERS + b"{}]}"
    assert ask("https://llm.test/chat/completions", body).row.unparsed == limits.NOT_JSON
