"""Exchanges, runs and reports across the fleet, in the order of their arrival."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from fastapi import APIRouter, Depends, Query, Response
from psycopg.errors import LockNotAvailable

from seamwitness.api import exchanges, shapes
from seamwitness.api import log as of_a_log
from seamwitness.api.common import Paging, Shapes, answer, gives
from seamwitness.api.reports import Time
from seamwitness.audit import report_rows
from seamwitness.errors import TamperedError
from seamwitness.hub import alarms, logs
from seamwitness.hub.access import Calling
from seamwitness.hub.database import LISTING, Connection, one
from seamwitness.hub.logs import Log
from seamwitness.hub.state import Hub, TheHub
from seamwitness.log import rows
from seamwitness.log.exchange import Exchange
from seamwitness.log.fetches import is_fetch
from seamwitness.log.history import History
from seamwitness.log.notes import NoteError, row_note
from seamwitness.log.report import Report, UsageTotals
from seamwitness.runs.standing import RunState

router = APIRouter(tags=["fleet"])

_encode = msgspec.json.encode
_FEW_ROWS = 64
_FINAL = ("ok", "tool_error", "rpc_error")
_LATEST = "NOT EXISTS (SELECT FROM listed l WHERE l.log = listed.log AND l.supersedes = listed.seq)"


class Found(NamedTuple):
    place: int
    log: Log
    seq: int


type _Showing = Callable[[Hub, list[Found]], Iterable[object]]


class ListedRun(msgspec.Struct):
    """As much of a run as a few of its rows say. Its own route reads its whole log."""

    id: str
    agent: str | None
    state: RunState
    opened: datetime
    closed: datetime | None
    report: int | None
    verdict: str | None
    ever_discrepant: bool
    usage: UsageTotals | None
    """As of that report."""
    promise: str | None
    owner: str | None
    parent: str | None


SHAPES = Shapes(shapes.Page[ListedRun])


@dataclass
class _Search:
    hub: TheHub
    caller: Calling
    paging: Paging
    log: Annotated[str | None, Query(description="Only this sidecar's.")] = None
    team: str | None = None
    agent: str | None = None

    def page(
        self,
        kind: str,
        shown: _Showing,
        also: str = "true",
        since: datetime | None = None,
        **equal: object,
    ) -> Response:
        equal |= {"kind": kind, "agent": self.agent, "team": self.caller.team or self.team}
        terms = [f"{name} = %({name})s" for name, value in equal.items() if value]
        terms += ["time >= %(since)s"] * bool(since) + ["log = %(log)s"] * bool(self.log)
        terms += ["false"] * (self.team not in (None, equal["team"]))
        with self.hub.database.connection() as db:
            log = self.log and logs.named(db, self.caller.team, self.log).id
            where = f"{' AND '.join([*terms, also])} AND place > %(after)s AND place <= %(end)s"
            values = {
                "log": log,
                "since": since,
                "after": self.paging.cursor,
                "end": horizon(self.hub, db),
            }
            limit = self.paging.limit
            found = find(db, f"{where} ORDER BY place LIMIT {limit + 1}", equal | values)
        following, found = str(found[limit - 1].place) if found[limit:] else None, found[:limit]
        page = _Page([], following)
        self._show(page, found, shown)
        return answer(page)

    def _show(self, page: "_Page", found: list[Found], shown: _Showing) -> None:
        """One log's bad row must not cost the whole fleet its list."""
        try:
            page.items += [
                msgspec.Raw(b'{"log":%b,%b' % (_encode(its.log.origin), _encode(item)[1:]))
                for its, item in zip(found, shown(self.hub, found), strict=True)
            ]
        except TamperedError as error:
            if found[1:]:
                for its in found:
                    self._show(page, [its], shown)
                return
            with self.hub.database.connection() as db:
                rotated = alarms.sound_for_row(db, found[0].log, str(error))
            if rotated:
                self._show(page, [found[0]._replace(log=rotated)], shown)
            else:
                page.unverified.append({"log": found[0].log.origin, "row": found[0].seq})


class _Page(msgspec.Struct, omit_defaults=True):
    items: list[msgspec.Raw]
    next: str | None
    unverified: list[dict[str, object]] = msgspec.field(default_factory=list)


Search = Annotated[_Search, Depends()]


def horizon(hub: Hub, db: Connection) -> int:
    """A place up to which no push is still under way, so that a cursor skips nothing.

    Later pushes queue behind this wait. So for one that is stuck, an earlier place has to do.
    """
    try:
        with db.transaction():
            if hub.horizon is not None:
                db.execute("SET LOCAL lock_timeout = '250ms'")
            db.execute("SELECT pg_advisory_xact_lock(%s)", [LISTING])
            hub.horizon = one(
                db, "SELECT CASE WHEN is_called THEN last_value ELSE 0 END FROM places"
            )
    except LockNotAvailable:
        if hub.horizon is None:
            raise
    return hub.horizon or 0


def find(db: Connection, where: str, values: dict[str, Any]) -> list[Found]:
    # Planned for its values: the best index depends on them.
    query = f"SELECT place, log, seq FROM listed WHERE {where}"
    lines = db.execute(query, values, prepare=False).fetchall()
    its = logs.where(db, None, "id = ANY(%(ids)s)", ids=[*{log for _, log, _ in lines}])
    by_id = {log.id: log for log in its}
    return [Found(place, by_id[log], seq) for place, log, seq in lines]


