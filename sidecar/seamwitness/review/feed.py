"""Rows in order from any number on, each checked by its signature."""

from dataclasses import dataclass

from seamwitness.errors import NotFoundError, SeamwitnessError, TamperedError
from seamwitness.log import rows
from seamwitness.review.desk import Desk
from seamwitness.runs.admission import DEFAULT_AGENT

POLL_SECONDS = 0.2
_BATCH = 500


@dataclass
class Feed:
    next_row: int
    agent: str | None = None
    run: str | None = None

    def check(self, desk: Desk) -> None:
        """A mistake would look like a quiet agent."""
        if "" in (self.agent, self.run):
            raise SeamwitnessError("the agent or the run is empty")
        with desk.state() as state:
            if self.run and self.agent not in (None, state.signoffs.find(self.run).agent):
                raise NotFoundError(f"agent {self.agent!r} has no run {self.run}")
            if self.agent and self.agent not in (*state.named, DEFAULT_AGENT):
                raise NotFoundError(f"there is no agent {self.agent!r}")
        if self.next_row > desk.size:
            raise NotFoundError(
                f"the log has only {desk.size} rows; if you were given row {self.next_row - 1},"
                " it was cut or restored since"
            )

    def take(self, desk: Desk) -> list[tuple[int, bytes]]:
        """Numbers and signed JSON. `next_row` stays as it was only if no row is new."""
        desk.catch_up()
        end = min(desk.size, self.next_row + _BATCH)
        stored = list(desk.store.rows(self.next_row, end - self.next_row))
        if [seq for seq, _, _ in stored] != list(range(self.next_row, end)):
            raise TamperedError(f"the log lacks rows from {self.next_row} to {end - 1}")
        self.next_row = end
        # All of them, or an edit could hide a row from the filter.
        opened = zip(desk.opened(stored), stored, strict=True)
        return [(row.seq, body) for row, (_, body, _) in opened if self._is_wanted(row)]

    def _is_wanted(self, row: rows.AnyRow) -> bool:
        match row:
            case _ if not self.run:
                return self.agent in (None, row.agent)
            case rows.AboutRun() | rows.OfWorkspace():
                return row.of == self.run
            case rows.ReportHead():
                return row.report.scope.run == self.run
            case rows.Receipt() | rows.ReceiptPart():
                return any(frame.run == self.run for frame in row.frames)
        return row.run == self.run
