"""`person`."""

from datetime import datetime
from pathlib import Path

import click
from charset_normalizer import from_bytes

from seamwitness import times
from seamwitness.cli.common import json_option, print_json, printable, sign_off, with_settings
from seamwitness.errors import SeamwitnessError
from seamwitness.log import rows
from seamwitness.runs.access import has_expired
from seamwitness.runs.people import People, is_same, key_of, name_of
from seamwitness.runs.signatures import MAX_KEY_CHARS
from seamwitness.settings import Settings


@click.group()
def person() -> None:
    """Say who may sign receipts, and with which key."""


@person.command()
@click.argument("name")
@click.argument("key")
@click.option("--agent", help="Only for this agent's runs.  [default: for all]")
@click.option(
    "--expires",
    type=times.parse_moment,
    metavar="WHEN",
    help="A span such as 90d, or a date or time.",
)
@with_settings("data")
def add(
    settings: Settings, name: str, key: str, agent: str | None, expires: datetime | None
) -> None:
    """Grant a person the authority to sign receipts.

    KEY is an SSH public key or a passkey's line: itself, its file, or - for standard input.

    \b
    Example:
      seamwitness person add "$(git config user.name)" ~/.ssh/id_ed25519.pub
    """
    row = rows.Grant(person=name, key=_key(key), agent=agent, expires=expires)
    People().admit(row, times.now())  # What is wrong whatever the log holds must not start a log.
    number, fingerprint = sign_off(settings, row), key_of(row.key).fingerprint
    click.echo(f"Row {number} lets {row.person} sign with the key {fingerprint}.", err=True)


def _key(given: str) -> str:
    if given.lstrip().startswith("passkey ") or " AAAA" in given or "\n" in given:
        return given
    with click.open_file(given if given == "-" else Path(given).expanduser(), "rb") as file:
        data = file.read(8 * MAX_KEY_CHARS)
    return str(from_bytes(data).best() or "")


@person.command("list")
@json_option
@with_settings("data")
def list_(settings: Settings, as_json: bool) -> None:
    """List the grants that are not revoked, oldest first.

    \b
    Example:
      seamwitness person list
    """
    grants = list(_people(settings).grants.values())
    if as_json:
        return print_json(grants)
    for row in grants:
        ends = "expired" if has_expired(row, times.now()) else "expires"
        end = f"{ends} {row.expires:%FT%TZ}" if row.expires else "never expires"
        key = f"{row.key.split()[0]} {key_of(row.key).fingerprint}"
        click.echo(f"{row.seq}\t{printable(row.person)}\t{row.agent or 'all agents'}\t{key}\t{end}")


@person.command()
@click.argument("name")
@click.option("--grant", type=int, metavar="ROW", help="Only this one of their grants.")
@with_settings("data")
def revoke(settings: Settings, name: str, grant: int | None) -> None:
    """Revoke a person's grants. The receipts that they have signed stay valid.

    \b
    Example:
      seamwitness person revoke "$(git config user.name)"
    """
    theirs = (
        row for row in _people(settings).grants.values() if is_same(row.person, name_of(name))
    )
    if not (found := [row for row in theirs if grant in (None, row.seq)]):
        which = "no grant" if grant is None else f"no grant in row {grant}"
        raise SeamwitnessError(f"{name} has {which}; `seamwitness person list` shows them")
    for row in found:
        number = sign_off(settings, rows.GrantRevoked(grant=row.seq))
        click.echo(f"Revoked the grant of row {row.seq} with row {number}.", err=True)


def _people(settings: Settings) -> People:
    from seamwitness.audit.state_view import StateView

    return StateView(settings.folder).current().signoffs.people
