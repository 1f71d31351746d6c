"""Checks a bundle's entries, in flat memory.

1. Its rows and the hashes of those left out make up the tree that its checkpoints sign.
2. Each row is the agent's or a general one, and neither counter skips a number.
3. The closing row shows that the agent had no further row by then.
"""

from collections.abc import Collection

from seamwitness.evidence.bundle import LOG, Entry, Flaw, Head, Header, decode_head
from seamwitness.log import merkle, rows
from seamwitness.log.chains import false_root, is_general
from seamwitness.log.keyring import Keyring, is_key_row
from seamwitness.log.notes import Checkpoint, NoteError, Verifier, row_note

MAX_CHECKPOINTS = 16
MAX_KEY_ROWS = 2000
_MAX_SIZE = 2**63


class Excerpt:
    """Nothing that it has seen is vouched for until `finish` returns."""

    def __init__(self, header: Header, key: Verifier, wanted: Collection[int] = ()) -> None:
        self.tree = merkle.Tree()
        self.rows = 0
        self.checkpoints: list[bytes] = []
        self.roots: dict[int, bytes] = {}
        """Of the `wanted` sizes, those at which an entry ends."""
        self._header, self._key, self._wanted = header, key, wanted
        self._key_rows: list[tuple[bytes, bytes]] = []
        self._own = self._general = self._covered = 0
        self._last_own = b""
        self._is_closed = False
        self._false_root: Flaw | None = None
        """Told last, since any edit causes one too."""

    def add(self, entry: Entry) -> None:
        match entry:
            case Entry(str(body), str(signature), None, None, None):
                self._row(body.encode(), signature.encode())
            case Entry(None, None, int(width), bytes(root), None):
                self._skip(width, root)
            case Entry(None, None, None, None, str(note)):
                self._checkpoint(note.encode())
            case _:
                raise Flaw(f"{LOG} has an entry of no known shape, at row {self.tree.size}")
        if self.tree.size in self._wanted:
            self.roots[self.tree.size] = self.tree.root()

    def finish(self) -> Keyring:
        if not self._is_closed:
            raise Flaw(f"row {self._header.last}, which closes it, was left out", self._header.last)
        if self._covered < self.tree.size:
            raise Flaw(f"no checkpoint covers its rows from {self._covered} on", self._covered)
        # (1)
        try:
            keyring = Keyring.of([note for note, _ in self._key_rows], self._key)
            for note, root in self._key_rows:
                keyring.follow(note, root)
            for note in self.checkpoints:
                keyring.open_checkpoint(note)
        except NoteError as error:
            raise KeyFlaw(f"it does not open under this key: {error}") from None
        if self._false_root:
            raise self._false_root
        return keyring

    def _row(self, body: bytes, signature: bytes) -> None:
        seq, note = self.tree.size, row_note(body, signature)
        try:
            head = decode_head(body)
        except (ValueError, RecursionError) as error:
            raise Flaw(f"row {seq} cannot be read: {error}", seq) from None
        # The tree vouches for the note alone, and not for where it is divided.
        if b"\n" in body:
            raise Flaw(f"row {seq} is not one line", seq)
        if head.log != self._key.name:
            hint = "is this its key? A restored log has a new one"
            raise Flaw(f"row {seq} is of the log {head.log}: {hint}", seq)
        if head.seq != seq:
            raise Flaw(f"row {head.seq} stands at {seq}: rows were removed, added or moved", seq)
        if is_key_row(body):
            self._key_rows.append((note, self.tree.root()))
            if len(self._key_rows) > MAX_KEY_ROWS:
                raise Flaw(f"it has more than the limit of {MAX_KEY_ROWS:,} changes of key", seq)
        if head.kind == "run_closed" and (fault := false_root(seq, body, self.tree.root())):
            self._false_root = self._false_root or Flaw(fault, seq)
        leaf = merkle.leaf_hash(note)
        self.tree.append(leaf)
        self.rows += 1
        if seq <= self._header.last:
            self._count(head, leaf)
        elif head.kind != "key_rotated":
            raise Flaw(f"row {seq} comes after the row that closes it", seq)
        if seq == self._header.last:
            self._close(head, body)

    def _count(self, head: Head, leaf: bytes) -> None:
        # (2)
        seq, agent = head.seq, self._header.agent
        closes = head.kind == "tally" and seq == self._header.last
        if not (head.agent == agent or is_general(head) or closes):
            raise Flaw(f"row {seq} is neither agent {agent}'s nor a general one", seq)
        if head.general_seq != self._general:
            raise Flaw(f"a start, stop, rule or other general row before {seq} was left out", seq)
        if head.agent is not None:
            if head.agent_seq != self._own:
                raise Flaw(f"a row of agent {agent} before row {seq} was left out", seq)
            self._own, self._last_own = self._own + 1, leaf
        elif not closes:
            self._general += 1

    def _close(self, head: Head, body: bytes) -> None:
        # (3)
        header, self._is_closed = self._header, True
        if head.agent is not None and header.tally_index is None and not header.tally_proof:
            return
        try:
            tally = rows.decode(body)
            if not isinstance(tally, rows.Tally) or header.tally_index is None:
                raise Flaw("it has no tally")
            proof, index = header.tally_proof, header.tally_index
            merkle.check_inclusion(proof, tally.agents, tally.root, index, self._last_own)
        except ValueError:
            message = f"row {head.seq} does not tally with the agent's rows: the last were left out"
            raise Flaw(message, head.seq) from None

    def _skip(self, width: int, root: bytes) -> None:
        size = self.tree.size
        if width < 1 or width & (width - 1) or size % width or size + width > _MAX_SIZE:
            raise Flaw(f"{width} rows from {size} on are no subtree: entries were lost", size)
        # In units of this subtree, it is one more leaf.
        scaled = merkle.Tree(size // width, self.tree.peaks)
        scaled.append(root)
        self.tree = merkle.Tree(size + width, scaled.peaks)

    def _checkpoint(self, note: bytes) -> None:
        # (1)
        try:
            checkpoint = Checkpoint.parse(note, self._key.name)
        except NoteError as error:
            raise Flaw(f"its checkpoint was edited: {error}") from None
        if checkpoint != Checkpoint(self.tree.size, self.tree.root()):
            raise Flaw(
                f"its rows and hashes are not those that the checkpoint of {checkpoint.size}"
                " rows signs"
            )
        self.checkpoints.append(note)
        self._covered = checkpoint.size
        if len(self.checkpoints) > MAX_CHECKPOINTS:
            raise Flaw(f"it has more than the limit of {MAX_CHECKPOINTS} checkpoints")


class KeyFlaw(Flaw):
    """It is whole in itself, but the key that was given does not vouch for it."""
