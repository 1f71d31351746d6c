"""Writes the bundle of a run or a period. It signs nothing, and holds no rows in memory."""

import time
import zipfile
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, field
from datetime import datetime
from io import BufferedWriter
from itertools import islice
from typing import IO

import msgspec

from seamwitness.errors import SeamwitnessError, SinkDownError
from seamwitness.evidence import bundle, summary_text
from seamwitness.evidence.bundle import Header, Recorded, decode_head
from seamwitness.evidence.entries import Entries
from seamwitness.evidence.excerpt import Excerpt
from seamwitness.evidence.ledger_export import Ledgers
from seamwitness.evidence.summary import Summariser, Summary
from seamwitness.evidence.survey import Ending, Progress, Survey, unsound
from seamwitness.layout import DataFolder
from seamwitness.log import merkle
from seamwitness.log.cosignatures import Cosignatures
from seamwitness.log.notes import Verifier, row_note
from seamwitness.log.report import Scope
from seamwitness.log.store import Store
from seamwitness.sink import client
from seamwitness.sink import messages as m

WAIT_SECONDS = 45
"""Witnesses are sent a checkpoint every 30."""
_SINK_SECONDS = 10

type Stage = Callable[[str, int | None], AbstractContextManager[Progress]]


def quietly(doing: str, total: int | None) -> AbstractContextManager[Progress]:
    return nullcontext(lambda _: None)


@dataclass(kw_only=True)
class Wanted:
    agent: str | None = None
    run: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    ledger: bool = False
    all_reports: bool = False
    to_now: bool = False
    sizes: Sequence[int] = ()
    """Of checkpoints that the auditor holds."""
    wait_seconds: float = WAIT_SECONDS
    hurry: Callable[[], None] = lambda: None
    """Sends the witnesses the newest checkpoint now, where this process can."""

    def scope(self) -> Scope:
        if self.run and (self.since or self.until):
            raise SeamwitnessError("give a run or a period, not both")
        if not (self.run or self.agent):
            raise SeamwitnessError("name a run, or an agent and a period")
        if self.since and self.until and self.since >= self.until:
            raise SeamwitnessError("`since` must be before `until`")
        return Scope(
            agent=self.agent or "", run=self.run or None, since=self.since, until=self.until
        )


@dataclass
class Exported:
    summary: Summary
    rows: int
    other_runs: int
    """The agent's runs outside the scope, whose rows it has too."""
    cosigned: bool
    notes: list[str] = field(default_factory=list)
    """On the ledgers."""


def export(folder: DataFolder, wanted: Wanted, file: IO[bytes], stage: Stage = quietly) -> Exported:
    scope, store = wanted.scope(), Store.for_reading(folder.log)
    with closing(store.db):
        key = Verifier.load(folder.public_key)
        to_now = wanted.to_now or not (scope.run or scope.until)
        survey, ending, is_live = _survey(folder, store, scope, to_now, stage)
        header = _header(store, survey.scope, ending, wanted)
        cosigned = _cosigned(store, ending.row + 1, wanted, is_live, stage)
        entries = Entries(store, header, cosigned, wanted.sizes)
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive:
            archive.writestr(
                bundle.HEADER, msgspec.json.format(msgspec.json.encode(header)) + b"\n"
            )
            ledgers = Ledgers(folder, header.agent) if wanted.ledger else None
            with stage("Writing rows", ending.row) as progress:
                done = _write_rows(archive, entries, header, key, ledgers, progress)
            archive.writestr(bundle.SUMMARY, summary_text.render(done.summary))
            with stage("Writing reports", len(done.summary.reports)) as progress:
                # The newest first, since an older ledger is often the start of a newer.
                for number, report in enumerate(reversed(done.summary.reports)):
                    stored = store.rows(report.id, report.parts + 1)
                    recorded = Recorded([body for _, body, _ in stored])
                    archive.writestr(bundle.report_name(report.id), recorded.member())
                    if ledgers:
                        ledgers.write(archive, recorded)
                    progress(number)
            done.notes = ledgers.finish(archive) if ledgers else []
        done.cosigned = cosigned is not None
        return done


