"""`usage check` and `usage watch`."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from seamwitness.cli.common import (
    EXIT_CODES,
    PATH,
    json_option,
    print_json,
    printable,
    reading_log,
    with_settings,
)
from seamwitness.cli.usage_source import Source, parsed, past, span, with_source
from seamwitness.errors import SeamwitnessError

if TYPE_CHECKING:
    from seamwitness.audit.view import LogView
    from seamwitness.diff.billing.book import Book
    from seamwitness.diff.billing.reconciling import Difference
    from seamwitness.observers.billing.recording import Bookkeeper
    from seamwitness.sink.messages import AddObserved

_SHOWN = 50
_with_log = with_settings("data", "upstream_ca", "upstream_proxy", "upstream_proxy_file", "format")


@click.group()
def usage() -> None:
    """Compare a provider's usage records with the wire, or with a ledger."""


@usage.command()
@_with_log
@with_source
@click.option("--file", type=PATH, help="Read the report's saved pages, and pull nothing.")
@click.option("--ledger", multiple=True, type=PATH, help="Compare with this, and use no log.")
@click.option("--until", metavar="TIME", callback=parsed(past), help="End then.")
@json_option
def check(
    source: Source,
    agent: str | None,
    since: datetime | None,
    until: datetime | None,
    ledger: tuple[Path, ...],
    as_json: bool,
) -> int:
    """Write a key's settled usage to the log, and say what the proxy did not see of it.

    \b
    Examples:
      seamwitness usage check anthropic apikey_01AB --admin-key-file admin.key --agent coder
      seamwitness usage check openai key_AB --file usage.json --ledger ledger.jsonl
    """
    from seamwitness.observers.billing.recording import Bookkeeper
    from seamwitness.sink import client

    if since and until and since >= until:
        raise click.UsageError("--since must be before --until")
    if ledger:
        book, found = _against_ledger(source, ledger, since, until)
    else:
        with reading_log(source.settings) as view:
            send, keeper = partial(client.ask_or_write, source.settings), Bookkeeper(source.blank)
            book, found = _against_wire(source, view, keeper, agent, since, until, True, send)
    found = [d for d in found if d.until > (since or d.since) and d.since < (until or d.until)]
    return _show(book, found, "the ledger" if ledger else "the wire", as_json)


@usage.command()
@_with_log
@with_source
@click.option(
    "--every",
    metavar="SPAN",
    default="5m",
    show_default=True,
    callback=parsed(span),
    help="The pause between pulls.",
)
def watch(source: Source, agent: str | None, since: datetime | None, every: timedelta) -> None:
    """Keep writing a key's settled usage to the log, for the diff job to judge.

    \b
    Example:
      seamwitness usage watch anthropic apikey_01AB --admin-key-file admin.key --agent coder
    """
    from seamwitness.observers.billing.errors import may_pass
    from seamwitness.observers.billing.recording import Bookkeeper
    from seamwitness.sink import client

    # Never in the sink's place, which would keep one that restarts from its log.
    send = partial(client.ask, source.settings.folder)
    told: set[str] = set()
    keeper, is_first = Bookkeeper(source.blank), True
    with reading_log(source.settings) as view:
        agent = view.scope(agent, None).agent
        while True:
            try:
                book, found = _against_wire(
                    source, view, keeper, agent, since, None, is_first, send
                )
            except SeamwitnessError as error:
                if not may_pass(error, has_worked=not is_first):
                    raise
                click.echo(printable(f"seamwitness: {error}"), err=True)
            else:
                is_first = False
                if since and book.covers(since.timestamp(), since.timestamp()):
                    since = None
                for one in found:
                    if one.summary not in told:
                        told.add(one.summary)
                        click.echo(printable(f"{one.rule}: {one.summary}"))
            time.sleep(max(1, every.total_seconds()))


def _against_wire(
    source: Source,
    view: "LogView",
    keeper: "Bookkeeper",
    agent: str | None,
    since: datetime | None,
    until: datetime | None,
    anew: bool,
    send: Callable[["AddObserved"], object],
) -> tuple["Book", list["Difference"]]:
    from seamwitness.diff.billing.judging import Audit
    from seamwitness.observers.billing import recording

    with view.current():
        agent = view.scope(agent, None).agent
        revisit = timedelta.max if source.file else recording.REVISIT
        history = view.history(agent)
        since = since or recording.where_to_begin(history, keeper.book(history), revisit)
    billed = source.get(since, until)
    with view.current():
        book = keeper.book(view.history(agent))
        recording.refuse_a_shared_key(view, agent, book, billed)
        news = recording.news(agent, book, billed, anew)
    if news:
        send(news)
    with view.current():
        book = keeper.book(history := view.history(agent))
        assert book
        return book, Audit(history, book).differences


def _against_ledger(
    source: Source, paths: tuple[Path, ...], since: datetime | None, until: datetime | None
) -> tuple["Book", list["Difference"]]:
    from seamwitness import ledgers
    from seamwitness.diff.billing import uses
    from seamwitness.diff.billing.book import Book
    from seamwitness.diff.billing.reconciling import reconcile

    ledger = ledgers.read(ledgers.collect(paths), format=source.settings.format, strict=True)
    since = since or min((claim.time for claim in ledger.claims if claim.time), default=None)
    if not (since or source.file):
        raise click.UsageError("the ledger has no times; give --since")
    book = Book(billed := source.get(since, until))
    book.add(billed)
    found = reconcile(book, list(uses.in_the_ledger(ledger, billed)), "the ledger lacks")
    for one in found:
        one.rows = []  # There is no log.
    return book, found


def _show(book: "Book", found: list["Difference"], against: str, as_json: bool) -> int:
    from seamwitness.diff.billing.reconciling import UNSEEN

    findings = [one for one in found if one.rule == UNSEEN]
    gaps = [one for one in found if one.rule != UNSEEN]
    settled = [[datetime.fromtimestamp(time, UTC) for time in one] for one in book.settled]
    verdict = "discrepant" if findings else "unknown" if gaps or not book.periods else "consistent"
    if as_json:
        about = {"verdict": verdict, "key": book.name, "against": against, "settled": settled}
        print_json(about | {"totals_only": True, "findings": findings, "unknown": gaps})
        return EXIT_CODES[verdict]
    click.echo(printable(f"{verdict}: the {book.name} against {against}, by totals only"))
    for one in (*findings, *gaps)[:_SHOWN]:
        places = ", ".join([*(f"row {row}" for row in one.rows), *one.claims])
        click.echo(printable(f"  {one.rule}: {one.summary}" + f" ({places})" * bool(places)))
    if len(found) > _SHOWN:
        click.echo(f"  and {len(found) - _SHOWN:,} more, which --json lists")
    if settled and not book.periods:
        click.echo("Nothing was billed, as it also seems if the key's id is wrong.")
    stretches = ", ".join(f"{since:%F %R} to {until:%F %R}" for since, until in settled)
    click.echo(
        f"Settled: {stretches} UTC. What came later is pending."
        if settled
        else "No bucket has settled yet."
    )
    return EXIT_CODES[verdict]
