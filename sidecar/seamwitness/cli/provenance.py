"""`provenance`."""

from contextlib import AbstractContextManager
from typing import Any, BinaryIO
from urllib.parse import quote

import click
import msgspec
from charset_normalizer import from_bytes

from seamwitness.audit import phrases
from seamwitness.audit.view import LogView
from seamwitness.cli.common import (
    EXIT_CODES,
    api_url_option,
    at_desk,
    json_option,
    print_json,
    row_progress,
    with_settings,
)
from seamwitness.errors import SeamwitnessError, TooLargeError
from seamwitness.review.facts import Fact
from seamwitness.review.provenance import Provenance, check
from seamwitness.settings import Settings
from seamwitness.wire import canonical

_MAX_FILE_BYTES = 64 << 20
_FILE = click.File("rb")


@click.command()
@click.argument("run")
@click.option("--tool", help="This tool ran.")
@click.option("--server", metavar="HOST", help="On this MCP server, as the proxy saw.")
@click.option("--arguments", metavar="JSON", help="With exactly these arguments.")
@click.option(
    "--argument",
    "some",
    metavar="NAME=TEXT",
    multiple=True,
    help="With this one, among others. NAME:=JSON gives a number or the like.",
)
@click.option("--result", help="It gave this.")
@click.option("--result-file", type=_FILE, help="It gave what this file holds.")
@click.option(
    "--status", type=click.Choice(["ok", "error", "any"]), help="How it ended.  [default: ok]"
)
@click.option("--reply", help="A model replied with this text.")
@click.option("--reply-file", type=_FILE, help="A model replied with what this file holds.")
@click.option("--response-id", help="A model's reply had this id.")
@click.option("--response-sha256", metavar="HEX", help="Its body had this digest.")
@click.option("--written", metavar="PATH", help="This was created or changed in the workspace.")
@click.option("--deleted", metavar="PATH", help="This was deleted from the workspace.")
@json_option
@api_url_option
@with_settings("data", "provider", "mcp_server", "api_token_file")
def provenance(
    settings: Settings,
    run: str,
    arguments: str | None,
    some: tuple[str, ...],
    as_json: bool,
    api_url: str | None,
    **given: Any,
) -> int:
    """Check a fact against a run's rows. The exit code is 0 if backed, 1 if absent, 3 if unknown.

    \b
    Examples:
      seamwitness provenance "$RUN" --tool Bash --argument command="make test" && ./deploy
      seamwitness provenance "$RUN" --reply-file answer.txt
      seamwitness provenance "$RUN" --written src/app.py
    """
    from seamwitness.cli.display import headline, line

    for name in ("result", "reply"):
        if file := given.pop(f"{name}_file"):
            if given[name] is not None:
                raise click.UsageError(f"give either --{name} or --{name}-file")
            given[name] = _text(file)
    fact = Fact(**{name: value for name, value in given.items() if value is not None})
    fact.some_arguments = dict(map(_named, some))
    if arguments is not None:
        fact.arguments = _json(arguments, "--arguments")
    fact.check()
    found = _remotely(settings, api_url, run, fact) if api_url else _locally(settings, run, fact)
    if as_json:
        print_json(found)
    else:
        rows = f"  rows {', '.join(map(str, found.rows))}" if found.rows else ""
        headline(found.answer, found.summary + rows)
        for gap in found.gaps:
            line(f"{gap.rule}: {phrases.placed(gap)}", 2)
        if found.observers:
            line(f"Observers: {'; '.join(map(phrases.observer, found.observers))}.", 2, dim=True)
    return EXIT_CODES[found.answer]


def _locally(settings: Settings, run: str, fact: Fact) -> Provenance:
    with at_desk(settings) as desk, row_progress("Reading the run", None) as progress:
        own = desk.standing(run)

        def log() -> AbstractContextManager[LogView]:
            return LogView(settings.folder, only=own.agent).current(progress)

        return check(desk, own, fact, settings.terms(), log, progress)


def _remotely(settings: Settings, url: str, run: str, fact: Fact) -> Provenance:
    from seamwitness.api_client import ApiClient

    route, body = f"runs/{quote(run, safe='')}/provenance", msgspec.to_builtins(fact)
    return msgspec.convert(
        ApiClient(settings, url, "read").ask("POST", route, json=body), Provenance
    )


def _named(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise click.UsageError("--argument takes NAME=TEXT or NAME:=JSON")
    return (name[:-1], _json(value, "--argument")) if name.endswith(":") else (name, value)


def _json(text: str, flag: str) -> Any:
    try:
        return canonical.parse(text)
    except ValueError as error:
        raise click.UsageError(f"{flag} is not JSON: {error}") from None


def _text(file: BinaryIO) -> str:
    if len(data := file.read(_MAX_FILE_BYTES + 1)) > _MAX_FILE_BYTES:
        raise TooLargeError(f"{file.name} is larger than the limit of 64 MiB")
    if (text := from_bytes(data).best()) is None:
        raise SeamwitnessError(f"{file.name} is not text")
    return str(text)
