"""The official Python MCP server on each of its transports, behind the shared `upstream`."""

import asyncio
import re
import socket
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from select import select
from typing import Annotated

from mcp import MCPError, types
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve, Sample
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.streamable_http import EventMessage, EventStore
from pydantic import BaseModel

from harness import wait_for
from replies import message
from seamwitness.demo.stand_ins import in_thread


class Sure(BaseModel):
    sure: bool


def ask_a_model(path: str) -> Sample:
    turn = types.SamplingMessage(role="user", content=types.TextContent(text=path))
    return Sample([turn], max_tokens=64)


def ask_a_person(path: str) -> Elicit[Sure]:
    return Elicit(f"Remove {path}?", Sure)


def files_server(agent):
    server = MCPServer("files", log_level="CRITICAL")

    @server.tool()
    def read(path: str) -> str:
        if path == "missing.txt":
            raise ToolError("no such file")
        if not path:
            raise MCPError(-32602, "no path")
        return f"The text of {path}"

    @server.tool()
    async def build(target: str, ctx: Context) -> dict[str, int]:
        """Answers only once the client has shown its progress."""
        await ctx.report_progress(1, 2, target)
        await asyncio.to_thread(wait_for, lambda: agent.has_shown(target))
        return {"warnings": 0}

    @server.tool()
    async def hang(ctx: Context) -> None:
        await ctx.report_progress(1, 2, "waiting")
        await asyncio.Event().wait()

    @server.tool()
    async def hang_up(ctx: Context) -> str:
        await ctx.close_sse_stream()
        return "The text of a resumed stream"

    @server.tool()
    def summarise(path: str, said: Annotated[types.CreateMessageResult, Resolve(ask_a_model)]):
        return f"The text in short: {said.content.text}"

    @server.tool()
    def remove(path: str, answer: Annotated[Sure, Resolve(ask_a_person)]) -> bool:
        return answer.sure

    return server


class Events(EventStore):
    def __init__(self):
        self._events = []

    async def store_event(self, stream_id, message):
        self._events.append((stream_id, message))
        return str(len(self._events))

    async def replay_events_after(self, last_event_id, send_callback):
        stream_id, _ = self._events[int(last_event_id) - 1]
        for number, (stream, event) in enumerate(self._events, 1):
            if number > int(last_event_id) and stream == stream_id and event:
                await send_callback(EventMessage(event, str(number)))
        return stream_id


def _app(agent, host):
    server = files_server(agent)
    if host == "sse.example":
        return server.sse_app(sse_path="/any/path", host=host)
    options = {
        "stateless.example": {"stateless_http": True, "json_response": True},
        "resuming.example": {"event_store": Events(), "retry_interval": 10},
    }
    return server.streamable_http_app(host=host, **options.get(host, {}))


@contextmanager
def serving(agent, hosts, elsewhere):
    """Gives an `upstream.respond`. `elsewhere` has the loopback ports of others' servers."""
    ports = dict(elsewhere)

    def respond(peer):
        if port := ports.get(peer.seen.headers["host"]):
            _relay(peer, port)
        else:
            peer.answer(message(f"msg_{id(peer.seen)}", text="It is short."))

    with ExitStack() as stack:
        for host in set(hosts) - ports.keys():
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            ports[host] = listener.getsockname()[1]
            stack.enter_context(in_thread(_app(agent, host), listener))
        yield respond


def _relay(peer, port):
    """Passes the reply's bytes on until either side hangs up."""
    seen, peer.close_connection = peer.seen, True
    with closing(HTTPConnection("127.0.0.1", port)) as server:
        headers = seen.headers | {"connection": "close"}
        server.request(seen.method, seen.path, seen.body or None, headers)
        sockets = [peer.connection, server.sock]
        while select(sockets, [], [])[0] == [server.sock] and (data := server.sock.recv(65536)):
            # The SDKs promise this on every stream, and the proxy would reuse a closing connection.
            peer.wfile.write(re.sub(rb"(?i)connection: keep-alive", b"connection: close", data))
