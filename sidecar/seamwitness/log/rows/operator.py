"""Rows about what the operator ruled, and what the operator was told."""

from datetime import datetime

from seamwitness.log.report import FindingKind, Subject
from seamwitness.log.rows.base import Part, Row


class Ruling(Row, kw_only=True):
    general = True

    by: str
    why: str
    token: str | None = None
    """The name of the API token that it came with. `by` is only the caller's word."""


class Quirk(Part, kw_only=True):
    """What a rule excuses. All that it gives must hold."""

    kind: FindingKind | None = None
    subject: Subject | None = None
    name: str | None = None
    """The model's, the tool's or the host's. A model's may end in `*`."""
    field: str | None = None
    arguments: list[str] = []
    """Those that may differ."""
    max_output_tokens: int | None = None
    max_difference: int | None = None
    gap: str | None = None


class Rule(Ruling, tag="rule", kw_only=True):
    """Without an `agent`, it is for all."""

    name: str
    cap: int
    match: Quirk


class Acknowledgement(Ruling, tag="acknowledgement", kw_only=True):
    finding: str


class Withdrawal(Ruling, tag="withdrawal", kw_only=True):
    ruling: int
    """The row of a rule or an acknowledgement."""


class WebhookStart(Row, tag="webhook_start", kw_only=True):
    since: datetime
    """Reports from before then are not announced."""


class Delivery(Row, tag="delivery", kw_only=True):
    """The webhook's receiver accepted the announcement of a report."""

    report: int
