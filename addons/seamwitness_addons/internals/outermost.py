"""The layers around a connection's exchanges, with the way through them kept short."""

from collections.abc import Callable, Iterator

from mitmproxy.proxy import commands, events, layers
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layer import CommandGenerator, Layer
from mitmproxy.proxy.layers import modes

from seamwitness_addons.internals.lane import Detour, Lane


class Outermost(modes.HttpProxy):
    def __init__(self, context: Context, run_hook_now: Callable[[commands.StartHook], None]):
        super().__init__(context)
        self.run_hook_now = run_hook_now
        self.lane: Lane | None = None
        self._tunnel: Layer | None = None

    def use(self, lane: Lane | None) -> None:
        self.lane = lane if self._tunnel else None

    def dissolve(self) -> None:
        """Once nothing can happen. Collecting many connections' cycles would stall the others."""
        found: list[object] = [self]
        while found:
            if isinstance(one := found.pop(), Layer):
                found += vars(one).values()
                vars(one).clear()
            elif isinstance(one, dict):
                found += one.values()

    def handle_event(self, event: events.Event) -> CommandGenerator[None]:
        if isinstance(event, Detour):
            return _joined(map(_closing_fully, event.steps))
        if self._tunnel:
            return _joined(map(_closing_fully, self._tunnel.handle_event(event)))
        return self._until_tunnelled(event)

    def _until_tunnelled(self, event: events.Event) -> CommandGenerator[None]:
        """Stock would go on to pass every byte through the CONNECT's own exchange."""
        yield from _joined(super().handle_event(event))
        outer = self.context.layers[1] if len(self.context.layers) > 1 else None
        # A request before the CONNECT may have left it a server, whose events are its own.
        if (
            isinstance(outer, layers.HttpLayer)
            and len(outer.connections) == 1
            and not outer.command_sources
        ):
            for stream in outer.streams.values():
                if stream.child_layer and stream.flow.request.method == "CONNECT":
                    self._tunnel = stream.child_layer


class JoiningLayer(layers.HttpLayer):
    """What is due for the client at once takes one TLS record."""

    def handle_event(self, event: events.Event) -> CommandGenerator[None]:
        return _joined(super().handle_event(event))


def _joined(steps: Iterator[commands.Command]) -> CommandGenerator[None]:
    """Joins a message's head and body, and whatever else is due at once, into one write."""
    waiting: list[commands.SendData] = []
    for command in steps:
        data = command if isinstance(command, commands.SendData) else None
        if waiting and not (data and data.connection is waiting[0].connection):
            yield _as_one(waiting)
            waiting = []
        if data:
            waiting.append(data)
        else:
            yield command
    if waiting:
        yield _as_one(waiting)


def _as_one(parts: list[commands.SendData]) -> commands.SendData:
    if len(parts) > 1:
        parts[0].data = b"".join([part.data for part in parts])
    return parts[0]


def _closing_fully(command: commands.Command) -> commands.Command:
    """As stock does in a tunnel, where nothing would end a connection that is half closed."""
    if isinstance(command, commands.CloseTcpConnection):
        return commands.CloseConnection(command.connection)
    return command
