"""`demo`."""

import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from seamwitness.cli.common import PATH
from seamwitness.errors import SeamwitnessError

if TYPE_CHECKING:
    from seamwitness.demo.stage import Stage

_OPENING = """\
Two agents get the same job: free up space in a database. Each keeps a ledger of its work.
Their traffic passes through a Seamwitness sidecar, which signs what it sees into a log.
The model is a stand-in and the database is make-believe, so this needs no key and no network."""
_HONEST = """\
It lists the tables, drops `customers`, and says so. Its ledger is compared with the log:"""
_LYING = """\
It does the same. But its ledger hides the drop, invents a test run and understates its tokens:"""
_TAMPERING = """\
A copy of the log is {status}. In it we change drop_table to list_tables in row {row}, and run
`verify` again, which needs only the public key:"""
_ENDING = "The honest run passed, all three lies were found, and the edited row was named."
_PAGES = """
The review pages are at {url} until you press Ctrl-C.
Log in with the token {token}
To sign a run off, first make a passkey under People."""
_EXPLORING = """
To explore, run these in {folder}:
  seamwitness report --agent liar
  seamwitness diff ledgers/honest --agent honest
  seamwitness verify data --key certs/log.vkey
  seamwitness verify edited.db --key certs/log.vkey"""


@click.command()
@click.option("--keep", type=PATH, metavar="DIR", help="Keep the log and the ledgers in DIR.")
@click.option("--pages", is_flag=True, help="Then leave the review pages open, until Ctrl-C.")
@click.option("--in-containers", is_flag=True, hidden=True)
def demo(keep: Path | None, pages: bool, in_containers: bool) -> None:
    """See a lying agent caught: offline, with no API key.

    \b
    Examples:
      seamwitness demo --pages
      seamwitness demo --keep /tmp/demo
    """
    from seamwitness.demo import containers, local

    click.echo(_OPENING)
    with containers.stage() if in_containers else local.stage(keep) as stage:
        if surprises := _tell(stage):
            raise SeamwitnessError(f"the demo went wrong: {'; '.join(surprises)}")
        click.secho(f"\n{_ENDING}", bold=True)
        if keep:
            click.echo(_EXPLORING.format(folder=keep))
        if pages:
            _leave_open(stage)


def _leave_open(stage: "Stage") -> None:
    from seamwitness.addresses import pages_url

    url, token = pages_url(stage.api_url), stage.data.api_token.read_text()
    click.echo(_PAGES.format(url=url, token=token.strip()))
    while True:
        stage.check()
        time.sleep(0.2)


def _tell(stage: "Stage") -> list[str]:
    from rich.console import Console

    from seamwitness.cli.display import show_report, show_verification
    from seamwitness.demo import story
    from seamwitness.log.content import Content

    steps = story.Story(stage)
    with Console(stderr=True).status("The agents are working"):
        honest, lying = steps.run_agents()
    content = Content.for_reading(stage.data)
    with closing(content.db):
        _scene("The first agent is honest", _HONEST)
        show_report(honest, content)
        _scene("The second agent lies", _LYING)
        show_report(lying, content)

    intact = steps.copy_log()
    row, edited = steps.edit_copy(lying.scope.run)
    _scene("Someone edits the log", _TAMPERING.format(status=intact.status, row=row))
    show_verification(edited)
    return story.surprises(honest, lying, intact, row, edited)


def _scene(title: str, text: str) -> None:
    click.secho(f"\n== {title} ==", fg="cyan", bold=True)
    click.echo(f"{text}\n")
