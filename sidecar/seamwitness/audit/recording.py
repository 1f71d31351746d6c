"""Hands a report to the sink, with the ledger that it judged: agents prune theirs."""

from collections.abc import Sequence

from seamwitness.audit import keeping, report_rows
from seamwitness.audit.inputs import Reading
from seamwitness.audit.view import LogView
from seamwitness.diff import Comparison
from seamwitness.diff.placing import runs_in
from seamwitness.layout import DataFolder
from seamwitness.ledgers import Sources
from seamwitness.ledgers.claims import Ledger
from seamwitness.log import rows
from seamwitness.log.history import History
from seamwitness.log.report import Report, Scope, Terms
from seamwitness.sink import client
from seamwitness.sink import messages as m

MAX_ITEMS = 5000


def judge(
    folder: DataFolder,
    view: LogView,
    sources: Sources,
    ledger: Ledger,
    terms: Terms,
    began: float,
    scope: Scope,
) -> Report:
    """Makes a report and records it. `began` is the monotonic clock before the ledger was read."""
    client.ask(folder, m.Flush())
    with view.current():
        history, salts = view.history(scope.agent), view.salts(scope.agent)
        comparison = Comparison(history, salts, ledger, terms, view.moment(began), scope)
        report = as_recorded(comparison.report(scope), history)
        runs = runs_in(history, scope)
        runs = [run for run in runs if not history.runs[run].erased] or runs
        keeping.Keeper(view, scope.agent, sources, comparison).keep(runs[-1] if runs else None)
        record(folder, report, comparison.learned(scope), Reading.of(sources, ledger, salts))
    return report


def as_recorded(report: Report, history: History) -> Report:
    run = history.runs.get(report.scope.run or "")
    if not report.terms.watched or (run and run.closed):
        return shortened(report)
    # Listed in full each minute, these would grow the log quadratically.
    shortened(report, 100).matches = []
    return report


def shortened(report: Report, most: int = MAX_ITEMS) -> Report:
    """A ledger must not be able to fill the log. `seamwitness diff --all` leaves out nothing."""
    for name in ("findings", "acknowledged", "unknown", "explained", "other_traffic"):
        if (extra := len(items := getattr(report, name)) - most) > 0:
            report.left_out[name] = extra
            del items[most:]
    return report


def record(
    folder: DataFolder,
    report: Report,
    learned: Sequence[rows.Settled | rows.Unmatched],
    reading: Reading | None = None,
) -> None:
    """Sets the report's id. All of its rows are committed together, or none."""
    # A baseline comes once, and any of it that was forgotten would be blamed on the next run.
    capped = [e for e in learned if isinstance(e, rows.Unmatched) and not e.early]
    kept = [e for e in learned if isinstance(e, rows.Settled) or e.early] + capped[:MAX_ITEMS]
    entries = [rows.Entry(row) for row in report_rows.split(report, kept, reading)]
    report.id = client.ask(folder, m.AddReport(report.scope.agent, entries)).row
