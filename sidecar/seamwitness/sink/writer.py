"""Numbers rows, keys their digests, signs them and commits them in groups.

Memory runs ahead of the disk between `add` and `commit`. So when a write fails the writer is
not repaired: its process ends, and the next one starts from what is on disk.
"""

import fcntl
import secrets
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from hashlib import sha256
from typing import IO

from seamwitness import layout
from seamwitness.errors import SeamwitnessError, TamperedError
from seamwitness.log import database, proofs, rows
from seamwitness.log.content import agent_owner
from seamwitness.log.content.writing import ContentWriter
from seamwitness.log.cosignatures import Cosignatures
from seamwitness.log.follower import Follower
from seamwitness.log.merkle import leaf_hash, root_of
from seamwitness.log.notes import Checkpoint, row_note
from seamwitness.log.store import Store, StoredRow, Subtree
from seamwitness.runs.state import OpenRun, State
from seamwitness.sink.signing import LogKeys, first_or_kept_key


class Writer:
    def __init__(
        self,
        folder: layout.DataFolder,
        origin: str | None = None,
        progress: Callable[[int], None] = lambda _: None,
    ) -> None:
        self._lock = _lock(folder)
        signer = first_or_kept_key(folder, origin)
        self._fingerprint_key = layout.secret(folder.fingerprint_key).encode()
        self._store = Store.for_writing(folder.log)
        self.keys = LogKeys(folder, signer, self._store)
        self.verifier = self.keys.keyring.first
        self.cosignatures = Cosignatures(self._store)
        self.content = ContentWriter.for_writing(folder)

        # Nothing is signed on top of a history that does not verify.
        self.state = State()
        follower = Follower(self._store, self.verifier)
        for row in follower.new_rows():
            self.state.apply(row)
            progress(row.seq)
        self._tree = follower.tree
        self._checkpointed = follower.checkpointed
        if self._store.count() != self._tree.size:
            raise TamperedError("the log has rows out of place; `seamwitness verify` names them")
        self.content.drop_texts_from(self._tree.size)
        self.keys.settle()
        layout.publish(folder.public_key, self.verifier.vkey)

        self._salts: dict[str, bytes] = {}
        self._rows: list[StoredRow] = []
        self._subtrees: list[Subtree] = []
        self._texts: list[tuple[int, str, str]] = []

    def add(
        self,
        row: rows.AnyRow,
        observer: str,
        *,
        agent: str | None = None,
        run: OpenRun | None = None,
        content: str | None = None,
    ) -> int:
        row.v, row.log, row.seq = rows.VERSION, self.verifier.name, self._tree.size
        row.time, row.observer = datetime.now(UTC), observer
        row.agent, row.run, row.run_seq = (
            (run.agent, run.id, run.count) if run else (agent, None, None)
        )
        self.state.chains.stamp(row)
        body = rows.encode(row)
        signature = self.keys.sign_row(body)
        self._rows.append((row.seq, body, signature))
        leaf = leaf_hash(row_note(body, signature))
        self._subtrees += proofs.worth_keeping(self._tree, leaf)
        self._tree.append(leaf)
        self.state.apply(row)
        if content and run:
            self._texts.append((row.seq, run.id, content))
        if isinstance(row, rows.RunClosed) and run:
            self._salts.pop(run.id, None)
        return row.seq

    def root(self) -> bytes:
        return self._tree.root()

    def tally(self, observer: str) -> int:
        self.commit()
        last = [next(self._store.rows(seq, 1)) for seq in self.state.chains.last_rows()]
        root = root_of([leaf_hash(row_note(body, signature)) for _, body, signature in last])
        return self.add(rows.Tally(agents=len(last), root=root), observer)

    def salt_sha256(self, owner: str) -> str:
        return sha256(self._salt(owner)).hexdigest()

    def key_for_run(self, row: rows.Row, run: OpenRun) -> None:
        row.key_digests(partial(rows.keyed, self._salt(run.id)))
        row.key_fingerprints(partial(rows.keyed, self._fingerprint_key))

    def key_for_agent(self, row: rows.Claims, agent: str) -> None:
        row.key_digests(partial(rows.keyed, self._salt(agent_owner(agent))))
        row.salt_sha256 = self.salt_sha256(agent_owner(agent))

    def commit(self) -> None:
        """Once this returns, every row added so far is durable."""
        if self._rows:
            self.content.add_texts(self._texts)
            self._store.append(self._rows, self._subtrees)
            self._rows, self._subtrees, self._texts = [], [], []

    def checkpoint(self) -> None:
        self.commit()  # A checkpoint over rows that were then lost would be a fork.
        if self._checkpointed < self._tree.size:
            note = self.keys.sign_checkpoint(Checkpoint(self._tree.size, self._tree.root()))
            self._store.add_checkpoint(self._tree.size, note)
            self._checkpointed = self._tree.size

    def close(self) -> None:
        self.checkpoint()
        database.close_for_copying(self._store.db)
        database.close_for_copying(self.content.db)
        self._lock.close()

    def _salt(self, owner: str) -> bytes:
        salt = self._salts.get(owner) or self.content.salt(owner)
        if salt is None:
            salt = secrets.token_bytes(32)
            self.content.add_salt(owner, salt)  # Durable before any row that needs it.
        self._salts[owner] = salt
        return salt


def _lock(folder: layout.DataFolder) -> IO[str]:
    layout.make_private_folder(folder.sink_lock.parent)
    file = folder.sink_lock.open("a")
    for _ in range(20):  # A sink that was just killed takes a moment to let go.
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.05)
        else:
            return file
    file.close()
    raise SeamwitnessError(f"another sink is using {folder.root}; stop it or give another --data")
