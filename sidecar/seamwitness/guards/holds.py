"""The actions that wait for a person, and the approvals that are yet to be used."""

from dataclasses import dataclass, field
from datetime import datetime

from seamwitness.log import rows

MAX_WAITING = 100
"""For one agent."""


@dataclass(slots=True)
class Held:
    id: int
    """The decision that opened it, whose content is what a person is shown."""
    agent: str
    run: str
    exchange: int
    time: datetime
    rule: str
    what: str
    terms: rows.Hold
    ends: float
    is_approved: bool = False


@dataclass(slots=True)
class Holds:
    open: dict[int, Held] = field(default_factory=dict)

    def find(self, run: str, digest: str, now: float) -> Held | None:
        found = (h for h in self.open.values() if h.terms.digest == digest and h.run == run)
        return next((held for held in found if now < held.ends), None)

    def decided(self, row: rows.Decision, now: float) -> None:
        if terms := row.opens:
            whose = row.agent or "", row.run or "", row.exchange
            said = row.rule or "", row.why or ""
            self.open[row.seq] = Held(row.seq, *whose, row.time, *said, terms, now + terms.timeout)
        elif row.hold is not None and row.outcome == "allowed":
            self.open.pop(row.hold, None)

    def answered(self, row: rows.HoldAnswer, now: float) -> None:
        if row.outcome != "approved":
            self.open.pop(row.hold, None)
        elif held := self.open.get(row.hold):
            held.is_approved, held.ends = True, now + held.terms.valid_for
