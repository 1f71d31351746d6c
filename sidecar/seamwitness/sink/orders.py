"""What the sink does when a person tells the guards something."""

from seamwitness.errors import ConflictError, NotFoundError
from seamwitness.guards import pins
from seamwitness.guards.state import EVERYONE
from seamwitness.log import rows
from seamwitness.log.content import clearing, traffic_owner
from seamwitness.runs.admission import DEFAULT_AGENT
from seamwitness.runs.people import name_of
from seamwitness.sink import messages as m
from seamwitness.sink.lifecycle import Lifecycle
from seamwitness.sink.writer import Writer
from seamwitness.text import typed


def take(writer: Writer, lifecycle: Lifecycle, row: m.OrderRow) -> int:
    """Raises before it has added the row."""
    row.by = name_of(row.by or "", "`by`")
    row.why = None if row.why is None else typed(row.why, "`why`", 500)
    match row:
        case rows.Switch():
            return _switch(writer, lifecycle, row)
        case rows.HoldAnswer():
            return _answer(writer, lifecycle, row)
        case rows.Settlement():
            return _settle(writer, row)
    return _rule_on_pin(writer, row)


def _switch(writer: Writer, lifecycle: Lifecycle, row: rows.Switch) -> int:
    state, agent = writer.state, row.agent
    if agent not in (None, DEFAULT_AGENT) and agent not in state.named:
        raise NotFoundError(f"no agent is named {agent!r}; `seamwitness agent list` shows them")
    if not row.stopped and (agent or EVERYONE) not in state.guards.stops:
        stopped = ", ".join(name or "all agents" for name in state.guards.stops) or "none"
        raise ConflictError(f"there is no stop for {agent or 'all agents'}; stopped are: {stopped}")
    seq = writer.add(row, "api", agent=agent)
    if row.stopped:
        running = state.exchanges.items()
        lifecycle.cut([id for id, one in running if agent in (None, one.run.agent)], "stopped")
    return seq


def _answer(writer: Writer, lifecycle: Lifecycle, row: rows.HoldAnswer) -> int:
    lifecycle.guarding.end_holds()
    if not (held := writer.state.guards.holds.open.get(row.hold)):
        raise NotFoundError(
            f"hold {row.hold} is not open; `seamwitness hold list` shows those that are"
        )
    if row.outcome == "expired" or (held.is_approved and row.outcome == "approved"):
        raise ConflictError(f"hold {row.hold} is approved already")
    seq = writer.add(row, "api", agent=held.agent)
    lifecycle.guarding.answered(row)
    return seq


def _settle(writer: Writer, row: rows.Settlement) -> int:
    doubt = writer.state.guards.doubts.open.get(row.effect)
    if not (doubt and doubt.is_listed):
        raise NotFoundError(
            f"effect {row.effect} is not in doubt; `seamwitness effect list` shows them"
        )
    return writer.add(row, "api", agent=doubt.agent)


def _rule_on_pin(writer: Writer, row: rows.Pin) -> int:
    if not (pinned := writer.state.guards.pins.servers.get(row.server)):
        raise NotFoundError(f"there is no pin {row.server!r}; `seamwitness pin list` shows them")
    if row.action == "accept" and row.digest != pins.digest(pinned.shown()):
        raise ConflictError("that is not the digest of what the server last showed; read it again")
    if row.action == "keep" and not (pinned.changes and pinned.parts):
        raise ConflictError("there is no change, or no pinned surface to keep in its place")
    if row.action != "accept":
        row.digest = pins.digest(pinned.parts) if row.action == "keep" else None
    seq = writer.add(row, "api")
    if row.action == "forget":
        writer.commit()
        clearing.destroy(writer.content, [traffic_owner(pins.content_owner(row.server))], None)
    return seq
