"""The revisions from 2026 on: all clients share a process, and each request gets a new id there."""

import asyncio
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from seamwitness import __version__
from seamwitness.observers.hosting import messages
from seamwitness.observers.hosting.messages import CANCELLED, META, PROGRESS, Id, Message
from seamwitness.observers.hosting.process import Process
from seamwitness.observers.hosting.stream import Stream

START_SECONDS = 60
"""A launcher may have to download the server first."""
_AFTER_PING_SECONDS = 2
_SUBSCRIPTION = ("_meta", f"{META}subscriptionId")
_STATUSES: dict[Id | None, int] = {
    messages.METHOD_NOT_FOUND: 404,
    messages.HEADER_MISMATCH: 400,
    messages.MISSING_CAPABILITY: 400,
    messages.UNSUPPORTED_VERSION: 400,
}
_ENVELOPE = {
    f"{META}protocolVersion": "2026-07-28",
    f"{META}clientCapabilities": {},
    f"{META}clientInfo": {"name": "seamwitness", "version": __version__},
}


@dataclass
class _Request:
    stream: Stream
    id: Id
    progress_token: Id | None
    listens: bool


class Shared:
    def __init__(self, command: Sequence[str]) -> None:
        self.process = Process(command, self._receive)
        self.process.ended.add_done_callback(self._fail_streams)
        self.is_older = False
        """The server has said that it does not know these revisions."""
        self._numbers = itertools.count(1)
        self._pending: dict[Id | None, _Request] = {}
        self._discovered: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self.is_modern = asyncio.create_task(self._probe())

    @property
    def is_busy(self) -> bool:
        return any(not request.listens for request in self._pending.values())

    def post(self, message: Message, *, events: bool) -> Stream | None:
        self.process.check_room()
        if message.id is None:
            # A client cancels by hanging up. By id, it could cancel another's request.
            if message.method != CANCELLED:
                self.process.send(message)
            return None
        number, stream = next(self._numbers), Stream({message.id}, events=events)
        token, listens = message.progress_token, message.method == "subscriptions/listen"
        self._pending[number] = _Request(stream, message.id, token, listens)
        stream.on_close = lambda: self._cancel(number)
        if token is not None:
            message = message.replace(number, "params", "_meta", "progressToken")
        self.process.send(message.replace(number, "id"))
        return stream

    async def _probe(self) -> bool:
        """An older server may fail on `server/discover`, die of it, or answer only the ping."""
        discover = Message.of(id="discover", method="server/discover", params={"_meta": _ENVELOPE})
        self.process.send(discover)
        self.process.send(Message.of(id="ping", method="ping"))
        await asyncio.wait([self._discovered], timeout=START_SECONDS)
        self._decide(False)
        if not self._discovered.result():
            self.process.stop()
        return self._discovered.result()

    def _decide(self, modern: bool) -> None:
        if not self._discovered.done():
            self._discovered.set_result(modern)

    def _cancel(self, number: int) -> None:
        if self._pending.pop(number, None):
            self.process.send(Message.of(method=CANCELLED, params={"requestId": number}))

    def _receive(self, message: Message) -> None:
        if message.is_request:
            text = "this revision has no requests from the server"
            self.process.send(Message.error(message.id, messages.METHOD_NOT_FOUND, text))
        elif not message.is_answer:
            self._notify(message)
        elif message.id == "discover":
            known = message.get("error", "code") == messages.UNSUPPORTED_VERSION
            self.is_older = message.failed and not known
            self._decide(not self.is_older)
        elif message.id == "ping":
            asyncio.get_running_loop().call_later(_AFTER_PING_SECONDS, self._decide, False)
        elif request := self._pending.pop(message.id, None):
            if request.listens and message.get("result", *_SUBSCRIPTION) is not None:
                message = message.replace(request.id, "result", *_SUBSCRIPTION)
            status = _STATUSES.get(message.get("error", "code"), 200)
            request.stream.answer(request.id, message.replace(request.id, "id"), status)

    def _notify(self, message: Message) -> None:
        subscription = message.get("params", *_SUBSCRIPTION)
        if message.method == CANCELLED:  # How a server on stdio ends a subscription.
            if request := self._pending.pop(message.get("params", "requestId"), None):
                request.stream.end()
        elif subscription is not None:
            if request := self._pending.get(subscription):
                request.stream.put(message.replace(request.id, "params", *_SUBSCRIPTION).line)
        elif message.method == PROGRESS:
            request = self._pending.get(message.progress_token)
            if request and (token := request.progress_token) is not None:
                request.stream.put(message.replace(token, "params", "progressToken").line)
        else:
            # It names no request. With several running, it might be about another client's.
            running = [request for request in self._pending.values() if not request.listens]
            if len(running) == 1:
                running[0].stream.put(message.line)

    def _fail_streams(self, _: object) -> None:
        self._decide(False)
        while self._pending:
            self._pending.popitem()[1].stream.fail()
