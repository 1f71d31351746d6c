"""Hands a report to the sink, with the ledger that it judged: agents prune theirs."""

import zlib
from collections.abc import Sequence
from hashlib import sha256

from seamwitness.audit import report_rows
from seamwitness.layout import DataFolder
from seamwitness.ledgers import Sources
from seamwitness.log import content, rows
from seamwitness.log.report import Report
from seamwitness.sink import client
from seamwitness.sink import messages as m

_CHUNKS_PER_MESSAGE = 16
"""Few, so that exchanges never wait long behind a ledger."""


def keep_ledger(folder: DataFolder, kept: content.Content, sources: Sources) -> None:
    chunks: dict[bytes, bytes] = {}
    files: dict[str, bytes] = {}
    for source in sources.files:
        names = bytearray()
        for digest, chunk in content.ledger_chunks(source.data):
            names += digest
            if digest not in chunks and kept.chunk(digest) is None:
                chunks[digest] = zlib.compress(chunk)
            if len(chunks) == _CHUNKS_PER_MESSAGE:
                client.ask(folder, m.KeepLedger(chunks, {}))
                chunks = {}
        files[sha256(source.data).hexdigest()] = bytes(names)
    client.ask(folder, m.KeepLedger(chunks, files))


def record(
    folder: DataFolder, report: Report, learned: Sequence[rows.Settled | rows.Unmatched]
) -> None:
    """Sets the report's id. All of its rows are committed together, or none."""
    entries = [rows.Entry(row) for row in report_rows.split(report, learned)]
    report.id = client.ask(folder, m.AddReport(report.scope.agent, entries)).row
