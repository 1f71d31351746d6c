"""The ledgers and bodies that the sink is handed."""

from collections.abc import Sequence

from seamwitness.log.content import baseline_owner, owners
from seamwitness.log.content.pieces import Piece, Whole
from seamwitness.log.content.writing import MissingPieceError
from seamwitness.sink import messages as m
from seamwitness.sink.quota import Quota
from seamwitness.sink.writer import Writer


def stored_size(pieces: Sequence[Piece], wholes: Sequence[Whole]) -> int:
    """With about what SQLite and the cipher add to each."""
    held = sum(len(piece.packed) + 40 * len(piece.children) for piece in pieces)
    return held + 200 * (len(pieces) + len(wholes))


def keep_ledger(writer: Writer, quota: Quota, sent: m.KeepLedger) -> m.Done | m.Denied:
    if sent.unasked and quota.is_overdrawn(sent.agent):
        return m.Done(retry_after=quota.retry_after(sent.agent))
    writer.usage.charge(sent.agent, stored_size(sent.pieces, sent.wholes))
    owner, space = sent.run or baseline_owner(sent.agent), owners.ledger_space(sent.agent)
    try:
        writer.content.keep("ledger", owner, space, sent.pieces, sent.wholes)
    except MissingPieceError:
        return m.Denied("part of the ledger was erased while it was being kept; try again")
    return m.Done()
