"""Numbers rows, keys their digests, signs them and commits them in groups.

Memory runs ahead of the disk between `add` and `commit`. So when a write fails the writer is
not repaired: its process ends, and the next one starts from what is on disk.
"""

import secrets
import time
from collections.abc import Callable
from functools import lru_cache, partial
from hashlib import sha256
from pathlib import Path

from seamwitness import layout
from seamwitness.errors import TamperedError
from seamwitness.log import database, proofs, rows
from seamwitness.log.content import agent_owner
from seamwitness.log.content.writing import ContentWriter
from seamwitness.log.cosignatures import Cosignatures
from seamwitness.log.merkle import leaf_hash, root_of
from seamwitness.log.notes import Checkpoint, row_note
from seamwitness.log.store import Store, StoredRow, Subtree
from seamwitness.runs.state import OpenRun
from seamwitness.sink import lock, snapshot
from seamwitness.sink.clock import Clock
from seamwitness.sink.counts import Counts
from seamwitness.sink.marks import Marks
from seamwitness.sink.replay import Replay
from seamwitness.sink.signing import LogKeys, first_or_kept_key
from seamwitness.sink.usage import Usage

_KEYED_RESULTS = 1 << 12


class Writer:
    def __init__(
        self,
        folder: layout.DataFolder,
        origin: str | None = None,
        progress: Callable[[int], None] = lambda _: None,
        certs: Path | None = None,
    ) -> None:
        self._lock = lock.take(folder)
        database.refuse_a_backup(folder.log)
        signer = first_or_kept_key(folder, origin)
        self._fingerprint_key = layout.secret(folder.fingerprint_key).encode()
        self._store = Store.for_writing(folder.log)
        self._marks = Marks(folder, signer.verifier.name, certs)
        self._marks.check_size(self._store.size())
        self.keys = LogKeys(folder, signer, self._store)
        self.verifier = self.keys.keyring.first
        self.cosignatures = Cosignatures(self._store)
        self.content = ContentWriter.for_writing(folder)

        # Nothing is signed on top of a history that does not verify.
        replay = Replay(folder, self._store, self.verifier, progress)
        self.state, self._tree = replay.state, replay.follower.tree
        self._checkpointed = replay.follower.checkpointed
        if self._store.size() != self._tree.size or any(n for n, *_ in self._store.rows(limit=1)):
            raise TamperedError("the log has rows out of place; `seamwitness verify` names them")
        self._marks.check(self._store, self._tree)
        self._snapshots = snapshot.Keeper(folder, self._tree, self.state)
        self.content.drop_texts_from(self._tree.size)
        self.keys.settle()
        layout.publish(folder.public_key, self.verifier.vkey)

        self.usage, self.counts = Usage(folder.quota), Counts()
        self.clock = Clock(self.state, self._tree.size, self.add)
        self._salts: dict[str, bytes] = {}
        self._keyed_result = lru_cache(_KEYED_RESULTS)(rows.keyed)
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
        owner: str | None = None,
    ) -> int:
        """The content is its run's, unless it has another `owner`."""
        row.v, row.log, row.seq = rows.VERSION, self.verifier.name, self._tree.size
        row.observer = observer
        if not isinstance(row, rows.Clock):
            row.time = self.clock.now()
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
        if content and (owner := owner or row.run):
            self._texts.append((row.seq, owner, content))
        size = len(body) + len(signature) + (len(content.encode()) if content else 0)
        self.usage.added(row, size)
        self.counts.added(row, size)
        if isinstance(row, rows.RunClosed) and run:
            self._salts.pop(run.id, None)
        return row.seq

    @property
    def size(self) -> int:
        return self._tree.size

    @property
    def checkpointed(self) -> int:
        return self._checkpointed

    def root(self) -> bytes:
        return self._tree.root()

    def tally(self, observer: str) -> int:
        self.commit()
        last = [next(self._store.rows(seq, 1)) for seq in self.state.chains.last_rows()]
        root = root_of([leaf_hash(row_note(body, signature)) for _, body, signature in last])
        return self.add(rows.Tally(agents=len(last), root=root), observer)

    def salt_sha256(self, owner: str) -> str:
        return sha256(self._salt(owner)).hexdigest()

    def forget_salts(self, owners: list[str]) -> None:
        for owner in owners:
            self._salts.pop(owner, None)
        self._keyed_result.cache_clear()

    def key_for_run(self, row: rows.Row, run: OpenRun) -> None:
        # Each turn of a conversation resends all of its results.
        key = self._keyed_result if isinstance(row, rows.ToolResults) else rows.keyed
        row.key_digests(partial(key, self._salt(run.id)))
        row.key_fingerprints(self.fingerprint)

    def key_after_close(self, row: rows.Row, run: str) -> None:
        row.key_digests(partial(rows.keyed, self._salt(run)))
        if run not in self.state.runs:
            self._salts.pop(run, None)

    def fingerprint(self, digest: rows.Digest) -> rows.Digest:
        return rows.keyed(self._fingerprint_key, digest)

    def key_for_agent(self, row: rows.Claims, agent: str) -> None:
        row.key_digests(partial(rows.keyed, self._salt(agent_owner(agent))))
        row.salt_sha256 = self.salt_sha256(agent_owner(agent))

    def commit(self) -> None:
        """Once this returns, every row added so far is durable."""
        if self._rows:
            began = time.monotonic()
            self.content.add_texts(self._texts)
            self._store.append(self._rows, self._subtrees)
            self._marks.committed(self._tree)
            self._rows, self._subtrees, self._texts = [], [], []
            self.counts.committed(time.monotonic() - began)

    def checkpoint(self) -> None:
        self.commit()  # A checkpoint over rows that were then lost would be a fork.
        if self._checkpointed < self._tree.size:
            self._marks.checkpointing(self._store, self._tree)
            note = self.keys.sign_checkpoint(Checkpoint(self._tree.size, self._tree.root()))
            self._store.add_checkpoint(self._tree.size, note)
            self._checkpointed = self._tree.size
            self.counts.checkpointed = time.monotonic()
            self._snapshots.at_checkpoint(self.keys.signer)

    def take_mark(self, note: bytes) -> bool:
        """False if the log's key did not sign it. Raises if the log does not extend it."""
        self.commit()
        return self._marks.take(self._store, self._tree, self.keys.keyring, note)

    def close(self) -> None:
        self.checkpoint()
        self._snapshots.at_checkpoint(self.keys.signer, last=True)
        self._marks.close()
        self.usage.save()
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
