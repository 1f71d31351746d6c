"""`pin`."""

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
    from seamwitness.review.guards import PinInFull

_COLOURS = {"+": "green", "-": "red"}


@click.group()
def pin() -> None:
    """Read and accept changes to MCP servers' tools."""


@pin.command("list")
@json_option
@with_sidecar("data")
def list_(settings: Settings, as_json: bool) -> None:
    """List the servers that have a pin, or wait for one.

    \b
    Example:
      seamwitness pin list
    """
    from seamwitness.review import guards

    with at_desk(settings) as desk:
        found = guards.pins(desk)
    if as_json:
        return print_json(found)
    for one in found:
        how = f"by {one.pinned_by}" if one.pinned_by else "at first sight"
        state = "changed" if one.state == "changed" else f"pinned {how}"
        print_cells(one.id, one.host, one.agent or "all agents", state)
    if not found:
        click.echo("No server has a pin.", err=True)


@pin.command()
@click.argument("server")
@json_option
@with_sidecar("data")
def show(settings: Settings, server: str, as_json: bool) -> None:
    """Print a server's changes as a diff, or else all that is pinned. SERVER is an id or a host.

    \b
    Example:
      seamwitness pin show tools.example
    """
    found = _read(settings, server)
    print_json(found) if as_json else _show(found)


@pin.command()
@click.argument("server")
@click.option("--digest", help="That of what you have read; then it does not ask.")
@with_name
@with_sidecar("data")
def accept(settings: Settings, server: str, digest: str | None, why: str | None, by: str) -> None:
    """Show what a server last listed, ask, and pin it. Its hints then count.

    \b
    Example:
      seamwitness pin accept tools.example
    """
    found = _read(settings, server)
    if not digest:
        _show(found)
        if not sys.stdin.isatty():
            raise SeamwitnessError("there is no terminal to ask on; give --digest")
        click.confirm("Pin this?", err=True, abort=True)
    row = rows.Pin(server=found.id, action="accept", by=by, why=why)
    row.digest = (digest or found.digest).strip().lower()
    click.echo(f"Pinned with row {give_order(settings, row)}.", err=True)


@pin.command()
@click.argument("server")
@with_name
@with_sidecar("data")
def keep(settings: Settings, server: str, why: str | None, by: str) -> None:
    """Drop a server's changes and keep the old pin, once the server has gone back to it.

    \b
    Example:
      seamwitness pin keep tools.example
    """
    row = rows.Pin(server=_read(settings, server).id, action="keep", by=by, why=why)
    click.echo(f"Kept the old pin with row {give_order(settings, row)}.", err=True)


@pin.command()
@click.argument("server")
@with_name
@with_sidecar("data")
def forget(settings: Settings, server: str, why: str | None, by: str) -> None:
    """Drop a server's pin, and erase its text. Its next listing is a first sight.

    \b
    Example:
      seamwitness pin forget tools.example
    """
    row = rows.Pin(server=_read(settings, server).id, action="forget", by=by, why=why)
    click.echo(f"Forgot the pin with row {give_order(settings, row)}.", err=True)
    click.echo("Unless `first_sight` is off, whatever it shows next will be trusted.", err=True)


def _read(settings: Settings, server: str) -> "PinInFull":
    from seamwitness.review import guards

    with at_desk(settings) as desk:
        server = server.strip()
        ids = [
            one.id
            for one in guards.pins(desk)
            if server in (one.host, one.host.removeprefix("stdio:"))
        ]
        if len(ids) > 1:
            raise SeamwitnessError(f"{server} has several pins; give one of {', '.join(ids)}")
        return guards.pin(desk, ids[0] if ids else server)


def _show(found: "PinInFull") -> None:
    for part in found.parts:
        click.secho(spelled(part.name) + (f": {part.change}" if part.change else ""), bold=True)
        for line in part.lines:
            click.secho(spelled(line), fg=_COLOURS.get(line[:1]))
    click.echo(printable(f"{found.host} is {found.state}. Its digest is {found.digest}"))
