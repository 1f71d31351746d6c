"""`diff` and `report`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from seamwitness.cli.common import (
    EXIT_CODES,
    PATH,
    json_option,
    print_json,
    reading_log,
    with_settings,
)
from seamwitness.errors import NotFoundError
from seamwitness.log.report import Report
from seamwitness.settings import Settings
from seamwitness.times import in_utc

if TYPE_CHECKING:
    from seamwitness.audit.view import LogView

_key_option = click.option(
    "--key", type=PATH, help="The log's public key.  [default: the data folder's log.vkey]"
)
_all_option = click.option("--all", "everything", is_flag=True, help="Do not shorten long lists.")


def _time(_: click.Context, __: click.Parameter, text: str | None) -> datetime | None:
    try:
        return in_utc(datetime.fromisoformat(text)) if text else None
    except ValueError:
        raise click.BadParameter("give a time such as 2026-03-01T12:00:00Z") from None


@click.command()
@click.argument("ledger", nargs=-1, required=True, type=PATH)
@click.option("--agent", help="Whose ledger it is.  [default: the run's, or the only agent]")
@click.option("--run", help="Judge this run only.")
@click.option("--since", callback=_time, metavar="TIME", help="Judge exchanges from then on.")
@click.option("--until", callback=_time, metavar="TIME", help="Judge exchanges before then.")
@_key_option
@_all_option
@json_option
@with_settings(
    "data", "format", "must_report", "require", "provider", "mcp_server", "column", "settle_seconds"
)
def diff(
    settings: Settings,
    ledger: tuple[Path, ...],
    agent: str | None,
    run: str | None,
    since: datetime | None,
    until: datetime | None,
    key: Path | None,
    everything: bool,
    as_json: bool,
) -> int:
    """Compare a ledger's files or folders with the log. Writes no row.

    \b
    Example:
      seamwitness diff ledgers/coder --data data --agent coder
    """
    from rich.console import Console

    from seamwitness import ledgers
    from seamwitness.diff import Comparison

    now, terms, busy = datetime.now(UTC), settings.terms(), Console(stderr=True).status
    with busy("Reading the ledger"):
        sources = ledgers.collect(ledger)
        claims = ledgers.read(sources, format=settings.format, columns=terms.columns, strict=True)
    with reading_log(settings, key) as view:
        scope = view.scope(agent, run, since, until)
        with busy("Comparing"):
            history, salts = view.history(scope.agent), view.salts(scope.agent)
            found = Comparison(history, salts, claims, terms, now, scope).report(scope)
        return _show(found, view, as_json, everything)


@click.command()
@click.argument("id", required=False, type=int)
@click.option("--agent", help="The newest report on this agent.")
@click.option("--run", help="The newest report on this run.")
@_key_option
@_all_option
@json_option
@with_settings("data")
def report(
    settings: Settings,
    id: int | None,
    agent: str | None,
    run: str | None,
    key: Path | None,
    everything: bool,
    as_json: bool,
) -> int:
    """Show a recorded report; without ID, the newest.

    \b
    Example:
      seamwitness report --agent coder
    """
    with reading_log(settings, key) as view:
        if id is None:
            heads = [
                head
                for head in view.reports
                if agent in (None, head.agent) and run in (None, head.report.scope.run)
            ]
            if not heads:
                raise NotFoundError("there is no such report yet; `serve --ledgers DIR` makes them")
            id = heads[-1].seq
        return _show(view.report(id), view, as_json, everything)


def _show(found: Report, view: "LogView", as_json: bool, everything: bool) -> int:
    from seamwitness.cli.display import show_report

    if as_json:
        print_json(found)
    else:
        show_report(found, view.content, everything)
    return EXIT_CODES[found.verdict]
