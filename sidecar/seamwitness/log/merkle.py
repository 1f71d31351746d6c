"""The RFC 6962 Merkle tree: roots, and proofs of inclusion and consistency."""

from collections.abc import Callable, Iterator, Sequence
from hashlib import sha256

EMPTY_ROOT = sha256().digest()

type Roots = Callable[[int, int], bytes]
"""Gives the root of the leaves from `start` up to `end`."""


class ProofError(ValueError):
    pass


def leaf_hash(data: bytes) -> bytes:
    return sha256(b"\x00" + data).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


class Tree:
    """A growing tree that keeps only the roots of its complete subtrees."""

    def __init__(self, size: int = 0, peaks: Sequence[bytes] = ()) -> None:
        self.size = size
        self._peaks = list(peaks)

    @property
    def peaks(self) -> list[bytes]:
        return list(self._peaks)

    @classmethod
    def of(cls, size: int, roots: Roots) -> "Tree":
        """The tree of this size, from the roots of its complete subtrees."""
        tree = cls()
        while tree.size < size:
            end = tree.size + (1 << (size - tree.size).bit_length() - 1)
            tree._peaks.append(roots(tree.size, end))
            tree.size = end
        return tree

    def append(self, leaf: bytes) -> None:
        # Each trailing 1 bit of the old size is a subtree as large as the one being carried.
        carries = self.size
        while carries & 1:
            # `node_hash`, spelled out here and in `root`: these are `verify`'s inner loops.
            leaf = sha256(b"\x01" + self._peaks.pop() + leaf).digest()
            carries >>= 1
        self._peaks.append(leaf)
        self.size += 1

    def completed_by(self, leaf: bytes) -> Iterator[tuple[int, int, bytes]]:
        """The start, end and root of each subtree that appending this leaf would complete."""
        end, width = self.size + 1, 2
        for peak in reversed(self._peaks):
            if end % width:
                return
            leaf = node_hash(peak, leaf)
            yield end - width, end, leaf
            width *= 2

    def root(self) -> bytes:
        if not self._peaks:
            return EMPTY_ROOT
        root = self._peaks[-1]
        for peak in self._peaks[-2::-1]:
            root = sha256(b"\x01" + peak + root).digest()
        return root


def root_of(leaves: Sequence[bytes]) -> bytes:
    tree = Tree()
    for leaf in leaves:
        tree.append(leaf)
    return tree.root()


def roots_of(leaves: Sequence[bytes]) -> Roots:
    return lambda start, end: root_of(leaves[start:end])


def split(start: int, end: int) -> int:
    """Where a range of at least two leaves divides."""
    return start + (1 << (end - start - 1).bit_length() - 1)


def _descend(index: int, size: int) -> list[tuple[int, int]]:
    """The leaf ranges of the siblings on the way to leaf `index`, the lowest first."""
    siblings = []
    start, end = 0, size
    while end - start > 1:
        middle = split(start, end)
        if index < middle:
            siblings.append((middle, end))
            end = middle
        else:
            siblings.append((start, middle))
            start = middle
    return siblings[::-1]


def _consistency_ranges(old_size: int, size: int) -> tuple[int, list[tuple[int, int]]]:
    """Where the old tree's last complete subtree starts, and the siblings above that subtree."""
    start = old_size - (old_size & -old_size)
    return start, [r for r in _descend(old_size - 1, size) if not start <= r[0] < old_size]


def prove_inclusion(roots: Roots, size: int, index: int) -> list[bytes]:
    if not 0 <= index < size:
        raise ProofError(f"no leaf {index} in a tree of {size}")
    return [roots(start, end) for start, end in _descend(index, size)]


def check_inclusion(
    proof: Sequence[bytes], size: int, root: bytes, index: int, leaf: bytes
) -> None:
    if not 0 <= index < size or len(leaf) != len(EMPTY_ROOT):
        raise ProofError(f"not a leaf of a tree of {size}")
    for (start, _), sibling in _paired(_descend(index, size), proof):
        leaf = node_hash(sibling, leaf) if start < index else node_hash(leaf, sibling)
    if leaf != root:
        raise ProofError("the proof does not lead to the root")


def prove_consistency(roots: Roots, size: int, old_size: int) -> list[bytes]:
    if not 0 < old_size <= size:
        raise ProofError(f"a tree of {size} does not extend one of {old_size}")
    if old_size == size:
        return []
    start, ranges = _consistency_ranges(old_size, size)
    if start:  # Otherwise that subtree is the old tree, whose root the checker has.
        ranges.insert(0, (start, old_size))
    return [roots(low, high) for low, high in ranges]


def check_consistency(
    proof: Sequence[bytes], size: int, root: bytes, old_size: int, old_root: bytes
) -> None:
    if not 0 < old_size <= size:
        raise ProofError(f"a tree of {size} does not extend one of {old_size}")
    start, ranges = _consistency_ranges(old_size, size) if old_size < size else (0, [])
    hashes = proof if start else [old_root, *proof]
    (_, old), *above = _paired([(start, old_size), *ranges], hashes)
    new = old
    for (low, _), sibling in above:
        if low < old_size:
            old, new = node_hash(sibling, old), node_hash(sibling, new)
        else:
            new = node_hash(new, sibling)
    if (old, new) != (old_root, root):
        raise ProofError("the proof does not lead to both roots")


def _paired(
    ranges: Sequence[tuple[int, int]], proof: Sequence[bytes]
) -> list[tuple[tuple[int, int], bytes]]:
    if len(ranges) != len(proof):
        raise ProofError("the proof has the wrong length")
    return list(zip(ranges, proof, strict=True))
