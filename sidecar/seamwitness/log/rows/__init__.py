"""Every kind of row. docs/log-format.md is the specification; keep the two in step."""

from collections.abc import Callable
from datetime import datetime

import msgspec

from seamwitness.log.rows.access import (
    ApiTokenAdded,
    ApiTokenChange,
    ApiTokenRevoked,
    Certificate,
    Certificates,
    CertificateUse,
    Role,
)
from seamwitness.log.rows.base import (
    MAX_BODY_BYTES,
    VERSION,
    Arguments,
    Detail,
    Digest,
    Keyer,
    Part,
    Row,
    cap,
    keyed,
)
from seamwitness.log.rows.billing import Billed, BillingSource, Bucket
from seamwitness.log.rows.calls import (
    RESULTS_PER_ROW,
    Batch,
    Call,
    Cost,
    Target,
    ToolCall,
    ToolResult,
    ToolResults,
    Usage,
)
from seamwitness.log.rows.clock import Clock
from seamwitness.log.rows.content import Erasure
from seamwitness.log.rows.deeds import Deed, DeedKind, Deeds, Point, Spent
from seamwitness.log.rows.evidence import Inputs, Tally
from seamwitness.log.rows.exchanges import (
    MESSAGES_PER_ROW,
    OUR_CUTS,
    Answer,
    BatchResult,
    Body,
    Cause,
    Message,
    Messages,
    Peer,
    Refusal,
    Reply,
    Request,
    Response,
)
from seamwitness.log.rows.guards import (
    FOR_A_LEASE,
    Amount,
    Ancestor,
    Balance,
    Budget,
    CarriedEffect,
    Charge,
    Decision,
    Definition,
    Effect,
    Guard,
    Hold,
    HoldAnswer,
    IdempotencyKey,
    Lease,
    Order,
    Passage,
    Pin,
    Policy,
    Server,
    Settlement,
    Switch,
)
from seamwitness.log.rows.kernel import (
    Connection,
    Counts,
    DropCause,
    Dropped,
    OfCgroup,
    Trace,
    Traced,
    Tracing,
    Unread,
)
from seamwitness.log.rows.keys import KeyRetired, KeyRotated
from seamwitness.log.rows.lifecycle import (
    AgentAdded,
    AgentRevoked,
    Blind,
    Closer,
    RunClosed,
    RunOpened,
    Start,
    Stop,
)
from seamwitness.log.rows.mcp import McpAsk, McpCall, McpInput, McpOutcome, McpResult, McpSession
from seamwitness.log.rows.operator import (
    Acknowledgement,
    Delivery,
    Quirk,
    Rule,
    Ruling,
    WebhookStart,
    Withdrawal,
)
from seamwitness.log.rows.reports import Claims, ReportHead, ReportPart, Settled, Unmatched
from seamwitness.log.rows.restores import Restored
from seamwitness.log.rows.signoff import (
    FRAMES_PER_ROW,
    AboutRun,
    AgentAssigned,
    Assertion,
    Charter,
    Ending,
    FrameName,
    Grant,
    GrantRevoked,
    Receipt,
    ReceiptPart,
    Remark,
    Resolution,
    RunEnded,
    SpotCheck,
    Stance,
)
from seamwitness.log.rows.workspace import (
    MAX_LINKS,
    TIMES_PER_CHANGE,
    FileChange,
    FileChanges,
    FileState,
    OfWorkspace,
    Watched,
    Watching,
)

