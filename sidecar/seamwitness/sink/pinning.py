"""Compares what an MCP server shows with its pin, and writes what is new."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from hashlib import sha256

from seamwitness.guards import pins
from seamwitness.guards import rules as r
from seamwitness.guards.doubts import session_name
from seamwitness.guards.intent import Item, Page
from seamwitness.guards.judge import Objection, has_moved
from seamwitness.hosts import short_authority
from seamwitness.log import rows
from seamwitness.sink.writer import Writer

_REMEMBERED = 2048


class Pinning:
    """Listings under way are only in memory. One that a restart cuts shows no removal."""

    def __init__(self, writer: Writer) -> None:
        self._writer, self._guards = writer, writer.state.guards
        self._cursors: dict[Hashable, str | None] = {}
        """Of the `tools/list` requests that await their page."""
        self._sessions: dict[Hashable, rows.Server] = {}
        """Over HTTP+SSE, calls go to another path than the stream that lists the tools."""
        self._so_far: dict[Hashable, set[str]] = {}
        """The tools of the pages that lead to a cursor."""

    def server(self, rule: r.Pin, agent: str, request: rows.Request, endpoint: str) -> rows.Server:
        """An agent names its stdio servers itself, and so must not share their pins."""
        session = request.session and session_name(request, request.session)
        if listed_by := self._sessions.get(session):
            return listed_by
        is_stdio = request.scheme == "stdio"
        whose = agent if is_stdio or rule.per == "agent" else None
        host = short_authority(request.scheme, request.host, request.port)
        id = sha256(f"{whose} {endpoint}".encode()).hexdigest()[:16]
        return rows.Server(id=id, host=f"stdio:{host}" if is_stdio else host, agent=whose)

    def asked(self, request: rows.Request, listings: Mapping[str, str | None]) -> None:
        for rpc_id, cursor in listings.items():
            for channel in (request.seq, session_name(request, request.session or "")):
                _remember(self._cursors, (channel, rpc_id), cursor)

    def see(
        self,
        rule: r.Pin,
        server: rows.Server,
        request: rows.Request,
        pages: Sequence[Page],
        now: float,
    ) -> Iterator[Objection]:
        known, agent, differs = self._guards.pins.servers, request.agent or "", False
        on_sight = rule.first_sight and self._guards.pins.may_be_new(server, now)
        if request.method == "GET" and not request.session:
            for session in self._guards.doubts.sessions(request.seq):
                _remember(self._sessions, session, server)
        for page in pages:
            for item in page.items:
                differs |= self._differs(server, agent, item, on_sight, now)
            listed = self._whole_list(server, request, page) if page.lists_tools else None
            if listed is None or not (pinned := known.get(server.id)):
                continue
            if not (pinned.is_listed or pinned.changes):
                row = rows.Pin(server=server.id, action="listed", digest=pins.digest(pinned.parts))
                self._writer.add(row, "sink")
                continue
            for name, part in [*pinned.parts.items()]:
                if part.tool is not None and part.tool not in listed:
                    differs = True
                    if name not in pinned.changes or pinned.changes[name].digest:
                        gone = rows.Definition(server=server, tool=part.tool)
                        self._writer.add(gone, "sink", agent=agent)
        if differs:
            yield has_moved(rule, known[server.id])

    def _differs(
        self, server: rows.Server, agent: str, item: Item, on_sight: bool, now: float
    ) -> bool:
        pinned = self._guards.pins.servers.get(server.id) or pins.Pinned(server, now)
        name = pins.part_name(item.tool)
        if (part := pinned.parts.get(name)) and part.digest == item.digest:
            return False
        takes = on_sight and pinned.takes_on_sight(name, now)
        if not (takes or part or item.text):  # No instructions, and none were pinned.
            return False
        is_known = name in pinned.changes and pinned.changes[name].digest == item.digest
        if not is_known and len(pinned.changes) < 2 * pins.MAX_TOOLS:
            row = rows.Definition(server=server, tool=item.tool, digest=item.digest, pinned=takes)
            row.read_only = item.read_only
            owner = pins.content_owner(server.id)
            self._writer.add(row, "sink", agent=agent, content=item.text, owner=owner)
        return not takes

    def _whole_list(
        self, server: rows.Server, request: rows.Request, page: Page
    ) -> set[str] | None:
        """At the last page, if each one before it was seen."""
        channels = (request.seq, *self._guards.doubts.sessions(request.seq))
        keys = ((channel, page.rpc_id) for channel in channels)
        if (key := next((key for key in keys if key in self._cursors), None)) is None:
            return None
        cursor, chain = self._cursors.pop(key), (server.id, request.agent)
        if (before := set() if cursor is None else self._so_far.get((chain, cursor))) is None:
            return None
        listed = before | {item.tool or "" for item in page.items}
        if page.cursor is None:
            return listed
        _remember(self._so_far, (chain, page.cursor), listed)
        return None


def _remember[V](known: dict[Hashable, V], key: Hashable, value: V) -> None:
    known.pop(key, None)
    known[key] = value
    if len(known) > _REMEMBERED:
        del known[next(iter(known))]
