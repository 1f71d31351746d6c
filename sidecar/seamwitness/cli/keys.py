"""`key`."""

import click

from seamwitness.cli.common import json_option, print_json, with_settings
from seamwitness.errors import SeamwitnessError
from seamwitness.settings import Settings


@click.group()
def key() -> None:
    """Rotate, retire and list the keys that sign the log."""


@key.command()
@click.option(
    "--overlap-days",
    type=click.FloatRange(0, 365),
    default=7,
    show_default=True,
    metavar="N",
    help="How long the old key signs checkpoints too, for witnesses. 0 for a leaked key.",
)
@with_settings("data")
def rotate(settings: Settings, overlap_days: float) -> None:
    """Hand the log over to a new key, and print its public half.

    log.vkey stays as it is, and still verifies everything.

    \b
    Example:
      seamwitness key rotate
    """
    from seamwitness.audit import keys
    from seamwitness.sink import client, messages

    keys.listed(settings.folder)  # A mistyped --data must not start a log.
    row = client.ask_or_write(settings, messages.RotateKey(overlap_days)).row
    found = keys.listed(settings.folder)
    new = next(key for key in found if key.first_row == row + 1)
    old = found[found.index(new) - 1]
    click.echo(new.vkey)
    fate = (
        f"signs checkpoints too until {old.overlap_until:%F %R} UTC; give witnesses the new one"
        if old.overlap_until
        else "is destroyed; witnesses need the new one now"
    )
    click.echo(f"Rotated in row {row}. The old key {fate}.", err=True)


@key.command()
@with_settings("data")
def retire(settings: Settings) -> None:
    """End the overlap of every old key now, and destroy them.

    \b
    Example:
      seamwitness key retire
    """
    from seamwitness.audit import keys
    from seamwitness.sink import client, messages

    old = [key.id for key in keys.listed(settings.folder) if key.state == "overlap"]
    if not old:
        raise SeamwitnessError("no old key still signs; `seamwitness key rotate` replaces the key")
    client.ask_or_write(settings, messages.RetireKeys())
    click.echo(f"Retired {', '.join(old)}.", err=True)


@key.command("list")
@json_option
@with_settings("data")
def list_(settings: Settings, as_json: bool) -> None:
    """List the log's public keys, oldest first.

    \b
    Example:
      seamwitness key list
    """
    from seamwitness.audit import keys

    found = keys.listed(settings.folder)
    if as_json:
        return print_json(found)
    for key in found:
        until = f" until {key.overlap_until:%F %R}" if key.overlap_until else ""
        click.echo(f"{key.vkey}\tfrom row {key.first_row}\t{key.state}{until}")
    return None
