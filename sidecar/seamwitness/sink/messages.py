"""What is said on the sink's sockets: MessagePack frames, each behind its 4-byte length."""

import socket
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from seamwitness.guards.intent import Intent
from seamwitness.guards.leases import Draw, Grant
from seamwitness.log import rows
from seamwitness.log.content.pieces import Piece, Whole
from seamwitness.runs.admission import Credentials


class Message(msgspec.Struct, tag=True, array_like=True):
    pass


class Status(Message):
    """Can traffic be recorded? Writes nothing."""


# From proxy workers


class Hello(Message):
    version: str
    settings_sha256: str
    down_since: datetime | None
    """When this worker last lost the sink, which a stalled sink cannot know."""


class Admit(Message):
    """Would these credentials pass? Writes nothing."""

    credentials: Credentials | None
    handing_over: bool = False
    """Only a ledger is to be sent, which needs no open run."""


class Open(Message):
    credentials: Credentials | None
    entries: list[rows.Entry]
    by_agent: bool = False
    """The proxy was only told of it, through the intake."""
    intent: Intent | None = None
    builds_on: str | None = None
    """The run that has the results which were left out. In another, the answer is OTHER_RUN."""


OTHER_RUN = "other_run"


class Append(Message):
    exchange: int
    entries: list[rows.Entry]
    intent: Intent | None = None
    """Of the reply that these rows tell of. They must not close the exchange."""


class Resume(Message):
    """May this held exchange go on?"""

    exchange: int


class Refuse(Message):
    credentials: Credentials | None
    row: rows.Refusal


class UseCertificates(Message):
    """Each worker says so. Only a change becomes a row."""

    row: rows.Certificates


class KeepBodies(Message):
    run: str
    pieces: list[Piece]
    wholes: list[Whole]


class Receive(Message):
    """An agent hands over a ledger. Writes nothing."""

    credentials: Credentials | None


class Goodbye(Message):
    pass


# From a kernel's observer


type KernelRow = rows.Tracing | rows.Connection | rows.Trace | rows.Dropped | rows.Traced


class Follow(Message):
    agent: str
    run: str | None
    """One whose agent has yet to start. Else all of the agent's."""
    cgroup: int
    row: rows.Tracing
    again: bool
    """It had lost the sink."""


class Stretch(msgspec.Struct, array_like=True):
    """An exchange's next rows."""

    exchange: int
    """By the observer's own count."""
    entries: list[rows.Entry]


class Heard(Message, kw_only=True):
    """Ten times a second. The answer is `Held` while a run's close waits for `is_all`."""

    stretches: list[Stretch] = []
    connections: list[rows.Connection] = []
    trace: rows.Entry | None = None
    dropped: dict[rows.DropCause, int] = {}
    met_proxy: bool = False
    is_all: bool = False
    """Nothing that happened before the last answer is still to come."""


# From the API and the command line


class AddAgent(Message):
    name: str
    token_sha256: str


class RevokeAgent(Message):
    name: str


class ChangeToken(Message):
    row: rows.ApiTokenAdded | rows.ApiTokenRevoked


class OpenRun(Message):
    agent: str
    token_sha256: str
    isolated: bool | None = None
    own_report: bool = False
    charter: rows.Charter | None = None


class CloseRun(Message):
    run: str


class Flush(Message):
    """Write what is only in memory, and a checkpoint, before the log is judged."""


class Tally(Message):
    """Sign where each agent's rows end, and a checkpoint, before a bundle is made."""


class Allowance(Message):
    """Is the agent past its quota? Writes nothing."""

    agent: str


class AskVitals(Message):
    pass


class KeepLedger(Message):
    agent: str
    run: str | None
    pieces: list[Piece]
    wholes: list[Whole]
    unasked: bool = False
    """The agent brought it about, so past the quota it is answered with `retry_after`, not kept."""


class Erase(Message):
    run: str
    why: str | None = None
    unjudged: bool = False
    """Even if it has no report."""


class EraseSalt(Message):
    agent: str
    why: str | None = None


class AddReport(Message):
    agent: str
    entries: list[rows.Entry]
    more: bool = False
    """Further rows follow on this connection. Nothing is written before the last of them."""


class AddRuling(Message):
    row: rows.Rule | rows.Acknowledgement | rows.Withdrawal
    """Its `agent` is kept."""


type SignoffRow = (
    rows.AgentAssigned
    | rows.Grant
    | rows.GrantRevoked
    | rows.Receipt
    | rows.Resolution
    | rows.SpotCheck
)


class SignOff(Message):
    row: SignoffRow
    """A receipt has all of its frames."""


type OrderRow = rows.Switch | rows.HoldAnswer | rows.Settlement | rows.Pin


class GiveOrder(Message):
    row: OrderRow


type ObservedRow = rows.Billed | rows.Watching | rows.FileChanges | rows.Watched


class AddObserved(Message):
    agent: str
    seen: list[ObservedRow]


class RotateKey(Message):
    overlap_days: float


class ResetClock(Message):
    pass


class RetireKeys(Message):
    pass


class StartWebhook(Message):
    """Only the first in a log's life counts."""

    since: datetime


class Delivered(Message):
    report: int