__all__ = [
    "FOR_A_LEASE",
    "FRAMES_PER_ROW",
    "MAX_BODY_BYTES",
    "MAX_LINKS",
    "MESSAGES_PER_ROW",
    "OUR_CUTS",
    "RESULTS_PER_ROW",
    "TIMES_PER_CHANGE",
    "VERSION",
    "AboutRun",
    "Acknowledgement",
    "AgentAdded",
    "AgentAssigned",
    "AgentRevoked",
    "Amount",
    "Ancestor",
    "Answer",
    "AnyRow",
    "ApiTokenAdded",
    "ApiTokenChange",
    "ApiTokenRevoked",
    "Arguments",
    "Assertion",
    "Balance",
    "Batch",
    "BatchResult",
    "Billed",
    "BillingSource",
    "Blind",
    "Body",
    "Bucket",
    "Budget",
    "Call",
    "CarriedEffect",
    "Cause",
    "Certificate",
    "CertificateUse",
    "Certificates",
    "Charge",
    "Charter",
    "Claims",
    "Clock",
    "Closer",
    "Connection",
    "Cost",
    "Counts",
    "Decision",
    "Deed",
    "DeedKind",
    "Deeds",
    "Definition",
    "Delivery",
    "Detail",
    "Digest",
    "DropCause",
    "Dropped",
    "Effect",
    "Ending",
    "Entry",
    "Erasure",
    "FileChange",
    "FileChanges",
    "FileState",
    "FrameName",
    "Grant",
    "GrantRevoked",
    "Guard",
    "Hold",
    "HoldAnswer",
    "IdempotencyKey",
    "Inputs",
    "KeyRetired",
    "KeyRotated",
    "Keyer",
    "Lease",
    "McpAsk",
    "McpCall",
    "McpInput",
    "McpOutcome",
    "McpResult",
    "McpSession",
    "Message",
    "Messages",
    "OfCgroup",
    "OfWorkspace",
    "Order",
    "Part",
    "Passage",
    "Peer",
    "Pin",
    "Point",
    "Policy",
    "Quirk",
    "Receipt",
    "ReceiptPart",
    "Refusal",
    "Remark",
    "Reply",
    "ReportHead",
    "ReportPart",
    "Request",
    "Resolution",
    "Response",
    "Restored",
    "Role",
    "Row",
    "Rule",
    "Ruling",
    "RunClosed",
    "RunEnded",
    "RunOpened",
    "Server",
    "Settled",
    "Settlement",
    "Spent",
    "SpotCheck",
    "Stance",
    "Start",
    "Stop",
    "Switch",
    "Tally",
    "Target",
    "ToolCall",
    "ToolResult",
    "ToolResults",
    "Trace",
    "Traced",
    "Tracing",
    "Unmatched",
    "Unread",
    "Usage",
    "Watched",
    "Watching",
    "WebhookStart",
    "Withdrawal",
    "cap",
    "decode",
    "encode",
    "keyed",
]

type AnyRow = (
    Start
    | Stop
    | Restored
    | Clock
    | KeyRotated
    | KeyRetired
    | AgentAdded
    | AgentRevoked
    | ApiTokenAdded
    | ApiTokenRevoked
    | Certificates
    | RunOpened
    | RunClosed
    | Blind
    | Tally
    | Request
    | ToolCall
    | ToolResults
    | McpCall
    | McpResult
    | McpAsk
    | McpInput
    | McpSession
    | Messages
    | BatchResult
    | Reply
    | Response
    | Refusal
    | ReportHead
    | ReportPart
    | Claims
    | Erasure
    | Rule
    | Acknowledgement
    | Withdrawal
    | WebhookStart
    | Delivery
    | AgentAssigned
    | Grant
    | GrantRevoked
    | Receipt
    | ReceiptPart
    | Resolution
    | SpotCheck
    | RunEnded
    | Policy
    | Decision
    | Switch
    | HoldAnswer
    | Settlement
    | Definition
    | Pin
    | Balance
    | Lease
    | Ancestor
    | CarriedEffect
    | Billed
    | Watching
    | FileChanges
    | Watched
    | Tracing
    | Connection
    | Trace
    | Dropped
    | Traced
)


class Entry(msgspec.Struct, array_like=True):
    """A row on its way to the sink, with the masked, erasable text that goes beside it."""

    row: AnyRow
    content: str | None = None


encode: Callable[[Row | Part], bytes] = msgspec.json.Encoder().encode
decode: Callable[[bytes], AnyRow] = msgspec.json.Decoder(AnyRow).decode


def copied[R: AnyRow](row: R) -> R:
    """A deep copy, many times quicker than `copy` makes one."""
    return msgspec.convert(msgspec.to_builtins(row, builtin_types=[datetime]), type(row))
