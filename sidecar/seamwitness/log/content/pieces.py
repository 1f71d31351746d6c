"""Ledgers and bodies as trees of pieces, so that what comes again is stored once.

A flat list of chunks would itself grow with each resend of a history. In a tree whose branches end
where their content says, a change costs only the path from its chunk to the root.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256
from typing import Annotated, NamedTuple

import msgspec
import zstandard

MAX_CHUNK_BYTES = 64 * 1024
DIGEST_BYTES = 20
CHUNK, BRANCH = b"\0", b"\1"
MAX_DEPTH = 40

_MAX_CHILDREN = 64
_MIXER = int.from_bytes(sha256(b"seamwitness chunks").digest()) | 1
_MIXER_BYTES = 32

Digest = Annotated[bytes, msgspec.Meta(min_length=DIGEST_BYTES, max_length=DIGEST_BYTES)]


class Piece(msgspec.Struct, array_like=True):
    digest: Digest
    """Of its content. Its key is derived from this, which only its parents and holds know."""
    packed: bytes = b""
    """A chunk, compressed."""
    children: Annotated[list[Digest], msgspec.Meta(max_length=_MAX_CHILDREN)] = []


class Whole(msgspec.Struct, array_like=True):
    """A ledger file or a body."""

    sha256: str
    """As a row has it."""
    root: Digest
    size: int
    encoding: str = ""
    """A Content-Encoding to undo before comparing."""
    cut: bool = False
    """It is only the start."""
    runs: tuple[int, int] | None = None
    """For a ledger: the numbers of the first and the last run that it tells of."""


class Grain(NamedTuple):
    """A chunk ends at the first `mark` in the mixed bytes that leaves it `least` bytes."""

    least: int
    mark: re.Pattern[bytes] | None = None


FINE = Grain(1024, re.compile(rb"\xa7[\x40-\x5f]"))
"""About 3 KiB, for what is sent again with small changes."""
COARSE = Grain(16 * 1024, re.compile(rb"\xa7[\x40-\x43]"))
"""About 32 KiB, which compresses better."""
FIXED = Grain(MAX_CHUNK_BYTES)
"""Costs no search, and is enough for what grows only at its end."""


class Tree:
    """Takes bytes, and gives the pieces that are not `known`, children first."""

    def __init__(self, grain: Grain, known: Callable[[bytes], bool]) -> None:
        self.size = 0
        self._grain, self._known = grain, known
        self._rest = b""
        self._levels: list[list[bytes]] = [[]]

    def feed(self, data: bytes) -> list[Piece]:
        self.size += len(data)
        data, start, pieces = self._rest + data, 0, list[Piece]()
        pack = zstandard.ZstdCompressor().compress
        for end in _ends(data, self._grain):
            self._add(self._chunk(data[start:end], pack, pieces), 0, pieces)
            start = end
        self._rest = data[start:]
        return pieces

    def root(self) -> tuple[bytes, list[Piece]]:
        """Of the bytes so far. More may follow."""
        pieces: list[Piece] = []
        last = []
        if self._rest or not self.size:
            last = [self._chunk(self._rest, zstandard.compress, pieces)]
        for level in self._levels:
            last = level + last
            if len(last) > 1:
                last = [self._branch(last, pieces)]
        return last[0], pieces

    def _add(self, digest: bytes, height: int, pieces: list[Piece]) -> None:
        if height == len(self._levels):
            self._levels.append([])
        (level := self._levels[height]).append(digest)
        if len(level) == _MAX_CHILDREN or (len(level) > 1 and digest[0] < 32):
            self._levels[height] = []
            self._add(self._branch(level, pieces), height + 1, pieces)

    def _chunk(self, data: bytes, pack: Callable[[bytes], bytes], pieces: list[Piece]) -> bytes:
        if not self._known(digest := digest_of(CHUNK, data)):
            pieces.append(Piece(digest, pack(data)))
        return digest

    def _branch(self, children: list[bytes], pieces: list[Piece]) -> bytes:
        if not self._known(digest := digest_of(BRANCH, b"".join(children))):
            pieces.append(Piece(digest, children=children))
        return digest


def digest_of(kind: bytes, data: bytes) -> bytes:
    return sha256(kind + data).digest()[:DIGEST_BYTES]


def blocks(data: bytes, size: int) -> Iterable[bytes]:
    return (data[start : start + size] for start in range(0, len(data), size))


def _ends(data: bytes, grain: Grain) -> Iterator[int]:
    # A rolling hash at the speed of C: each byte of the product depends on the 32 before it.
    mixed = b""
    if grain.mark and len(data) > grain.least:
        product = int.from_bytes(data, "little") * _MIXER
        mixed = product.to_bytes(len(data) + _MIXER_BYTES, "little")
    start = 0
    while True:
        most = min(start + MAX_CHUNK_BYTES, len(data))
        if grain.mark and (found := grain.mark.search(mixed, start + grain.least, most)):
            yield (start := found.end())
        elif most - start == MAX_CHUNK_BYTES:
            yield (start := most)
        else:
            return
