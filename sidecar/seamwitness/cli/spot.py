"""`spot`."""

import click

from seamwitness.cli.common import json_option, print_json, sign_off, with_reason, with_settings
from seamwitness.log import rows
from seamwitness.settings import Settings


@click.group()
def spot() -> None:
    """Check a random sample of consistent runs by hand."""


@spot.command("list")
@json_option
@with_settings("data")
def list_(settings: Settings, as_json: bool) -> None:
    """List the runs that wait for a spot check, and say how often people have disagreed.

    \b
    Example:
      seamwitness spot list
    """
    from seamwitness.audit.state_view import StateView

    known = StateView(settings.folder).current().signoffs
    queued = [run for run in known.runs.values() if run.awaits_spot_check]
    rate = known.disagreement()
    if as_json:
        return print_json({"queued": [run.id for run in queued], "disagreement": rate})
    for run in queued:
        click.echo(f"{run.id}\t{run.agent}\t{run.opened:%F %T}")
    click.echo(rate.sentence(), err=True)


@spot.command()
@click.argument("run")
@click.argument("answer", type=click.Choice(["agree", "disagree"]))
@with_reason
@with_settings("data")
def record(settings: Settings, run: str, answer: str, why: str, by: str) -> None:
    """Say whether you agree that a queued run is consistent.

    \b
    Example:
      seamwitness spot record run_0123456789abcdef agree --why "compared the diff with its log"
    """
    row = rows.SpotCheck(of=run, agrees=answer == "agree", by=by, why=why)
    click.echo(f"Recorded the spot check as row {sign_off(settings, row)}.", err=True)
