"""Folds where every run stands, and who may sign. The sink, the pages and `verify` share it."""

from dataclasses import dataclass, field
from datetime import timedelta

from seamwitness.errors import NotFoundError
from seamwitness.log import rows
from seamwitness.runs.people import People, key_of
from seamwitness.runs.spot_checks import Disagreement
from seamwitness.runs.standing import LEAST_SILENCE, Signed, Standing

OF_OBSERVERS = {rows.Watching, rows.FileChanges, rows.Watched, rows.Billed}
"""Noted for provenance. No frame or ending depends on that."""
KINDS = {
    *OF_OBSERVERS,
    rows.RunOpened,
    rows.RunClosed,
    rows.Blind,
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
    billed: set[str] = field(default_factory=set)
    """The agents of which a provider's records are in the log."""
    spot_checks: int = 0
    disagreements: int = 0
    _finding_runs: dict[str, list[str]] = field(default_factory=dict)
    """A later ledger's lie about an old call is in both runs."""
    _acknowledged: dict[int, str] = field(default_factory=dict)
    _acknowledgements: dict[str, int] = field(default_factory=dict)
    """These three go by agent and finding: a bundle has no other agent's rows."""
    _reporting: str | None = None
    _signing: Signed | None = None

    def disagreement(self) -> Disagreement:
        return Disagreement.of(self.spot_checks, self.disagreements)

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
                if row.by == "deadline":
                    run.span = run.span and max(run.span, LEAST_SILENCE)
                else:
                    run.since = row.time
            case rows.Blind(run=str(id), egress_enforced=False):
                self.runs[id].blind.append(row.seq)
            case rows.OfWorkspace() if row.of in self.runs:
                self.runs[row.of].workspace_rows.append(row.seq)
            case rows.Billed(agent=str(agent)):
                self.billed.add(agent)
            case rows.ReportHead():
                self._report(row)
            case rows.ReportPart() if self._reporting:
                self._part(self.runs[self._reporting], row)
            case rows.Acknowledgement():
                key = f"{row.agent} {row.finding}"
                self._acknowledged[row.seq], self._acknowledgements[key] = key, row.seq
                self._ruled(key, row.seq)
            case rows.Withdrawal() if row.ruling in self._acknowledged:
                self._acknowledgements.pop(key := self._acknowledged.pop(row.ruling), None)
                self._ruled(key, row.seq)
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
            excused, run.excused = run.excused, set()
            for id in sorted(excused):
                self._weigh(run, id, head.seq)

    def _part(self, run: Standing, part: rows.ReportPart) -> None:
        if part.field not in ("findings", "acknowledged", "explained"):
            return
        for item in (item for item in part.items if isinstance(item, dict)):
            finding = item.get("finding", item)
            if not isinstance(finding, dict):  # The id of one that an operator's rule excused.
                if finding in run.findings:
                    run.excused.add(finding)
                    self._weigh(run, finding, part.seq)
            elif part.field != "explained":
                self._found(run, str(finding.get("id")), part.seq)

    def _found(self, run: Standing, id: str, row: int) -> None:
        # It may have been acknowledged when only `diff` had shown it.
        ruling = self._acknowledgements.get(key := f"{run.agent} {id}")
        if id not in run.findings:
            run.findings[id] = row
            run.addressing += [ruling] if ruling else []
            self._finding_runs.setdefault(key, []).append(run.id)
        self._weigh(run, id, row)

    def _ruled(self, key: str, row: int) -> None:
        id = key.rpartition(" ")[2]
        for run in map(self.find, self._finding_runs.get(key, ())):
            run.addressing.append(row)
            run.as_of = row
            self._weigh(run, id, row)

    def _weigh(self, run: Standing, id: str, row: int) -> None:
        if f"{run.agent} {id}" in self._acknowledgements or id in run.excused or id in run.resolved:
            run.unaddressed.pop(id, None)
        else:
            run.unaddressed.setdefault(id, row)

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
                run.unaddressed.pop(row.item, None)
                run.as_of = row.seq
            case rows.SpotCheck():
                run.spot_row = row.seq
                if not row.agrees:
                    run.dispute = run.as_of = row.seq
                self.spot_checks += 1
                self.disagreements += not row.agrees
            case rows.RunEnded(previous_log=None):
                run.ending, run.ending_row = row.state, row.seq
