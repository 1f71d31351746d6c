"""What a report must record so that it can be derived again, and the ledger read back from it."""

import platform
import sqlite3
from collections.abc import Iterator, Sequence
from hashlib import sha256
from importlib.metadata import version
from itertools import groupby, islice
from pathlib import Path
from typing import Self

import msgspec

from seamwitness import ledgers
from seamwitness.diff import Salts
from seamwitness.ledgers.claims import Ledger, Unreadable
from seamwitness.ledgers.limits import MAX_UNREADABLE
from seamwitness.log import rows
from seamwitness.log.history import History
from seamwitness.log.report import Report

_PACKAGES = ("audit", "diff", "ledgers", "log", "wire")
_LIBRARIES = ("charset-normalizer", "clevercsv", "jiter", "msgspec", "protobuf", "pydantic")
_MAX_NAMES, _MAX_NAME = 1000, 4096
"""Past these, only the places that a report cites come out differently."""


def _program() -> str:
    """A version number would not do: a checkout between two releases changes under one."""
    root = Path(__file__).parents[1]
    parts = [platform.python_version(), sqlite3.sqlite_version, *map(version, _LIBRARIES)]
    for package in _PACKAGES:
        parts += [
            sha256(p.read_bytes()).hexdigest() for p in sorted((root / package).rglob("*.py"))
        ]
    return _digest(parts)


def _digest(texts: Sequence[str]) -> str:
    return sha256("\n".join(texts).encode()).hexdigest()[:32]


# At import, since an upgrade may replace the files under a process that runs on.
PROGRAM = _program()


def salts_digest(salts: Salts) -> str:
    return _digest([*sorted(salts.runs), "agent" if salts.agent else ""])


class Reading(msgspec.Struct):
    """The report's row holds `inputs`, and its parts hold the lists."""

    inputs: rows.Inputs
    unreadable: list[tuple[str, str]] = []
    """The place and the reason, for files that could not be taken."""
    names: list[tuple[int, str]] = []
    """By position, the files' names that `ledger_files` has cut."""
    earlier: list[tuple[int, int]] = []
    """The ranges of claims that `seamwitness run` found there before the run."""

    @classmethod
    def of(cls, sources: ledgers.Sources, ledger: Ledger, salts: Salts) -> Self:
        listed = sources.unreadable[: MAX_UNREADABLE + 1]
        inputs = rows.Inputs(
            program=PROGRAM,
            salts=salts_digest(salts),
            format=ledger.format_given,
            unlisted=len(sources.unreadable) - len(listed),
        )
        cut = (
            (at, file.name)
            for at, (file, shown) in enumerate(zip(sources.files, ledger.files, strict=True))
            if file.name != shown.name and len(file.name) <= _MAX_NAME
        )
        unreadable = [(bad.place, bad.reason) for bad in listed]
        return cls(inputs, unreadable, list(islice(cut, _MAX_NAMES)), list(_earlier(ledger)))

    def ledger(self, report: Report, files: Sequence[bytes], history: History) -> Ledger:
        """As the report's maker had it."""
        names = dict(self.names)
        unreadable = [Unreadable(*bad) for bad in self.unreadable]
        sources = ledgers.Sources(
            [
                ledgers.Source(names.get(at, shown.name), data)
                for at, (shown, data) in enumerate(zip(report.ledger_files, files, strict=True))
            ],
            unreadable + unreadable[-1:] * self.inputs.unlisted,
        )
        ledger = ledgers.read(sources, format=self.inputs.format, columns=report.terms.columns)
        if report.terms.watched and not self.inputs.format and (first := first_watched(history)):
            ledgers.pin(ledger, first)
        for start, end in self.earlier:
            for claim in ledger.claims[start:end]:
                claim.earlier = True
        return ledger


def first_watched(history: History) -> Report | None:
    """The report whose format the diff job holds the agent to."""
    reports = (head.report for head in history.reports)
    return next((r for r in reports if r.terms.watched and r.ledger.claims), None)


def _earlier(ledger: Ledger) -> Iterator[tuple[int, int]]:
    start = 0
    for is_earlier, same in groupby(claim.earlier for claim in ledger.claims):
        end = start + sum(1 for _ in same)
        if is_earlier:
            yield start, end
        start = end
