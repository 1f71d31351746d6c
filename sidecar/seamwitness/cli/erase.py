"""`erase`."""

from functools import partial

import click

from seamwitness.cli.common import (
    EXIT_CODES,
    json_option,
    print_json,
    reading_log,
    row_progress,
    with_settings,
)
from seamwitness.settings import Settings


@click.command()
@click.option("--run", help="The closed run whose content is to go.")
@click.option("--agent", help="All of this agent's runs, and its own salt.")
@click.option("--why", help="A reason, for the signed row.")
@click.option("--unjudged", is_flag=True, help="Also a run that has no report yet.")
@json_option
@with_settings("data")
def erase(
    settings: Settings,
    run: str | None,
    agent: str | None,
    why: str | None,
    unjudged: bool,
    as_json: bool,
) -> int:
    """Erase a run's content for good. Its rows stay, and a signed row says so.

    Texts, bodies, the salt, and each kept ledger that tells of the run go. The exit code is 3 while
    some of that is not yet gone from the disk.

    \b
    Example:
      seamwitness erase --run run_0123456789abcdef --why "It held a customer's address"
    """
    from seamwitness.audit import erasing
    from seamwitness.sink import client, messages

    if bool(run) == bool(agent):
        raise click.UsageError("give either --run or --agent")
    why = why and why.encode(errors="replace").decode()
    ask = partial(client.ask_or_write, settings)
    with reading_log(settings) as view:
        retained = view.state.retained
    if run:
        done = erasing.erase_run(ask, retained, messages.Erase(run, why, unjudged))
    else:
        with row_progress("Erasing", None) as progress:
            asked = messages.EraseSalt(agent or "", why)
            done = erasing.erase_agent(ask, retained, asked, unjudged, progress)
    if as_json:
        print_json(done)
    else:
        what = run or f"{done.agent} ({len(done.runs)} runs)"
        rows = f", as row {done.rows[-1]} says" if done.rows else ""
        click.echo(f"The content of {what} is erased{rows}. Backups still have it.")
        if done.runs_kept:
            click.echo(
                f"{done.agent} has other runs ({done.runs_kept}), which keep whatever their own"
                " traffic repeats of this one."
            )
        if done.received_kept:
            click.echo(
                "Some of what it handed over stays until its other runs are judged, or could not"
                " be deleted; the sink's output would say why."
            )
        if not done.finished:
            click.echo("Some of it is still on the disk. The sink goes on; ask again to be sure.")
    return 0 if done.finished and not done.received_kept else EXIT_CODES["unknown"]
