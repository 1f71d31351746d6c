"""Rows about the guards: the policy, what it decided, and what people said to that."""

from datetime import datetime
from typing import Literal

from seamwitness.log.rows.base import Detail, Digest, Part, Row

type Guard = Literal[
    "spend", "irreversibility", "retry", "loop", "idempotency", "pin", "stop", "key", "hold"
]


class Budget(Part, kw_only=True):
    """What a run and the runs below it may spend."""

    calls: int | None = None
    tokens: int | None = None
    usd: str | None = None


class Amount(Part, kw_only=True):
    calls: int = 0
    tokens: int = 0
    nano_usd: int = 0
    weight: int = 0


class Charge(Part, kw_only=True):
    """An account that is drawn on: by the `reserved` amount, or else by its own `weight`."""

    rule: str
    scope: str
    window: float | None = None
    """The seconds for which it counts."""
    weight: int = 0
    shared: bool = False
    """It is also drawn on this sidecar's lease."""


class Effect(Part, kw_only=True):
    rule: str
    name: str
    """The tool's, or the method."""
    weight: int
    rpc_id: str | None = None


class IdempotencyKey(Part, kw_only=True):
    rule: str
    scope: str
    key: Digest
    parameters: Digest
    window: float


class Passage(Part, kw_only=True):
    """On what terms the guards let something pass."""

    rules: list[str] = []
    """Those that judged it, and are named nowhere below."""
    reserved: Amount | None = None
    charges: list[Charge] = []
    effects: list[Effect] = []
    operation: Digest | None = None
    """Equal for attempts at one logical operation."""
    attempt: int = 0
    """From 1, if a retry rule counts them."""
    may_poll: bool = False
    """Repeating it may be honest: it runs no model and has no weight."""
    may_fail: bool = False
    """A retry rule answers for its failure, which a loop rule then does not count."""
    keys: list[IdempotencyKey] = []


class Hold(Part, kw_only=True):
    digest: Digest
    """Of all the bytes that wait."""
    timeout: float
    valid_for: float


FOR_A_LEASE = "it waits for a lease from the hub"
"""The `why` of a decision that holds an exchange for no person."""


class Decision(Detail, tag="decision", kw_only=True):
    """A request that simply passes has no such row, but a `passage` of its own."""

    outcome: Literal["allowed", "refused", "held", "observed"]
    guard: Guard | None = None
    rule: str | None = None
    why: str | None = None
    passage: Passage | None = None
    operation: Digest | None = None
    opens: Hold | None = None
    hold: int | None = None
    """The decision that opened the hold which this one waits for, or uses up."""
    reply_from: int | None = None
    """It is about the reply, whose rows from this one on the agent has not been given."""


class Policy(Row, tag="policy", kw_only=True):
    """The policy from here on. Without `sha256` there is none."""

    general = True

    sha256: str | None = None
    rules: int = 0
    rejected: bool = False
    """This file was not taken, and the policy before it stays."""


class Order(Row, kw_only=True):
    """A person's word to the guards."""

    by: str | None = None
    why: str | None = None
    token: str | None = None
    """The name of the API token that it came with. `by` is only the caller's word."""


class Switch(Order, tag="switch", kw_only=True):
    """Without an `agent`, it is for all."""

    general = True

    stopped: bool


class HoldAnswer(Order, tag="hold_answer", kw_only=True):
    hold: int
    outcome: Literal["approved", "denied", "expired"]


class Settlement(Order, tag="settlement", kw_only=True):
    effect: int
    outcome: Literal["acknowledged", "confirmed", "not_done"]


class Server(Part, kw_only=True):
    """An MCP server, as its pin knows it."""

    id: str
    host: str
    agent: str | None = None
    """If the pin is one agent's alone."""


class Definition(Row, tag="definition", kw_only=True):
    """One part of a server's surface, as it was shown. Its text is the row's content."""

    server: Server
    tool: str | None = None
    """None for the server's instructions."""
    digest: Digest | None = None
    """None: the tool is no longer listed."""
    read_only: bool = False
    pinned: bool = False
    """At first sight. Otherwise it is a change."""


class Pin(Order, tag="pin", kw_only=True):
    server: str
    action: Literal["listed", "accept", "keep", "forget"]
    """`listed` is the sink's: the first whole list has come."""
    digest: str | None = None
    """Of the whole surface that is pinned from here on."""


class Balance(Row, tag="balance", kw_only=True):
    """What an account had drawn in the log that this one was restored from."""

    charge: Charge
    amount: Amount
    at: datetime


class Lease(Row, tag="lease", kw_only=True):
    """Where this log's part of a shared budget stands. Each amount is a total, and only grows."""

    charge: Charge
    granted: Amount
    returned: Amount
    spent: Amount


class CarriedEffect(Row, tag="carried_effect", kw_only=True):
    """One that was not settled in that log."""

    host: str
    effects: list[Effect]
    at: datetime
    acknowledged_by: str | None = None
    was: int
    """Its id there."""


class Ancestor(Row, tag="ancestor", kw_only=True):
    """A closed run of that log, on whose budgets a run that was carried over draws."""

    of: str
    parent: str | None = None
    owner: str | None = None
    budget: Budget | None = None
