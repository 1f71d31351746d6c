"""`runs`."""

import click

from seamwitness import addresses
from seamwitness.cli.charters import with_charter
from seamwitness.cli.common import (
    at_desk,
    json_option,
    print_json,
    printable,
    reading_log,
    sign_off,
    with_reason,
    with_settings,
)
from seamwitness.log import rows
from seamwitness.runs.admission import new_token, token_digest
from seamwitness.settings import Settings
from seamwitness.times import now


@click.group()
def runs() -> None:
    """Open, close, list and read runs."""


@runs.command("open")
@click.argument("agent")
@with_charter
@with_settings("data", "proxy_address")
def open_(settings: Settings, agent: str, charter: rows.Charter) -> None:
    """Open a run, and print its id and proxy URL as JSON.

    Traffic with the agent's own token belongs to the run too.

    \b
    Example:
      seamwitness runs open coder --promise "Fix the failing test" --accept "CI passes" \\
        --assume "The test is right" --owner "$(git config user.name)" --deadline 2d
    """
    from seamwitness.sink import client, messages

    token = new_token()
    asked = messages.OpenRun(agent, token_digest(token), charter=charter)
    run = client.ask_or_write(settings, asked).run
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

    StateView(settings.folder).current().signoffs.find(run)
    client.ask_or_write(settings, messages.CloseRun(run))
    click.echo(f"Closed {run}.", err=True)


@runs.command("list")
@with_settings("data")
def list_(settings: Settings) -> None:
    """List the runs, oldest first, with their states, newest verdicts and owners.

    \b
    Example:
      seamwitness runs list
    """
    with reading_log(settings) as view:
        for name, run in view.runs.items():
            standing = view.state.signoffs.runs[name]
            verdict: str = standing.verdict or "no report"
            if run.ever_discrepant and verdict != "discrepant":
                verdict += ", earlier discrepant"
            state = standing.state + ", overdue" * standing.is_overdue(now())
            cells = [name, standing.agent, f"{standing.opened:%F %T}", state, verdict]
            click.echo("\t".join([*cells, printable(standing.owner)] if standing.owner else cells))


@runs.command()
@click.argument("run")
@click.option("--for-model", is_flag=True, help="The compact view for a supervising model.")
@click.option("--all", "everything", is_flag=True, help="Do not shorten long lists.")
@json_option
@with_settings("data")
def show(settings: Settings, run: str, for_model: bool, everything: bool, as_json: bool) -> None:
    """Say who is on the hook, what was asked and done, and what differs or is not known.

    \b
    Example:
      seamwitness runs show run_0123456789abcdef
    """
    from seamwitness.cli.frame_display import show_run
    from seamwitness.review import model_view, person_view

    with at_desk(settings) as desk:
        standing = desk.standing(run)
        if for_model:
            return print_json(model_view.of(desk, standing), compact=True)
        most = None if everything else person_view.SHOWN
        view = person_view.of(desk, standing, its_frame := desk.frame(standing), most)
    print_json(view) if as_json else show_run(its_frame, view, most)


@runs.command()
@click.argument("run")
@with_settings("data")
def frame(settings: Settings, run: str) -> None:
    """Print a run's frame, which is what people sign, as JSON.

    \b
    Example:
      seamwitness runs frame run_0123456789abcdef | jq .unresolved
    """
    with at_desk(settings) as desk:
        print_json(desk.frame(desk.standing(run)))


@runs.command()
@click.argument("run")
@click.argument("item")
@with_reason
@with_settings("data")
def resolve(settings: Settings, run: str, item: str, why: str, by: str) -> None:
    """Address an assumption, a finding or a gap in a run's frame. The verdict stays.

    \b
    Example:
      seamwitness runs resolve run_0123456789abcdef assumption-1 --why "I restored the backup"
    """
    from seamwitness.review import signing

    row = rows.Resolution(of=run, item=item.strip().lower(), by=by, why=why)
    with at_desk(settings) as desk:
        signing.check_resolution(desk, row)
        standing = desk.standing(run)
    click.echo(f"Addressed {row.item} with row {sign_off(settings, row)}.", err=True)
    if not standing.ending and (signers := [one.person for one in standing.attestations()]):
        click.echo(f"That is a new frame, so these must sign again: {', '.join(signers)}", err=True)
