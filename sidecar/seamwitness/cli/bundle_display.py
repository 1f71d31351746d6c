"""A verified bundle for a terminal."""

from contextlib import suppress

import click
import msgspec

from seamwitness.audit import phrases
from seamwitness.cli import display
from seamwitness.evidence import summary_text
from seamwitness.evidence.verify import BundleVerification
from seamwitness.log.report import Report
from seamwitness.text import printable


def show_bundle(result: BundleVerification) -> None:
    about = f"bundle of log {result.log}: {phrases.count(result.rows, 'row')}"
    if derived := sum(done.outcome == "derived" for done in result.derivations):
        about += f"; {derived} of {phrases.count(len(result.derivations), 'report')} derived again"
    display.headline(result.status, about)
    # What a tampered bundle says of its runs is not to be read as checked.
    if result.summary and not result.problems:
        click.echo()
        for line in summary_text.render(result.summary).split("\n")[:-1]:
            click.echo(printable(line))
        with suppress(msgspec.ValidationError):  # None, or a later version's.
            report = msgspec.convert(result.report, Report)
            click.echo()
            display.show_report(report, None, everything=True)
    display.show_details(result)
