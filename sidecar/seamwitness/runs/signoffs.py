"""Folds where every run stands, and who may sign. The sink, the pages and `verify` share it."""

from dataclasses import dataclass, field
from datetime import timedelta

from seamwitness.errors import NotFoundError
from seamwitness.log import rows
from seamwitness.runs.people import People, key_of
from seamwitness.runs.standing import Signed, Standing

KINDS = {
    rows.RunOpened,
    rows.RunClosed,
    rows.ReportHead,
    rows.ReportPart,
    rows.Acknowledgement,
    rows.Withdrawal,
    rows.Clock,
    rows.AgentAssigned,
    rows.Grant,
    rows.GrantRevoked,
    rows.Receipt,
    rows.ReceiptPart,
    rows.Resolution,
    rows.SpotCheck,
    rows.RunEnded,
}
"""Those that `apply` reads."""


@dataclass(slots=True)
class Signoffs:
    runs: dict[str, Standing] = field(default_factory=dict)
    """Oldest first."""
    people: People = field(default_factory=People)
    assigned: dict[str, rows.AgentAssigned] = field(default_factory=dict)
    receipts: dict[int, str] = field(default_factory=dict)
    """Each one's agent."""
    spot_checks: int = 0
    disagreements: int = 0
    _finding_runs: dict[str, str] = field(default_factory=dict)
    _acknowledged: dict[int, str] = field(default_factory=dict)
    _reporting: str | None = None
    _signing: Signed | None = None

    def find(self, run: str) -> Standing:
        if run not in self.runs:
            raise NotFoundError(f"there is no run {run!r}; `seamwitness runs list` shows them")
        return self.runs[run]

    def apply(self, row: rows.AnyRow) -> None:
        match row:
            case rows.RunOpened(run=str(id), agent=str(agent)):
                self._open(row, id, agent)
            case rows.RunClosed(run=str(id)):
                run = self.runs[id]
                run.closing_row, run.as_of, run.drawn = row.seq, row.seq, row.drawn
                run.since = run.since if row.by == "deadline" else row.time
            case rows.ReportHead():
                self._report(row)
            case rows.ReportPart() if self._reporting:
                self._part(self.runs[self._reporting], row)
            case rows.Acknowledgement():
                self._acknowledged[row.seq] = row.finding
                self._ruled(row.finding, row.seq, True)
            case rows.Withdrawal() if row.ruling in self._acknowledged:
                self._ruled(self._acknowledged.pop(row.ruling), row.seq, False)
            case rows.Clock() if row.step:
                # Nobody has had any longer to sign than before the step.
                for run in self.runs.values():
                    run.since += timedelta(seconds=0 if run.ending else row.step)
            case rows.AgentAssigned(agent=str(agent)):
                self.assigned[agent] = row
            case rows.Grant() | rows.GrantRevoked():
                self.people.apply(row)
            case rows.Receipt() | rows.ReceiptPart():
                self._receipt(row)
            case rows.AboutRun() if row.of in self.runs:
                self._about(self.runs[row.of], row)

    def _open(self, row: rows.RunOpened, id: str, agent: str) -> None:
        charter = row.charter or rows.Charter()
        self.runs[id] = Standing(
            id=id,
            agent=agent,
            first_row=row.seq,
            opened=row.time,
            owner=charter.owner,
            parent=charter.parent,
            required=charter.receipts_required,
            deadline=charter.deadline,
            span=charter.sign_off_seconds,
            since=row.time,
            as_of=row.seq,
        )
        if charter.parent in self.runs:
            self.runs[charter.parent].children.append(id)

    def _report(self, head: rows.ReportHead) -> None:
        run = self.runs.get(head.report.scope.whole_run or "")
        self._reporting = run.id if run else None
        if run:
            run.reports.append(head.seq)
            run.as_of, run.verdict = head.seq + head.parts, head.report.verdict
            run.judged = run.closing_row is not None and run.closing_row < head.report.log_size

    def _part(self, run: Standing, part: rows.ReportPart) -> None:
        if part.field not in ("findings", "acknowledged", "explained"):
            return
        for item in (item for item in part.items if isinstance(item, dict)):
            finding = item.get("finding", item)
            if not isinstance(finding, dict):  # The id of one that an operator's rule excused.
                run.unaddressed.discard(str(finding))
            elif part.field != "explained":
                self._found(run, str(finding.get("id")), part.seq, item.get("ruling"))

    def _found(self, run: Standing, id: str, row: int, ruling: object) -> None:
        self._finding_runs[id] = run.id
        # It may have been acknowledged when only `diff` had shown it.
        is_acknowledged = isinstance(ruling, int) and ruling in self._acknowledged
        if run.findings.setdefault(id, row) == row and isinstance(ruling, int) and is_acknowledged:
            run.addressing.append(ruling)
        if not (is_acknowledged or id in run.resolved):
            run.unaddressed.add(id)

    def _ruled(self, finding: str, row: int, accepted: bool) -> None:
        if run := self.runs.get(self._finding_runs.get(finding, "")):
            run.addressing.append(row)
            run.as_of = row
            is_addressed = accepted or finding in run.resolved
            (run.unaddressed.discard if is_addressed else run.unaddressed.add)(finding)

    def _receipt(self, row: rows.Receipt | rows.ReceiptPart) -> None:
        if isinstance(row, rows.Receipt):
            key = key_of(self.people.grants[row.grant].key).fingerprint
            self._signing = Signed(row.seq, row.time, row.person, key, row.stance, 0)
            self.receipts[row.seq] = row.agent or ""
        one = self._signing
        assert one
        for frame in row.frames:
            signed = Signed(one.row, one.time, one.person, one.key, one.stance, frame.as_of)
            self.runs[frame.run].receipts.append(signed)

    def _about(self, run: Standing, row: rows.AboutRun) -> None:
        match row:
            case rows.Resolution():
                run.addressing.append(row.seq)
                run.resolved.add(row.item)
                run.unaddressed.discard(row.item)
                run.as_of = row.seq
            case rows.SpotCheck():
                run.spot_row = row.seq
                self.spot_checks += 1
                self.disagreements += not row.agrees
            case rows.RunEnded(previous_log=None):
                run.ending, run.ending_row = row.state, row.seq
