"""Hands the sink each ledger that was judged: agents prune theirs."""

from contextlib import suppress
from functools import cached_property
from hashlib import sha256

from seamwitness.audit.view import LogView
from seamwitness.diff import Comparison
from seamwitness.errors import SeamwitnessError, SinkDownError
from seamwitness.ledgers import Sources
from seamwitness.ledgers.sources import label
from seamwitness.log.content import Content, baseline_owner, owners, pieces
from seamwitness.log.content.keys import DamagedError
from seamwitness.runs.retained import Span
from seamwitness.sink import client
from seamwitness.sink import messages as m

_BYTES_PER_MESSAGE = 1 << 20
"""Few, so that exchanges never wait long behind a ledger."""
_FILES_PER_MESSAGE = 256
_TRIES = 5


class _OverQuotaError(Exception):
    pass


class Keeper:
    """For one ledger, which may be judged for several runs."""

    def __init__(self, view: LogView, agent: str, sources: Sources, judged: Comparison) -> None:
        self._view, self._agent, self._sources, self._judged = view, agent, sources, judged

    def keep(self, run: str | None, unasked: bool = False) -> bool:
        """It then stays until the run is erased. If `unasked`, the quota may forbid it."""
        retained = self._view.state.retained
        if run in retained.erased:
            return True
        own = (number := retained.runs[run].number, number) if run else None
        for left in reversed(range(_TRIES)):
            sender = _Sender(self._view.content, m.KeepLedger(self._agent, run, [], [], unasked))
            try:
                for digest, (data, span) in self._files.items():
                    if not (span and retained.is_purged(self._agent, span)):
                        sender.add(digest, data, span, own)
                sender.flush()
                break
            except _OverQuotaError:
                return False
            except SeamwitnessError as error:  # An erasure took a piece that it counted on.
                if isinstance(error, SinkDownError) or not left:
                    raise
        return True

    @cached_property
    def _files(self) -> dict[str, tuple[bytes, Span | None]]:
        """By digest, each with the runs that it tells of, if its claims say."""
        runs = self._view.history(self._agent).runs
        numbers: dict[str, set[int]] = {label(file.name): set() for file in self._sources.files}
        for place, run in self._judged.told_of():
            while place and place not in numbers:
                place = place.rpartition(":")[0]
            if place and run:
                numbers[place].add(runs[run].opened.number)
        spans = {name: (min(some), max(some)) for name, some in numbers.items() if some}
        return {
            sha256(file.data).hexdigest(): (file.data, spans.get(label(file.name)))
            for file in self._sources.files
        }


class _Sender:
    def __init__(self, kept: Content, message: m.KeepLedger) -> None:
        self._kept, self._message = kept, message
        self._space = owners.ledger_space(message.agent)
        self._owner = message.run or baseline_owner(message.agent)
        self._bytes = 0

    def add(self, digest: str, data: bytes, span: Span | None, own: Span | None) -> None:
        """A file without claims counts as of the run for which it was first kept."""
        held = None
        with suppress(DamagedError):
            if self._kept.held(digest, self._owner):
                return
            held = self._kept.held(digest)
        whole = held.whole if held and held.space == self._space else self._cut(digest, data)
        whole.runs = span or whole.runs or own
        self._message.wholes.append(whole)
        if len(self._message.wholes) == _FILES_PER_MESSAGE:
            self.flush()

    def _cut(self, digest: str, data: bytes) -> pieces.Whole:
        tree = pieces.Tree(pieces.FIXED, lambda one: bool(self._kept.piece_id(self._space, one)))
        for block in pieces.blocks(data, _BYTES_PER_MESSAGE):
            self._add_pieces(tree.feed(block))
        root, last = tree.root()
        self._add_pieces(last)
        return pieces.Whole(digest, root, len(data))

    def _add_pieces(self, new: list[pieces.Piece]) -> None:
        self._message.pieces += new
        self._bytes += sum(len(piece.packed) + 256 for piece in new)
        if self._bytes >= _BYTES_PER_MESSAGE // 2:
            self.flush()

    def flush(self) -> None:
        message = self._message
        is_empty = not (message.pieces or message.wholes)
        if not is_empty and client.ask(self._kept.folder, message).retry_after:
            raise _OverQuotaError
        message.pieces, message.wholes, self._bytes = [], [], 0
