"""What a bundle's rows say of its run or period: verdicts, rulings and downtime."""

from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Struct

from seamwitness.evidence.bundle import Head
from seamwitness.evidence.downtime import Downtime, Uptime
from seamwitness.evidence.signers import Receipt, Signers
from seamwitness.log import rows
from seamwitness.log.report import Scope, Verdict

_EARLIEST, _LATEST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
_READ = ("run_opened", "run_closed", "blind", "report", "start", "stop", "restored", "clock")
_SIGNING = ("grant", "receipt", "receipt_part", "run_ended", "resolution", "spot_check")
_ORDERS = ("switch", "hold_answer", "settlement")
_ROUTINE = ("report_part", "claims", "refusal", "tally", "billed")
_OF_WORKSPACE = ("watching", "file_changes", "watched")
_RULINGS = ("rule", "acknowledgement", "withdrawal")
_COUNTED = ("findings", "acknowledged", "unknown")


class Judged(Struct, kw_only=True):
    id: int
    parts: int
    time: datetime
    scope: Scope
    verdict: Verdict
    counts: dict[str, int]
    """Of its findings, those acknowledged, and its gaps (`unknown`)."""


class Run(Struct, kw_only=True):
    id: str
    number: int
    opened: datetime
    closed: datetime | None = None
    exchanges: int = 0
    blind: list[str] = []
    """The causes for which some of its traffic may have gone unseen."""
    verdict: Verdict | None = None
    report: int | None = None
    """The newest on all of it."""
    judged_open: bool = False
    """That report was made before it closed."""
    earlier_discrepant: int | None = None
    erased: int | None = None
    """The row that says that its content was."""
    charter: rows.Charter | None = None
    ending: rows.Ending | None = None
    ending_row: int | None = None


class Ruling(Struct, kw_only=True):
    row: int
    time: datetime
    about: str
    """A finding's id, or a rule's name."""
    by: str
    token: str | None
    """The API token that it came with, which unlike `by` was checked."""
    why: str
    withdrawn: datetime | None = None


class Event(Struct):
    row: int
    time: datetime
    kind: str
    detail: str = ""


class Restore(Struct):
    time: datetime
    previous_log: str
    ended: datetime
    """The last row of the copy that it went on from."""


class Summary(Struct, kw_only=True):
    log: str
    scope: Scope
    as_of: datetime
    as_of_row: int
    tallied: bool
    runs: list[Run]
    reports: list[Judged]
    """Those that the bundle has a file for."""
    acknowledgements: list[Ruling]
    rules: list[Ruling]
    downtime: list[Downtime]
    events: list[Event]
    set_back: list[int]
    """The rows that say that the clock went back, whenever that was."""
    receipts: list[Receipt] = []
    lacks_before: Restore | None = None
    """The period, or a run here, began in the log that this one took over from."""


class _Part(Struct):
    field: str
    items: msgspec.Raw


class _About(Struct):
    of: str


