"""Where one run stands with the people who answer for it.

Every run has one for good, so it holds row numbers, and no text that those rows have.
"""

from datetime import datetime, timedelta
from typing import Literal

from msgspec import Struct

from seamwitness.log import rows
from seamwitness.log.report import Verdict
from seamwitness.runs.people import is_same

type RunState = Literal["open", "closed"] | rows.Ending
type Need = Literal["findings", "disputed", "overdue", "waiting", "spot_check"]
NEEDS: tuple[Need, ...] = ("findings", "disputed", "overdue", "waiting", "spot_check")
"""The most urgent first."""
DISPUTE = "spot-check"
"""The id of the item that a disagreement adds to a frame."""
LEAST_SILENCE = 86400
"""Or a short span would end a run in a pause, before anybody could sign it."""


class Signed(Struct):
    """One run's share of a receipt."""

    row: int
    time: datetime
    person: str
    key: str
    """Its fingerprint."""
    stance: rows.Stance
    as_of: int
    """Of the frame that was signed."""

    def is_by(self, other: "Signed") -> bool:
        return self.key == other.key or is_same(self.person, other.person)


class Standing(Struct, kw_only=True, omit_defaults=True):
    id: str
    agent: str
    first_row: int
    opened: datetime
    owner: str | None = None
    parent: str | None = None
    children: list[str] = []
    required: int = 1
    deadline: datetime | None = None
    span: int | None = None
    since: datetime
    """What the span counts from."""
    closing_row: int | None = None
    as_of: int
    """The last row that changed its frame."""

    blind: list[int] = []
    workspace_rows: list[int] = []
    """They may follow its close, so they are not among its own rows."""
    reports: list[int] = []
    verdict: Verdict | None = None
    judged: bool = False
    """Its newest report was made after it closed."""
    findings: dict[str, int] = {}
    """Each that any report had, with the row that first had it."""
    unaddressed: dict[str, int] = {}
    """Of those, each with the row since which it is."""
    addressing: list[int] = []
    """Acknowledgements, their withdrawals, and resolutions."""
    resolved: set[str] = set()
    excused: set[str] = set()
    """By a rule, in the newest report."""

    receipts: list[Signed] = []
    ending: rows.Ending | None = None
    ending_row: int | None = None
    drawn: bool = False
    spot_row: int | None = None
    dispute: int | None = None
    """That row, if it disagrees."""

    @property
    def state(self) -> RunState:
        return self.ending or ("open" if self.closing_row is None else "closed")

    @property
    def due(self) -> datetime | None:
        if self.deadline or not self.span:
            return self.deadline
        least = LEAST_SILENCE if self.closing_row is None else 0
        return self.since + timedelta(seconds=max(self.span, least))

    def is_overdue(self, now: datetime) -> bool:
        """And no row says how it ended."""
        return bool(not self.ending and self.due and self.due <= now)

    @property
    def repudiator(self) -> str | None:
        return next((one.person for one in self.receipts if one.stance == "repudiate"), None)

    @property
    def label(self) -> Verdict | None:
        """A report from before the close does not make the whole run consistent."""
        return "unknown" if self.verdict == "consistent" and not self.judged else self.verdict

    @property
    def is_expected(self) -> bool:
        """Somebody asked for its sign-off. Otherwise it only has the sidecar's usual deadline."""
        return bool(self.owner or self.deadline)

    @property
    def awaits_spot_check(self) -> bool:
        return self.drawn and self.judged and self.verdict == "consistent" and not self.spot_row

    @property
    def need(self) -> Need | None:
        read = self.receipts[-1].as_of if self.receipts else -1
        if self.unaddressed and (not self.ending or max(self.unaddressed.values()) > read):
            return "findings"
        if self.dispute and self.dispute > read and DISPUTE not in self.resolved:
            return "disputed"
        if self.ending == "unresolved" and self.is_expected:
            if not (self.receipts and self.receipts[-1].row > (self.ending_row or 0)):
                return "overdue"
        elif self.state == "closed" and (self.is_expected or self.label == "unknown"):
            return "waiting"
        return "spot_check" if self.awaits_spot_check else None

    def attestations(self) -> list[Signed]:
        """Of its frame as it is now, one for each person."""
        found: list[Signed] = []
        for signed in self.receipts:
            if signed.as_of == self.as_of:
                found = [other for other in found if not other.is_by(signed)]
                found += [signed] * (signed.stance == "attest")
        return found

    def decision(self) -> tuple[rows.Ending, list[int]] | None:
        """The ending that its receipts call for, if it has none yet, and those receipts."""
        if self.ending or not self.receipts:
            return None
        if self.receipts[-1].stance == "repudiate":
            return "repudiated", [self.receipts[-1].row]
        rows = [signed.row for signed in self.attestations()]
        return ("attested", rows) if len(rows) >= self.required else None
