"""Proofs over a stored log, from a few rows and the stored roots of its larger subtrees.

Those roots are not signed. A wrong one can only give a proof that fails.
"""

from seamwitness.errors import TamperedError
from seamwitness.log import merkle
from seamwitness.log.notes import row_note
from seamwitness.log.store import Store, Subtree

SMALLEST_KEPT = 32
"""The leaves of the smallest subtree whose root is stored."""


def worth_keeping(tree: merkle.Tree, leaf: bytes) -> list[Subtree]:
    """What to store along with the row that is about to be appended."""
    if (tree.size + 1) % SMALLEST_KEPT:
        return []
    return [kept for kept in tree.completed_by(leaf) if kept[1] - kept[0] >= SMALLEST_KEPT]


class Proofs:
    def __init__(self, store: Store) -> None:
        self._store = store

    def inclusion(self, index: int, size: int) -> list[bytes]:
        return merkle.prove_inclusion(self.root, size, index)

    def consistency(self, old_size: int, size: int) -> list[bytes]:
        return merkle.prove_consistency(self.root, size, old_size)

    def root(self, start: int, end: int) -> bytes:
        if end - start >= SMALLEST_KEPT and (kept := self._store.subtree(start, end)):
            return kept
        if end - start > SMALLEST_KEPT:
            middle = merkle.split(start, end)
            return merkle.node_hash(self.root(start, middle), self.root(middle, end))
        stored = list(self._store.rows(start, end - start))
        if [seq for seq, _, _ in stored] != list(range(start, end)):
            raise TamperedError(f"the log lacks rows from {start} to {end - 1}")
        return merkle.root_of([merkle.leaf_hash(row_note(body, sig)) for _, body, sig in stored])
