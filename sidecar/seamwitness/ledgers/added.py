"""A format that another package adds. It gives native lines, and so depends on none of our code."""

import json
from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import EntryPoint

from seamwitness.errors import SeamwitnessError
from seamwitness.ledgers import native
from seamwitness.ledgers.claims import CLAIM_TYPES, Account
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.sources import Source, label


class Added:
    def __init__(self, point: EntryPoint) -> None:
        self._name = point.name
        try:
            module = point.load()
            self._recognises, self._lines = module.recognises, module.lines
        except Exception as error:
            raise SeamwitnessError(f"cannot load the ledger format {point.name}: {error}") from None
        self._must_report = tuple(getattr(module, "MUST_REPORT", ("llm", "tool", "mcp")))
        if not set(self._must_report) <= CLAIM_TYPES.keys():
            raise SeamwitnessError(
                f"MUST_REPORT of the format {point.name} must list some of {', '.join(CLAIM_TYPES)}"
            )

    def pick(self, files: list[Source]) -> list[Source]:
        return list(filter(self._is_its_own, files))

    def read(self, files: list[Source], notes: Notes) -> list[Account]:
        converted = [Source(file.name, b"".join(self._convert(file, notes))) for file in files]
        accounts = native.read(converted, notes)
        return [replace(one, kind=self._name, must_report=self._must_report) for one in accounts]

    def _is_its_own(self, file: Source) -> bool:
        try:
            return bool(self._recognises(file.name, file.data))
        except Exception:  # It is shown every file, and must not keep others from theirs.
            return False

    def _convert(self, file: Source, notes: Notes) -> Iterator[bytes]:
        try:
            for line in self._lines(file.name, file.data):
                yield json.dumps(line, default=str).encode() + b"\n"
        except Exception as error:
            # Not its message, which may quote the ledger.
            reason = f"the reader {self._name} stopped with {type(error).__name__}"
            notes.unreadable(label(file.name), reason)