class AskLeases(Message):
    """What is to be drawn at the hub? Writes nothing."""

    is_cut_off: bool


class Leased(Message):
    grants: list[Grant]
    failure: str | None = None
    """Continues "the hub"."""


class AddCosignature(Message):
    """Kept beside the checkpoint if it verifies. Not a row, which would need witnessing in turn."""

    size: int
    vkey: str
    line: bytes


class Mark(Message):
    """A checkpoint that a witness holds. One that the log signed and does not extend stops it."""

    note: bytes


# From the sink


class Done(Message):
    row: int = -1
    """The first row that the message led to."""
    run: str = ""
    workers: int = 0
    retry_after: int = 0
    """The seconds until an agent that is past its quota may go on."""


class Receiving(Done, kw_only=True):
    agent: str
    key: bytes
    """Of that agent's folder in received/, and of nothing else."""
    runs: tuple[int, int]


class Leasing(Done, kw_only=True):
    """Its `row` is the log's next."""

    shares: bool
    """Whether the policy has a shared budget."""
    draws: list[Draw]


class Erased(Done, kw_only=True):
    finished: bool
    """The room is given back, and the WAL is emptied."""
    runs_kept: int
    received_kept: bool


class Denied(Message):
    reason: str
    error: str = ""
    """The name of one in `errors`, where the kind matters."""


class Held(Done):
    """It waits for a person, or a run's close waits for the kernel's observer."""


class Refused(Denied, kw_only=True):
    """By a guard. A request's exchange is closed, and a reply's is left to its worker."""

    text: str


class UsePolicy(Message):
    """Unasked: before the answer to `Hello`, and at each change."""

    text: str | None
    path: str | None
    kin: dict[str, list[str]]


class Cut(Message):
    """Unasked: the sink has ended these exchanges, and nothing more of them can be recorded."""

    exchanges: list[int]


class Vitals(Message, kw_only=True):
    """Totals are since `started`."""

    version: str
    started: float
    workers: int
    misfit: str | None
    warnings: list[tuple[str, str]]
    """What each is about, and its text."""
    log_rows: int
    new_rows: int
    stored: int
    exchanges: dict[str, int]
    refusals: dict[str, int]
    reports: dict[str, int]
    decisions: dict[str, int]
    waiting: dict[str, int]
    """How many holds, changed pins, effects in doubt and stops there are."""
    open_runs: int
    open_exchanges: int
    commits: list[tuple[float, int]]
    """How many took up to so many seconds, and longer than the bound before."""
    commit_seconds: float
    checkpoint_rows: int
    checkpoint_age: float
    quotas: list[tuple[str, int, int]]
    disk_free: int
    disk_size: int
    disk_seconds: float
    clock_lead: float
    clock_jumps: int
    certificates: list[rows.Certificate]

    @property
    def problem(self) -> str | None:
        return None if self.workers else self.misfit or "no proxy worker is connected"


type FromProxy = (
    Status
    | Hello
    | Admit
    | Open
    | Append
    | Resume
    | Refuse
    | UseCertificates
    | KeepBodies
    | Receive
    | Goodbye
)
type FromApi = (
    Status
    | AddAgent
    | RevokeAgent
    | ChangeToken
    | OpenRun
    | CloseRun
    | Flush
    | Tally
    | Allowance
    | AskVitals
    | KeepLedger
    | Erase
    | EraseSalt
    | AddReport
    | AddRuling
    | SignOff
    | GiveOrder
    | AddObserved
    | RotateKey
    | RetireKeys
    | ResetClock
    | StartWebhook
    | Delivered
    | AskLeases
    | Leased
    | AddCosignature
    | Mark
)
type FromKernel = Follow | Heard
type FromSink = (
    Done | Receiving | Leasing | Erased | Held | Denied | Refused | UsePolicy | Cut | Vitals
)

_encode = msgspec.msgpack.Encoder().encode
DECODERS = {
    "proxy": msgspec.msgpack.Decoder(tuple[int, FromProxy]).decode,
    "api": msgspec.msgpack.Decoder(tuple[int, FromApi]).decode,
    "kernel": msgspec.msgpack.Decoder(tuple[int, FromKernel]).decode,
}
decode_answer = msgspec.msgpack.Decoder(tuple[int, FromSink]).decode


def frame(number: int, message: Message) -> bytes:
    """An answer carries its question's number."""
    payload = _encode((number, message))
    return len(payload).to_bytes(4) + payload


def take_frames(buffer: bytearray) -> Iterator[bytearray]:
    while len(buffer) >= 4 and len(buffer) >= (end := 4 + int.from_bytes(buffer[:4])):
        payload = buffer[4:end]
        del buffer[:end]
        yield payload


def unix_socket(path: Path, *, listen: bool = False) -> socket.socket:
    sock = socket.socket(socket.AF_UNIX)
    attach = sock.bind if listen else sock.connect
    try:
        sock.settimeout(1)
        if len(bytes(path)) < 100:
            attach(str(path))
        else:
            # Too long for a socket's address. Changing the working folder would race with threads.
            with TemporaryDirectory(dir="/tmp") as short:
                Path(short, "to").symlink_to(path.parent.absolute())
                attach(f"{short}/to/{path.name}")
    except OSError:
        sock.close()
        raise
    return sock
