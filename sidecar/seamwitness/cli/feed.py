"""`feed`."""

import json
import time

import click

from seamwitness.cli.common import at_desk, print_json, with_settings
from seamwitness.review.feed import POLL_SECONDS, Feed
from seamwitness.settings import Settings


@click.command()
@click.option(
    "--from",
    "start",
    type=click.IntRange(0),
    metavar="ROW",
    help="The first row.  [default: the next new one]",
)
@click.option("--agent", help="Only this agent's rows.")
@click.option("--run", help="Only this run's rows, and its reports, receipts and ending.")
@click.option("--follow/--no-follow", default=True, help="Wait for more.  [default: follow]")
@with_settings("data")
def feed(
    settings: Settings, start: int | None, agent: str | None, run: str | None, follow: bool
) -> None:
    """Print rows as they are committed, one line of JSON each. Never give them to the agent.

    \b
    Example:
      seamwitness feed --from 1200 --agent coder | jq 'select(.kind == "mcp_call") | .name'
    """
    if start is None and not follow:
        raise click.UsageError("--no-follow needs --from, or there is nothing to print")
    with at_desk(settings) as desk:
        (rows := Feed(desk.size if start is None else start, agent, run)).check(desk)
        while True:
            before = rows.next_row
            for _, body in rows.take(desk):
                print_json(json.loads(body), compact=True)
            if rows.next_row == before:
                if not follow:
                    return
                time.sleep(POLL_SECONDS)
