"""The layer between a connection's sockets and all of its other layers."""

from collections.abc import Callable
from itertools import groupby

from mitmproxy import connection
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers import modes


class Outermost(modes.HttpProxy):
    """Joins a message's head and body, and whatever else is due at once, into one write."""

    def __init__(self, context: Context, run_hook_now: Callable[[commands.StartHook], None]):
        super().__init__(context)
        self.run_hook_now = run_hook_now

    def handle_event(self, event: events.Event) -> CommandGenerator[None]:
        for target, group in groupby(super().handle_event(event), _sends_to):
            if target:
                yield commands.SendData(target, b"".join(c.data for c in group))  # type: ignore[attr-defined]
            else:
                yield from group


def _sends_to(command: commands.Command) -> connection.Connection | None:
    return command.connection if isinstance(command, commands.SendData) else None
