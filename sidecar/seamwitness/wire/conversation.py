"""Messages that flow both ways on one channel, such as a WebSocket, and the calls among them."""

from collections.abc import Callable
from hashlib import sha256
from typing import Literal, NamedTuple

from seamwitness.log import rows

type Sender = Literal["client", "server"]
type Kind = Literal["text", "binary", "ping", "pong", "close", "data"]


def hashed(sender: Sender, kind: Kind, data: bytes) -> rows.Message:
    return rows.Message(sender=sender, type=kind, sha256=sha256(data).hexdigest(), size=len(data))


class Step(NamedTuple):
    """Rows for one exchange. A `request` row comes first, and a `response` row last."""

    call: int | None
    """Numbers the channel's calls. None is the exchange that carries the channel."""
    entries: list[rows.Entry]


class Conversation:
    """Hashes each message. A subclass makes exchanges of the calls. No method may raise."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        """To commit before passing on the messages that led to them. The caller clears it."""
        self.on_answer: Callable[[int, bytes], None] = lambda call, data: None
        """Given the bytes of a call's response digest, if that is over several messages."""
        self._calls = 0

    def message(self, sender: Sender, kind: Kind, data: bytes) -> None:
        """A whole message, without framing or compression."""
        self.note(sender, kind, data)

    def end(self, cause: rows.Cause) -> None:
        """Nothing more will come, so each open call gets its `response` row."""

    def unfinished_calls(self) -> list[str]:
        """The names of the tool calls that a model has begun, and that are yet to get a row."""
        return []

    def faults(self) -> list[str]:
        """Why a model's last message, or a call that is open, was not all read."""
        return []

    def begin(self, entries: list[rows.Entry]) -> int:
        self._calls += 1
        self.steps.append(Step(self._calls, entries))
        return self._calls

    def add(self, call: int | None, entries: list[rows.Entry]) -> None:
        if entries and self.steps and self.steps[-1].call == call:
            self.steps[-1].entries.extend(entries)
        elif entries:
            self.steps.append(Step(call, list(entries)))

    def note(self, sender: Sender, kind: Kind, data: bytes, call: int | None = None) -> None:
        """For a message that is neither a call's request nor part of its response's body."""
        message = hashed(sender, kind, data)
        last = (
            self.steps[-1].entries[-1].row if self.steps and self.steps[-1].call == call else None
        )
        if isinstance(last, rows.Messages) and len(last.messages) < rows.MESSAGES_PER_ROW:
            last.messages.append(message)
        else:
            self.add(call, [rows.Entry(rows.Messages(messages=[message]))])
