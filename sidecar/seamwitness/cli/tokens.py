"""`token`."""

from datetime import UTC, datetime

import click

from seamwitness.cli.common import json_option, print_json, with_settings
from seamwitness.log import rows
from seamwitness.runs import access
from seamwitness.runs.admission import token_digest
from seamwitness.settings import Settings
from seamwitness.times import parse_moment


@click.group()
def token() -> None:
    """Give, list and revoke the API's tokens."""


@token.command()
@click.argument("name")
@click.option("--role", "its_role", type=click.Choice(access.ROLES), required=True)
@click.option(
    "--expires",
    type=parse_moment,
    metavar="WHEN",
    help="A span such as 90d or 12h, or a date or time.",
)
@with_settings("data")
def add(settings: Settings, name: str, its_role: rows.Role, expires: datetime | None) -> None:
    """Make a token for the API, and print it. It is shown only once.

    With `read` it sees runs, exchanges and reports. With `operate` it also opens and closes runs,
    posts ledgers and rules on findings. With `admin` it can do everything.

    \b
    Example:
      (umask 077; seamwitness token add ci --role operate --expires 90d > ci.token)
    """
    secret = access.new_api_token()
    digest = token_digest(secret)
    _write(
        settings, rows.ApiTokenAdded(name=name, role=its_role, token_sha256=digest, expires=expires)
    )
    click.echo(secret)


@token.command("list")
@json_option
@with_settings("data")
def list_(settings: Settings, as_json: bool) -> None:
    """List the named tokens that are not revoked, oldest first.

    \b
    Example:
      seamwitness token list
    """
    tokens = list(_tokens(settings).values())
    if as_json:
        return print_json(tokens)
    for row in tokens:
        ends = "expired" if access.has_expired(row, datetime.now(UTC)) else "expires"
        end = f"{ends} {row.expires:%FT%TZ}" if row.expires else "never expires"
        origin = f"added {row.time:%F} with {row.token or 'a command'}"
        click.echo(f"{row.name}\t{row.role}\t{end}\t{origin}")


@token.command()
@click.argument("name")
@with_settings("data")
def revoke(settings: Settings, name: str) -> None:
    """Revoke a token. No further request is let in with it.

    \b
    Example:
      seamwitness token revoke ci
    """
    tokens, row = _tokens(settings), rows.ApiTokenRevoked(name=name)
    if problem := access.token_problem(row, tokens, datetime.now(UTC)):
        raise click.UsageError(problem)
    click.echo(f"Revoked the token {name} with row {_write(settings, row)}.", err=True)
    if made := ", ".join(other.name for other in tokens.values() if other.token == name):
        click.echo(f"These were made with it, and are not revoked: {made}", err=True)


def _tokens(settings: Settings) -> access.ApiTokens:
    from seamwitness.audit.state_view import StateView

    return StateView(settings.folder).current().api_tokens


def _write(settings: Settings, row: rows.ApiTokenAdded | rows.ApiTokenRevoked) -> int:
    from seamwitness.sink import client, messages

    # What is wrong whatever the log holds must not start a log.
    is_new = isinstance(row, rows.ApiTokenAdded)
    if is_new and (problem := access.token_problem(row, {}, datetime.now(UTC))):
        raise click.UsageError(problem)
    return client.ask_or_write(settings, messages.ChangeToken(row)).row
