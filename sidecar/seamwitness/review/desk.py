"""One reader's access to runs: where they stand, their frames, and rows whose signatures hold."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from datetime import datetime
from itertools import pairwise
from typing import Self

from seamwitness import times
from seamwitness.audit.state_view import StateView
from seamwitness.errors import NotFoundError, TamperedError
from seamwitness.log import rows
from seamwitness.log.content import Content
from seamwitness.log.store import Store, StoredRow
from seamwitness.runs import frames
from seamwitness.runs.standing import Standing
from seamwitness.runs.state import State

_BATCH = 2000


class Desk:
    """It has connections of its own, so that a long read holds up nobody."""

    def __init__(self, view: StateView) -> None:
        self._view, self.folder = view, view.folder
        self.store = Store.for_reading(view.folder.log)
        self.content = Content.for_reading(view.folder)
        self._read: dict[int, rows.AnyRow] = {}
        self._so_far: dict[str, rows.Deeds] = {}
        self.underway: dict[str, int] = {}
        self.catch_up()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.store.db.close()
        self.content.db.close()

    @contextmanager
    def state(self) -> Iterator[State]:
        with self._view.held() as replay:
            self._follower, self.size = replay.follower, replay.follower.tree.size
            self.log, self._last_time = replay.state.origin, replay.state.last_time
            yield replay.state

    def catch_up(self) -> None:
        with self.state():
            pass

    def now(self) -> datetime:
        return times.not_before(self._last_time)

    def standing(self, run: str) -> Standing:
        """A copy. For an open run, `frame` and `underway` are of the same moment."""
        with self.state() as state:
            if run in state.runs:
                self._so_far[run] = state.doings[run].deeds()
                self.underway[run] = len(state.runs[run].exchanges)
            return deepcopy(state.signoffs.find(run))

    def frame(self, run: Standing, as_of: int | None = None) -> frames.Frame:
        return frames.assemble(run, self.row, as_of, self._so_far.get(run.id))

    def salt(self, run: Standing) -> bytes | None:
        opened = self.row(run.first_row)
        assert isinstance(opened, rows.RunOpened)
        return self.content.vouched_salt(run.id, opened.salt_sha256)

    def row(self, seq: int) -> rows.AnyRow:
        if not 0 <= seq < self.size:
            raise NotFoundError(f"the log has no row {seq}")
        if seq not in self._read:
            stored = next(self.store.rows(seq, 1), (seq, b"", b""))
            self._read[seq] = self._follower.opened((seq, stored[1], stored[2]))
        return self._read[seq]

    def opened(self, stored: Iterable[StoredRow]) -> list[rows.AnyRow]:
        """Newer ones may be under a key that is not known yet."""
        return [self._follower.opened(one) for one in stored if one[0] < self.size]

    def rows_from(self, run: Standing, start: int, limit: int) -> list[rows.AnyRow]:
        found = self.opened(self.store.run_rows(run.id, start, limit))
        return self._unbroken(run, found, start <= run.first_row, len(found) < limit)

    def last_rows(self, run: Standing, limit: int) -> list[rows.AnyRow]:
        found = self.opened(self.store.run_rows_before(run.id, self.size, limit))
        return self._unbroken(run, found, len(found) < limit, True)

    def all_rows(self, run: Standing) -> Iterator[rows.AnyRow]:
        found = self.rows_from(run, run.first_row, _BATCH)
        yield from found
        while len(found) == _BATCH:
            last, found = found[-1], self.rows_from(run, found[-1].seq, _BATCH)
            self._unbroken(run, [last, *found[1:2]], False, False)
            yield from found[1:]

    def _unbroken(
        self, run: Standing, found: list[rows.AnyRow], is_start: bool, is_end: bool
    ) -> list[rows.AnyRow]:
        """The index that found them is not signed, but the rows count themselves."""
        is_whole = all(row.run == run.id for row in found) and all(
            after.run_seq == (before.run_seq or 0) + 1 for before, after in pairwise(found)
        )
        starts = not is_start or (found and found[0].seq == run.first_row)
        ends = not (is_end and found and run.closing_row) or found[-1].seq == run.closing_row
        if not (is_whole and starts and ends):
            raise TamperedError(f"rows of {run.id} are missing; `seamwitness verify` names them")
        return found
