"""Relays a WebSocket. A message that needs rows waits for them; the others pass at once."""

from mitmproxy import connection, http
from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.context import Context
from wsproto.frame_protocol import CloseReason, Opcode, ParseFailed

from seamwitness.wire.conversation import Kind
from seamwitness_addons.channel import CHANNEL, Channel
from seamwitness_addons.internals.frames import DEFLATE, Frames
from seamwitness_addons.internals.hooks import SocketEndHook, SocketMessagesHook

_KINDS: dict[Opcode, Kind] = {
    Opcode.TEXT: "text",
    Opcode.BINARY: "binary",
    Opcode.PING: "ping",
    Opcode.PONG: "pong",
    Opcode.CLOSE: "close",
}


class Relay(layer.Layer):
    def __init__(self, context: Context, flow: http.HTTPFlow) -> None:
        super().__init__(context)
        assert flow.response and flow.websocket
        self._flow, self._state = flow, flow.websocket
        self._channel: Channel = flow.metadata[CHANNEL]
        self._withheld: list[bytes] = []
        """The server's messages since a guarded tool call began."""
        deflate = DEFLATE in flow.response.headers.get("sec-websocket-extensions", "")
        self._frames: dict[connection.Connection, Frames] = {
            context.client: Frames(is_client=True, deflate=deflate),
            context.server: Frames(is_client=False, deflate=deflate),
        }

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        if isinstance(event, events.ConnectionClosed):
            yield from self._end(event.connection)
            yield from self._hang_up()
        elif isinstance(event, events.DataReceived) and self._channel.ended:
            yield from self._linger(event)
        elif isinstance(event, events.DataReceived):
            yield from self._relay(event.connection, event.data)

    def _relay(self, source: connection.Connection, data: bytes) -> layer.CommandGenerator[None]:
        from_client = source is self.context.client
        target = self.context.server if from_client else self.context.client
        passing: list[bytes] = []
        failure = None
        try:
            for opcode, payload in self._frames[source].read(data):
                self._channel.message(
                    "client" if from_client else "server", _KINDS[opcode], payload
                )
                frame = self._frames[target].write(opcode, payload)
                # Both sides' keep-alives go on while a tool call waits.
                may_wait = not from_client and opcode not in (Opcode.PING, Opcode.PONG)
                waits = may_wait and (self._withheld or self._channel.withholds)
                (self._withheld if waits else passing).append(frame)
                if opcode is Opcode.CLOSE and self._state.closed_by_client is None:
                    self._state.closed_by_client = from_client
        except ParseFailed as error:
            failure = error.code
        if self._channel.is_due:
            yield SocketMessagesHook(self._flow)
        if self._channel.instead is not None and not self._channel.ended:
            return (yield from self._refuse(source, self._channel.instead))
        if not (from_client or self._channel.withholds):
            passing, self._withheld = [*passing, *self._withheld], []
        if passing and not self._channel.ended:
            yield commands.SendData(target, b"".join(passing))
        if failure:
            yield from self._fail(source, failure)

    def _refuse(self, source: connection.Connection, error: bytes) -> layer.CommandGenerator[None]:
        """The two sides no longer agree on what was said, so the socket cannot go on."""
        yield from self._end(source)
        if error:
            told = self._frames[self.context.client].write(Opcode.TEXT, error)
            yield commands.SendData(self.context.client, told)
        closing = CloseReason.POLICY_VIOLATION.to_bytes(2)
        for side, frames in self._frames.items():
            yield commands.SendData(side, frames.write(Opcode.CLOSE, closing))
        yield from self._hang_up()

    def _fail(
        self, source: connection.Connection, code: CloseReason
    ) -> layer.CommandGenerator[None]:
        too_large = code is CloseReason.MESSAGE_TOO_BIG
        yield from self._end(source, "too_large" if too_large else "malformed")
        for side, frames in self._frames.items():
            yield commands.SendData(side, frames.write(Opcode.CLOSE, code.to_bytes(2)))
        # A client that is cut off while it sends never learns why, so it gets to finish.
        if not (too_large and source is self.context.client):
            yield from self._hang_up()

    def _linger(self, event: events.DataReceived) -> layer.CommandGenerator[None]:
        try:
            side = event.connection
            done = side is self.context.client and self._frames[side].sees_close(event.data)
        except ParseFailed:
            done = True
        if done:
            yield from self._hang_up()

    def _end(
        self, source: connection.Connection, refusal: str | None = None
    ) -> layer.CommandGenerator[None]:
        if not self._channel.ended:
            # A server hangs up in answer to the client's close frame, which is then the cause.
            by_client = self._state.closed_by_client
            by_client = source is self.context.client if by_client is None else by_client
            yield SocketEndHook(self._flow, "client" if by_client else "upstream", refusal)

    def _hang_up(self) -> layer.CommandGenerator[None]:
        self._flow.live = False
        yield commands.CloseConnection(self.context.server)
        yield commands.CloseConnection(self.context.client)