def _survey(
    folder: DataFolder, store: Store, scope: Scope, to_now: bool, stage: Stage
) -> tuple[Survey, Ending, bool]:
    survey, is_live = Survey(store, scope), _asked(folder, m.Flush())
    with stage("Reading the log", (store.checkpoint(None) or (0, b""))[0]) as progress:
        survey.advance(progress)
        if is_live and (to_now or not survey.settled) and _asked(folder, m.Tally()):
            survey.advance(progress)
    return survey, (not to_now and survey.settled) or survey.newest, is_live


def _asked(folder: DataFolder, message: m.FromApi) -> bool:
    """Never `ask_or_write`: signing on a copy of the folder would fork the log."""
    try:
        client.ask(folder, message, timeout=_SINK_SECONDS)
    except SinkDownError:
        return False
    return True


def _header(store: Store, scope: Scope, ending: Ending, wanted: Wanted) -> Header:
    header = Header(
        format=bundle.FORMAT,
        **msgspec.structs.asdict(scope),
        all_reports=wanted.all_reports,
        last=ending.row,
    )
    if ending.tallied:
        last = (next(store.rows(seq, 1)) for seq in ending.tallied)
        leaves = [merkle.leaf_hash(row_note(body, signature)) for _, body, signature in last]
        header.tally_index = index = ending.tallied.index(ending.own)
        header.tally_proof = merkle.prove_inclusion(merkle.roots_of(leaves), len(leaves), index)
    # Without a tally, an end that it does not reach stays, and `verify` says so.
    if not scope.run and (ending.tallied or not scope.until):
        header.until = min(scope.until or ending.time, ending.time)
    if header.since and header.until and header.since >= header.until:
        raise SeamwitnessError(
            f"the log is complete only as of {ending.time:%F %T} UTC, before the period begins"
        )
    return header


def _cosigned(
    store: Store, size: int, wanted: Wanted, is_live: bool, stage: Stage
) -> tuple[int, bytes] | None:
    """The first checkpoint of these rows that has as many witnesses as the log had of late."""
    kept, wait = Cosignatures(store), wanted.wait_seconds if is_live else 0
    deadline = time.monotonic() + wait
    if wait and not next(kept.notes(size), None):
        wanted.hurry()
    usual = max(map(_witnesses, islice(kept.notes(newest_first=True), 3)), default=0)
    with stage("Waiting for witnesses", None):
        while True:
            best = next((found for found in kept.notes(size) if _witnesses(found) >= usual), None)
            if best or not usual or time.monotonic() >= deadline:
                return best or max(kept.notes(size), key=_witnesses, default=None)
            time.sleep(0.2)


def _witnesses(found: tuple[int, bytes]) -> int:
    origin, _, rest = found[1].partition(b"\n")
    return rest.count("— ".encode()) - rest.count(b" %s " % origin)


def _write_rows(
    archive: zipfile.ZipFile,
    entries: Entries,
    header: Header,
    key: Verifier,
    ledgers: Ledgers | None,
    progress: Progress,
) -> Exported:
    """Checks them as `verify` will, so that the operator is the first to learn of a fault."""
    excerpt, summariser = Excerpt(header, key), Summariser(header.scope, header.all_reports)
    encode, runs, last = msgspec.json.Encoder().encode, 0, None
    member = archive.open(bundle.LOG, "w", force_zip64=True)
    try:
        with BufferedWriter(member, 1 << 18) as lines:
            for entry in entries:
                excerpt.add(entry)
                lines.write(encode(entry) + b"\n")
                if entry.body and excerpt.tree.size <= header.last + 1:
                    summariser.add(last := decode_head(body := entry.body.encode()), body)
                    runs += last.kind == "run_opened"
                    if ledgers:
                        ledgers.see(last, body)
                    progress(excerpt.rows)
        excerpt.finish()
    except ValueError as error:
        raise unsound(f"the log does not verify ({error})") from None
    assert last
    summary = summariser.summary(last)
    return Exported(summary, excerpt.rows, runs - len(summary.runs), False)
