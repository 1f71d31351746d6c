"""A verified bundle for a terminal."""

from contextlib import suppress

import click
import msgspec

from seamwitness.audit import phrases
from seamwitness.cli import display
from seamwitness.cli.policy import show_witnessed
from seamwitness.evidence import summary_text
from seamwitness.evidence.verify import BundleVerification
from seamwitness.log.report import Report
from seamwitness.text import printable


def show_bundle(result: BundleVerification) -> None:
    if result.problems or not result.summary:
        return display.show_verification(result)
    about = f"bundle of log {result.log}: {phrases.count(result.rows, 'row')}"
    if derived := sum(done.outcome == "derived" for done in result.derivations):
        about += f"; {derived} of {phrases.count(len(result.derivations), 'report')} derived again"
    display._headline(result.status, about)
    click.echo()
    for line in summary_text.render(result.summary).split("\n")[:-1]:
        click.echo(printable(line))
    if result.report:
        with suppress(msgspec.ValidationError):  # A later version's; the summary has its verdict.
            report = msgspec.convert(result.report, Report)
            click.echo()
            display.show_report(report, None, everything=True)
    if result.witnessed:
        show_witnessed(result.witnessed)
    display._heading("Not checked")
    for line in result.not_checked:
        display._line(line, 2)
