"""The files that hold spans and log records: OTLP JSON, and what two SDKs print of their own."""

import base64
import re
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from typing import Any, Literal

from seamwitness.ledgers import objects
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.objects import Json
from seamwitness.ledgers.otel.signals import MalformedError, Signal, mapping
from seamwitness.ledgers.sources import Source
from seamwitness.wire import canonical

_OTLP = (("resourceSpans", "scopeSpans", "spans"), ("resourceLogs", "scopeLogs", "logRecords"))
_METRICS = {"resourceMetrics", "resource_metrics", "scopeMetrics"}
_RECORD_TIMES = {"hrTime", "_hrTime"}
_STATUSES: dict[str, Literal["ok", "error"]] = {
    **dict.fromkeys(("1", "OK", "STATUS_CODE_OK"), "ok"),
    **dict.fromkeys(("2", "ERROR", "STATUS_CODE_ERROR"), "error"),
}
_SERVER = (2, "SPAN_KIND_SERVER", "SpanKind.SERVER")
_INTEGER = re.compile(r"-?[0-9]{1,20}")
_BASE64_ID = re.compile(r"[A-Za-z0-9+/]{11}=|[A-Za-z0-9+/]{22}==")
_DEFAULT_ATTRIBUTE_LIMIT = 128


def is_telemetry(value: Json) -> bool:
    return _is_otlp(value) or _printer(value) is not None or not _METRICS.isdisjoint(value)


def read(files: list[Source], notes: Notes) -> list[Signal]:
    """In the order in which they began, and each once, however often it was exported."""
    found: dict[tuple[str, int], Signal] = {}
    for file in files:
        # Equal log records in one export are several events. A printed file is one export.
        printed: dict[str, int] = {}
        for place, value in objects.each(file, notes, "otel"):
            seen = {} if _is_otlp(value) else printed
            for signal in _signals(place, value, notes):
                identity = _identity(signal)
                seen[identity] = seen.get(identity, 0) + 1
                found.setdefault((identity, 1 if signal.is_span else seen[identity]), signal)
    return sorted(found.values(), key=lambda signal: signal.start)


def _identity(signal: Signal) -> str:
    """With the content, so that a span which comes again with other values is judged too."""
    when = signal.span_id or signal.start if signal.is_span else signal.start // 10**6
    said = signal.name, signal.status, signal.attributes, signal.body
    return canonical.fingerprint([signal.trace_id, signal.span_id, when, *said])


def _signals(place: str, value: Json, notes: Notes) -> Iterator[Signal]:
    printer = _printer(value)
    try:
        makers = [partial(printer, place, value)] if printer else list(_in_export(place, value))
    except MalformedError as error:
        notes.unreadable(place, str(error))
        return
    for make in makers:
        try:
            yield make()
        except MalformedError as error:
            notes.unreadable(make.args[0], str(error))


def _is_otlp(value: Json) -> bool:
    return "resourceSpans" in value or "resourceLogs" in value


def _printer(value: Json) -> Callable[[str, Json], Signal] | None:
    keys = value.keys()
    if keys >= {"context", "attributes", "start_time", "resource"}:
        return _python_span
    if keys >= {"body", "attributes", "severity_number"}:
        return _python_record
    if "attributes" in keys and keys & {"_spanContext", *_RECORD_TIMES}:
        return _javascript
    return None


def _in_export(place: str, export: Json) -> Iterator[partial[Signal]]:
    number = 0
    for resources, scopes, items in _OTLP:
        for resource in _list(export, resources):
            for group in _list(resource, scopes):
                scope = _text(mapping(group.get("scope")).get("name"))
                for item in _list(group, items):
                    yield partial(_otlp, f"{place}[{number}]", item, scope, items == "spans")
                    number += 1


def _otlp(place: str, item: Json, scope: str, is_span: bool) -> Signal:
    attributes, body = _pairs(_list(item, "attributes")), _value(item.get("body"))
    start = _integer(item.get("startTimeUnixNano")) or _integer(item.get("timeUnixNano"))
    return Signal(
        place=place,
        is_span=is_span,
        name=_name(item.get("name") or item.get("eventName"), attributes, is_span),
        attributes=attributes,
        scope=scope,
        trace_id=_id(item.get("traceId")),
        span_id=_id(item.get("spanId")),
        parent_id=_id(item.get("parentSpanId")),
        start=start or _integer(item.get("observedTimeUnixNano")) or 0,
        end=_integer(item.get("endTimeUnixNano")) or 0,
        is_server=item.get("kind") in _SERVER,
        status=_STATUSES.get(str(mapping(item.get("status")).get("code"))),
        body=body,
        events=[_otlp(place, event, scope, False) for event in _list(item, "events")],
        dropped=bool(_integer(item.get("droppedAttributesCount"))),
    )


