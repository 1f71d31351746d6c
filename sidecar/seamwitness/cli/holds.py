"""`hold`."""

import sys
from typing import TYPE_CHECKING

import click

from seamwitness.cli.common import (
    at_desk,
    give_order,
    json_option,
    print_cells,
    print_json,
    printable,
    with_name,
)
from seamwitness.cli.sidecars import with_sidecar
from seamwitness.errors import SeamwitnessError
from seamwitness.log import rows
from seamwitness.settings import Settings
from seamwitness.text import spelled

if TYPE_CHECKING:
    from seamwitness.review.guards import HoldInFull

_id = click.argument("id", type=click.IntRange(0, 2**53))


@click.group()
def hold() -> None:
    """Read, approve and deny the actions that wait for a person."""


@hold.command("list")
@json_option
@with_sidecar("data")
def list_(settings: Settings, as_json: bool) -> None:
    """List the holds, and the approvals that are yet to be used.

    \b
    Example:
      seamwitness hold list
    """
    from seamwitness.review import guards

    with at_desk(settings) as desk:
        found = guards.holds(desk)
    if as_json:
        return print_json(found)
    for one in found:
        state = f"{one.state} until {one.expires:%T} UTC"
        print_cells(one.id, one.agent, one.rule, one.what, one.url or "", state)
    if not found:
        click.echo("Nothing is held.", err=True)


@hold.command()
@_id
@json_option
@with_sidecar("data")
def show(settings: Settings, id: int, as_json: bool) -> None:
    """Print exactly what a held action will send.

    \b
    Example:
      seamwitness hold show 42
    """
    found = _read(settings, id)
    print_json(found) if as_json else _show(found)


@hold.command()
@_id
@click.option("--yes", is_flag=True, help="Do not ask.")
@with_name
@with_sidecar("data")
def approve(settings: Settings, id: int, yes: bool, why: str | None, by: str) -> None:
    """Show a held action, ask, and let those bytes pass once.

    \b
    Example:
      seamwitness hold approve 42
    """
    _show(_read(settings, id))
    if not (yes or sys.stdin.isatty()):
        raise SeamwitnessError("there is no terminal to ask on; give --yes")
    if yes or click.confirm("Approve this, once?", err=True, abort=True):
        row = give_order(settings, rows.HoldAnswer(hold=id, outcome="approved", by=by, why=why))
        click.echo(f"Approved with row {row}.", err=True)


@hold.command()
@_id
@with_name
@with_sidecar("data")
def deny(settings: Settings, id: int, why: str | None, by: str) -> None:
    """Refuse a held action, or withdraw an unused approval. The agent is told why.

    \b
    Example:
      seamwitness hold deny 42 --why "Not the production database"
    """
    row = give_order(settings, rows.HoldAnswer(hold=id, outcome="denied", by=by, why=why))
    click.echo(f"Denied with row {row}.", err=True)


def _read(settings: Settings, id: int) -> "HoldInFull":
    from seamwitness.review import guards

    with at_desk(settings) as desk:
        return guards.hold(desk, id)


def _show(found: "HoldInFull") -> None:
    """Behind a bar, so that no line of the agent's can pass for one of ours."""
    for line in found.shown.split("\n"):
        click.echo(f"| {spelled(line)}")
    about = f"Hold {found.id}: {found.what}, by {found.agent} in {found.run}. Rule {found.rule};"
    click.echo(printable(f"{about} {found.state} until {found.expires:%F %T} UTC."))
