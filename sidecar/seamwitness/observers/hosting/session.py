"""The revisions of 2025: a session has a process to itself, so messages pass unchanged."""

import asyncio
import secrets
from collections.abc import Sequence

from seamwitness.observers.hosting.messages import CANCELLED, PROGRESS, Id, Message, RefusedError
from seamwitness.observers.hosting.process import Process
from seamwitness.observers.hosting.stream import Outbox, Stream

_ABOUT_NO_REQUEST = ("/list_changed", "/resources/updated")


class Session:
    def __init__(self, command: Sequence[str], idle_seconds: float) -> None:
        self.id = secrets.token_hex(16)
        self.process = Process(command, self._receive)
        self.process.ended.add_done_callback(self._fail_streams)
        self._idle_seconds = idle_seconds
        self._idle: asyncio.TimerHandle | None = None
        self._streams: list[Stream] = []
        self._pending: dict[Id, tuple[Stream, Id | None]] = {}
        """By a request's id, its stream and its progress token."""
        self._is_new = True
        self._unsent = Outbox()

    @property
    def is_busy(self) -> bool:
        return any(not stream.is_standing for stream in self._streams)

    def post(self, messages: list[Message], *, events: bool, batch: bool) -> Stream | None:
        self.process.check_room()
        requests = {m.id: m for m in messages if m.is_request and m.id is not None}
        if len(requests) < sum(m.is_request for m in messages) or requests.keys() & self._pending:
            raise RefusedError(400, "a request with this id is still waiting for its answer")
        stream = Stream(set(requests), events=events, batch=batch) if requests else None
        if stream:
            self._pending |= {id: (stream, m.progress_token) for id, m in requests.items()}
            self._open(stream)
        self._watch_idleness()
        # One by one, since few stdio servers ever took batches.
        for message in messages:
            if message.method == CANCELLED:
                self._settle(message.get("params", "requestId"), None)
            self.process.send(message)
        return stream

    def listen(self) -> Stream:
        """A client that reconnects may do so before its old connection is seen to be dead."""
        for old in self._streams:
            if old.is_standing:
                old.end()
        stream = Stream(set(), events=True)
        self._open(stream)
        self._watch_idleness()
        return stream

    def _open(self, stream: Stream) -> None:
        def close() -> None:
            self._streams.remove(stream)
            for id in stream.awaited:  # Hanging up is not cancelling, so the server goes on.
                del self._pending[id]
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

    def _settle(self, id: Id | None, answer: Message | None) -> None:
        if id is None or id not in self._pending:
            return
        self._pending.pop(id)[0].answer(id, answer)
        if self._is_new and answer and answer.failed:
            self.process.stop()  # It refused `initialize`.
        self._is_new = False

    def _stream_for(self, message: Message) -> Stream | None:
        """Only progress names its request. The rest most likely belongs to the newest one."""
        usable = [s for s in reversed(self._streams) if s.is_open and s.takes_events]
        if message.method == PROGRESS:
            own = (s for s, token in self._pending.values() if token == message.progress_token)
            # A task reports progress after its request was answered.
            return next(own, None) or next((s for s in usable if s.is_standing), None)
        standing = (message.method or "").endswith(_ABOUT_NO_REQUEST)
        return min(usable, key=lambda stream: stream.is_standing != standing, default=None)

    def _fail_streams(self, _: object) -> None:
        self._pending.clear()
        self._watch_idleness()
        for stream in self._streams:
            stream.fail()
