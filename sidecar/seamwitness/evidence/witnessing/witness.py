"""A witness: it cosigns a log's checkpoint only if that extends the last one that it cosigned.

The steps, and their statuses, are those of C2SP's tlog-witness:

1. The request is well formed (400), and its log is known (404).
2. A trusted key signed the checkpoint, and no trusted key's signature is bad (403).
3. The old size is no larger than the checkpoint's (400), and is the one that is held (409).
4. The proof leads from the held root to the new one (422).
5. The checkpoint is durable before it is cosigned, in one transaction with steps 3 and 4.
"""

import secrets
import time
from dataclasses import replace
from pathlib import Path

from seamwitness import layout
from seamwitness.errors import SeamwitnessError
from seamwitness.evidence.witnessing.forks import Evidence
from seamwitness.evidence.witnessing.protocol import Submission, origin_hash
from seamwitness.evidence.witnessing.trusted import TrustedLogs
from seamwitness.log import database, merkle
from seamwitness.log.cosignatures import ED25519, Cosigner, SignedCheckpoint
from seamwitness.log.notes import NoteError

MAX_UNKNOWN_KEYS = 8
_SCHEMA = "CREATE TABLE held (log TEXT PRIMARY KEY, origin TEXT, size INTEGER, note BLOB NOT NULL)"


class RefusedError(Exception):
    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status


class Witness:
    def __init__(
        self, folder: Path, logs: TrustedLogs, name: str | None = None, kind: bytes | None = None
    ) -> None:
        private, state = folder / "witness.key", folder / "witness.db"
        self.public_key = folder / "witness.vkey"
        try:
            fresh = Cosigner.generate(name or f"witness/{secrets.token_hex(6)}", kind or ED25519)
        except NoteError as error:
            raise SeamwitnessError(f"bad value for --name: {error}") from None
        if private.exists() and not (state.exists() and state.stat().st_size):
            raise SeamwitnessError(
                f"{state} is missing, and a witness that forgot would cosign a fork;"
                " give another --data, for a new key"
            )
        if self.public_key.exists() and not private.exists():
            raise SeamwitnessError(f"{private} is missing; restore it or give another --data")
        layout.make_private_folder(folder)
        self._db = database.open_for_writing(state, _SCHEMA)
        try:
            self._cosigner = Cosigner.parse(layout.secret(private, lambda: fresh.skey))
        except ValueError:
            raise SeamwitnessError(f"{private} is damaged; restore it") from None
        self.key = self._cosigner.key
        if name not in (None, self.key.name) or kind not in (None, self.key.kind):
            raise SeamwitnessError(
                f"{folder} has the key of {self.key.name}, whose name and algorithm cannot change;"
                " leave out --name and --algorithm, or give another --data"
            )
        layout.publish(self.public_key, self.key.vkey)
        self.evidence = Evidence(folder)
        self._logs = logs

    def held(self, log: str) -> bytes | None:
        """The newest checkpoint that it cosigned of the log whose origin has this hash."""
        found = self._db.execute("SELECT note FROM held WHERE log = ?", (log,)).fetchone()
        return found[0] if found else None

    def add_checkpoint(self, body: bytes) -> bytes:
        # (1)
        try:
            old_size, proof, new = Submission.parse(body)
        except NoteError as error:
            raise RefusedError(400, f"the request is malformed: {error}") from None
        new = self._signed(new)
        # (3)
        if old_size > new.size:
            raise RefusedError(400, "the old size is larger than the checkpoint's")
        log = origin_hash(new.origin)
        # (5) Immediate, so that it holds against another process on this folder too.
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            note = self.held(log)
            held = SignedCheckpoint.parse(note) if note else None
            if old_size != (size := held.size if held else 0):
                raise RefusedError(409, str(size))
            # (4)
            if not _extends(held, proof, new):
                if held and held.size and new.checkpoint != held.checkpoint:
                    self.evidence.keep(held, Submission(old_size, proof, new))
                raise RefusedError(422, "the checkpoint was not shown to extend the old one")
            try:
                line = self._cosigner.cosign(new, int(time.time()))
            except NoteError as error:
                raise RefusedError(400, str(error)) from None
            if not held or new.size > held.size:
                self._db.execute(
                    "INSERT OR REPLACE INTO held VALUES (?, ?, ?, ?)",
                    (log, new.origin, new.size, new.note + line),
                )
        return line

    def close(self) -> None:
        database.close_for_copying(self._db)

    def _signed(self, checkpoint: SignedCheckpoint) -> SignedCheckpoint:
        """With only the log's own signatures."""
        keys = self._logs.keys(checkpoint.origin)
        if not keys:
            raise RefusedError(404, "this witness does not know that log")
        # (2)
        known: dict[str, bytes] = {}
        unknown = []
        for line in dict.fromkeys(checkpoint.lines):
            key = next((key for key in keys if line.startswith(key.line_start)), None)
            if key:
                try:
                    key.open(replace(checkpoint, lines=(line,)).note)
                except NoteError:
                    raise RefusedError(403, "a trusted key's signature is bad") from None
                known[key.vkey] = line
            elif line.startswith(f"— {checkpoint.origin} ".encode()):
                unknown.append(line)
        if not known:
            raise RefusedError(403, "no key that this witness trusts signed the checkpoint")
        # In a rotation's overlap, an auditor needs the line of a key that is not yet known here.
        lines = [*known.values(), *(line for line in unknown[:MAX_UNKNOWN_KEYS] if len(line) < 512)]
        return replace(checkpoint, lines=tuple(lines[: 4 * MAX_UNKNOWN_KEYS]))


def _extends(held: SignedCheckpoint | None, proof: list[bytes], new: SignedCheckpoint) -> bool:
    if not (held and held.size):
        return not proof and (new.size > 0 or new.root == merkle.EMPTY_ROOT)
    try:
        merkle.check_consistency(proof, new.size, new.root, held.size, held.root)
    except merkle.ProofError:
        return False
    return True
