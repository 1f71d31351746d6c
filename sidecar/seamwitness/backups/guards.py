"""Carries into a restored log what the guards must not forget: stops, pins, spend and doubts."""

from contextlib import closing
from datetime import datetime
from itertools import zip_longest

from seamwitness.guards import accounts, pins
from seamwitness.guards.state import Guards
from seamwitness.layout import DataFolder
from seamwitness.log import rows
from seamwitness.log.content import Content
from seamwitness.runs.state import State
from seamwitness.sink.writer import Writer


def pin_texts(folder: DataFolder, guards: Guards) -> dict[int, str]:
    content = Content.for_reading(folder)
    servers = guards.pins.servers.values()
    parts = [part for one in servers for part in (*one.parts.values(), *one.changes.values())]
    with closing(content.db):
        return {part.row: text for part in parts if (text := content.text(part.row))}


def carry_guards(writer: Writer, state: State, texts: dict[int, str], ended: datetime) -> None:
    old, carried = state.guards, {id for id, run in state.runs.items() if run.by_operator}
    above = {
        member: higher and higher.run
        for lineage in map(state.lineage, carried)
        for member, higher in zip_longest(lineage, lineage[1:])
        if member.run not in carried
    }
    for (id, agent, owner), parent in above.items():
        ancestor = rows.Ancestor(of=id, parent=parent, owner=owner, budget=old.budgets.get(id))
        writer.add(ancestor, "sink", agent=agent)
    for switch in old.stops.values():
        writer.add(switch, "sink", agent=switch.agent)
    for pinned in old.pins.servers.values():
        _carry_pin(writer, pinned, texts)
    for account in state.accounts_in_use(carried):
        # With what was reserved. As of the log's end, so no window opens sooner than it would have.
        if any(drawn := account.drawn(old.at(ended), account.window)):
            charge = rows.Charge(rule=account.rule, scope=account.scope, window=account.window)
            writer.add(rows.Balance(charge=charge, amount=accounts.amount(drawn), at=ended), "sink")
    for doubt in old.doubts.open.values():
        row = rows.CarriedEffect(
            host=doubt.host, effects=doubt.effects, at=doubt.time, was=doubt.id
        )
        row.acknowledged_by = doubt.acknowledged_by
        writer.add(row, "sink", agent=doubt.agent)


def _carry_pin(writer: Writer, pinned: pins.Pinned, texts: dict[int, str]) -> None:
    server = pinned.server

    def define(parts: dict[str, pins.Part], is_pinned: bool) -> None:
        for part in parts.values():
            row = rows.Definition(server=server, tool=part.tool, digest=part.digest)
            row.read_only, row.pinned = part.read_only, is_pinned
            writer.add(
                row, "sink", content=texts.get(part.row), owner=pins.content_owner(server.id)
            )

    define(pinned.parts, True)
    if pinned.parts:
        row = rows.Pin(server=server.id, action="accept" if pinned.by else "listed", by=pinned.by)
        row.digest = pins.digest(pinned.parts)
        writer.add(row, "sink")
    define(pinned.changes, False)
