"""Reports and verifications for a terminal. An agent's text is never markup or a control code."""

import shutil
import sys
import textwrap
from collections import Counter
from collections.abc import Sequence

import click

from seamwitness.audit import phrases
from seamwitness.cli.policy import show_witnessed
from seamwitness.log.content import Content
from seamwitness.log.report import Finding, Note, Report
from seamwitness.log.verify import Lifecycles, Verification
from seamwitness.text import printable

SHOWN = 20
_COLOURS = {
    "consistent": "green",
    "valid": "green",
    "backed": "green",
    "absent": "red",
    "discrepant": "red",
    "tampered": "red",
    "unknown": "yellow",
}


def show_report(report: Report, content: Content | None, everything: bool = False) -> None:
    limit = None if everything else SHOWN
    headline(report.verdict, phrases.scope(report))
    line(phrases.tally(report))
    line(phrases.isolation(report))

    for number, finding in enumerate(report.findings[:limit], 1):
        click.echo()
        title = click.style(f"{number}. {phrases.title(finding)}", fg="red", bold=True)
        click.echo(f"{title}  {printable(phrases.where(finding))}")
        for text in phrases.account(finding):
            line(text, 3)
        if arguments := _arguments(finding, content):
            line(f"arguments on the wire: {arguments}", 3)
        line(f"id {finding.id}", 3, dim=True)
    _more(report.findings, limit)

    if report.acknowledged:
        heading("Acknowledged")
    for item in report.acknowledged[:limit]:
        finding = item.finding
        line(f"{finding.id} {phrases.title(finding)}  {phrases.where(finding)}", 2)
        for text in (*phrases.account(finding), phrases.acknowledgement(item)):
            line(text, 4)
    _more(report.acknowledged, limit)
    _notes("Not known", report.unknown, limit)
    _notes("Explained", report.explained, None if everything else 5)
    if report.other_traffic:
        heading("Other traffic")
        for traffic in report.other_traffic[:limit]:
            line(phrases.host(traffic), 2)
        _more(report.other_traffic, limit)
    if report.usage.calls or report.usage.failed_attempts:
        heading("Usage")
        line(phrases.spent(report.usage), 2)
    click.echo()
    for text in phrases.footer(report):
        line(text, dim=True)


def show_verification(result: Verification) -> None:
    counts = (
        f"{phrases.count(result.rows, 'row')}, {phrases.count(result.checkpoints, 'checkpoint')}"
    )
    headline(result.status, f"log {result.log}: {counts}")
    show_details(result)


def show_details(result: Verification) -> None:
    for problem in result.problems:
        line(problem.message, 2)
    if result.more_problems:
        line(f"… and {result.more_problems} more", 2)
    if result.runs and result.runs.states:
        _lifecycles(result.runs)
    if result.witnessed:
        show_witnessed(result.witnessed)
    if result.not_checked:
        heading("Not checked")
        for text in result.not_checked:
            line(text, 2)


def _lifecycles(runs: Lifecycles) -> None:
    states = ", ".join(f"{count:,} {state}" for state, count in sorted(runs.states.items()))
    heading("Runs")
    line(f"{states}; {phrases.count(runs.receipts, 'receipt')} checked", 2)
    if runs.overdue:
        heading("Overdue, with no ending")
        for run in sorted(runs.overdue, key=lambda run: not run.matters)[:100]:
            owner = f"owner {run.owner}" if run.owner else "no owner"
            line(f"{run.run}  agent {run.agent}, {owner}, due {run.due:%F %T} UTC", 2)
        if len(runs.overdue) > 100:
            line(f"… and {len(runs.overdue) - 100:,} more; --json names them all", 2)
        line("The sidecar has not run since, this is an older copy, or rows were cut.", 2)


def _arguments(finding: Finding, content: Content | None) -> str | None:
    """From the erasable content, as a help to the reader. The verdict did not use it."""
    if content and finding.subject in ("tool", "mcp") and finding.rows:
        text = content.text(finding.rows[0])
        return text and (text if len(text) <= 300 else f"{text[:300]}…")
    return None


def _notes(title: str, notes: Sequence[Note], limit: int | None) -> None:
    if notes:
        heading(title)
    shown: Counter[str] = Counter()
    for note in notes:
        shown[note.rule] += 1
        if limit is None or shown[note.rule] <= limit:
            line(f"{note.rule}: {phrases.placed(note)}", 2)
    for rule, count in shown.items():
        if limit and count > limit:
            line(f"… and {count - limit} more of {rule}; --all shows them", 2)


def _more(items: Sequence[object], limit: int | None) -> None:
    if limit and len(items) > limit:
        line(f"… and {len(items) - limit} more; --all shows them")


def headline(verdict: str, about: str) -> None:
    badge = click.style(verdict.upper(), fg=_COLOURS[verdict], bold=True)
    click.echo(f"{badge}  {printable(about)}")


def heading(text: str) -> None:
    click.echo("\n" + click.style(text, bold=True))


def line(text: str, indent: int = 0, dim: bool = False) -> None:
    text = " " * indent + printable(text)
    # Only a terminal is wrapped, so that a pipe gets one line for one thing.
    if sys.stdout.isatty():
        width = min(shutil.get_terminal_size().columns, 110)
        text = textwrap.fill(
            text, width, subsequent_indent=" " * (indent + 2), break_on_hyphens=False
        )
    click.secho(text, dim=dim or None)
