"""The ledgers and bodies that the sink is handed."""

from seamwitness.log.content import baseline_owner, owners
from seamwitness.log.content.writing import MissingPieceError
from seamwitness.sink import messages as m
from seamwitness.sink.writer import Writer


def keep_ledger(writer: Writer, sent: m.KeepLedger) -> m.Done | m.Denied:
    owner, space = sent.run or baseline_owner(sent.agent), owners.ledger_space(sent.agent)
    try:
        writer.content.keep("ledger", owner, space, sent.pieces, sent.wholes)
    except MissingPieceError:
        return m.Denied("part of the ledger was erased while it was being kept; try again")
    return m.Done()
