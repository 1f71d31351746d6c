"""`diff` and `report`."""

import atexit
import functools
import gc
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from seamwitness.audit import outputs
from seamwitness.cli.common import (
    EXIT_CODES,
    PATH,
    json_option,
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


@dataclass
class _Showing:
    form: outputs.FormName | None
    files: tuple[Path, ...]
    everything: bool

    def show(self, found: Report, view: "LogView") -> int:
        from seamwitness.cli.display import show_report

        for path in self.files:
            outputs.save(found, path)
        if self.form:
            click.echo(outputs.render(found, self.form), nl=False)
        else:
            show_report(found, view.content, self.everything)
        return EXIT_CODES[found.verdict]


def _showing(command: Callable[..., int]) -> Callable[..., int]:
    """Gives a command the options for a report's form, and calls it with `showing`."""

    @click.option("--all", "everything", is_flag=True, help="Do not shorten long lists.")
    @json_option
    @click.option("--as", "form", type=click.Choice(list(outputs.FORMS)), help="Print this form.")
    @click.option(
        "--output",
        multiple=True,
        type=PATH,
        metavar="FILE",
        help="Also save it, by the suffix: .md, .xml (JUnit), .csv, else JSON.",
    )
    @functools.wraps(command)
    def call(
        everything: bool,
        as_json: bool,
        form: outputs.FormName | None,
        output: tuple[Path, ...],
        **options: Any,
    ) -> int:
        if as_json and form not in (None, "json"):
            raise click.UsageError(f"give --json or --as {form}, not both")
        for path in output:
            outputs.form_of(path)
        return command(showing=_Showing("json" if as_json else form, output, everything), **options)

    return call


def time_given(_: click.Context, __: click.Parameter, text: str | None) -> datetime | None:
    try:
        return in_utc(datetime.fromisoformat(text)) if text else None
    except ValueError:
        raise click.BadParameter("give a time such as 2026-03-01T12:00:00Z") from None


@click.command()
@click.argument("ledger", nargs=-1, type=PATH)
@click.option("--received", is_flag=True, help="Also read what the agent has handed over.")
@click.option("--agent", help="Whose ledger it is.  [default: the run's, or the only agent]")
@click.option("--run", help="Judge this run only.")
@click.option("--since", callback=time_given, metavar="TIME", help="Judge exchanges from then on.")
@click.option("--until", callback=time_given, metavar="TIME", help="Judge exchanges before then.")
@_key_option
@_showing
@with_settings(
    "data", "format", "must_report", "require", "provider", "mcp_server", "column", "settle_seconds"
)
def diff(
    settings: Settings,
    ledger: tuple[Path, ...],
    received: bool,
    agent: str | None,
    run: str | None,
    since: datetime | None,
    until: datetime | None,
    key: Path | None,
    showing: _Showing,
) -> int:
    """Compare a ledger's files or folders with the log. Writes no row.

    \b
    Examples:
      seamwitness diff ledgers/coder --data data --agent coder
      seamwitness diff ledger.jsonl --output report.xml --output report.md
    """
    from rich.console import Console

    from seamwitness import ledgers
    from seamwitness.diff import Comparison

    if not (ledger or received):
        raise click.UsageError("give a LEDGER, or --received")
    if {path.resolve() for path in ledger} & {path.resolve() for path in showing.files}:
        raise click.UsageError("--output would overwrite the ledger; give another file")
    gc.disable()  # It would walk every row again and again, and find nothing to free.
    atexit.register(gc.freeze)  # Likewise at exit.
    began, terms, busy = time.monotonic(), settings.terms(), Console(stderr=True).status
    with busy("Reading the ledger"):
        sources = ledgers.collect(ledger) if ledger else ledgers.Sources()
    with reading_log(settings, key, None if run else agent) as view:
        scope = view.scope(agent, run, since, until)
        with busy("Comparing"):
            if received:
                handed_over = ledgers.collect_received(view.content, scope.agent)
                sources = ledgers.joined(sources, handed_over)
            claims = ledgers.read(
                sources, format=settings.format, columns=terms.columns, strict=True
            )
            del sources  # A long ledger's bytes would count towards the peak.
            # Once more, so that the log holds every call that the ledger can know of.
            with view.current():
                history, salts = view.history(scope.agent), view.salts(scope.agent)
            found = Comparison(history, salts, claims, terms, view.moment(began), scope).report(
                scope
            )
        return showing.show(found, view)


@click.command()
@click.argument("id", required=False, type=int)
@click.option("--agent", help="The newest report on this agent.")
@click.option("--run", help="The newest report on this run.")
@_key_option
@_showing
@with_settings("data")
def report(
    settings: Settings,
    id: int | None,
    agent: str | None,
    run: str | None,
    key: Path | None,
    showing: _Showing,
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
        return showing.show(view.report(id), view)
