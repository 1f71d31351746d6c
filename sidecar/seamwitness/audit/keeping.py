"""Hands the sink each ledger that was judged: agents prune theirs."""

from contextlib import suppress
from hashlib import sha256

from seamwitness.errors import SeamwitnessError, SinkDownError
from seamwitness.ledgers import Sources
from seamwitness.log.content import Content, baseline_owner, owners, pieces
from seamwitness.log.content.keys import DamagedError
from seamwitness.sink import client
from seamwitness.sink import messages as m

_BYTES_PER_MESSAGE = 1 << 20
"""Few, so that exchanges never wait long behind a ledger."""
_FILES_PER_MESSAGE = 256
_TRIES = 5


class _OverQuotaError(Exception):
    pass


def keep_ledger(
    kept: Content, sources: Sources, agent: str, runs: list[str | None], unasked: bool = False
) -> bool:
    """It then stays until all of these runs are erased. If `unasked`, the quota may forbid it."""
    files = {sha256(source.data).hexdigest(): source.data for source in sources.files}
    for run in runs:
        for left in reversed(range(_TRIES)):
            try:
                _Sender(kept, agent, run, unasked).send(files)
                break
            except _OverQuotaError:
                return False
            except SeamwitnessError as error:  # An erasure took a piece that it counted on.
                if isinstance(error, SinkDownError) or not left:
                    raise
    return True


class _Sender:
    def __init__(self, kept: Content, agent: str, run: str | None, unasked: bool) -> None:
        self._kept, self._space = kept, owners.ledger_space(agent)
        self._owner = run or baseline_owner(agent)
        self._message = m.KeepLedger(agent, run, [], [], unasked)
        self._bytes = 0

    def send(self, files: dict[str, bytes]) -> None:
        for digest, data in files.items():
            held = None
            with suppress(DamagedError):
                if self._kept.held(digest, self._owner):
                    continue
                held = self._kept.held(digest)
            is_here = held and held.space == self._space
            whole = held.whole if held and is_here else self._cut(digest, data)
            self._message.wholes.append(whole)
            if len(self._message.wholes) == _FILES_PER_MESSAGE:
                self._flush()
        self._flush()

    def _cut(self, digest: str, data: bytes) -> pieces.Whole:
        tree = pieces.Tree(pieces.FIXED, lambda one: bool(self._kept.piece_id(self._space, one)))
        for block in pieces.blocks(data, _BYTES_PER_MESSAGE):
            self._add(tree.feed(block))
        root, last = tree.root()
        self._add(last)
        return pieces.Whole(digest, root, len(data))

    def _add(self, new: list[pieces.Piece]) -> None:
        self._message.pieces += new
        self._bytes += sum(len(piece.packed) + 256 for piece in new)
        if self._bytes >= _BYTES_PER_MESSAGE // 2:
            self._flush()

    def _flush(self) -> None:
        message = self._message
        if (message.pieces or message.wholes) and client.ask(
            self._kept.folder, message
        ).retry_after:
            raise _OverQuotaError
        message.pieces, message.wholes, self._bytes = [], [], 0
