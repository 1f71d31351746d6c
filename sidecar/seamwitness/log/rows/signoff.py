"""Rows about the people who answer for runs, and how each run ended."""

from datetime import datetime
from typing import Literal

from seamwitness.log.rows.base import Part, Row
from seamwitness.log.rows.guards import Budget

type Stance = Literal["attest", "repudiate"]
type Ending = Literal["attested", "repudiated", "unresolved"]

FRAMES_PER_ROW = 256


class Charter(Part, kw_only=True):
    """The operator's terms for a run, set before any traffic."""

    promise: str | None = None
    acceptance: list[str] = []
    assumptions: list[str] = []
    """What nobody will verify."""
    owner: str | None = None
    deadline: datetime | None = None
    sign_off_seconds: int | None = None
    """Without a `deadline`: counted from the close, and until then from the last request."""
    receipts_required: int = 1
    parent: str | None = None
    budget: Budget | None = None


class AgentAssigned(Row, tag="agent_assigned", kw_only=True):
    """What the agent's later runs inherit."""

    owner: str | None = None
    sign_off_seconds: int | None = None
    token: str | None = None


class Grant(Row, tag="grant", kw_only=True):
    """This key may sign receipts as this person. Without an `agent`, for all."""

    general = True

    person: str
    key: str
    expires: datetime | None = None
    token: str | None = None


class GrantRevoked(Row, tag="grant_revoked", kw_only=True):
    general = True

    grant: int
    token: str | None = None


class FrameName(Part, kw_only=True):
    run: str
    as_of: int
    sha256: str


class Assertion(Part, kw_only=True):
    """What a browser gives for a passkey."""

    credential: bytes
    authenticator_data: bytes
    client_data: bytes
    signature: bytes


class Receipt(Row, tag="receipt", kw_only=True):
    """A person's signature over frames. More of those are in the `parts` rows that follow."""

    stance: Stance
    frames: list[FrameName]
    note: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    """With it, the frames are those of all the runs that the agent opened in the period."""
    ssh: str | None = None
    passkey: Assertion | None = None
    parts: int = 0
    person: str = ""
    grant: int = -1
    """The row that gave the key its authority. The sink sets this and the two before."""
    token: str | None = None


class ReceiptPart(Row, tag="receipt_part", kw_only=True):
    frames: list[FrameName]


class AboutRun(Row, kw_only=True):
    """It has `agent` but no `run`, because a run's count is final when it closes."""

    of: str


class Remark(AboutRun, kw_only=True):
    by: str
    why: str
    token: str | None = None
    """The name of the API token that it came with. `by` is only the caller's word."""


class Resolution(Remark, tag="resolution", kw_only=True):
    item: str
    """The id of an assumption, a finding or a gap in the run's frame."""


class SpotCheck(Remark, tag="spot_check", kw_only=True):
    agrees: bool
    """That the run is as consistent as its report says."""


class RunEnded(AboutRun, tag="run_ended", kw_only=True):
    state: Ending
    receipts: list[int] = []
    """Those that decided it."""
    previous_log: str | None = None
    """The run is of that log, and was still waiting when this one took over."""