def _pairs(pairs: list[Json]) -> Json:
    found = {}
    for pair in pairs:
        key, value = pair.get("key"), pair.get("value")
        if type(key) is str and type(value) is dict and "stringValue" in value:  # As most are.
            found[key] = value["stringValue"]
        else:
            found[_text(key)] = _value(value)
    return found


def _value(wrapped: Any) -> Any:
    if wrapped is None:
        return None
    if not isinstance(wrapped, dict):
        raise MalformedError("has an attribute or a body that is no OTLP value")
    for kind, value in wrapped.items():
        if kind in ("stringValue", "boolValue", "doubleValue", "bytesValue"):
            return value
        if kind == "intValue":
            return value if (number := _integer(value)) is None else number
        if kind == "arrayValue":
            return [_value(item) for item in _list(mapping(value), "values")]
        if kind == "kvlistValue":
            return _pairs(_list(mapping(value), "values"))
    return None


def _python_span(place: str, item: Json) -> Signal:
    context, attributes = mapping(item["context"]), _attributes(item)
    return Signal(
        place=place,
        is_span=True,
        name=_text(item.get("name")),
        attributes=attributes,
        scope=_text(mapping(item.get("instrumentation_scope")).get("name")),
        trace_id=_id(context.get("trace_id")),
        span_id=_id(context.get("span_id")),
        parent_id=_id(item.get("parent_id")),
        start=_iso(item["start_time"]),
        end=_iso(item.get("end_time")),
        is_server=item.get("kind") in _SERVER,
        status=_STATUSES.get(str(mapping(item.get("status")).get("status_code"))),
        events=[_python_record(place, event) for event in _list(item, "events")],
        dropped=len(attributes) == _DEFAULT_ATTRIBUTE_LIMIT,  # This form has no count of them.
    )


def _python_record(place: str, item: Json) -> Signal:
    attributes = _attributes(item)
    return Signal(
        place=place,
        is_span=False,
        name=_name(item.get("event_name") or item.get("name"), attributes, False),
        attributes=attributes,
        scope=_text(mapping(item.get("instrumentation_scope")).get("name")),
        trace_id=_id(item.get("trace_id")),
        span_id=_id(item.get("span_id")),
        start=_iso(item.get("timestamp") or item.get("observed_timestamp")),
        body=item.get("body"),
    )


def _javascript(place: str, item: Json) -> Signal:
    """The SDK's objects with their private fields, as Gemini CLI writes them."""
    attributes, is_span = _attributes(item), _RECORD_TIMES.isdisjoint(item)
    context = mapping(item.get("_spanContext") or item.get("spanContext"))
    scope = item.get("instrumentationScope") or item.get("instrumentationLibrary")
    return Signal(
        place=place,
        is_span=is_span,
        name=_name(item.get("name") or item.get("_eventName"), attributes, is_span),
        attributes=attributes,
        scope=_text(mapping(scope).get("name")),
        trace_id=_id(context.get("traceId")),
        span_id=_id(context.get("spanId")),
        start=_iso(attributes.get("event.timestamp")),
        status=_STATUSES.get(str(mapping(item.get("status")).get("code"))),
    )


def _name(own: Any, attributes: Json, is_span: bool) -> str:
    """Log records had their name in an attribute at first, and some writers misuse the field."""
    named = None if is_span else attributes.get("event.name")
    return named if isinstance(named, str) and named else _text(own)


def _attributes(item: Json) -> Json:
    if not isinstance(item.get("attributes"), dict | None):
        raise MalformedError("its attributes are not an object")
    return item.get("attributes") or {}


def _list(parent: Json, name: str) -> list[Json]:
    if not (items := parent.get(name)):
        return []
    if not isinstance(items, list) or not {*map(type, items)} <= {dict}:
        raise MalformedError(f"{name} is not a list of objects")
    return items


def _text(value: Any) -> str:
    if value is not None and not isinstance(value, str):
        raise MalformedError("has a name or an id that is not text")
    return value or ""


def _id(value: Any) -> str:
    """Protobuf's own JSON printer gives base64, where OTLP demands hex."""
    spelled = _text(value)
    is_base64 = spelled.endswith("=") and _BASE64_ID.fullmatch(spelled)
    digits = base64.b64decode(spelled).hex() if is_base64 else spelled.lower().removeprefix("0x")
    return digits if digits.strip("0") else ""


def _integer(value: Any) -> int | None:
    if value is None:
        return None
    return int(value) if type(value) in (int, str) and _INTEGER.fullmatch(str(value)) else None


def _iso(value: Any) -> int:
    try:
        return round(datetime.fromisoformat(value).timestamp() * 10**6) * 1000
    except (TypeError, ValueError, OverflowError):
        return 0
