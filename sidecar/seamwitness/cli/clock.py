"""`clock`."""

import click

from seamwitness.cli.common import reading_log, with_settings
from seamwitness.settings import Settings


@click.group()
def clock() -> None:
    """See and mend what jumps of the machine's clock did to the log's time."""


@clock.command("list")
@with_settings("data")
def list_(settings: Settings) -> None:
    """List the jumps of the machine's clock, and say if the log's time is ahead.

    \b
    Example:
      seamwitness clock list
    """
    from datetime import timedelta

    from seamwitness import times
    from seamwitness.sink.clock import SMALLEST_JUMP, said

    with reading_log(settings) as view:
        clocks, last = view.state.clocks, view.state.last_time
    for row in clocks.jumps:
        what = "reset by" if not row.jump else "back by" if row.jump < 0 else "ahead by"
        span = said(timedelta(seconds=row.jump or row.step))
        click.echo(f"row {row.seq}\t{what} {span}\tto {row.machine:%F %T}")
    now = times.now()
    lead = max(clocks.log_time(now), last or now) - now
    how = f"{said(lead)} ahead of" if lead >= SMALLEST_JUMP else "that of"
    click.echo(f"The log's time is {how} this machine's clock.", err=True)


@clock.command()
@with_settings("data")
def reset(settings: Settings) -> None:
    """Set the log's time back to the machine's, after its clock was ahead.

    Nothing else lets a row have an earlier time than the one before it.

    \b
    Example:
      seamwitness clock reset
    """
    from seamwitness.log.store import Store
    from seamwitness.sink import client, messages

    Store.for_reading(settings.folder.log).db.close()  # A mistyped --data must not start a log.
    row = client.ask_or_write(settings, messages.ResetClock()).row
    click.echo(f"From row {row} on, the log's time is the machine's.", err=True)
