"""A run's frame: what a person reads and signs. docs/frames.md is the specification.

Receipts name a frame by its digest, and `verify` assembles it again in any later version. So for
the same rows nothing here may change, the wording of its own gaps included.
"""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from datetime import datetime
from hashlib import sha256
from typing import Any, Literal

import msgspec
from msgspec import Struct

from seamwitness.log import rows
from seamwitness.log.report import Value, Verdict
from seamwitness.runs.standing import DISPUTE, Standing

VERSION = 1
LISTS = ("findings", "acknowledged", "explained", "unknown")
"""A report's first lists. Those after them can be long, and a frame needs none."""

type Read = Callable[[int], rows.AnyRow]
"""Gives a verified row."""


class Item(Struct, kw_only=True, omit_defaults=True):
    id: str
    kind: Literal["assumption", "finding", "gap"]
    summary: str
    rule: str | None = None
    """A finding's kind, or a gap's rule."""
    rows: list[int] = []
    claims: list[str] = []
    subject: str | None = None
    name: str | None = None
    field: str | None = None
    claimed: Value = None
    observed: Value = None
    dropped: bool = False
    """A finding that the newest report lacks: the agent has changed its account."""


class Addressed(Struct):
    item: Item
    row: int
    """A resolution, an acknowledgement or an operator's rule."""
    by: str
    why: str


class FrameObserver(Struct):
    """A report's `Observer` may gain fields, and this may not."""

    kind: str
    name: str
    agent_side: bool
    exchanges: int
    dropped: int
    pending: int


class Judgement(Struct):
    id: int
    verdict: Verdict
    matched: int
    isolated: bool
    ledger_sha256: str
    log_size: int
    """It rests on the agent's rows below this, those of observers that follow the close too."""
    observers: list[FrameObserver]


class Evidence(Struct):
    first_row: int
    last_row: int | None
    rows: int | None
    root: bytes | None
    """Of the whole log before `last_row`."""
    report: Judgement | None


class Frame(Struct, kw_only=True):
    digest: str | None = None
    """SHA-256 of all the rest. None while the run is open, and nothing can be signed."""
    version: int
    log: str
    run: str
    agent: str
    parent: str | None
    owner: str | None
    opened: datetime
    closed: datetime | None
    deadline: datetime | None
    sign_off_seconds: int | None
    receipts_required: int
    promise: str | None
    acceptance: list[str]
    diff: rows.Deeds
    evidence: Evidence
    unresolved: list[Item]
    addressed: list[Addressed]
    as_of: int
    """The last row that it rests on."""

    def canonical(self) -> bytes:
        plain = msgspec.to_builtins(self)
        del plain["digest"]
        return json.dumps(plain, sort_keys=True, separators=(",", ":")).encode()

    def open(self, kind: str) -> list[Item]:
        return [item for item in self.unresolved if item.kind == kind]

    @property
    def observers(self) -> list[FrameObserver]:
        return self.evidence.report.observers if self.evidence.report else []

    def own_digest(self) -> str:
        return sha256(self.canonical()).hexdigest()

    def name(self) -> rows.FrameName:
        return rows.FrameName(run=self.run, as_of=self.as_of, sha256=self.digest or "")


def assemble(
    run: Standing, read: Read, as_of: int | None = None, so_far: rows.Deeds | None = None
) -> Frame:
    """As it is now, or was at a row after its close. `so_far` is for a run that is open."""
    as_of = run.as_of if as_of is None else as_of
    opened = _as(rows.RunOpened, read(run.first_row))
    closed = None if run.closing_row is None else _as(rows.RunClosed, read(run.closing_row))
    charter, count = opened.charter or rows.Charter(), bisect_right(run.reports, as_of)
    head = _as(rows.ReportHead, read(run.reports[count - 1])) if count else None
    lists = _lists(head, read)
    items = [
        *_findings(run, read, as_of, lists),
        *_disputes(run, read, as_of),
        *_unseen(run, read, opened, head),
        *_gaps(head, closed, lists["unknown"]),
        *_assumptions(charter),
    ]
    addressed = _addressing(run, read, as_of, lists["explained"])
    frame = Frame(
        version=VERSION,
        log=opened.log,
        run=run.id,
        agent=run.agent,
        parent=charter.parent,
        owner=charter.owner,
        opened=opened.time,
        closed=closed.time if closed else None,
        deadline=charter.deadline,
        sign_off_seconds=charter.sign_off_seconds,
        receipts_required=charter.receipts_required,
        promise=charter.promise,
        acceptance=charter.acceptance,
        diff=(closed.deeds if closed else so_far) or rows.Deeds(),
        evidence=_evidence(opened, closed, head),
        unresolved=[item for item in items if item.id not in addressed],
        addressed=[
            Addressed(item, row.seq, row.by, row.why)
            for item in items
            if (row := addressed.get(item.id))
        ],
        as_of=as_of,
    )
    frame.digest = frame.own_digest() if closed else None
    return frame


def _evidence(
    opened: rows.RunOpened, closed: rows.RunClosed | None, head: rows.ReportHead | None
) -> Evidence:
    judged = _judgement(head) if head else None
    if not closed:
        return Evidence(opened.seq, None, None, None, judged)
    return Evidence(opened.seq, closed.seq, closed.count, closed.root, judged)


