"""What the API answers with, but for exchanges."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from seamwitness.diff import usage
from seamwitness.log import history, rows
from seamwitness.log.report import UsageTotals


class Page[T](Struct):
    items: list[T]
    next: str | None
    """The `cursor` of the next page."""


class Inclusion(Struct):
    row: int
    note: str
    """The signed row, whose bytes are the leaf."""
    size: int
    hashes: list[str]
    """In base64, the leaf's sibling first."""
    checkpoint: str


class Consistency(Struct):
    old: int
    size: int
    hashes: list[str]
    checkpoint: str


class Problem(Struct):
    """RFC 9457."""

    type: str
    title: str
    status: int
    detail: str


class ClockReset(Struct):
    row: int


class Health(Struct):
    status: Literal["ok"]


class Notice(Struct):
    about: str
    text: str


class Readiness(Struct):
    status: Literal["ok", "warning"]
    warnings: list[Notice]


class Run(Struct):
    id: str
    agent: str | None
    state: Literal["open", "closed"]
    opened: datetime
    opened_by: str
    isolated: bool
    closed: datetime | None
    closed_by: str | None
    report: int | None
    """The newest."""
    verdict: str | None
    ever_discrepant: bool
    """Whether any report on it had findings, also one that a later ledger superseded."""
    usage: UsageTotals


class OpenedRun(Run):
    proxy_url: str
    """Holds the run's token, which is shown only here."""


def run(known: history.Run, of_agent: history.History) -> Run:
    opened, closed = known.opened, known.closed
    newest = known.reports[-1] if known.reports else None
    return Run(
        id=opened.run or "",
        agent=opened.agent,
        state="closed" if closed else "open",
        opened=opened.time,
        opened_by=opened.by,
        isolated=known.is_isolated,
        closed=closed.time if closed else None,
        closed_by=closed.by if closed else None,
        report=newest.seq if newest else None,
        verdict=newest.report.verdict if newest else None,
        ever_discrepant=known.ever_discrepant,
        usage=usage.totals(known.exchanges, of_agent),
    )


class Certificates(Struct):
    certificates: list[rows.Certificate]
    overlap_until: datetime | None
    """When the previous CA stops counting."""
    warnings: list[str]


class Token(Struct):
    row: int
    name: str
    role: rows.Role
    state: Literal["active", "expired", "revoked"]
    added: datetime
    added_with: str | None
    """The name of the token that made it; null for a command."""
    expires: datetime | None


class MadeToken(Token):
    secret: str
    """Shown only here."""


class Ruling(Struct):
    row: int
    agent: str | None
    """Null for all agents."""
    by: str
    why: str
    token: str | None
    """The name of the API token that it came with; null for a command."""


class Rule(Ruling):
    name: str
    cap: int
    match: rows.Quirk


class Acknowledgement(Ruling):
    finding: str


def ruling(row: rows.Ruling) -> Ruling:
    return Ruling(row.seq, row.agent, row.by, row.why, row.token)


def rule(row: rows.Rule) -> Rule:
    return Rule(row.seq, row.agent, row.by, row.why, row.token, row.name, row.cap, row.match)


def acknowledgement(row: rows.Acknowledgement) -> Acknowledgement:
    return Acknowledgement(row.seq, row.agent, row.by, row.why, row.token, row.finding)
