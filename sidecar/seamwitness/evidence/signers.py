"""Who signed what, among a bundle's runs."""

from collections.abc import Container
from contextlib import suppress
from datetime import datetime

from msgspec import Struct

from seamwitness.errors import SeamwitnessError
from seamwitness.log import rows
from seamwitness.runs.people import key_of


class Receipt(Struct):
    row: int
    time: datetime
    person: str
    key: str
    """Its fingerprint."""
    grant: int
    stance: rows.Stance
    note: str | None
    frames: list[rows.FrameName]
    """Those of the runs in scope."""


class Signers:
    """It takes the rows' word. The replay of the runs checks it."""

    def __init__(self) -> None:
        self._keys: dict[int, str] = {}
        self._receipts: list[Receipt] = []

    def add(self, row: rows.AnyRow, runs: Container[str]) -> bool:
        """Whether it is about one of the runs."""
        if isinstance(row, rows.Grant):
            with suppress(SeamwitnessError):
                self._keys[row.seq] = key_of(row.key).fingerprint
        if isinstance(row, rows.Receipt):
            key = self._keys.get(row.grant, "unknown")
            self._receipts.append(
                Receipt(row.seq, row.time, row.person, key, row.grant, row.stance, row.note, [])
            )
        if not (isinstance(row, rows.Receipt | rows.ReceiptPart) and self._receipts):
            return False
        self._receipts[-1].frames += (frame for frame in row.frames if frame.run in runs)
        return bool(self._receipts[-1].frames)

    def receipts(self) -> list[Receipt]:
        return [receipt for receipt in self._receipts if receipt.frames]
