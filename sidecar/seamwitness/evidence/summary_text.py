"""A summary for people. `verify` compares it byte for byte, so its wording is part of the format.

For that reason it shares no phrase with the reports, whose wording may change.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta

from seamwitness.evidence.summary import Judged, Ruling, Run, Summary

_CAUSES = {
    "before": "recording had not begun",
    "stopped": "the sidecar was stopped",
    "worker": "no proxy worker was left",
    "crash": "the sink crashed, at some time in this span",
}
_STANCES = {"attest": "attested", "repudiate": "repudiated"}
_BLIND = {"downtime": "downtime", "anonymous": "calls without a token"}


def render(summary: Summary) -> str:
    return "".join(f"{_plain(line).rstrip()}\n" for line in _lines(summary))


def _lines(summary: Summary) -> Iterator[str]:
    scope, reports = summary.scope, {report.id: report for report in summary.reports}
    yield f"Agent {scope.agent} in the log {summary.log}. Times are UTC."
    if scope.until:
        since = _time(scope.since) if scope.since else "the log's start"
        yield f"Period: {since} to {_time(scope.until)}."
    yield f"Complete as of {_time(summary.as_of)} (row {summary.as_of_row})."
    yield from _section(f"Runs: {_verdicts(summary.runs)}", _runs(summary.runs, reports))
    if any(run.charter for run in summary.runs):
        yield from _section(f"Sign-off: {_endings(summary.runs)}", _sign_offs(summary))
        yield from _section(f"Receipts: {len(summary.receipts) or 'none'}", _receipts(summary))
    if others := [report for report in summary.reports if not report.scope.whole_run]:
        yield from _section(
            f"Reports on other than one whole run: {len(others)}", map(_wide, others)
        )
    yield from _rulings("Acknowledgements", summary.acknowledgements)
    yield from _rulings("Rules", summary.rules)
    spans = [(d.since, d.until, d.cause) for d in summary.downtime if d.since and d.until]
    total = sum((until - since for since, until, _ in spans), timedelta())
    yield from _section(
        f"Downtime: {_length(total) if spans else 'none'}",
        (f"{_time(a)} to {_time(b)}  {_length(b - a)}  {_CAUSES[why]}" for a, b, why in spans),
    )
    if summary.events:
        events = (f"{_time(e.time)}  {e.kind} (row {e.row})  {e.detail}" for e in summary.events)
        yield from _section(f"Other events: {len(summary.events)}", events)


def _section(heading: str, lines: Iterable[str]) -> Iterator[str]:
    yield ""
    yield heading
    yield from (f"  {line}" for line in lines)


def _verdicts(runs: Sequence[Run]) -> str:
    counts = Counter[str](run.verdict or "without a report" for run in runs)
    names = ("consistent", "discrepant", "unknown", "without a report")
    parts = ", ".join(f"{counts[name]} {name}" for name in names if counts[name])
    return f"{len(runs)} ({parts})" if runs else "none"


def _runs(runs: Sequence[Run], reports: dict[int, Judged]) -> Iterator[str]:
    table = [("No.", "Run", "Opened", "Closed", "Exchanges", "Verdict", "")] if runs else []
    for run in runs:
        closed, verdict = _time(run.closed) if run.closed else "still open", run.verdict or "none"
        notes = "; ".join(_notes(run, reports))
        table.append(
            (str(run.number), run.id, _time(run.opened), closed, str(run.exchanges), verdict, notes)
        )
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ("  ".join(map(str.ljust, line, widths)) for line in table)


def _notes(run: Run, reports: dict[int, Judged]) -> Iterator[str]:
    if run.report is not None:
        yield _judged(reports[run.report])
    if run.judged_open:
        yield "judged while open"
    if run.earlier_discrepant is not None and run.verdict != "discrepant":
        yield f"was discrepant in report {run.earlier_discrepant}"
    if run.erased is not None:
        yield f"content erased in row {run.erased}"
    yield from (f"may have missed traffic: {_BLIND.get(cause, cause)}" for cause in run.blind)


def _state(run: Run) -> str:
    return run.ending or ("waiting" if run.closed else "open")


def _endings(runs: Sequence[Run]) -> str:
    return ", ".join(f"{n} {state}" for state, n in sorted(Counter(map(_state, runs)).items()))


def _sign_offs(summary: Summary) -> Iterator[str]:
    signed = defaultdict(list)
    for receipt in summary.receipts:
        for frame in receipt.frames:
            signed[frame.run].append((receipt, frame.as_of))
    for run in summary.runs:
        owner = run.charter and run.charter.owner
        notes = [_state(run), f"owner {owner}" if owner else "no owner"]
        if not run.ending and run.charter and run.charter.deadline:
            notes.append(f"due {_time(run.charter.deadline)}")
        newest = max((as_of for _, as_of in signed[run.id]), default=0)
        for receipt, as_of in signed[run.id]:
            late = ", late" * (run.ending == "unresolved")
            before = f", before report {run.report}" * ((run.report or 0) > as_of)
            before = before or ", an earlier frame" * (as_of < newest)
            did = f"{_STANCES[receipt.stance]} by {receipt.person}"
            notes.append(f"{did} (row {receipt.row}{late}{before})")
        yield f"{run.id}  {'; '.join(notes)}"


def _receipts(summary: Summary) -> Iterator[str]:
    for one in summary.receipts:
        whose = f"{one.person} (key {one.key}, granted in row {one.grant})"
        did = f"{_STANCES[one.stance]} {len(one.frames)} of these runs"
        note = f": {one.note}" if one.note else ""
        yield f"{_time(one.time)}  row {one.row}  {whose} {did}{note}"


def _judged(report: Judged) -> str:
    names = {"findings": "findings", "acknowledged": "acknowledged", "unknown": "gaps"}
    counts = [
        f"{word} {report.counts[name]}" for name, word in names.items() if report.counts[name]
    ]
    return ", ".join([f"report {report.id}", *counts])


def _wide(report: Judged) -> str:
    scope = report.scope
    times = (f" {word} {_time(t)}" for word, t in (("from", scope.since), ("to", scope.until)) if t)
    about = f"{scope.run or 'all runs'}{''.join(times)}"
    return f"{_time(report.time)}  {report.verdict}  {about}: {_judged(report)}"


def _rulings(heading: str, rulings: Sequence[Ruling]) -> Iterator[str]:
    def line(one: Ruling) -> str:
        ended = f", withdrawn {_time(one.withdrawn)}" if one.withdrawn else ""
        by = f"{one.by} (token {one.token})" if one.token else one.by
        return f"{_time(one.time)}  {one.about} (row {one.row}{ended})  by {by}: {one.why}"

    return _section(f"{heading}: {len(rulings) or 'none'}", map(line, rulings))


def _time(time: datetime) -> str:
    return time.astimezone(UTC).replace(tzinfo=None).isoformat(" ", "seconds")


def _length(span: timedelta) -> str:
    minutes, seconds = divmod(int(span.total_seconds()), 60)
    hours, minutes = divmod(minutes, 60)
    parts = [f"{n} {unit}" for n, unit in ((hours, "h"), (minutes, "min"), (seconds, "s")) if n]
    return " ".join(parts) or "under 1 s"


def _plain(line: str) -> str:
    """By code point, since what Python calls printable changes with its version."""
    return "".join(
        ascii(c)[1:-1] if c < " " or "\x7f" <= c <= "\x9f" or "\u2028" <= c <= "\u202e" else c
        for c in line
    )
