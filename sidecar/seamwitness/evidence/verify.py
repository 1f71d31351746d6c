"""Checks a bundle with the log's public key alone.

1. Its rows are the log's, and none of the agent's is missing up to the row that closes it.
2. That row is late enough for the run or the period that the header names.
3. Kept checkpoints and cosignatures are of the same history.
4. Every other member says what the rows say, or is a ledger or a salt that they name.
5. Each report whose ledger is there comes out the same.
6. Whatever could not be checked is said.
7. Its runs' receipts and endings are in order, as replay.py lists.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from itertools import islice
from typing import IO, TYPE_CHECKING

import msgspec

from seamwitness import times
from seamwitness.errors import SeamwitnessError
from seamwitness.evidence import lifecycle
from seamwitness.evidence.archive import Archive
from seamwitness.evidence.bundle import Flaw, Header, decode_head
from seamwitness.evidence.derivation import Derivation
from seamwitness.evidence.excerpt import MAX_KEY_ROWS, Excerpt, KeyFlaw
from seamwitness.evidence.export import Stage, quietly
from seamwitness.evidence.members import Members
from seamwitness.evidence.summary import Summariser, Summary
from seamwitness.log.keyring import Keyring, is_key_row
from seamwitness.log.notes import Checkpoint, NoteError, OtherKeyError, Verifier, row_note
from seamwitness.log.verify import Problem, Verification

if TYPE_CHECKING:
    from seamwitness.evidence.witnessing.check import WitnessCheck

MAX_PROBLEMS = 100
_LISTED = 10
_CLOCKS_DIFFER = timedelta(hours=1)


class BundleVerification(Verification):
    summary: Summary | None = None
    """From the rows, once they are known to be whole."""
    derivations: list[Derivation] = msgspec.field(default_factory=list)
    report: dict[str, object] | None = None
    """For a run, the newest on it."""


def verify(
    file: IO[bytes],
    key: Verifier,
    kept: Sequence[bytes] = (),
    *,
    witnesses: "WitnessCheck | None" = None,
    every_signature: bool = False,
    stage: Stage = quietly,
) -> BundleVerification:
    result = BundleVerification("valid", key.name, 0, 0, [], 0, [])
    try:
        _Check(Archive(file), key, result, stage).run(kept, witnesses, every_signature)
    except Flaw as flaw:
        result.problems.append(Problem(flaw.row, str(flaw)))
    if result.problems:
        result.status, result.not_checked = "tampered", []
        result.more_problems = max(len(result.problems) - MAX_PROBLEMS, 0)
        del result.problems[MAX_PROBLEMS:]
    return result


class _Check:
    def __init__(
        self, archive: Archive, key: Verifier, result: BundleVerification, stage: Stage
    ) -> None:
        self._archive, self._key, self._result, self._stage = archive, key, result, stage
        self._header: Header = archive.header()

    def run(
        self, kept: Sequence[bytes], witnesses: "WitnessCheck | None", every_signature: bool
    ) -> None:
        result = self._result
        held = witnesses.held(self._keyring()) if witnesses else []
        # (1)
        excerpt = Excerpt(
            self._header, self._key, {Checkpoint.parse(n).size for n in (*kept, *held)}
        )
        try:
            keyring = self._walk(excerpt)
        except Flaw as flaw:
            if isinstance(flaw, KeyFlaw) and self._is_a_later_key():
                return self._doubt(
                    f"Anything: key {self._key.key_id.hex()} comes of a rotation, and no row here"
                    " hands over to it. Give the log's first key, log.vkey."
                )
            if not isinstance(flaw, KeyFlaw):
                self._check_signatures(self._keyring(), only_known=True)
            raise
        if every_signature:
            self._check_signatures(keyring)
        result.keys = [key.verifier.vkey for key in keyring.keys]
        try:
            result.summary = summary = self._summarise()
        except msgspec.ValidationError as error:
            return self._doubt(f"What its rows say: this version cannot read one ({error}).")
        self._coverage(summary)
        proved = self._kept(kept, held, excerpt, keyring)
        self._members(summary)
        with self._stage("Replaying the runs", None):  # (7)
            lifecycle.add_to_bundle(result, self._archive.bodies, summary.as_of_row, summary.as_of)
        self._witnessed(witnesses, excerpt, proved)
        if not every_signature:
            result.not_checked.append(
                "Each row's own signature: a signed root vouches for them. Give --every-signature."
            )

    def _walk(self, excerpt: Excerpt) -> Keyring:
        try:
            with self._stage("Checking rows", None) as progress:
                for entry in self._archive.entries():
                    excerpt.add(entry)
                    progress(excerpt.rows)
            return excerpt.finish()
        finally:
            self._result.rows, self._result.checkpoints = excerpt.rows, len(excerpt.checkpoints)

    def _notes(self) -> Iterator[tuple[bytes, bytes]]:
        """Each row's body and note, for as far as the member can be read."""
        try:
            for entry in self._archive.entries():
                if entry.body is not None and entry.signature is not None:
                    yield (body := entry.body.encode()), row_note(body, entry.signature.encode())
        except Flaw:
            return

    def _key_rows(self) -> list[bytes]:
        return list(islice((n for body, n in self._notes() if is_key_row(body)), MAX_KEY_ROWS))

    def _keyring(self) -> Keyring:
        try:
            return Keyring.of(self._key_rows(), self._key)
        except NoteError:  # The walk says what is wrong.
            return Keyring(self._key)

    def _is_a_later_key(self) -> bool:
        """An honest bundle from before that rotation cannot be told from a forged one."""
        vkey = self._key.vkey.encode()
        return self._key.is_successor and not any(vkey in note for note in self._key_rows())

    def _check_signatures(self, keyring: Keyring, only_known: bool = False) -> None:
        """With `only_known`, it is to name an edited row. A rotation may have been left out."""
        problems = self._result.problems
        with self._stage("Checking signatures", self._result.rows) as progress:
            for done, (body, note) in enumerate(self._notes()):
                try:
                    head = decode_head(body)
                except (ValueError, RecursionError):
                    return
                if head.log != keyring.name or len(problems) == MAX_PROBLEMS - 1:
                    return
                if only_known and not keyring.at(head.seq).is_named_in(note):
                    continue
                try:
                    keyring.open_row(head.seq, note)
                except NoteError as error:
                    problems.append(Problem(head.seq, f"row {head.seq} was edited: {error}"))
                progress(done)

    def _summarise(self) -> Summary:
        summariser = Summariser(self._header.scope, self._header.all_reports)
        with self._stage("Summing up", self._result.rows) as progress:
            for done, body in enumerate(self._archive.bodies()):
                summariser.add(head := decode_head(body), body)
                progress(done)
                if head.seq == self._header.last:
                    break
        return summariser.summary(head)

    def _coverage(self, summary: Summary) -> None:
        # (2), (6)
        scope, as_of = summary.scope, f"{summary.as_of:%F %T} UTC"
        if scope.run and not summary.runs:
            raise Flaw(f"it has no row of run {scope.run}")
        if summary.reports and (last := summary.reports[-1]).id + last.parts > summary.as_of_row:
            raise Flaw(f"it ends within report {last.id}, whose last rows were left out", last.id)
        if restore := summary.lacks_before:
            self._doubt(
                f"What happened before {restore.time:%F %T} UTC, when this log took over from"
                f" {restore.previous_log}. Ask for a bundle of that log too."
            )
        if scope.until and summary.as_of < scope.until:
            self._doubt(f"Whether runs are missing after {as_of}: nothing here is signed later.")
        elif still_open := [run.id for run in summary.runs if not run.closed]:
            line = f"The rest of {_some(still_open)}: still open as of {as_of}."
            if scope.run and not summary.tallied:
                self._doubt(f"{line} No tally shows that its last rows are here.")
            else:
                self._result.not_checked.append(line)
        self._result.not_checked.append(f"Reports and rulings after {as_of}.")
        if scope.until and summary.set_back:
            self._result.not_checked.append(
                f"Whether runs were dated into another period: row {_some(summary.set_back)}"
                " says that the clock went back. Their numbers give their order."
            )
        if scope.until and min(scope.until, summary.as_of) > times.now() + _CLOCKS_DIFFER:
            self._result.not_checked.append(
                "Whether the period is over: by this machine's clock it is not, so one is wrong."
            )

    def _kept(
        self, kept: Sequence[bytes], held: Sequence[bytes], excerpt: Excerpt, keyring: Keyring
    ) -> list[bytes]:
        """(3) Those that are shown to be of the bundle's history."""
        proved = []
        for note in (*kept, *held):
            whose = "the kept checkpoint" if note in kept else "a witness's checkpoint"
            size = Checkpoint.parse(note).size
            if size not in excerpt.roots:
                fault = (
                    "is newer than the bundle" if size > excerpt.tree.size else "has no proof here"
                )
                line = f"Against {whose} of {size} rows: it {fault}. Give it to `export`."
                (self._doubt if note in kept else self._result.not_checked.append)(line)
                continue
            agrees = Checkpoint.parse(note).root == excerpt.roots[size]
            try:
                keyring.open_checkpoint(note)
            except NoteError as error:
                # With another root, an unknown key may come of a rotation that was left out.
                is_usable = not agrees or _is_by_an_old_key(note, keyring)
                if not (isinstance(error, OtherKeyError) and is_usable):
                    raise SeamwitnessError(
                        f"{whose} of {size} rows is not this log's: {error}"
                    ) from None
            if agrees:
                proved.append(note)
            else:
                self._problem(f"the log's first {size} rows are not as {whose} has them")
        return proved

    def _witnessed(
        self, witnesses: "WitnessCheck | None", excerpt: Excerpt, proved: Sequence[bytes]
    ) -> None:
        # (3), (6)
        result, size = self._result, self._header.last + 1
        pinned = max((Checkpoint.parse(note).size for note in proved), default=0)
        if witnesses:
            result.witnessed = found = witnesses.judge(excerpt.checkpoints, proved)
            if 0 < found.size < size:
                found.fall_short(f"The bundle's rows from {found.size} on lack a quorum.")
            result.problems += [Problem(None, message) for message in found.problems]
            result.status = found.settle("tampered" if result.problems else result.status, size)
            result.not_checked += found.not_checked
            pinned = max(pinned, found.size)
        if pinned < size:
            result.not_checked.append(
                f"Whether the key's owner signed rows {pinned} to {size - 1} again with other"
                " contents. Give --witness for its cosignatures, or a later --checkpoint."
            )

    def _members(self, summary: Summary) -> None:
        # (4), (5)
        result, members = self._result, Members(self._archive, summary)
        result.problems += (Problem(None, message) for message in members.problems())
        result.report = members.newest
        if litter := self._archive.litter:
            result.not_checked.append(f"Files that macOS adds, and no part of it: {_some(litter)}.")
        if not result.problems:
            with self._stage("Deriving reports again", len(summary.reports)) as progress:
                for done in members.derivations():
                    result.derivations.append(done)
                    progress(len(result.derivations))
        self._judge_derivations()

    def _judge_derivations(self) -> None:
        # (5), (6)
        left: dict[str, list[int]] = defaultdict(list)
        for done in self._result.derivations:
            if done.outcome == "false":
                self._problem(f"report {done.report} is false: {done.why}", done.report)
            elif done.outcome == "differs":
                self._doubt(f"Report {done.report} was not derived again: {done.why}.")
            elif done.outcome == "not_derived":
                left[done.why].append(done.report)
        for why, ids in left.items():
            who = f"Report {ids[0]} was" if len(ids) == 1 else f"Each of reports {_some(ids)} was"
            self._result.not_checked.append(f"{who} not derived again: {why}.")

    def _problem(self, message: str, row: int | None = None) -> None:
        self._result.problems.append(Problem(row, message))

    def _doubt(self, line: str) -> None:
        self._result.status = "unknown"
        self._result.not_checked.append(line)


def _is_by_an_old_key(note: bytes, keyring: Keyring) -> bool:
    """A witness that knows only an old key may have kept only its signature."""
    for key in keyring.keys[:-1]:
        with suppress(NoteError):
            return bool(key.verifier.open(note))
    return False


def _some(things: Sequence[object]) -> str:
    more = f" and {len(things) - _LISTED} more" if len(things) > _LISTED else ""
    return ", ".join(map(str, things[:_LISTED])) + more
