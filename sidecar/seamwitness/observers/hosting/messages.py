"""JSON-RPC messages, read only as far as routing needs. All else stays as it was spelled."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, get_origin

import msgspec

type Id = str | int | float
type Members = dict[str, msgspec.Raw]

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022

CANCELLED = "notifications/cancelled"
PROGRESS = "notifications/progress"
META = "io.modelcontextprotocol/"
MAX_BATCH = 1000
_MAX_CONTAINERS = 2_000_000


class RefusedError(Exception):
    """The host answers in the server's place."""

    def __init__(self, status: int, text: str, code: int = INVALID_REQUEST) -> None:
        super().__init__(text)
        self.status, self.code = status, code


@dataclass
class Message:
    line: bytes

    @classmethod
    def of(cls, **members: object) -> Self:
        return cls(json.dumps({"jsonrpc": "2.0", **members}).encode())

    @classmethod
    def error(cls, id: Id | None, code: int, text: str) -> Self:
        return cls.of(id=id, error={"code": code, "message": f"seamwitness mcp host: {text}"})

    @cached_property
    def members(self) -> Members:
        return _members(self.line)

    @cached_property
    def id(self) -> Id | None:
        return self.get("id")

    @cached_property
    def method(self) -> str | None:
        return method if isinstance(method := self.get("method"), str) else None

    @property
    def is_request(self) -> bool:
        return self.method is not None and self.id is not None

    @property
    def is_answer(self) -> bool:
        return self.method is None

    @property
    def failed(self) -> bool:
        return "result" not in self.members

    @cached_property
    def progress_token(self) -> Id | None:
        """That a request offers, or that a notification is about."""
        inside = ("params",) if self.method == PROGRESS else ("params", "_meta")
        return self.get(*inside, "progressToken")

    def get(self, *path: str) -> Id | None:
        """The string or number at this path."""
        try:
            members = self.members
            for name in path[:-1]:
                members = _members(members[name])
            raw = members[path[-1]]
            value = None if memoryview(raw)[0] in b"[{" else json.loads(bytes(raw))
        except (KeyError, ValueError):
            return None
        return None if isinstance(value, bool) else value

    def replace(self, value: Id | None, *path: str) -> "Message":
        return Message(_replaced(self.members, path, json.dumps(value).encode()))


def read(data: bytes) -> tuple[list[Message], bool]:
    """The messages in a body or a line, and whether they are a batch. Raises ValueError."""
    batch = data.lstrip()[:1] == b"["
    items = _decode(data, list[msgspec.Raw]) if batch else [data]
    if not 0 < len(items) <= MAX_BATCH:
        raise ValueError(f"a batch holds 1 to {MAX_BATCH} messages")
    messages = [Message(bytes(item)) for item in items]
    for message in messages:
        if message.is_answer and not message.members.keys() & {"result", "error"}:
            raise ValueError("a message needs a method, a result or an error")
        has_id = any(name.lower() == "id" for name in message.members)
        if message.method is not None and has_id and message.id is None:
            raise ValueError("a request's id is a string or a number")
        # In valid JSON these are only spacing. On stdio and in an event they would end the line.
        message.line = message.line.strip().replace(b"\r", b" ").replace(b"\n", b" ")
    return messages, batch


def _members(data: bytes | msgspec.Raw) -> Members:
    members: Members = _decode(data, dict[str, msgspec.Raw])
    return members


def _decode(data: bytes | msgspec.Raw, shape: Any) -> Any:
    try:
        try:
            return msgspec.json.decode(data, type=shape)
        except msgspec.ValidationError:
            raise ValueError("a message is a JSON object") from None
        except msgspec.DecodeError:
            return _decode_leniently(bytes(data), get_origin(shape))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _decode_leniently(data: bytes, kind: type) -> Members | list[msgspec.Raw]:
    """Servers do write NaN, and half an emoji where they cut a text short."""
    if data.count(b"{") + data.count(b"[") > _MAX_CONTAINERS:
        raise ValueError("it is not strict JSON")
    value = json.loads(data.decode())
    if kind is dict and isinstance(value, dict):
        return {name: msgspec.Raw(json.dumps(member)) for name, member in value.items()}
    if kind is list and isinstance(value, list):
        return [msgspec.Raw(json.dumps(item)) for item in value]
    raise ValueError("a message is a JSON object")


def _replaced(members: Members, path: tuple[str, ...], value: bytes) -> bytes:
    name, *deeper = path
    if deeper:
        value = _replaced(_members(members[name]), tuple(deeper), value)
    # Go's servers would take `ID` for `id`.
    changed: dict[str, bytes | msgspec.Raw] = {
        key: raw for key, raw in members.items() if key == name or key.lower() != name.lower()
    }
    changed[name] = value
    text = b",".join(b"%b:%b" % (json.dumps(key).encode(), raw) for key, raw in changed.items())
    return b"{%b}" % text.replace(b"\r", b" ").replace(b"\n", b" ")
