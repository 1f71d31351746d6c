"""A refusal, in the shape in which each kind of client expects an error."""

import json
import struct
import zlib
from typing import Any, NamedTuple

from seamwitness.wire.apis.mcp import messages
from seamwitness.wire.fields import Json, member

STATUS = 403
"""Also the code of a JSON-RPC error, for which MCP has none."""
_AWS_TYPE = "AccessDeniedException"


class Answer(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes


def over_http(api: str | None, host: str, message: str) -> Answer:
    headers = {"Content-Type": "application/json", "X-Should-Retry": "false"}
    if (family := _family(api, host)) == "bedrock":
        headers["X-Amzn-ErrorType"] = _AWS_TYPE
    return Answer(STATUS, headers, _dumped(_error(family, message)))


def over_mcp(asked: Any, accept: str, message: str) -> Answer:
    """With 200, since clients take a 403 for a call to log in again.

    An HTTP+SSE client reads no answer to its POST, so only a bad status tells it anything.
    """
    errors = rpc_errors(asked, message, from_client=True)
    is_read = errors and ("event-stream" in accept or "application/json" in accept)
    headers = {"Content-Type": "application/json", "X-Should-Retry": "false"}
    body = errors or _dumped(_rpc_error(None, message))
    return Answer(200 if is_read else STATUS, headers, body)


def rpc_errors(sent: Any, message: str, from_client: bool) -> bytes:
    """For each of a client's requests in `sent`, or in place of each of a server's answers."""
    errors = [
        _rpc_error(one["id"], message)
        for one in messages.batch(sent)
        if member(one, "id") is not None and ("method" in one) == from_client
    ]
    return _dumped(errors if isinstance(sent, list) else errors[0]) if errors else b""


def as_event(api: str | None, host: str, message: str) -> bytes:
    """The leading line ends an event whose data has passed already."""
    family = _family(api, host)
    name = b"" if family == "google" else b"event: error\n"
    return b"\n" + name + b"data: " + _dumped(_error(family, message)) + b"\n\n"


def as_message(api: str | None, host: str, message: str) -> bytes:
    """For a line of JSON, or for a socket."""
    family = _family(api, host)
    error = _error(family, message)
    return _dumped({"type": "error", "status": STATUS} | error if family == "openai" else error)


def as_aws_frame(message: str) -> bytes:
    named = {":message-type": "exception", ":exception-type": "accessDeniedException"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + b"\x07" + len(value).to_bytes(2) + value.encode()
        for name, value in (named | {":content-type": "application/json"}).items()
    )
    payload = _dumped(_error("bedrock", message))
    prelude = struct.pack("!II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + zlib.crc32(prelude).to_bytes(4) + headers + payload
    return frame + zlib.crc32(frame).to_bytes(4)


def _family(api: str | None, host: str) -> str:
    family = (api or "").partition(".")[0]
    if host.startswith("bedrock") and family != "openai":
        return "bedrock"
    if family in ("gemini", "vertex") or (not family and host.endswith(".googleapis.com")):
        return "google"
    return family or ("anthropic" if host == "api.anthropic.com" else "openai")


def _error(family: str, message: str) -> Json:
    text = f"Seamwitness: {message}"
    match family:
        case "anthropic":
            error = {"type": "permission_error", "message": text}
            return {"type": "error", "error": error, "request_id": None}
        case "google":
            return {"error": {"code": STATUS, "message": text, "status": "PERMISSION_DENIED"}}
        case "bedrock" | "cohere":
            return {"message": text}
        case "ollama":
            return {"error": text}
    kind = {"type": "permission_error", "param": None, "code": "seamwitness_guard"}
    return {"error": {"message": text, **kind}}


def _rpc_error(id: Any, message: str) -> Json:
    error = {"code": STATUS, "message": f"Seamwitness: {message}"}
    return {"jsonrpc": "2.0", "id": id, "error": error}


def _dumped(value: Any) -> bytes:
    return json.dumps(value).encode()
