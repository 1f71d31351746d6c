"""One reader per ledger format, each giving claims. docs/ledger.md is the manual."""

from seamwitness.ledgers.collecting import collect, collect_watched, joined, stamp
from seamwitness.ledgers.limits import MAX_LEDGER_BYTES, MAX_LINE_BYTES
from seamwitness.ledgers.reading import pin, read
from seamwitness.ledgers.received.collecting import collect_received, stamp_received
from seamwitness.ledgers.sources import Source, Sources

__all__ = [
    "MAX_LEDGER_BYTES",
    "MAX_LINE_BYTES",
    "Source",
    "Sources",
    "collect",
    "collect_received",
    "collect_watched",
    "joined",
    "pin",
    "read",
    "stamp",
    "stamp_received",
]
