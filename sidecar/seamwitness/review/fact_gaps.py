"""Why a call may have been made in a run, though no row shows it."""

from collections.abc import Iterable, Iterator

from seamwitness.diff import gaps, kernel
from seamwitness.diff.billing.judging import Billing
from seamwitness.diff.billing.reconciling import UNSEEN
from seamwitness.diff.gathering import Wire
from seamwitness.diff.observed import Salts
from seamwitness.diff.outcomes import Gap, Outcome, Outcomes
from seamwitness.log.history import History
from seamwitness.log.report import Finding, Note, Observer, Terms


def of_the_wire(history: History, wire: Wire, salts: Salts, terms: Terms) -> Iterator[Note]:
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


def of_the_kernel(history: History, id: str) -> list[Note]:
    run, out = history.runs[id], Outcomes()
    kernel.judge(out, history)
    # The proxy records a call before it passes. With no proxy, rows lag and may have stopped.
    is_current = not (run.closed or any(one.began.alone for one in run.cgroups.values()))
    notes = _notes(out.by_run[id], "bypass")
    return [note for note in notes if not (is_current and note.rule == "kernel_open")]


def of_the_bills(history: History, id: str) -> tuple[list[Note], list[Observer]]:
    """It needs all of the agent's history: a call of another run may account for a bucket."""
    billing = Billing(out := Outcomes(), history)
    notes = [note for note in _notes(out.by_run[id], UNSEEN) if note.rule != "usage_unbilled"]
    return notes, list(billing.observers(history.runs[id].exchanges))


def _notes(outcomes: Iterable[tuple[object, Outcome]], rule_of_findings: str) -> Iterator[Note]:
    for _, one in outcomes:
        if isinstance(one, Gap):
            yield one.note
        elif isinstance(one, Finding):
            yield Note(rule=rule_of_findings, summary=one.summary, rows=one.rows)
