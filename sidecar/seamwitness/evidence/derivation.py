"""Derives recorded reports again, from a bundle's verified rows and ledgers.

A report is signed, so one that comes out otherwise may only show that something else differs: a
salt, a reader, a library. It is called false only if all of those are known to be the same.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Literal

import msgspec

from seamwitness.audit.inputs import PROGRAM, Reading, salts_digest
from seamwitness.audit.recording import as_recorded
from seamwitness.diff import RULES_VERSION, Comparison, Salts
from seamwitness.errors import SeamwitnessError
from seamwitness.evidence.bundle import Recorded
from seamwitness.faults import where
from seamwitness.ledgers import formats
from seamwitness.ledgers.added import Added
from seamwitness.log import rows
from seamwitness.log.history import History
from seamwitness.log.report import Report

type Outcome = Literal["derived", "not_derived", "differs", "false"]

NO_LEDGER = "the bundle does not hold its ledger"


class Derivation(msgspec.Struct):
    report: int
    outcome: Outcome
    """`differs` in its verdict or findings under the same rules; `false` under the same program."""
    why: str = ""


def derive(
    reports: Iterable[Recorded],
    bodies: Iterator[bytes],
    salts: Mapping[str, bytes],
    ledger_of: Callable[[Recorded], list[bytes] | None],
) -> Iterator[Derivation]:
    """`salts` are by their digests. The rows are read once, and each report sees those it saw."""
    replay = _Replay(bodies)
    for recorded in sorted(reports, key=lambda one: one.report["log_size"]):
        outcome: Outcome = "not_derived"
        if (rules := recorded.report["rules_version"]) != RULES_VERSION:
            why = f"it was made under rules {rules}, and this version has rules {RULES_VERSION}"
        elif (files := ledger_of(recorded)) is None:
            why = NO_LEDGER
        elif not recorded.reading["inputs"]:
            why = "it was recorded without its inputs"
        else:
            try:
                outcome, why = _again(recorded, replay, salts, files)
            except msgspec.ValidationError:
                why = "it rests on rows that this version cannot read; upgrade"
            except SeamwitnessError as error:
                why = f"its ledger cannot be read here: {error}"
            except Exception as error:  # A fault of ours is no evidence against anyone.
                why = f"deriving it failed with {where(error)}"
        yield Derivation(recorded.report["id"], outcome, why)


class _Replay:
    def __init__(self, bodies: Iterator[bytes]) -> None:
        self._bodies = bodies
        self._next = next(bodies, None)
        self._history: History | None = None

    def history(self, size: int) -> History:
        """As the sidecar had it when the log was this long. Sizes must not decrease."""
        while self._next and (row := rows.decode(self._next)).seq < size:
            history = self._history or History(row.time, isinstance(row, rows.Restored))
            self._history = history
            # A withdrawal that names no agent may end another agent's ruling.
            is_foreign = isinstance(row, rows.Withdrawal) and not history.rulings.in_force(
                row.ruling
            )
            if isinstance(row, rows.Ruling) and not is_foreign:
                history.rulings.apply(row)
            if isinstance(row, rows.Clock):
                history.clocks.jumps.append(row)
            if row.agent:
                history.extend([row])
            self._next = next(self._bodies, None)
        assert self._history
        self._history.log_size = size
        return self._history


def _again(
    recorded: Recorded, replay: _Replay, held: Mapping[str, bytes], files: list[bytes]
) -> tuple[Outcome, str]:
    signed = msgspec.convert(recorded.report, Report)
    reading = msgspec.convert(recorded.reading, Reading)
    readers = formats.chosen(signed.ledger.format)
    history = replay.history(signed.log_size)
    salts, ledger = _salts(history, held), reading.ledger(signed, files, history)
    comparison = Comparison(history, salts, ledger, signed.terms, signed.time, signed.scope)
    again = as_recorded(comparison.report(signed.scope), history)
    again.id = signed.id
    names = [n for n in Report.__struct_fields__ if getattr(again, n) != getattr(signed, n)]
    if not names:
        return "derived", ""
    if salts_digest(salts) != reading.inputs.salts:
        return "not_derived", "a salt that it used was erased, or is not in the bundle"
    is_added = any(isinstance(reader, Added) for reader in readers.values())
    if is_added or again.ledger.format != signed.ledger.format:
        return "not_derived", "a reader from another package reads its ledger otherwise here"
    if _substance(again) == _substance(signed):
        return "not_derived", f"its verdict and findings are, but not its {', '.join(names)}"
    said = f"it says {_says(signed)}, but its rows and ledger give {_says(again)}"
    if reading.inputs.program != PROGRAM:
        return "differs", f"{said} here. Another build made it; check it with that one"
    return "false", said


def _salts(history: History, held: Mapping[str, bytes]) -> Salts:
    runs = {id: held.get(run.opened.salt_sha256) for id, run in history.runs.items()}
    own = held.get(history.claims[-1].salt_sha256) if history.claims else None
    return Salts({id: salt for id, salt in runs.items() if salt}, own)


def _substance(report: Report) -> tuple[object, ...]:
    """Without ids and words, which a later version may spell otherwise."""
    found = sorted((f.kind, f.subject, f.field or "", sorted(f.rows)) for f in report.findings)
    return report.verdict, found


def _says(report: Report) -> str:
    return f"{report.verdict} (findings {len(report.findings)}, gaps {len(report.unknown)})"
