"""What both sides of C2SP's tlog-witness share."""

import re
from base64 import b64decode, b64encode
from hashlib import sha256
from typing import NamedTuple, Self

from seamwitness.log.cosignatures import SignedCheckpoint
from seamwitness.log.notes import NoteError

MAX_BYTES = 128 * 1024
"""Of a request or an answer: room for 32 ML-DSA signatures and the longest proof."""
SIZE_TYPE = "text/x.tlog.size"
_HEAD = re.compile(rb"old (0|[1-9][0-9]{0,18})\n((?:[A-Za-z0-9+/]{43}=\n){0,63})\n")


class Submission(NamedTuple):
    """The body of add-checkpoint."""

    old_size: int
    proof: list[bytes]
    checkpoint: SignedCheckpoint

    @classmethod
    def parse(cls, body: bytes) -> Self:
        head = _HEAD.match(body)
        if not head:
            raise NoteError("it does not begin with `old SIZE`, up to 63 hashes and an empty line")
        proof = [b64decode(line) for line in head[2].split()]
        return cls(int(head[1]), proof, SignedCheckpoint.parse(body[head.end() :]))

    @property
    def body(self) -> bytes:
        proof = b"".join(b64encode(node) + b"\n" for node in self.proof)
        return b"old %d\n%s\n%s" % (self.old_size, proof, self.checkpoint.note)


def origin_hash(origin: str) -> str:
    """How the monitoring route names a log."""
    return sha256(origin.encode()).hexdigest()
