"""`effect`."""

from typing import Any

import click

from seamwitness.cli.common import (
    at_desk,
    give_order,
    json_option,
    print_cells,
    print_json,
    with_reason,
)
from seamwitness.cli.sidecars import with_sidecar
from seamwitness.log import rows
from seamwitness.settings import Settings


@click.group()
def effect() -> None:
    """List and settle effects whose answer never came."""


@effect.command("list")
@json_option
@with_sidecar("data")
def list_(settings: Settings, as_json: bool) -> None:
    """List the effects that are in doubt, or only acknowledged.

    \b
    Example:
      seamwitness effect list
    """
    from seamwitness.review import guards

    with at_desk(settings) as desk:
        found = guards.effects(desk)
    if as_json:
        return print_json(found)
    for one in found:
        what = f"{', '.join(each.name for each in one.effects)} on {one.host}"
        state = f"acknowledged by {one.acknowledged_by}" if one.acknowledged_by else "in doubt"
        print_cells(one.id, f"{one.time:%F %T}", one.agent, what, state, one.why)
    if not found:
        click.echo("No effect is in doubt.", err=True)


@effect.command()
@click.argument("id", type=click.IntRange(0, 2**53))
@click.argument("outcome", type=click.Choice(["confirmed", "not_done", "acknowledged"]))
@with_reason
@with_sidecar("data")
def settle(settings: Settings, id: int, outcome: Any, why: str, by: str) -> None:
    """Say that an effect happened, that it did not, or only that you have seen it.

    \b
    Example:
      seamwitness effect settle 42 confirmed --why "The refund is in the bank's records"
    """
    row = rows.Settlement(effect=id, outcome=outcome, by=by, why=why)
    click.echo(f"Recorded as row {give_order(settings, row)}.", err=True)