class Summariser:
    """Takes the agent's rows and the general ones, in order. It keeps none of them."""

    def __init__(self, scope: Scope, all_reports: bool = False) -> None:
        self.runs: dict[str, Run] = {}
        self._scope, self._all_reports = scope, all_reports
        self._since, self._until = scope.since or _EARLIEST, scope.until or _LATEST
        self._reports: list[Judged] = []
        self._closing: dict[str, int] = {}
        self._unjudged: set[str] = set()
        """The runs that no report has covered since they closed."""
        self._findings: dict[str, str | None] = {}
        """By id, the run of the report that had it."""
        self._acknowledgements: dict[int, Ruling] = {}
        self._rules: dict[int, Ruling] = {}
        self._events: list[Event] = []
        self._span = range(0)
        """From the scope's first row to its last. A wrong clock may misdate those between."""
        self._set_back: list[int] = []
        self._uptime = Uptime()
        self._signers = Signers()
        self._judging: Judged | None = None
        self._restore: Restore | None = None
        self._carried_over: set[str] = set()

    def add(self, head: Head, body: bytes) -> bool:
        """Whether the row is about the run or the period, so that a bundle must reach it."""
        if self._is_within(head.time) or (head.run and head.run == self._scope.run):
            self._span = range(self._span.start if self._span else head.seq, head.seq + 1)
        if head.observer == "proxy":
            self._uptime.last_seen = head.time
        if head.kind in _READ or head.kind in _RULINGS:
            return self._read(rows.decode(body))
        if head.kind in _SIGNING:
            return self._sign_off(rows.decode(body), head.kind)
        if head.run:
            if run := self.runs.get(head.run):
                run.exchanges += head.kind == "request"
            return bool(run)
        if head.kind == "report_part" and self._judging:
            self._part(self._judging, msgspec.json.decode(body, type=_Part))
            return True
        if head.kind in _OF_WORKSPACE:
            return msgspec.json.decode(body, type=_About).of in self.runs
        if head.kind == "erasure":
            if run := self.runs.get(msgspec.json.decode(body).get("erased")):
                run.erased = head.seq
        elif head.kind not in _ROUTINE:
            detail = _order(rows.decode(body)) if head.kind in _ORDERS else ""
            self._events.append(Event(head.seq, head.time, head.kind, detail))
        return False

    def summary(self, last: Head) -> Summary:
        start, end = self._since, min(self._until, last.time)
        if run := self.runs.get(self._scope.run or ""):
            start, end = run.opened, run.closed or last.time
        reports = [r for r in self._reports if not r.scope.run or r.scope.run in self.runs]
        return Summary(
            log=last.log,
            scope=self._scope,
            as_of=last.time,
            as_of_row=last.seq,
            tallied=last.kind == "tally",
            runs=list(self.runs.values()),
            reports=reports if self._all_reports else _chosen(reports),
            acknowledgements=list(filter(self._concerns, self._acknowledgements.values())),
            # One that came after the end may still have changed a verdict.
            rules=[rule for rule in self._rules.values() if (rule.withdrawn or _LATEST) >= start],
            downtime=self._uptime.downtime(None if start == _EARLIEST else start, end),
            events=[e for e in self._events if start <= e.time <= end or e.row in self._span],
            set_back=self._set_back,
            receipts=self._signers.receipts(),
            lacks_before=self._restore if self._began_earlier() else None,
        )

    def _began_earlier(self) -> bool:
        """A period without `since` begins with this log, unless it ends before that."""
        began = self._scope.since or self._until
        carried_over = self._carried_over & self.runs.keys()
        return bool(self._restore and (began < self._restore.time or carried_over))

    def _read(self, row: rows.AnyRow) -> bool:
        run = self.runs.get(row.run or "")
        match row:
            case rows.Start() | rows.Stop():
                self._uptime.add(row)
            case rows.Clock():
                self._events.append(Event(row.seq, row.time, "clock"))
                if min(row.jump, row.step) < 0:
                    self._set_back.append(row.seq)
                # A tally from before then may be dated after a period that was yet to come.
                return row.step < 0 and row.time < self._until and not self._scope.run
            case rows.Restored():
                self._restore = Restore(row.time, row.previous_log, row.ended)
                lost = "" if row.lost is None else f", and lost at least {row.lost} rows"
                detail = f"it took over from the log {row.previous_log}{lost}"
                self._events.append(Event(row.seq, row.time, "restored", detail))
            case rows.RunOpened(run=str(id)) if self._scope.run in (None, id):
                if row.time < self._until:
                    run = self.runs[id] = Run(id=id, number=row.number, opened=row.time)
                    run.charter = row.charter
                    self._unjudged.add(id)
            case rows.RunClosed() if run:
                run.closed, self._closing[run.id] = row.time, row.seq
                if row.time < self._since:
                    del self.runs[run.id], self._closing[run.id]
                    self._unjudged.discard(run.id)
            case rows.Blind() if run and row.cause not in run.blind:
                run.blind.append(row.cause)
                if self._restore and row.since == self._restore.ended:
                    self._carried_over.add(run.id)
            case rows.ReportHead():
                return self._report(row)
            case rows.Ruling():
                return self._ruling(row)
        return bool(run)

    def _sign_off(self, row: rows.AnyRow, kind: str) -> bool:
        match row:
            case rows.Grant():
                self._events.append(Event(row.seq, row.time, kind, f"to {row.person}"))
            case rows.RunEnded() if run := self.runs.get(row.of):
                run.ending, run.ending_row = row.state, row.seq
                return True
            case rows.Resolution() | rows.SpotCheck() if row.of in self.runs:
                detail = f"{row.of} by {row.by}: {row.why}"
                self._events.append(Event(row.seq, row.time, kind, detail))
                return True
        return self._signers.add(row, self.runs)

    def _report(self, row: rows.ReportHead) -> bool:
        report, scope, self._judging = row.report, row.report.scope, None
        named = self._unjudged & {scope.run} if scope.run else self._unjudged
        covered = [self.runs[id] for id in named if _overlaps(scope, self.runs[id])]
        # One on no single run counts if it is of the period, or the first to cover a run.
        is_wanted = self._is_within(row.time) or (covered and row.time >= self._since)
        if not (scope.run in self.runs if scope.run else is_wanted):
            return False
        ended = {run.id for run in covered if self._closing.get(run.id, row.seq) < report.log_size}
        if scope.whole_run or not scope.run:
            self._unjudged -= ended
        if run := self.runs.get(scope.whole_run or ""):
            if run.verdict == "discrepant":
                run.earlier_discrepant = run.report
            run.verdict, run.report = report.verdict, row.seq
            run.judged_open = self._closing.get(run.id, row.seq) >= report.log_size
        self._judging = Judged(
            id=row.seq,
            parts=row.parts,
            time=row.time,
            scope=scope,
            verdict=report.verdict,
            counts={name: report.left_out.get(name, 0) for name in _COUNTED},
        )
        self._reports.append(self._judging)
        return True

    def _part(self, report: Judged, part: _Part) -> None:
        if part.field in _COUNTED:
            items: list[dict[str, Any]] = msgspec.json.decode(part.items, type=list[dict[str, Any]])
            report.counts[part.field] += len(items)
            if part.field != "unknown":
                ids = (item.get("finding", item)["id"] for item in items)
                self._findings |= dict.fromkeys(ids, report.scope.run)

    def _ruling(self, row: rows.Rule | rows.Acknowledgement | rows.Withdrawal) -> bool:
        if isinstance(row, rows.Withdrawal):
            if ended := self._acknowledgements.get(row.ruling) or self._rules.get(row.ruling):
                ended.withdrawn = row.time
            return bool(ended and row.ruling in self._acknowledgements and self._concerns(ended))
        about = row.name if isinstance(row, rows.Rule) else row.finding
        ruling = Ruling(
            row=row.seq, time=row.time, about=about, by=row.by, token=row.token, why=row.why
        )
        (self._rules if isinstance(row, rows.Rule) else self._acknowledgements)[row.seq] = ruling
        return isinstance(row, rows.Acknowledgement) and self._concerns(ruling)

    def _concerns(self, acknowledgement: Ruling) -> bool:
        run = self._findings.get(acknowledgement.about, "")
        return run is None or run in self.runs or self._is_within(acknowledgement.time)

    def _is_within(self, time: datetime) -> bool:
        return not self._scope.run and self._since <= time < self._until


def _order(row: rows.AnyRow) -> str:
    match row:
        case rows.Switch():
            what = f"{row.agent or 'every agent'} {'stopped' if row.stopped else 'resumed'}"
        case rows.HoldAnswer():
            what = f"hold {row.hold} {row.outcome}"
        case rows.Settlement():
            what = f"effect {row.effect} {row.outcome.replace('_', ' ')}"
        case _:
            return ""
    return what + (f" by {row.by}" if row.by else "") + (f": {row.why}" if row.why else "")


def _chosen(reports: list[Judged]) -> list[Judged]:
    """Each scope's newest report, and its last with findings: a later ledger may clear one."""
    last: dict[tuple[object, ...], int] = {}
    for report in reports:
        scope = msgspec.structs.astuple(report.scope)
        last[scope] = report.id
        if report.verdict == "discrepant":
            last[*scope, "discrepant"] = report.id
    ids = set(last.values())
    return [report for report in reports if report.id in ids]


def _overlaps(scope: Scope, run: Run) -> bool:
    return run.opened < (scope.until or _LATEST) and (run.closed or _LATEST) >= (
        scope.since or _EARLIEST
    )
