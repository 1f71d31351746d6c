"""Whether a run's rows back a fact. It compares digests, and reads no ledger and no content."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import Literal

from msgspec import Struct

from seamwitness.audit.view import LogView
from seamwitness.diff import kernel, traffic, workspace
from seamwitness.diff.gathering import Wire
from seamwitness.diff.observed import Salts
from seamwitness.errors import TooLargeError
from seamwitness.log.history import History, Run
from seamwitness.log.report import Note, Observer, Terms
from seamwitness.review import fact_gaps
from seamwitness.review.desk import Desk
from seamwitness.review.facts import Basis, Fact, Found, Search
from seamwitness.review.file_facts import FileSearch
from seamwitness.runs.standing import Standing

MAX_ROWS = 250_000
_LISTED = 20

_BACKED: dict[Basis, str] = {
    "server": "The call and the server's answer are on the wire.",
    "provider": "The provider's reply is on the wire.",
    "agent": "A model asked for the call, and the agent sent a result back. That it ran in"
    " between is the agent's word.",
}
_BY_KERNEL = (
    " The kernel's observer read this inside the agent's own process, which is weaker evidence"
    " than the proxy's."
)
_NO_CALLS = "No model or MCP call was seen in the run, as when an agent avoids the proxy."
_NO_SALT = "The run's salt is gone, so paths cannot be compared."

type Log = Callable[[], AbstractContextManager[LogView]]


class Provenance(Struct, kw_only=True):
    answer: Literal["backed", "absent", "unknown"]
    summary: str
    basis: Basis | None = None
    """Whose word it rests on."""
    rows: list[int] = []
    """Those of the newest call that backs it, or the file's."""
    gaps: list[Note] = []
    """The first 20."""
    observers: list[Observer] = []
    """Those that the answer drew on."""
    log_size: int = 0


def check(
    desk: Desk,
    run: Standing,
    fact: Fact,
    terms: Terms,
    log: Log,
    progress: Callable[[int], None] = lambda _: None,
) -> Provenance:
    """`log` has the agent's history, and is opened only to compare a provider's records."""
    fact.check()
    size, salt = desk.size, desk.salt(run)
    salts = Salts({run.id: salt} if salt else {})
    if fact.path:
        found = _of_a_file(desk, run, fact, salts)
    else:
        found = _of_a_call(desk, run, fact, salts, _history(desk, run, progress), terms)
        if found.answer == "absent" and _is_billed(desk, run):
            found = _with_bills(found, run, log)
    exposed = (one for one in found.observers if one.agent_side and one.kind != "agent")
    found.summary += "".join(
        f" The observer “{o.name}” was within the agent's reach." for o in exposed
    )
    found.log_size = size
    return found


def _of_a_file(desk: Desk, run: Standing, fact: Fact, salts: Salts) -> Provenance:
    history = History(run.opened)
    history.extend(map(desk.row, (run.first_row, *run.workspace_rows)))
    observers = list(workspace.observers(history, [run.id]))
    if not salts.runs:
        return _unknown([Note(rule="no_salt", summary=_NO_SALT, rows=[run.first_row])], observers)
    search = FileSearch(fact, partial(salts.key, run.id), history.runs[run.id])
    if best := next((one for one in search.found if not one.doubt), None):
        return _backed(best, best.summary, observers)
    if notes := [*_doubts(search.found), *search.gaps]:
        return _unknown(notes, observers)
    return _absent(run, search.near, observers)


def _of_a_call(
    desk: Desk, run: Standing, fact: Fact, salts: Salts, history: History, terms: Terms
) -> Provenance:
    wire, observers = Wire(history), _observers(history.runs[run.id])
    search = Search(fact, partial(salts.key, run.id), history, terms)
    found = search.among(wire)
    if backing := [one for one in found if not one.doubt]:
        best = max(backing, key=lambda one: (one.basis != "agent", one.rows))
        kinds = {desk.row(seq).observer for seq in best.rows}
        summary = _BACKED[best.basis] + _BY_KERNEL * ("kernel" in kinds)
        return _backed(best, summary, [one for one in observers if one.kind in kinds])
    notes = [*_doubts(found), *fact_gaps.of_the_wire(history, wire, salts, terms)]
    notes += fact_gaps.of_the_kernel(history, run.id)
    if not (wire.model_calls or wire.mcp_uses or notes):
        notes.append(Note(rule="no_calls", summary=_NO_CALLS))
    return _unknown(notes, observers) if notes else _absent(run, search.near, observers)


def _backed(best: Found, summary: str, observers: list[Observer]) -> Provenance:
    return Provenance(
        answer="backed", summary=summary, basis=best.basis, rows=best.rows, observers=observers
    )


def _unknown(notes: list[Note], observers: list[Observer]) -> Provenance:
    summary = "No row backs it, but the rows have gaps."
    return Provenance(answer="unknown", summary=summary, gaps=notes[:_LISTED], observers=observers)


def _absent(run: Standing, near: tuple[str, int] | None, observers: list[Observer]) -> Provenance:
    summary = f"No row backs it{' so far' * (run.closing_row is None)}."
    summary += f" The nearest is in row {near[1]}: {near[0]}." if near else ""
    return Provenance(answer="absent", summary=summary, observers=observers)


def _doubts(found: list[Found]) -> Iterator[Note]:
    return (Note(rule="unconfirmed", summary=one.doubt, rows=one.rows) for one in found)


def _history(desk: Desk, run: Standing, progress: Callable[[int], None]) -> History:
    if (desk.last_rows(run, 1)[0].run_seq or 0) >= MAX_ROWS:
        raise TooLargeError(f"provenance is checked in runs of at most {MAX_ROWS:,} rows")
    history = History(run.opened)
    for row in desk.all_rows(run):
        history.extend([row])
        progress(row.run_seq or 0)
    return history


def _observers(run: Run) -> list[Observer]:
    return [*traffic.observers(run.exchanges), *kernel.observers([run], run.exchanges)]


def _is_billed(desk: Desk, run: Standing) -> bool:
    with desk.state() as state:
        return run.agent in state.signoffs.billed


def _with_bills(absent: Provenance, run: Standing, log: Log) -> Provenance:
    with log() as view:
        notes, providers = fact_gaps.of_the_bills(view.history(run.agent), run.id)
    absent.observers += providers
    return _unknown(notes, absent.observers) if notes else absent
