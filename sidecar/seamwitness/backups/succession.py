"""The first rows of a log that takes over from a copy of another."""

import re
import secrets
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime

from seamwitness.backups.copies import Progress
from seamwitness.backups.guards import carry_guards
from seamwitness.layout import DataFolder
from seamwitness.log import rows
from seamwitness.log.follower import Follower
from seamwitness.log.merkle import Tree
from seamwitness.log.notes import Verifier
from seamwitness.log.store import Store
from seamwitness.runs.state import State
from seamwitness.settings import Settings
from seamwitness.sink import marks
from seamwitness.sink import messages as m
from seamwitness.sink.lifecycle import Lifecycle
from seamwitness.sink.writer import Writer


@dataclass
class Predecessor:
    row: rows.Restored
    state: State
    open_runs: list[rows.RunOpened]
    """The operator's."""
    tree: Tree
    pin_texts: dict[int, str] = field(default_factory=dict)

    def measure_loss(self, folder: DataFolder, found: Sequence[marks.Mark]) -> None:
        store, size = Store.for_reading(folder.log), self.tree.size
        with closing(store.db):
            within = [mark.reached for mark in found if mark.reached.size <= size]
            self.row.diverged = not all(marks.extends(store, self.tree, c) for c in within)
        self.row.lost = max((max(mark.reached.size - size, 0) for mark in found), default=None)


def read(folder: DataFolder, key: Verifier, progress: Progress) -> Predecessor:
    store, state, opened = Store.for_reading(folder.log), State(), {}
    with closing(store.db), progress("Reading the log", store.size()) as done:
        follower = Follower(store, key)
        for row in follower.new_rows():
            state.apply(row)
            if isinstance(row, rows.RunOpened) and row.by == "operator":
                opened[row.run] = row
            elif isinstance(row, rows.RunClosed):
                opened.pop(row.run, None)
            done(row.seq)
        checkpoint = store.newest_checkpoint()
    first = rows.Restored(
        previous_log=key.name,
        previous_key=follower.keyring.first.vkey,
        size=follower.tree.size,
        root=follower.tree.root(),
        checkpoint=checkpoint.decode() if checkpoint else None,
        ended=state.last_time or datetime.now(UTC),
    )
    return Predecessor(first, state, list(opened.values()), follower.tree)


def origin_after(previous: str, asked: str | None) -> str:
    """Never the same twice, since one backup may be restored more than once."""
    return re.sub(r"~[0-9a-f]{8}\Z", "", asked or previous) + f"~{secrets.token_hex(4)}"


def begin(writer: Writer, old: Predecessor, settings: Settings) -> None:
    """Writes them, and closes the log."""
    writer.add(old.row, "sink")
    tokens = [(t.agent, digest) for digest, t in old.state.tokens.items() if not t.run]
    # One without a token stays named: otherwise traffic without any would pass again.
    tokenless = sorted(old.state.named - {agent for agent, _ in tokens})
    for agent, digest in [*tokens, *((agent, None) for agent in tokenless)]:
        writer.add(rows.AgentAdded(token_sha256=digest), "sink", agent=agent)
    for token in old.state.api_tokens.values():
        writer.add(token, "sink")
    for rule in old.state.rulings.rules.values():
        writer.add(rule, "sink", agent=rule.agent)
    signoffs = old.state.signoffs
    for assigned in signoffs.assigned.values():
        writer.add(assigned, "sink", agent=assigned.agent)
    for grant in signoffs.people.grants.values():
        writer.add(grant, "sink", agent=grant.agent)
    carry_guards(writer, old.state, old.pin_texts, old.row.ended)
    # Their frames rest on the other log's rows, so nobody could sign them here.
    carried = {was.run for was in old.open_runs}
    for left in (run for run in signoffs.runs.values() if not (run.ending or run.id in carried)):
        ended = rows.RunEnded(of=left.id, state="unresolved", previous_log=old.row.previous_log)
        writer.add(ended, "sink", agent=left.agent)
    declared = {"egress_enforced": old.state.egress_enforced}
    lifecycle = Lifecycle(writer, settings.model_copy(update=declared))
    for was in old.open_runs:
        asked = m.OpenRun(was.agent or "", was.token_sha256 or "", was.isolated, was.own_report)
        asked.charter = was.charter
        run = lifecycle.open_run(asked.agent, asked, was)
        # Whatever was declared: calls may have gone through in the rows that are lost.
        writer.add(rows.Blind(cause="downtime", since=old.row.ended), "sink", run=run)
    lifecycle.stop()
