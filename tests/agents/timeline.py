"""A sample as it unfolded: each piece of the wire and each entry of its ledgers, in order.

The recordings time an exchange's start and end, and a line's subject rather than its writing. The
rest is worked out here, so that no entry comes before the bytes that it tells of.
"""

import json
import re
from dataclasses import dataclass
from datetime import datetime
from functools import cache

import samples
from agents import entries

_STAMP = re.compile(
    r'"(?:timestamp|event\.timestamp|written_at|ended_at|created_at|lastUpdated)": "(\d{4}-[^"]+)"'
)
_IDS = re.compile(r"\b(?:msg_|req_|toolu_|resp_|call_|chatcmpl-)\w{16,}|\b[0-9a-f]{16}\b")
_OF_A_REPLY = re.compile(
    r'"type": "(assistant|ai-title|gemini|tool_use|response|token_usage_record|custom_tool_call)"'
    r'|"came"|api_error|api_retry|"api_request"|api_response|response\.id|"spanId"|token_delta'
    r'|"role": "assistant"|agent_message|turn\.completed|"stats"'
)
"""What a client writes as soon as it has the bytes. All else may wait for a tool or a person."""
_TICK = 1e-5


@dataclass(eq=False)
class Step:
    time: float
    does: str
    """`ask`, `reply`, `client` (on a socket), `end`, or `write`."""
    record: dict | None = None
    data: bytes = b""
    entry: entries.Entry | None = None
    owed_since: float | None = None
    """From when the client was bound to write the entry without delay."""


def events(record):
    body = samples.body(record, "response")
    if "event-stream" not in samples.lowered(record["response_headers"]).get("content-type", ""):
        return [body]
    return re.findall(rb"(?s).+?(?:\r?\n\r?\n|\Z)", body)


def cut_by(record):
    error = record.get("proxy_error")
    return error and ("client" if error.startswith("Client") else "upstream")


def is_call(record):
    return re.search(r"/v1/(messages|responses|chat)|/models/|/mcp$", record["url"])


@cache
def steps(name):
    records = samples.wire(name)
    writes = _writes(entries.load(samples.files(name)), records)
    wire = [step for record in records for step in _wire(record, writes)]
    replies = [step for step in wire if step.does == "reply" and is_call(step.record)]
    for write in writes:
        if _OF_A_REPLY.search(write.entry.text):
            ids = _ids(write.entry.text)
            before = [step for step in replies if step.time <= write.time]
            own = [step for step in before if ids & _ids_of(step.record)]
            write.owed_since = max((step.time for step in own or before), default=None)
    return sorted(wire + writes, key=lambda step: step.time)


def _ids(text):
    return set(_IDS.findall(text))


def _ids_of(record):
    if "ids" not in record:
        traces = re.findall(r'"traceparent":"[^"]+', record.get("request_body") or "")
        said = [record["response_headers"], record.get("response_body"), *traces]
        said += [m["text"] for m in record.get("websocket") or () if not m["from_client"]]
        record["ids"] = _ids(" ".join(map(str, said)))
    return record["ids"]


def _wire(record, writes):
    start, end = record["start"], record["end"]
    yield Step(start, "ask", record)
    if record.get("websocket"):
        for message in record["websocket"]:
            does = "client" if message["from_client"] else "reply"
            yield Step(message["time"], does, record, message["text"].encode())
    else:
        told = [w.time for w in writes if w.time > start and _ids(w.entry.text) & _ids_of(record)]
        by, pieces = min([end, *told]) - _TICK, events(record)
        for number, piece in enumerate(pieces, 1):
            # Claude Code acts on a block before the reply's last events have come.
            is_late = piece.startswith((b"event: message_delta", b"event: message_stop"))
            time = end if is_late else start + (by - start) * number / len(pieces)
            yield Step(time, "reply", record, piece)
        # The proxy ends a call at its last event, however long the connection lingers.
        if pieces and not cut_by(record) and not is_late:
            end = by
    yield Step(end, "end", record)


def _writes(loaded, records):
    exit = max(record["end"] for record in records) + _TICK
    actions = [
        entry.value["payload"]
        for entry in loaded
        if re.search(r'"type": "(CommandExecution|McpToolCall|AgentMessage)"', entry.text)
    ]
    writes = []
    for held in entries.by_file(loaded).values():
        times = [_written(entry, records, actions) for entry in held]
        # A line without a time was written by the next that has one, or else at exit.
        for at in reversed(range(len(held))):
            times[at] = times[at] or (times[at + 1] if at + 1 < len(held) else exit)
        latest = 0
        for entry, time in zip(held, times, strict=True):
            latest = time if "spanId" in entry.value else max(latest, time)
            writes.append(Step(latest, "write", entry=entry))
    return writes


def _written(entry, records, actions):
    value = entry.value
    if nanoseconds := value.get("endTimeUnixNano") or value.get("timeUnixNano"):
        return int(nanoseconds) / 1e9
    if "item" in value:  # `codex exec --json` has no times, but the rollout has its items'.
        action = actions[int(value["item"]["id"].removeprefix("item_"))]
        return action["started_at_ms" if "started" in value["type"] else "completed_at_ms"] / 1e3
    if entry.file.endswith(".meta.json"):
        return next(r["end"] for r in records if value["toolUseId"] in _ids_of(r))
    stamps = [datetime.fromisoformat(stamp).timestamp() for stamp in _STAMP.findall(entry.text)]
    if value.get("type") == "assistant" and entry.file.startswith("transcript"):
        # Each block's line has the final usage, so none is written before the stream ends.
        ids = _ids(json.dumps(value["message"]["id"]))
        stamps += [record["end"] + _TICK for record in records if ids & _ids_of(record)]
    if stamps and value.get("type", "").startswith("api-request"):
        return stamps[0] - 0.01  # It is stamped within a moment of the request, on either side.
    return max(stamps, default=None)


def of_source(name, source):
    """The calls, and what one source wrote. With "", what all of them did."""
    return [
        step
        for step in steps(name)
        if (step.entry.file.startswith(source) if step.entry else is_call(step.record))
    ]


def can_rest(timeline, done):
    """Whether the client could sit still after so many steps: it owes its ledger nothing."""
    now = timeline[done - 1].time
    return not any(step.owed_since and step.owed_since <= now for step in timeline[done:])
