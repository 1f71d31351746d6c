"""The revisions of 2025: a session has a process to itself, and each request gets a new id there.

Otherwise a client could use an id again, or one that the server takes for the same, and the proxy
would witness one call's answer as another's.
"""

import asyncio
import itertools
import secrets
from collections.abc import Sequence
from typing import NamedTuple

from seamwitness.observers.hosting.messages import CANCELLED, PROGRESS, Id, Message, RefusedError
from seamwitness.observers.hosting.process import Process
from seamwitness.observers.hosting.stream import Outbox, Stream

_ABOUT_NO_REQUEST = ("/list_changed", "/resources/updated")


class _Request(NamedTuple):
    stream: Stream
    id: Id
    progress_token: Id | None


class Session:
    def __init__(self, command: Sequence[str], idle_seconds: float) -> None:
        self.id = secrets.token_hex(16)
        self.process = Process(command, self._receive)
        self.process.ended.add_done_callback(self._fail_streams)
        self._idle_seconds = idle_seconds
        self._idle: asyncio.TimerHandle | None = None
        self._streams: list[Stream] = []
        self._next_number = itertools.count(1)
        self._pending: dict[Id | None, _Request] = {}
        """By number. Hanging up is not cancelling, so a request outlives its stream."""
        self._numbers: dict[Id | None, int] = {}
        """Of the pending requests, by the client's id."""
        self._is_new = True
        self._has_listened = False
        self._unsent = Outbox()

    @property
    def is_busy(self) -> bool:
        return any(not stream.is_standing for stream in self._streams)

    @property
    def is_deserted(self) -> bool:
        """The TypeScript client sends no DELETE when it closes. It only hangs up its GET stream."""
        return self._has_listened and not self._streams

    def post(self, messages: list[Message], *, events: bool, batch: bool) -> Stream | None:
        self.process.check_room()
        ids = {m.id for m in messages if m.is_request and m.id is not None}
        if len(ids) < sum(m.is_request for m in messages) or ids & self._numbers.keys():
            raise RefusedError(400, "a request with this id is still waiting for its answer")
        stream = Stream(ids, events=events, batch=batch) if ids else None
        if stream:
            self._open(stream)
        self._watch_idleness()
        # One by one, since few stdio servers ever took batches.
        for message in messages:
            if stream and message.is_request and message.id is not None:
                number = self._numbers[message.id] = next(self._next_number)
                self._pending[number] = _Request(stream, message.id, message.progress_token)
                self.process.send(message.replace(number, "id"))
            elif message.method != CANCELLED:
                self.process.send(message)
            elif cancelled := self._numbers.get(message.get("params", "requestId")):
                self._settle(cancelled, None)
                self.process.send(message.replace(cancelled, "params", "requestId"))
        return stream

    def listen(self) -> Stream:
        """A client that reconnects may do so before its old connection is seen to be dead."""
        for old in self._streams:
            if old.is_standing:
                old.end()
        self._has_listened = True
        stream = Stream(set(), events=True)
        self._open(stream)
        self._watch_idleness()
        return stream

    def _open(self, stream: Stream) -> None:
        def close() -> None:
            self._streams.remove(stream)
            if self._is_new:
                self.process.stop()  # The client gave up on `initialize`.
            self._watch_idleness()

        stream.on_close = close
        self._streams.append(stream)
        if stream.takes_events:
            for line in self._unsent.take():
                stream.put(line)

    def _watch_idleness(self) -> None:
        if self._idle:
            self._idle.cancel()
        if not self._streams and not self.process.is_ending:
            loop = asyncio.get_running_loop()
            self._idle = loop.call_later(self._idle_seconds, self.process.stop)

    def _receive(self, message: Message) -> None:
        if message.is_answer:
            self._settle(message.id, message)
        elif stream := self._stream_for(message):
            stream.put(message.line)
        elif message.method != PROGRESS and not self._unsent.is_full:
            self._unsent.put(message.line)

    def _settle(self, number: Id | None, answer: Message | None) -> None:
        if not (request := self._pending.pop(number, None)):
            return
        del self._numbers[request.id]
        request.stream.answer(request.id, answer and answer.replace(request.id, "id"))
        if self._is_new and answer and answer.failed:
            self.process.stop()  # It refused `initialize`.
        self._is_new = False

    def _stream_for(self, message: Message) -> Stream | None:
        """Only progress names its request. The rest most likely belongs to the newest one."""
        usable = [s for s in reversed(self._streams) if s.is_open and s.takes_events]
        if message.method == PROGRESS:
            token, pending = message.progress_token, self._pending.values()
            own = (r.stream for r in pending if r.progress_token == token and r.stream.is_open)
            # A task reports progress after its request was answered.
            return next(own, None) or next((s for s in usable if s.is_standing), None)
        standing = (message.method or "").endswith(_ABOUT_NO_REQUEST)
        return min(usable, key=lambda stream: stream.is_standing != standing, default=None)

    def _fail_streams(self, _: object) -> None:
        self._pending.clear()
        self._numbers.clear()
        self._watch_idleness()
        for stream in self._streams:
            stream.fail()
