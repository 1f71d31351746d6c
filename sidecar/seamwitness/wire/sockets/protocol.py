"""What each protocol's file provides."""

from collections.abc import Iterable
from typing import Any, ClassVar

from seamwitness.wire.apis.base import Result
from seamwitness.wire.fields import Fields, Json, member
from seamwitness.wire.request import result_entries
from seamwitness.wire.sockets.calls import Call, Calls

_DELTA_OVERHEAD = 64


class Protocol[Notes]:
    """Tells which call a message belongs to. One that it leaves alone gets a `messages` entry."""

    api: ClassVar[str]
    paths: ClassVar[tuple[str, ...]]
    """Patterns for the end of the handshake's path."""
    common: ClassVar[bool] = True
    """Unrelated services have such paths too, so the path alone proves nothing."""
    notes: type[Notes]

    def __init__(self, calls: Calls, query: dict[str, str]) -> None:
        self.calls = calls
        self.masker = calls.masker

    @staticmethod
    def is_client(message: Json) -> bool:
        """Whether a client's message is unmistakably this protocol's."""
        raise NotImplementedError

    @staticmethod
    def is_server(message: Json) -> bool:
        raise NotImplementedError

    def client(self, message: Json, data: bytes) -> None:
        raise NotImplementedError

    def server(self, message: Json, data: bytes) -> None:
        raise NotImplementedError

    def open(self) -> list[Call[Notes]]:
        return [call for call in self.calls.open if isinstance(call.notes, self.notes)]

    def send_back(self, results: Iterable[Result], fields: Fields, data: bytes) -> None:
        """Tool results that come outside a call's request go on the socket's own exchange."""
        self.calls.out.add(None, result_entries(results, self.masker, fields))
        if fields.fault:
            self.calls.unread(self.api, fields.fault, data)


def kind_of(message: Json) -> str:
    kind = message.get("type")
    return kind if isinstance(kind, str) else ""


def object_at(value: Any, *names: str) -> Json:
    """The object under those names, for routing. Else an empty one."""
    found = member(value, *names)
    return found if isinstance(found, dict) else {}


def held_by(event: Json) -> int | None:
    """What a reader keeps of an OpenAI event, where that is much less than the event."""
    kind, delta = kind_of(event), event.get("delta")
    if kind.endswith(("audio.delta", ".partial_image")):
        return 0
    return len(delta) + _DELTA_OVERHEAD if kind.endswith(".delta") and type(delta) is str else None
