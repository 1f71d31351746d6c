"""`stop` and `resume`."""

import click

from seamwitness.cli.common import at_desk, give_order, with_name
from seamwitness.cli.sidecars import with_sidecar
from seamwitness.errors import SeamwitnessError
from seamwitness.log import rows
from seamwitness.settings import Settings

_all = click.option("--all", "everyone", is_flag=True, help="All agents.")


@click.command()
@click.argument("agent", required=False)
@_all
@with_name
@with_sidecar("data", only_running=True)
def stop(settings: Settings, agent: str | None, everyone: bool, why: str | None, by: str) -> None:
    """Cut an agent's streams, and refuse its requests until `resume`.

    \b
    Example:
      seamwitness stop coder --why "It is deleting branches"
    """
    row = _switch(settings, everyone, rows.Switch(stopped=True, agent=agent, by=by, why=why))
    click.echo(f"Stopped {agent or 'all agents'} of {settings.data} with row {row}.", err=True)


@click.command()
@click.argument("agent", required=False)
@_all
@with_name
@with_sidecar("data")
def resume(settings: Settings, agent: str | None, everyone: bool, why: str | None, by: str) -> None:
    """End a stop. An agent's own and the one for all are apart.

    \b
    Example:
      seamwitness resume coder
    """
    row = _switch(settings, everyone, rows.Switch(stopped=False, agent=agent, by=by, why=why))
    click.echo(f"Ended the stop of {agent or 'all agents'} with row {row}.", err=True)
    with at_desk(settings) as desk, desk.state() as state:
        left = [name or "all agents" for name in state.guards.stops if everyone or not name]
    if left:
        click.echo(f"Still stopped: {', '.join(left)}.", err=True)


def _switch(settings: Settings, everyone: bool, row: rows.Switch) -> int:
    if everyone == (row.agent is not None):
        raise click.UsageError("give either an agent's name or --all")
    # Otherwise a mistyped --data would stop a new, empty log, and the agents would go on.
    if not settings.folder.log.exists():
        raise SeamwitnessError(f"there is no log in {settings.data}; give the sidecar's --data")
    return give_order(settings, row)
