"""The ledgers and bodies that the sink is handed."""

from collections.abc import Sequence

from seamwitness.log import rows
from seamwitness.log.content import baseline_owner, owners, traffic_owner
from seamwitness.log.content.pieces import Piece, Whole
from seamwitness.log.content.writing import MissingPieceError
from seamwitness.runs.admission import DEFAULT_AGENT, Credentials
from seamwitness.runs.state import State
from seamwitness.sink import messages as m
from seamwitness.sink.quota import NEAR, Quota
from seamwitness.sink.writer import Writer


def stored_size(pieces: Sequence[Piece], wholes: Sequence[Whole]) -> int:
    """With about what SQLite and the cipher add to each."""
    held = sum(len(piece.packed) + 40 * len(piece.children) for piece in pieces)
    return held + 200 * (len(pieces) + len(wholes))


def keep_ledger(writer: Writer, quota: Quota, sent: m.KeepLedger) -> m.Done | m.Denied:
    if sent.unasked and quota.is_overdrawn(sent.agent):
        return m.Done(retry_after=quota.retry_after(sent.agent))
    writer.usage.charge(sent.agent, stored_size(sent.pieces, sent.wholes))
    owner, space = sent.run or baseline_owner(sent.agent), owners.ledger_space(sent.agent)
    retained = writer.state.retained
    if sent.run in retained.erased:
        return m.Done()
    wholes = [w for w in sent.wholes if not (w.runs and retained.is_purged(sent.agent, w.runs))]
    try:
        writer.content.keep("ledger", owner, space, sent.pieces, wholes)
    except MissingPieceError:
        return m.Denied("part of the ledger was erased while it was being kept; try again")
    return m.Done()


def keep_bodies(writer: Writer, quota: Quota, sent: m.KeepBodies) -> m.Done | m.Denied:
    if not (run := writer.state.runs.get(sent.run)):
        return m.Denied("run_closed")
    if quota.share(run.agent) >= NEAR:  # The rest is left for its rows.
        return m.Denied("quota")
    writer.usage.charge(run.agent, stored_size(sent.pieces, sent.wholes))
    owner, space = traffic_owner(run.id), owners.body_space(run.agent)
    try:
        writer.content.keep("body", owner, space, sent.pieces, sent.wholes)
    except MissingPieceError:
        return m.Denied("unrecordable")
    return m.Done()


def receive(writer: Writer, admitted: Credentials | None) -> m.Receiving:
    name, state = admitted[0] if admitted else DEFAULT_AGENT, writer.state
    open_runs = [*state.agents[name].open_runs] if name in state.agents else []
    key = writer.content.received_key(name).secret
    return m.Receiving(agent=name, key=key, runs=state.retained.arriving(name, open_runs))


def refuse_report(state: State, head: rows.Row) -> m.Denied | None:
    run = head.report.scope.whole_run if isinstance(head, rows.ReportHead) else None
    if state.retained.is_final(run):
        return m.Denied(f"the content of {run} was erased, so its last report stands")
    return None
