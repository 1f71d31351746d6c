"""What the API answers with, but for exchanges."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from seamwitness.diff import usage
from seamwitness.log import history, rows
from seamwitness.log.report import UsageTotals
from seamwitness.review.person_view import PersonView
from seamwitness.runs.frames import Frame
from seamwitness.runs.people import key_of
from seamwitness.runs.standing import RunState, Standing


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
    state: RunState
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
    promise: str | None
    acceptance: list[str]
    assumptions: list[str]
    owner: str | None
    deadline: datetime | None
    """For its sign-off. One that was not given moves with the run's requests until it closes."""
    parent: str | None
    children: list[str]
    receipts_required: int
    receipts: list[int]
    budget: rows.Budget | None


class OpenedRun(Run):
    proxy_url: str
    """Holds the run's token, which is shown only here."""


def run(known: history.Run, of_agent: history.History, standing: Standing) -> Run:
    opened, closed = known.opened, known.closed
    newest = known.reports[-1] if known.reports else None
    charter = opened.charter or rows.Charter()
    return Run(
        id=opened.run or "",
        agent=opened.agent,
        state=standing.state,
        opened=opened.time,
        opened_by=opened.by,
        isolated=known.is_isolated,
        closed=closed.time if closed else None,
        closed_by=closed.by if closed else None,
        report=newest.seq if newest else None,
        verdict=newest.report.verdict if newest else None,
        ever_discrepant=known.ever_discrepant,
        usage=usage.totals(known.exchanges, of_agent),
        promise=charter.promise,
        acceptance=charter.acceptance,
        assumptions=charter.assumptions,
        owner=standing.owner,
        deadline=standing.due,
        parent=standing.parent,
        children=[*standing.children],
        receipts_required=standing.required,
        receipts=[signed.row for signed in standing.receipts],
        budget=charter.budget,
    )


class Written(Struct):
    row: int


class Queued(Struct):
    run: str
    agent: str
    owner: str | None
    opened: datetime


class Grant(Struct):
    row: int
    person: str
    key: str
    fingerprint: str
    agent: str | None
    """Null for all agents."""
    added: datetime
    added_with: str | None
    expires: datetime | None


def grant(row: rows.Grant) -> Grant:
    fingerprint = key_of(row.key).fingerprint
    return Grant(
        row.seq, row.person, row.key, fingerprint, row.agent, row.time, row.token, row.expires
    )


class Unsigned(Struct):
    agent: str
    stance: rows.Stance
    frames: list[rows.FrameName]
    note: str | None
    since: datetime | None
    until: datetime | None


class Draft(Struct):
    statement: str
    """The text to sign."""
    receipt: Unsigned
    """Post it with the signature."""
    frames: list[Frame]
    views: list[PersonView]
    """How each of their runs stands."""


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
