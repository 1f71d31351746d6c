"""Small spans and log records, as OTLP JSON."""

import itertools
import json

from harness import jsonl
from seamwitness import ledgers

_TICKS = itertools.count(1)
_LATER = 4_000_000_000 * 10**9
TRACE = "ab" * 16


def span(attributes, name="chat", scope="one", parent=None, status=0, around=None, **more):
    """It begins after the last one ended, or just before `around`."""
    tick = next(_TICKS)
    start = int(item(around)["startTimeUnixNano"]) - 1 if around else _LATER + tick * 10**9
    made = {
        "traceId": TRACE,
        "spanId": f"{tick:016x}",
        "parentSpanId": item(parent)["spanId"] if parent else "",
        "name": name,
        "startTimeUnixNano": str(start),
        "endTimeUnixNano": str(start + 1000),
        "status": {"code": status},
        "attributes": _pairs(attributes),
    }
    return {"resourceSpans": [{"scopeSpans": [{"scope": {"name": scope}, "spans": [made | more]}]}]}


def record(name, attributes=(), body=None, scope="one", of=None):
    made = {
        "eventName": name,
        "timeUnixNano": str(_LATER + next(_TICKS) * 10**9),
        "attributes": _pairs(dict(attributes)),
        "body": _value(body),
        **({"traceId": TRACE, "spanId": item(of)["spanId"]} if of else {}),
    }
    return {"resourceLogs": [{"scopeLogs": [{"scope": {"name": scope}, "logRecords": [made]}]}]}


def item(export):
    return export["resourceSpans"][0]["scopeSpans"][0]["spans"][0]


def _pairs(attributes):
    return [{"key": k, "value": _value(v)} for k, v in attributes.items() if v is not None]


def _value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": _pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [_value(one) for one in value]}}
    if type(value) is int:
        return {"intValue": str(value)}
    return {"boolValue" if isinstance(value, bool) else "stringValue": value}


def chat(id="msg_1", parts=None, sent=(), **changed):
    """The attributes for `replies.message(id)`. `sent` are results by call id."""
    results = [
        {"type": "tool_call_response", "id": k, "response": v} for k, v in dict(sent).items()
    ]
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "model-1",
        "gen_ai.response.id": id,
        "gen_ai.response.finish_reasons": ["stop"],
        "gen_ai.usage.input_tokens": 12,
        "gen_ai.usage.output_tokens": 40,
        "gen_ai.input.messages": json.dumps([{"role": "tool", "parts": results}]),
        "gen_ai.output.messages": parts and json.dumps([{"role": "assistant", "parts": parts}]),
        **{f"gen_ai.usage.{name}": count for name, count in changed.items()},
    }


def read(*exports, data=None):
    source = ledgers.Source("t", jsonl(*exports) if data is None else data)
    return ledgers.read(ledgers.Sources([source]))
