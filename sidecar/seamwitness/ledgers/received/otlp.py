"""OTLP/HTTP bodies in, lines of OTLP JSON out."""

import json
import re
from base64 import b64decode
from collections import defaultdict
from typing import Any

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceRequest,
)

from seamwitness.errors import SeamwitnessError, TooLargeError
from seamwitness.ledgers import limits
from seamwitness.wire import canonical
from seamwitness.wire.limits import MAX_CONTAINERS

PROTOBUF, JSON = "application/x-protobuf", "application/json"

type Json = dict[str, Any]

_SIGNALS: dict[str, tuple[type[Message], tuple[str, str, str]]] = {
    "traces": (ExportTraceServiceRequest, ("resourceSpans", "scopeSpans", "spans")),
    "logs": (ExportLogsServiceRequest, ("resourceLogs", "scopeLogs", "logRecords")),
}
_IDS = {"traceId", "spanId", "parentSpanId"}
_FIXED_BYTES = {1: 8, 5: 4}
"""By protobuf's wire type."""
_MAX_SERVICES = 256
"""In one export, since each costs a sync."""
_TOO_MANY_PARTS = f"an export is limited to {MAX_CONTAINERS:,} JSON objects or protobuf fields"


def lines(signal: str, media_type: str, body: bytes) -> dict[str, bytes]:
    """By file name. Each service has its own, since a file is read in one format."""
    if signal not in _SIGNALS:
        return {}
    request, (resources, scopes, records) = _SIGNALS[signal]
    by_service = defaultdict(list)
    try:
        export = _from_protobuf(request(), body) if media_type == PROTOBUF else _from_json(body)
        if export and resources not in export:  # Accepted, it would be lost without a word.
            raise ValueError
        for resource in _objects(export, resources):
            found = [r for scope in _objects(resource, scopes) for r in _objects(scope, records)]
            for record in found if media_type == PROTOBUF else ():
                for holder in (record, *_objects(record, "links")):
                    _spell_ids(holder)
            if found:
                by_service[_service(resource)].append(resource)
    except (ValueError, DecodeError):
        raise SeamwitnessError(f"the body is not an OTLP export of {signal}") from None
    if len(by_service) > _MAX_SERVICES:
        raise TooLargeError(f"an export is limited to {_MAX_SERVICES} services")
    return {
        f"otlp/{service}.{signal}.jsonl": _line({resources: own})
        for service, own in by_service.items()
    }


def accepted(media_type: str) -> bytes:
    return b"" if media_type == PROTOBUF else b"{}"


def status(media_type: str, message: str) -> bytes:
    """A google.rpc.Status."""
    if media_type == PROTOBUF:  # This message, too, has its text in field 2.
        return ExportTracePartialSuccess(error_message=message).SerializeToString()
    return json.dumps({"message": message}).encode()


def _from_json(body: bytes) -> Json:
    if canonical.brackets(body) > MAX_CONTAINERS:
        raise TooLargeError(_TOO_MANY_PARTS)
    if not isinstance(export := canonical.parse(body), dict):
        raise ValueError
    return export


def _from_protobuf(request: Message, body: bytes) -> Json:
    if len(body) > 2 * MAX_CONTAINERS:
        _count_fields(request.DESCRIPTOR, body)
    request.ParseFromString(body)
    return MessageToDict(request, use_integers_for_enums=True)


def _count_fields(root: Any, body: bytes) -> None:
    """Before parsing, which makes hundreds of bytes of the two that an empty span takes."""
    count, waiting = 0, [(root, 0, len(body))]
    while waiting:
        message, at, end = waiting.pop()
        while at < end:
            if (count := count + 1) > MAX_CONTAINERS:
                raise TooLargeError(_TOO_MANY_PARTS)
            tag, at = _varint(body, at)
            number, wire_type = divmod(tag, 8)
            if wire_type in (0, 2):
                size, at = _varint(body, at)
            if (
                wire_type == 2
                and (field := message.fields_by_number.get(number))
                and field.message_type
            ):
                waiting.append((field.message_type, at, min(at + size, end)))
            at += size if wire_type == 2 else _FIXED_BYTES.get(wire_type, 0)


def _varint(body: bytes, at: int) -> tuple[int, int]:
    value = 0
    for place, byte in enumerate(body[at : at + 10]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, at + place + 1
    raise ValueError


def _objects(holder: Any, key: str) -> list[Json]:
    found = holder.get(key) or [] if isinstance(holder, dict) else None
    if not (isinstance(found, list) and all(isinstance(item, dict) for item in found)):
        raise ValueError
    return found


def _spell_ids(holder: Json) -> None:
    """In hex, where protobuf's own JSON has base64."""
    for key in _IDS & holder.keys():
        holder[key] = b64decode(holder[key]).hex()


def _service(resource: Json) -> str:
    for attribute in _objects(resource.get("resource") or {}, "attributes"):
        match attribute:
            case {"key": "service.name", "value": {"stringValue": str(name)}} if name:
                return re.sub(r"[^A-Za-z0-9_-]", "_", name[:40])
    return "unknown_service"


def _line(export: Json) -> bytes:
    # A string that JavaScript cut in mid-character has half a surrogate pair, which stays escaped.
    text = json.dumps(export, ensure_ascii=False, separators=(",", ":"))
    line = text.encode(errors="backslashreplace") + b"\n"
    if len(line) > limits.MAX_LINE_BYTES:
        raise TooLargeError("as JSON, the export is larger than the limit of 64 MiB")
    return line
