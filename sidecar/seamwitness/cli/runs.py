"""`runs`."""

import click

from seamwitness import addresses
from seamwitness.cli.common import print_json, reading_log, with_settings
from seamwitness.runs.admission import new_token, token_digest
from seamwitness.settings import Settings


@click.group()
def runs() -> None:
    """Open, close and list runs."""


@runs.command("open")
@click.argument("agent")
@with_settings("data", "proxy_address")
def open_(settings: Settings, agent: str) -> None:
    """Open a run, and print its id and proxy URL as JSON.

    Traffic with the agent's own token belongs to the run too.

    \b
    Example:
      seamwitness runs open coder
    """
    from seamwitness.sink import client, messages

    token = new_token()
    run = client.ask_or_write(settings, messages.OpenRun(agent, token_digest(token))).run
    url = addresses.proxy_url(addresses.as_served(settings), (agent, token))
    print_json({"id": run, "proxy_url": url})


@runs.command()
@click.argument("run")
@with_settings("data")
def close(settings: Settings, run: str) -> None:
    """Close a run, cutting its exchanges that are still in flight.

    \b
    Example:
      seamwitness runs close run_0123456789abcdef
    """
    from seamwitness.audit.state_view import StateView
    from seamwitness.sink import client, messages

    if run not in StateView(settings.folder).current().runs:
        with reading_log(settings) as view:
            view.run(run)
    client.ask_or_write(settings, messages.CloseRun(run))
    click.echo(f"Closed {run}.", err=True)


@runs.command("list")
@with_settings("data")
def list_(settings: Settings) -> None:
    """List the runs, oldest first, with their newest verdicts.

    \b
    Example:
      seamwitness runs list
    """
    with reading_log(settings) as view:
        for name, run in view.runs.items():
            state = "closed" if run.closed else "open"
            verdict: str = run.reports[-1].report.verdict if run.reports else "no report"
            if run.ever_discrepant and verdict != "discrepant":
                verdict += ", earlier discrepant"
            click.echo(f"{name}\t{run.opened.agent}\t{run.opened.time:%F %T}\t{state}\t{verdict}")
