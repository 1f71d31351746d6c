"""What a bundle holds. docs/bundles.md is the specification; keep the two in step."""

import json
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from seamwitness.audit.report_rows import INPUT_LISTS
from seamwitness.log.report import Scope
from seamwitness.times import in_utc

FORMAT = 1
HEADER = "bundle.json"
LOG = "log.jsonl"
SUMMARY = "summary.txt"
INPUTS = "ledgers.json"
SALTED_KINDS = ("run_opened", "claims")

type Time = Annotated[datetime, Meta(tz=True)]
type Hash = Annotated[bytes, Meta(min_length=32, max_length=32)]


class Flaw(ValueError):
    """The bundle is not as `export` wrote it."""

    def __init__(self, message: str, row: int | None = None) -> None:
        super().__init__(message)
        self.row = row


class Header(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Unsigned. It is what the bundle sets out to prove, and the rows must bear it out."""

    format: int
    agent: str
    run: str | None = None
    since: Time | None = None
    until: Time | None = None
    all_reports: bool = False
    last: int
    """The row as of which the bundle is complete: a tally, or else the agent's own."""
    tally_index: int | None = None
    tally_proof: list[Hash] = []

    def __post_init__(self) -> None:
        self.since, self.until = (time and in_utc(time) for time in (self.since, self.until))

    @property
    def scope(self) -> Scope:
        return Scope(agent=self.agent, run=self.run, since=self.since, until=self.until)


class Entry(Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """A line of the log's member: a row, rows that are left out, or a checkpoint."""

    body: str | None = None
    signature: str | None = None
    skip: int | None = None
    hash: Hash | None = None
    checkpoint: str | None = None


class Head(Struct, gc=False):
    """What is read of every row, whatever its kind."""

    log: str
    seq: int
    time: Time
    kind: str
    observer: str = ""
    agent: str | None = None
    run: str | None = None
    agent_seq: int | None = None
    general_seq: int | None = None


class Salted(Struct):
    salt_sha256: str


class Inputs(Struct, forbid_unknown_fields=True):
    salts: list[Hash]
    """Rows name them by their digests."""
    within: dict[str, str]
    """A file's digest, to that of a longer file which begins with it."""


decode_head: Callable[[bytes], Head] = msgspec.json.Decoder(Head).decode


def report_name(id: int) -> str:
    return f"reports/{id}.json"


def ledger_name(digest: str) -> str:
    return f"ledgers/{digest}"


class Recorded:
    """A report's rows as plain JSON, so that no later version's fields are lost or added."""

    def __init__(self, bodies: Sequence[bytes]) -> None:
        head, *parts = map(msgspec.json.decode, bodies)
        self.report: dict[str, Any] = head["report"] | {"id": head["seq"]}
        self.reading: dict[str, Any] = {"inputs": head.get("inputs")}
        for part in parts:
            whole = self.reading if part["field"] in INPUT_LISTS else self.report
            whole.setdefault(part["field"], []).extend(part["items"])

    @property
    def files(self) -> list[dict[str, Any]]:
        return list(self.report.get("ledger_files", ()))

    def member(self) -> bytes:
        return json.dumps(self.report, indent=2).encode() + b"\n"
