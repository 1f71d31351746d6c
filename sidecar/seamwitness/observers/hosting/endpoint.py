"""The routes. A request's headers say whether it belongs to a session or stands alone."""

import asyncio
from base64 import b64decode
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from seamwitness.observers.hosting import messages
from seamwitness.observers.hosting.messages import META, Message, RefusedError
from seamwitness.observers.hosting.process import Process
from seamwitness.observers.hosting.session import Session
from seamwitness.observers.hosting.stateless import Shared
from seamwitness.observers.stdio.lines import MAX_MESSAGE_BYTES, TOO_LARGE
from seamwitness.streams import read_at_most

PATH = "/mcp"
_SESSION, _VERSION = "mcp-session-id", "mcp-protocol-version"
_FIRST_STATELESS = "2026"
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}


@dataclass(frozen=True)
class Options:
    command: Sequence[str]
    max_sessions: int
    idle_seconds: float
    origins: Sequence[str]


class Endpoint:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._sessions: dict[str, Session] = {}
        self._shared: Shared | None = None
        self._processes: set[Process] = set()
        self._closing = False
        routes = [
            Route(PATH, self._serve, methods=["POST", "GET", "DELETE"]),
            Route("/healthz", lambda _: PlainTextResponse("ready\n")),
        ]
        self.app = Starlette(routes=routes)

    async def close(self, drain_seconds: float) -> None:
        """Lets calls finish, and then ends every process."""
        self._closing = True
        for _ in range(round(drain_seconds * 20)):
            if not any(s and s.is_busy for s in (self._shared, *self._sessions.values())):
                break
            await asyncio.sleep(1 / 20)
        for process in self._processes:
            process.stop()
        await asyncio.gather(*(process.ended for process in self._processes))

    async def _serve(self, request: Request) -> Response:
        id = None
        try:
            # Only browsers send it. A page that rebinds its name to this address sends its own.
            if request.headers.get("origin") not in (None, *self._options.origins):
                raise RefusedError(403, "this Origin is not allowed; name it with --allow-origin")
            if request.method != "POST":
                return await self._get_or_delete(request)
            found, batch = await _read(request)
            id = found[0].id if found[0].is_request and not batch else None
            return await self._post(request.headers, found, batch) or Response(status_code=202)
        except RefusedError as error:
            body = Message.error(id, error.code, str(error)).line
            allow = {"allow": "POST"} if error.status == 405 else None
            return Response(body, error.status, allow, "application/json")

    async def _get_or_delete(self, request: Request) -> Response:
        if _SESSION not in request.headers or request.method == "HEAD":
            raise RefusedError(405, "without a session, there is only POST")
        session = self._session(request.headers)
        if request.method == "GET":
            return session.listen()
        session.process.stop()
        await asyncio.shield(session.process.ended)
        return Response(status_code=204)

    async def _post(self, headers: Headers, found: list[Message], batch: bool) -> Response | None:
        accepted = headers.get("accept", "*/*").lower()
        events = any(kind in accepted for kind in ("text/event-stream", "text/*", "*/*"))
        first = found[0]
        if first.method == "initialize" and first.is_request and not batch:
            session = await self._new_session()
            stream = session.post(found, events=events, batch=False)
            assert stream
            stream.headers[_SESSION] = session.id
            return stream
        if _SESSION in headers and headers.get(_VERSION, "") < _FIRST_STATELESS:
            return self._session(headers).post(found, events=events, batch=batch)
        if headers.get(_VERSION, "") < _FIRST_STATELESS:
            raise RefusedError(400, "Mcp-Session-Id is missing; begin with initialize")
        if batch or first.is_answer:
            raise RefusedError(400, "this revision takes one request or notification at a time")
        if first.is_request:
            _check_headers(headers, first)
        return (await self._modern_server()).post(first, events=events)

    def _session(self, headers: Headers) -> Session:
        session = self._sessions.get(headers[_SESSION])
        if not session or session.process.is_ending:
            raise RefusedError(404, "the session has ended; begin another with initialize")
        return session

    async def _new_session(self) -> Session:
        while len(self._sessions) >= (most := self._options.max_sessions):
            spare = [s.process for s in self._sessions.values() if s.is_deserted]
            if not spare:
                text = f"all {most} sessions are in use; end one, or raise --max-sessions"
                raise RefusedError(503, text, messages.INTERNAL_ERROR)
            spare[0].stop()
            await asyncio.wait([spare[0].ended])
        self._check_not_closing()
        session = Session(self._options.command, self._options.idle_seconds)
        self._sessions[session.id] = session
        session.process.ended.add_done_callback(lambda _: self._sessions.pop(session.id))
        self._keep(session.process)
        return session

    async def _modern_server(self) -> Shared:
        while (old := self._shared) and old.process.is_ending and not old.is_older:
            await asyncio.shield(old.process.ended)  # So that there is never more than one.
            if self._shared is old:
                self._shared = None
        self._check_not_closing()
        if not (shared := self._shared):
            shared = self._shared = Shared(self._options.command)
            self._keep(shared.process)
        if not await asyncio.shield(shared.is_modern):
            # A 400 with none of the newer codes is what makes a client fall back.
            raise RefusedError(400, "the server does not answer server/discover; use initialize")
        if shared.process.is_ending:
            raise RefusedError(502, "the server has ended", messages.INTERNAL_ERROR)
        return shared

    def _keep(self, process: Process) -> None:
        self._processes.add(process)
        process.ended.add_done_callback(lambda _: self._processes.discard(process))

    def _check_not_closing(self) -> None:
        if self._closing:
            raise RefusedError(503, "it is shutting down", messages.INTERNAL_ERROR)


async def _read(request: Request) -> tuple[list[Message], bool]:
    too_large = RefusedError(413, TOO_LARGE)
    if int(request.headers.get("content-length", 0)) > MAX_MESSAGE_BYTES:
        raise too_large
    try:
        return messages.read(await read_at_most(MAX_MESSAGE_BYTES, request.stream(), too_large))
    except ClientDisconnect:
        raise RefusedError(400, "the request broke off") from None
    except ValueError as error:
        text = f"the body is not JSON-RPC: {error}"
        raise RefusedError(400, text, messages.PARSE_ERROR) from None


def _check_headers(headers: Headers, request: Message) -> None:
    """A gateway may have judged the request by these, and the server never sees them."""
    version = request.get("params", "_meta", f"{META}protocolVersion")
    if version is None:
        text = f"params._meta lacks {META}protocolVersion"
        raise RefusedError(400, text, messages.INVALID_PARAMS)
    expected = {_VERSION: version, "mcp-method": request.method}
    if named_by := _NAMED_BY.get(request.method or ""):
        expected["mcp-name"] = request.get("params", named_by)
    for name, value in expected.items():
        if value is not None and list(map(_decoded, headers.getlist(name))) != [value]:
            text = f"the {name} header does not match the body"
            raise RefusedError(400, text, messages.HEADER_MISMATCH)


def _decoded(header: str) -> str:
    if header.startswith("=?base64?") and header.endswith("?="):
        with suppress(ValueError):
            return b64decode(header[9:-2], validate=True).decode()
    return header
