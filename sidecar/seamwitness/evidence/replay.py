"""Replays the lifecycle of runs from rows that are known to be the log's.

1. Each receipt passes the sink's checks, as of its own row.
2. Each ending is the one that the receipts or the deadline called for, and a run has one at most.
3. What a signed run's closing row says that it did follows from its rows.
4. Each digest in a receipt is that of the frame at the time.
5. No run is past its deadline without an ending.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from itertools import islice
from typing import Protocol

import msgspec

from seamwitness.errors import SeamwitnessError
from seamwitness.log import rows
from seamwitness.log.verify import Lifecycles, Overdue, Problem
from seamwitness.runs import frames, receipts, signoffs
from seamwitness.runs.deeds import Doings
from seamwitness.runs.standing import Standing

SLACK = timedelta(minutes=1)
"""Between the sink's look at its clock and the row that follows, on a machine that stalls."""
_KINDS = frozenset(
    str(kind.__struct_config__.tag) for kind in (*signoffs.KINDS - signoffs.OF_OBSERVERS, rows.Rule)
)


class Source(Protocol):
    def of_kinds(self, kinds: frozenset[str]) -> Iterator[bytes]:
        """In order. It may give others too."""

    def starting_at(self, seq: int) -> Iterator[bytes]:
        """Likewise."""


class _Head(msgspec.Struct, gc=False):
    seq: int
    kind: str
    run: str | None = None


_decode_head = msgspec.json.Decoder(_Head).decode


class Replay:
    """Raises msgspec.ValidationError for a row that this version cannot read."""

    def __init__(self, source: Source) -> None:
        self.problems: list[Problem] = []
        self._source = source
        self._signoffs = signoffs.Signoffs()
        self._signed: dict[tuple[str, int, str], int] = {}
        """Each frame that a receipt names, with that receipt."""
        self._kept: dict[int, rows.AnyRow] = {}

    def run(self, now: datetime, logged_until: datetime) -> Lifecycles:
        found = (b for b in self._source.of_kinds(_KINDS) if _decode_head(b).kind in _KINDS)
        decoded = map(rows.decode, found)
        for row in decoded:
            with self._blaming(row.seq):
                self._take(row, decoded)
        runs = self._signoffs.runs
        # An open run's span counts from its last request, which the first reading passed over.
        silent = {id for id, run in runs.items() if run.state == "open" and run.is_overdue(now)}
        self._read_runs({run for run, _, _ in self._signed}, silent)
        for (id, as_of, digest), receipt in self._signed.items():
            with self._blaming(receipt):
                # (4)
                if frames.assemble(runs[id], self._kept.__getitem__, as_of).digest != digest:
                    raise ValueError(f"its digest is not that of the frame of {id}")
        return Lifecycles(
            states=dict(Counter(run.state for run in runs.values())),
            receipts=len(self._signoffs.receipts),
            # (5)
            overdue=[
                Overdue(id, run.agent, run.owner, run.due, _matters(run, logged_until))
                for id, run in runs.items()
                if run.due and run.is_overdue(now)
            ],
        )

    @contextmanager
    def _blaming(self, seq: int) -> Iterator[None]:
        try:
            yield
        except msgspec.ValidationError:
            raise
        except (SeamwitnessError, ValueError) as error:
            self.problems.append(Problem(seq, f"row {seq} should have been refused: {error}"))
        except (LookupError, TypeError, AssertionError, OverflowError):
            self.problems.append(Problem(seq, f"row {seq} does not fit the rows before it"))

    def _take(self, row: rows.AnyRow, following: Iterator[rows.AnyRow]) -> None:
        parts = list(islice(following, row.parts)) if isinstance(row, rows.Receipt) else []
        match row:
            case rows.Receipt():
                self._receipt(receipts.joined(row, parts))
            case rows.ReceiptPart():
                raise ValueError("it is part of no receipt")
            case rows.RunEnded(previous_log=None):
                _check_ending(row, self._signoffs.find(row.of))
            case rows.RunOpened() if row.run in self._signoffs.runs:
                raise ValueError(f"{row.run} was opened before")
            case rows.RunClosed(run=str(id)) if self._signoffs.find(id).state != "open":
                raise ValueError(f"{id} was closed before")
            case rows.Ruling() | rows.Remark():
                self._kept[row.seq] = row
        for one in (row, *parts):
            self._signoffs.apply(one)

    def _receipt(self, receipt: rows.Receipt) -> None:
        # (1)
        grant = receipts.check(receipt, receipt.log, self._signoffs, receipt.time, SLACK)
        if (grant.seq, grant.person) != (receipt.grant, receipt.person):
            raise ValueError(f"its key is {grant.person}'s, by row {grant.seq}")
        for frame in receipt.frames:
            self._signed.setdefault((frame.run, frame.as_of, frame.sha256), receipt.seq)

    def _read_runs(self, signed: set[str], silent: set[str]) -> None:
        runs, needed = self._signoffs.runs, self._sources()
        if not (signed or silent):
            return
        doings: dict[str, Doings] = {}
        for body in self._source.starting_at(min(runs[id].first_row for id in signed | silent)):
            head = _decode_head(body)
            if head.seq in needed:
                self._keep(rows.decode(body), needed)
            if head.run in signed:
                with self._blaming(head.seq):
                    _fold(rows.decode(body), doings)
            elif head.run and head.run in silent and head.kind in ("run_opened", "request"):
                runs[head.run].since = rows.decode(body).time
            elif head.kind == "clock" and isinstance(jump := rows.decode(body), rows.Clock):
                for id in silent:
                    runs[id].since += timedelta(seconds=jump.step)

    def _sources(self) -> set[int]:
        needed: set[int] = set()
        for id, as_of, _ in self._signed:
            run = self._signoffs.runs[id]
            newest = run.reports[: bisect_right(run.reports, as_of)][-1:]
            needed.update((run.first_row, run.closing_row or 0, *newest, *run.findings.values()))
            needed.update(run.blind)
        return needed

    def _keep(self, row: rows.AnyRow, needed: set[int]) -> None:
        if isinstance(row, rows.ReportHead):
            needed.update(range(row.seq + 1, row.seq + 1 + row.parts))
        elif isinstance(row, rows.ReportPart) and row.field not in frames.LISTS:
            row.items = []
        self._kept[row.seq] = row


def _check_ending(row: rows.RunEnded, run: Standing) -> None:
    # (2)
    if run.state != "closed":
        raise ValueError(f"{run.id} was {run.state} by then")
    if (row.state, row.receipts) != (run.decision() or ("unresolved", [])):
        raise ValueError(f"the receipts do not make {run.id} {row.state}")
    if row.state == "unresolved" and not (run.due and run.due <= row.time):
        raise ValueError(f"the deadline of {run.id} had not come")
    if row.state != "unresolved" and run.due and row.time > run.due + SLACK:
        raise ValueError(f"the deadline of {run.id} had passed")


def _fold(row: rows.AnyRow, doings: dict[str, Doings]) -> None:
    # (3)
    id = row.run or ""
    if isinstance(row, rows.RunOpened):
        doings[id] = Doings(row.time)
    elif not isinstance(row, rows.RunClosed):
        doings[id].apply(row)
    elif row.deeds not in (None, doings.pop(id).deeds()):
        raise ValueError(f"it misstates what {id} did")


def _matters(run: Standing, logged_until: datetime) -> bool:
    """Any copy of a log soon has runs that are past the usual deadline, by the clock alone."""
    return run.is_expected or run.is_overdue(logged_until - SLACK)