@router.get("/v1/exchanges", responses=gives(shapes.Page[exchanges.Exchange]))
def list_exchanges(search: Search, run: str | None = None) -> Response:
    """Exchanges and refusals, each with its `log`, in which its `id` counts."""
    return search.page("exchange", _exchanges, run=run)


@router.get("/v1/runs", responses=SHAPES.gives(shapes.Page[ListedRun]))
def list_runs(search: Search, state: RunState | None = None) -> Response:
    """Runs, each with its `log`."""
    return search.page("run", _runs, state=state)


@router.get("/v1/reports", responses=gives(shapes.Page[Report]))
def list_reports(
    search: Search,
    run: str | None = None,
    verdict: Literal["consistent", "discrepant", "unknown"] | None = None,
    since: Time = None,
    latest: Annotated[bool, Query(description="Leave out those that were superseded.")] = False,
) -> Response:
    """Reports, each with its `log`, in which its `id` counts."""
    return search.page(
        "report", _reports, _LATEST if latest else "true", since, run=run, state=verdict
    )


def standing_reports(db: Connection, team: str | None, most: int) -> list[Found]:
    """The newest that are discrepant, and were not superseded."""
    where = f"kind = 'report' AND state = 'discrepant' AND {logs.OF_TEAM} AND {_LATEST}"
    return find(db, f"{where} ORDER BY place DESC LIMIT {most}", {"team": team})


def first_rows(db: Connection, found: list[Found]) -> list[Any]:
    """None for one without a number."""
    return [next(iter(own), None) for own in _rows(db, found, "seq = first")]


def _exchanges(hub: Hub, found: list[Found]) -> Iterable[exchanges.Exchange]:
    with hub.database.connection() as db:
        details = _rows(db, found, f"exchange = first LIMIT {_FEW_ROWS + 1}")
        firsts = first_rows(db, found)
    for (_, log, seq), first, rest in zip(found, firsts, details, strict=True):
        if isinstance(first, rows.Refusal):
            yield exchanges.refusal(first)
            continue
        history = History(first.time)
        history.extend([first, *rest] if len(rest) <= _FEW_ROWS else ())
        if (seen := history.exchanges.get(seq)) and _stands_alone(seen, history):
            yield exchanges.exchange(seen, hub.copies.no_content, history.mcp)
        else:
            with hub.copies.of(log).log() as view:
                yield of_a_log.shown(view, view.exchange(seq))


def _stands_alone(seen: Exchange, history: History) -> bool:
    """Otherwise other exchanges bear on it, and its whole log is read."""
    rounds = history.mcp.rounds.values()
    is_answered = all(one.outcome in _FINAL and not one.call.continues for one in rounds)
    return is_answered and not (seen.call and seen.api != "mcp" and is_fetch(seen.request))


def _reports(hub: Hub, found: list[Found]) -> Iterable[Report]:
    with hub.database.connection() as db:
        heads = first_rows(db, found)
        counts = [head.parts for head in heads]
        parts = _rows(db, found, "seq > first AND seq <= first + count", counts)
    return map(report_rows.join, heads, parts)


def _runs(hub: Hub, found: list[Found]) -> Iterable[ListedRun]:
    with hub.database.connection() as db:
        query = "SELECT place, closing, ending, report, ever_discrepant FROM listed"
        lines = db.execute(
            f"{query} WHERE kind = 'run' AND place = ANY(%s)", [[f.place for f in found]]
        )
        known = {place: rest for place, *rest in lines}
        later = ([f._replace(seq=known[f.place][n]) for f in found] for n in range(3))
        columns = [first_rows(db, some) for some in (found, *later)]
    for one_found, opened, closed, ended, head in zip(found, *columns, strict=True):
        charter = opened.charter or rows.Charter()
        yield ListedRun(
            id=opened.run,
            agent=opened.agent,
            state=ended.state if ended else "closed" if closed else "open",
            opened=opened.time,
            closed=closed and closed.time,
            report=head and head.seq,
            verdict=head and head.report.verdict,
            ever_discrepant=known[one_found.place][3],
            usage=head and head.report.usage,
            promise=charter.promise,
            owner=charter.owner,
            parent=charter.parent,
        )


def _rows(
    db: Connection, found: list[Found], where: str, counts: list[int] | None = None
) -> list[list[rows.AnyRow]]:
    """For each, in order. Their signatures are checked: a database's owner can edit it."""
    lines = db.execute(
        "SELECT n, seq, body, signature FROM unnest(%s::int[], %s::bigint[], %s::bigint[])"
        " WITH ORDINALITY AS wanted (its, first, count, n),"
        f" LATERAL (SELECT * FROM rows WHERE log = its AND {where} OFFSET 0) AS own"
        " ORDER BY n, seq",
        [[one.log.id for one in found], [one.seq for one in found], counts or []],
        binary=True,
    )
    each = defaultdict(list)
    for number, seq, body, signature in lines:
        log = found[number - 1].log
        try:
            row = rows.decode(log.keyring().open_row(seq, row_note(body, signature)))
            if row.seq != seq:
                raise NoteError("it is out of its place")
        except ValueError as error:
            raise TamperedError(f"row {seq} of {log.origin} does not verify: {error}") from None
        each[number].append(row)
    return [each[number] for number in range(1, len(found) + 1)]