def _judgement(head: rows.ReportHead) -> Judgement:
    its = head.report
    observers = [
        FrameObserver(one.kind, one.name, one.agent_side, one.exchanges, one.dropped, one.pending)
        for one in its.observers
    ]
    return Judgement(
        head.seq, its.verdict, its.matched, its.isolated, its.ledger.sha256, its.log_size, observers
    )


def _lists(head: rows.ReportHead | None, read: Read) -> dict[str, list[Any]]:
    lists: dict[str, list[Any]] = {name: [] for name in LISTS}
    for seq in range(head.seq + 1, head.seq + 1 + head.parts) if head else ():
        if (part := _as(rows.ReportPart, read(seq))).field not in lists:
            break
        lists[part.field] += part.items
    return lists


def _findings(run: Standing, read: Read, as_of: int, lists: dict[str, list[Any]]) -> Iterator[Item]:
    """Those of earlier reports too: no later ledger takes one back."""
    newest = {one["id"]: one for one in _unwrapped([*lists["findings"], *lists["acknowledged"]])}
    excused = {note.get("finding") for note in lists["explained"]}
    yield from (_finding(one, False) for one in newest.values())
    earlier = {id: row for id, row in run.findings.items() if row <= as_of and id not in newest}
    for row in sorted(set(earlier.values())):
        for one in _unwrapped(_as(rows.ReportPart, read(row)).items):
            if earlier.pop(one["id"], None):
                yield _finding(one, one["id"] not in excused)


def _unwrapped(items: list[Any]) -> Iterator[dict[str, Any]]:
    return (item.get("finding", item) for item in items)


def _finding(one: dict[str, Any], dropped: bool) -> Item:
    names = ("id", "summary", "rows", "claims", "subject", "name", "field", "claimed", "observed")
    return Item(kind="finding", rule=one["kind"], dropped=dropped, **{n: one[n] for n in names})


def _disputes(run: Standing, read: Read, as_of: int) -> Iterator[Item]:
    if run.dispute and run.dispute <= as_of:
        row = _as(rows.SpotCheck, read(run.dispute))
        summary = f"In a spot check, {row.by} disagreed with the verdict: {row.why}"
        yield Item(id=DISPUTE, kind="gap", summary=summary, rule="disputed", rows=[row.seq])


def _unseen(
    run: Standing, read: Read, opened: rows.RunOpened, head: rows.ReportHead | None
) -> Iterator[Item]:
    """What no report has told of."""
    if opened.previous_log:
        summary = f"The run began in the log {opened.previous_log}."
        summary += " What it did there, and any finding about that, is not in this frame."
        yield _gap("restored", summary, [opened.seq])
    for seq in run.blind[bisect_left(run.blind, head.report.log_size if head else 0) :]:
        row = _as(rows.Blind, read(seq))
        summary = f"The agent's traffic may have been missed from {row.since:%F %T} UTC."
        yield _gap(row.cause, summary, [seq])


def _gaps(
    head: rows.ReportHead | None, closed: rows.RunClosed | None, notes: list[Any]
) -> Iterator[Item]:
    """The newest report's: a later report addresses a gap by no longer having it."""
    if not head:
        yield _gap("no_report", "The agent's account has not been compared with what was seen.")
        return
    if closed and head.report.log_size <= closed.seq:
        summary = "The agent's account was last compared before the run closed."
        yield _gap("early_report", summary, [head.seq])
    if more := sum(head.report.left_out.get(name, 0) for name in ("findings", "unknown")):
        summary = f"The report had {more:,} more findings or gaps than it could record."
        yield _gap("left_out", summary, [head.seq])
    gaps = (_gap(note["rule"], note["summary"], note["rows"], note["claims"]) for note in notes)
    yield from {gap.id: gap for gap in gaps}.values()


def _gap(
    rule: str, summary: str, rows: list[int] | None = None, claims: list[str] | None = None
) -> Item:
    rows, claims = rows or [], claims or []
    id = f"gap-{sha256(json.dumps([rule, summary, rows, claims]).encode()).hexdigest()[:12]}"
    return Item(id=id, kind="gap", summary=summary, rule=rule, rows=rows, claims=claims)


def _assumptions(charter: rows.Charter) -> Iterator[Item]:
    for number, text in enumerate(charter.assumptions, 1):
        yield Item(id=f"assumption-{number}", kind="assumption", summary=text)


def _addressing(
    run: Standing, read: Read, as_of: int, explained: list[Any]
) -> dict[str, rows.Resolution | rows.Ruling]:
    in_force: dict[int, tuple[str, rows.Resolution | rows.Ruling]] = {}
    for row in map(read, sorted(seq for seq in run.addressing if seq <= as_of)):
        match row:
            case rows.Resolution(item=id) | rows.Acknowledgement(finding=id):
                in_force[row.seq] = id, row
            case rows.Withdrawal():
                in_force.pop(row.ruling, None)
    by_rule = {
        note["finding"]: _as(rows.Rule, read(note["ruling"]))
        for note in explained
        if note.get("finding") in run.findings and note.get("ruling") is not None
    }
    return by_rule | dict(in_force.values())


def _as[T](kind: type[T], row: object) -> T:
    if not isinstance(row, kind):
        raise ValueError(f"a row that the frame rests on is no {kind.__name__}")
    return row
