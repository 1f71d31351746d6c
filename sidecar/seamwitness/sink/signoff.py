"""What the sink does for the people who answer for runs: grants, receipts and remarks."""

from seamwitness.errors import ConflictError, NotFoundError
from seamwitness.log import rows
from seamwitness.runs import charters, receipts
from seamwitness.runs.admission import DEFAULT_AGENT
from seamwitness.runs.people import name_of
from seamwitness.sink import messages as m
from seamwitness.sink.writer import Writer
from seamwitness.text import typed


def take(writer: Writer, row: m.SignoffRow) -> int:
    """Raises before it has added anything."""
    signoffs, now = writer.state.signoffs, writer.clock.now()
    match row:
        case rows.AgentAssigned():
            _check_named(writer, row.agent or "")
            row.owner = None if row.owner is None else name_of(row.owner, "the owner's name")
            charters.span(row.sign_off_seconds)
        case rows.Grant():
            _check_named(writer, row.agent)
            signoffs.people.admit(row, now)
        case rows.GrantRevoked():
            row.agent = signoffs.people.find(row.grant).agent
        case rows.Receipt():
            return _receipt(writer, row)
        case rows.Remark():
            _check_remark(writer, row)
    return writer.add(row, "api", agent=row.agent)


def _check_named(writer: Writer, agent: str | None) -> None:
    if agent not in (None, DEFAULT_AGENT) and agent not in writer.state.named:
        raise NotFoundError(f"no agent is named {agent!r}; `seamwitness agent list` shows them")


def _check_remark(writer: Writer, row: rows.Resolution | rows.SpotCheck) -> None:
    run = writer.state.signoffs.find(row.of)
    row.agent, row.by, row.why = run.agent, name_of(row.by, "`by`"), typed(row.why, "`why`", 500)
    if isinstance(row, rows.Resolution):
        if (item := typed(row.item, "the item's id", 32)) in run.resolved:
            raise ConflictError(f"{item} is resolved already")
    elif run.spot_row:
        raise ConflictError(f"row {run.spot_row} has the spot check of {run.id} already")
    elif not run.awaits_spot_check:
        # Runs that people picked for themselves would bias the rate.
        raise ConflictError(f"{run.id} is not queued for a spot check")


def _receipt(writer: Writer, receipt: rows.Receipt) -> int:
    signoffs = writer.state.signoffs
    receipts.check_shape(receipt)
    receipt.grant = -1
    grant = receipts.check(receipt, writer.verifier.name, signoffs, writer.clock.now())
    receipt.grant, receipt.person = grant.seq, grant.person
    first = min([writer.add(row, "api", agent=receipt.agent) for row in receipts.split(receipt)])
    for run in (signoffs.runs[frame.run] for frame in receipt.frames):
        if decision := run.decision():
            ended = rows.RunEnded(of=run.id, state=decision[0], receipts=decision[1])
            writer.add(ended, "sink", agent=run.agent)
    return first
