"""Whether a run's rows back a fact. It compares digests, and reads no ledger and no content."""

from collections.abc import Callable, Iterator
from typing import Literal

from msgspec import Struct

from seamwitness.diff import gaps
from seamwitness.diff.gathering import Wire
from seamwitness.diff.observed import Salts
from seamwitness.diff.outcomes import Gap, Outcomes
from seamwitness.errors import TooLargeError
from seamwitness.log.history import History
from seamwitness.log.report import Note, Terms
from seamwitness.review.desk import Desk
from seamwitness.review.facts import Basis, Fact, Search
from seamwitness.runs.standing import Standing

MAX_ROWS = 250_000
_LISTED = 20

_BACKED: dict[Basis, str] = {
    "server": "The call and the server's answer are on the wire.",
    "provider": "The provider's reply is on the wire.",
    "agent": "A model asked for the call, and the agent sent a result back. That it ran in"
    " between is the agent's word.",
}


class Provenance(Struct, kw_only=True):
    answer: Literal["backed", "absent", "unknown"]
    summary: str
    basis: Basis | None = None
    """Whose word it rests on."""
    rows: list[int] = []
    """Those of the newest call that backs it."""
    gaps: list[Note] = []
    """The first 20."""
    log_size: int


def check(
    desk: Desk,
    run: Standing,
    fact: Fact,
    terms: Terms,
    progress: Callable[[int], None] = lambda _: None,
) -> Provenance:
    fact.check()
    history, salt = _history(desk, run, progress), desk.salt(run)
    salts, wire = Salts({run.id: salt} if salt else {}), Wire(history)
    search = Search(fact, lambda digest: salts.key(run.id, digest), history, terms)
    found = search.among(wire)
    if backing := [one for one in found if not one.doubt]:
        best = max(backing, key=lambda one: (one.basis != "agent", one.rows))
        summary, size = _BACKED[best.basis], desk.size
        return Provenance(
            answer="backed", summary=summary, basis=best.basis, rows=best.rows, log_size=size
        )
    notes = [Note(rule="unconfirmed", summary=one.doubt, rows=one.rows) for one in found]
    notes += _gaps(history, wire, salts, terms)
    if not (wire.model_calls or wire.mcp_uses or notes):
        summary = "No model or MCP call was seen in the run, as when an agent avoids the proxy."
        notes.append(Note(rule="no_calls", summary=summary))
    if notes:
        summary = "No row backs it, but the rows have gaps."
        return Provenance(
            answer="unknown", summary=summary, gaps=notes[:_LISTED], log_size=desk.size
        )
    so_far = " so far" * (run.closing_row is None)
    near = f" The nearest is in row {search.near[1]}: {search.near[0]}." if search.near else ""
    return Provenance(
        answer="absent", summary=f"No row backs it{so_far}.{near}", log_size=desk.size
    )


def _history(desk: Desk, run: Standing, progress: Callable[[int], None]) -> History:
    if (desk.last_rows(run, 1)[0].run_seq or 0) >= MAX_ROWS:
        raise TooLargeError(f"provenance is checked in runs of at most {MAX_ROWS:,} rows")
    history = History(run.opened)
    for row in desk.all_rows(run):
        history.extend([row])
        progress(row.run_seq or 0)
    return history


def _gaps(history: History, wire: Wire, salts: Salts, terms: Terms) -> Iterator[Note]:
    out = Outcomes()
    gaps.of_runs(out, history, salts)
    gaps.of_exchanges(out, wire, (), history, terms)
    gaps.of_results(out, wire)
    yield from (one.note for some in out.by_run.values() for _, one in some if isinstance(one, Gap))
    # A report has nothing to compare these with, but the server may have acted on them.
    for seen in (plain.exchange for plain in wire.plain if plain.is_call):
        if seen.request.unparsed and seen.sent and (seen.status or 500) >= 500:
            summary = f"A call to {seen.request.host} could not be read, and got no answer."
            yield Note(rule="unparsed", summary=summary, rows=seen.row_numbers)
