"""A report: what the diff gives, the log stores and the API serves."""

from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct

type Verdict = Literal["consistent", "discrepant", "unknown"]
type Subject = Literal["llm", "tool", "mcp", "http", "file", "connection"]
type FindingKind = Literal["unreported", "unwitnessed", "contradicted", "rewritten"]
type Value = str | int | bool | None

BILLED = "billed"
"""The `field` of a finding in which the provider, not the ledger, tells of calls."""


class Scope(Struct, kw_only=True):
    agent: str
    run: str | None = None
    since: datetime | None = None
    until: datetime | None = None

    @property
    def whole_run(self) -> str | None:
        """Only a report on all of a run gives that run's verdict."""
        return None if self.since or self.until else self.run


class Terms(Struct, kw_only=True):
    """The operator's settings for a diff. The ledger sets none of them."""

    must_report: list[str]
    """Of llm, tool, mcp and http."""
    require: list[str] = []
    """Fields that claims must carry beyond their format's own, such as `llm.model`."""
    providers: list[str] = []
    """Hosts trusted to be model providers, beside the known ones."""
    mcp_servers: dict[str, str] = {}
    """A ledger's name for an MCP server, to its host."""
    columns: dict[str, str] = {}
    """A ledger's name for a column, to the native name."""
    settle_seconds: float = 60
    watched: bool = False
    """By the diff job, which lets a ledger drop the settled claims of a run already judged."""


class LedgerFile(Struct, kw_only=True):
    name: str
    sha256: str
    size: int


class LedgerSummary(Struct, kw_only=True):
    format: str
    format_detected: bool
    sha256: str
    """Of the one file, or else of the files' digests, one to a line."""
    claims: int


class Finding(Struct, kw_only=True):
    """Values of arguments and results appear only as keyed digests: findings become rows."""

    id: str = ""
    """The same in every report, for as long as the finding's substance is."""
    kind: FindingKind
    subject: Subject
    summary: str
    name: str | None = None
    """The model's, the tool's or the host's."""
    field: str | None = None
    arguments: list[str] = []
    """The names of those that differ."""
    claimed: Value = None
    observed: Value = None
    cause: str | None = None
    """The likely one, where a client is known to leave such calls out."""
    rows: list[int] = []
    claims: list[str] = []
    """Places in the ledger, such as `ledger.jsonl:12`."""
    agent_side: bool = False
    """Its rows were recorded on the agent's own side."""
    past_cap: str | None = None
    """The operator's rule that would excuse it, but for its cap."""


class Acknowledged(Struct, kw_only=True):
    """A finding that the operator has accepted."""

    finding: Finding
    ruling: int
    """The acknowledgement's row."""
    by: str
    why: str
    token: str | None = None
    """The name of the API token that it came with."""


class Note(Struct, kw_only=True):
    """A difference that a rule explains, or a gap."""

    rule: str
    summary: str
    rows: list[int] = []
    claims: list[str] = []
    ruling: int | None = None
    """For an operator's rule: its row."""
    finding: str | None = None
    """The id of the finding that such a rule excused."""


class Match(Struct, kw_only=True):
    row: int
    claim: str
    by: str
    """The key that joined them, which is the match's strength."""
    agent_side: bool = False
    """The row was recorded on the agent's own side, so it does not witness the claim."""


class Observer(Struct, kw_only=True):
    """Where some of the scope's rows came from."""

    kind: Literal["proxy", "agent", "provider", "workspace", "kernel"]
    name: str
    agent_side: bool
    """It ran where the agent can change or avoid it."""
    exchanges: int = 0
    """Those that it recorded or, for a provider, that its records cover."""
    dropped: int = 0
    """What it should have and lacks: a provider's exchanges, a folder's entries, or events."""
    pending: int = 0
    """A provider's: exchanges whose time it has yet to settle."""
    settled_until: datetime | None = None
    counts: dict[str, int] = {}
    """The sums of what a workspace's or the kernel's observer saw."""
    exit_code: int | None = None


class UsageTotals(Struct, kw_only=True):
    """Of model calls on the wire. Each counts once, in the run where it began."""

    calls: int = 0
    failed_attempts: int = 0
    """Those without usage, which `calls` leaves out."""
    input_tokens: int = 0
    """Like the other counts, with what providers bill outside their totals."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    cost_usd: str | None = "0"
    """The decimal sum of the known costs. None if there are calls, and none has one."""
    unpriced_calls: int = 0
    """Calls whose cost is unknown, a batch's requests without a result included."""


class HostTraffic(Struct, kw_only=True):
    """Exchanges with one host that were neither model nor MCP calls."""

    host: str
    writes: int = 0
    reads: int = 0
    refused: int = 0
    bytes_sent: int = 0
    bytes_received: int = 0


class Report(Struct, kw_only=True):
    id: int | None = None
    """The report's first row; None for one that was not recorded."""
    time: datetime
    """The moment that it judges from: calls are young or settled as of then."""
    verdict: Verdict
    scope: Scope
    matched: int
    """Claims that were found on the wire, whether or not they agree with it."""
    isolated: bool = False
    """In each of the scope's runs, the proxy was declared to be the agent's only way out."""
    findings: list[Finding] = []
    """Worst first."""
    acknowledged: list[Acknowledged] = []
    """These do not make the verdict discrepant."""
    explained: list[Note] = []
    unknown: list[Note] = []
    matched_by: dict[str, int] = {}
    matches: list[Match] = []
    """Left out of the diff job's reports on a run that is still open."""
    observers: list[Observer] = []
    usage: UsageTotals = msgspec.field(default_factory=UsageTotals)
    other_traffic: list[HostTraffic] = []
    not_compared: list[str] = []
    limits: list[str] = []
    """What no report can prove."""
    left_out: dict[str, int] = {}
    """By list, the items past the number that a recorded report keeps."""
    ledger: LedgerSummary
    ledger_files: list[LedgerFile] = []
    terms: Terms
    rules_version: int
    log_size: int
    """The report rests on all of the agent's rows and the operator's rulings below this number."""
    supersedes: int | None = None
    earlier_discrepant: int | None = None
    """The last earlier report on this scope that had findings."""
