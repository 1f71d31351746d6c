"""Reports and verifications for a terminal. An agent's text is never markup or a control code."""

import shutil
import sys
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

import click

from seamwitness.cli.common import printable
from seamwitness.log.content import Content
from seamwitness.log.report import Finding, HostTraffic, Note, Observer, Report, UsageTotals
from seamwitness.log.verify import Verification

SHOWN = 20
_ISOLATION = {
    True: "The agent was isolated: the operator declares that the proxy was its only way out.",
    False: "The agent was not isolated: it could have gone around the proxy unseen.",
}
_COLOURS = {
    "consistent": "green",
    "valid": "green",
    "discrepant": "red",
    "tampered": "red",
    "unknown": "yellow",
}


def show_report(report: Report, content: Content, everything: bool = False) -> None:
    scope, limit = report.scope, None if everything else SHOWN
    about = [f"agent {scope.agent}", scope.run or "all runs"]
    about += [
        f"{word} {t:%F %T %Z}" for word, t in (("from", scope.since), ("to", scope.until)) if t
    ]
    about += [f"report {report.id}"] if report.id is not None else []
    _headline(report.verdict, ", ".join(about))
    counts = ((len(report.findings), "finding"), (len(report.unknown), "gap"))
    _line(
        ", ".join(
            [*(_count(*count) for count in counts), f"{_count(report.matched, 'claim')} matched"]
        )
    )
    _line(_ISOLATION[report.isolated])

    for number, finding in enumerate(report.findings[:limit], 1):
        click.echo()
        title = f"{number}. {finding.kind} {finding.subject}"
        click.echo(f"{click.style(title, fg='red', bold=True)}  {_where(finding)}")
        _line(finding.summary, 3)
        if finding.cause and finding.cause not in finding.summary:
            _line(f"Likely cause: {finding.cause}", 3)
        if arguments := _arguments(finding, content):
            _line(f"arguments on the wire: {arguments}", 3)
    _more(report.findings, limit)

    _notes("Not known", report.unknown, limit)
    _notes("Explained", report.explained, None if everything else 5)
    if report.other_traffic:
        _heading("Other traffic")
        for traffic in report.other_traffic[:limit]:
            _line(_traffic(traffic), 2)
        _more(report.other_traffic, limit)
    if report.usage.calls or report.usage.failed_attempts:
        _heading("Usage")
        _line(_usage(report.usage), 2)
    click.echo()
    for line in _footer(report):
        _line(line, dim=True)


def show_verification(result: Verification) -> None:
    counts = f"{_count(result.rows, 'row')}, {_count(result.checkpoints, 'checkpoint')}"
    _headline(result.status, f"log {result.log}: {counts}")
    for problem in result.problems:
        _line(problem.message, 2)
    if result.more_problems:
        _line(f"… and {result.more_problems} more", 2)
    if result.not_checked:
        _heading("Not checked")
        for line in result.not_checked:
            _line(line, 2)


def _arguments(finding: Finding, content: Content) -> str | None:
    """From the erasable content, as a help to the reader. The verdict did not use it."""
    if finding.subject in ("tool", "mcp") and finding.rows:
        text = content.text(finding.rows[0])
        return text and (text if len(text) <= 300 else f"{text[:300]}…")
    return None


def _notes(heading: str, notes: Sequence[Note], limit: int | None) -> None:
    if notes:
        _heading(heading)
    shown: Counter[str] = Counter()
    for note in notes:
        shown[note.rule] += 1
        if limit is None or shown[note.rule] <= limit:
            where = _where(note)
            _line(f"{note.rule}: {note.summary}" + (f" ({where})" if where else ""), 2)
    for rule, count in shown.items():
        if limit and count > limit:
            _line(f"… and {count - limit} more of {rule}; --all shows them", 2)


def _footer(report: Report) -> Iterator[str]:
    ledger, files = report.ledger, report.ledger_files
    if files:
        name = files[0].name if len(files) == 1 else f"{len(files)} files"
        how = "detected" if ledger.format_detected else "as set"
        yield (
            f"Ledger: {name}, {_count(ledger.claims, 'claim')}, format {ledger.format} ({how}),"
            f" sha256 {ledger.sha256[:16]}; must report {', '.join(report.terms.must_report)}."
        )
    else:
        yield "No ledger came, which counts as an empty one."
    if report.matched_by:
        yield f"Matched by {', '.join(f'{by} ({n})' for by, n in report.matched_by.items())}."
    if report.observers:
        yield f"Observers: {'; '.join(map(_observer, report.observers))}."
    for name, count in report.left_out.items():
        yield f"Not recorded: {count:,} more of {name}; `seamwitness diff --all` shows them."
    if report.not_compared:
        yield f"Not compared: {'; '.join(report.not_compared)}."
    if report.earlier_discrepant is not None:
        yield f"An earlier report on this scope, {report.earlier_discrepant}, was discrepant."
    yield f"Limits: {' '.join(report.limits)}"


def _observer(observer: Observer) -> str:
    where = ", which ran on the agent's side and witnesses nothing" if observer.agent_side else ""
    return f"{observer.name} ({_count(observer.exchanges, 'exchange')}){where}"


def _usage(usage: UsageTotals) -> str:
    calls = _count(usage.calls, "model call")
    if usage.failed_attempts:
        calls += f" and {_count(usage.failed_attempts, 'failed attempt')}"
    cost = "cost unknown" if usage.cost_usd is None else f"${usage.cost_usd}"
    if usage.cost_usd is not None and usage.unpriced_calls:
        cost += f", plus {_count(usage.unpriced_calls, 'call')} of unknown cost"
    tokens = f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
    if usage.calls and not (usage.input_tokens or usage.output_tokens):
        tokens = "no tokens stated"
    return f"{calls}; {tokens}; {cost}"


def _traffic(traffic: HostTraffic) -> str:
    parts = [_count(traffic.writes, "write"), _count(traffic.reads, "read")]
    parts += [f"{traffic.refused} refused"] if traffic.refused else []
    sizes = f"{traffic.bytes_sent:,} bytes out, {traffic.bytes_received:,} in"
    return f"{traffic.host}: {', '.join(parts)}; {sizes}"


def _where(item: Finding | Note) -> str:
    numbers = ", ".join(map(str, item.rows))
    rows = [f"row{'s' if len(item.rows) > 1 else ''} {numbers}"] if item.rows else []
    return printable("; ".join([*rows, *item.claims]))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _more(items: Sequence[object], limit: int | None) -> None:
    if limit and len(items) > limit:
        _line(f"… and {len(items) - limit} more; --all shows them")


def _headline(verdict: str, about: str) -> None:
    badge = click.style(verdict.upper(), fg=_COLOURS[verdict], bold=True)
    click.echo(f"{badge}  {printable(about)}")


def _heading(text: str) -> None:
    click.echo("\n" + click.style(text, bold=True))


def _line(text: str, indent: int = 0, dim: bool = False) -> None:
    text = " " * indent + printable(text)
    # Only a terminal is wrapped, so that a pipe gets one line for one thing.
    if sys.stdout.isatty():
        width = min(shutil.get_terminal_size().columns, 110)
        text = textwrap.fill(
            text, width, subsequent_indent=" " * (indent + 2), break_on_hyphens=False
        )
    click.secho(text, dim=dim or None)
