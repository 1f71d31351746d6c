"""One exchange, from its rows alone."""

from dataclasses import dataclass

from seamwitness.errors import NotFoundError
from seamwitness.log import rows
from seamwitness.log.exchange import Exchange
from seamwitness.review.desk import Desk

MAX_ROWS = 100


@dataclass
class Read:
    seen: Exchange
    rows: list[rows.AnyRow]
    is_whole: bool
    """Otherwise these are its first rows and its last."""


def read(desk: Desk, id: int) -> Read | rows.Refusal:
    first = desk.row(id)
    first = desk.row(first.exchange) if isinstance(first, rows.Detail) else first
    if isinstance(first, rows.Refusal):
        return first
    if not (isinstance(first, rows.Request) and first.run):
        raise NotFoundError(f"there is no exchange {id}")
    end = _end(desk, first)
    stored = desk.store.run_rows(
        first.run, first.seq, MAX_ROWS, f'"exchange":{first.seq},', end.seq if end else desk.size
    )
    found = [*desk.opened(stored), *filter(None, [end])]
    details = [row for row in found if isinstance(row, rows.Detail) and row.exchange == first.seq]
    seen = Exchange(first)
    for row in details:
        seen.add(row)
    return Read(seen, [first, *details], len(stored) < MAX_ROWS)


def _end(desk: Desk, request: rows.Request) -> rows.Response | None:
    with desk.state() as state:
        if request.seq in state.exchanges:
            return None
    mark, start = f'"exchange":{request.seq},', request.seq
    while stored := desk.store.run_rows(request.run or "", start, 1, mark, kind="response"):
        [row] = desk.opened(stored)
        if isinstance(row, rows.Response) and row.exchange == request.seq:
            return row
        start = row.seq + 1
    return None
