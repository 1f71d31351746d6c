"""`receipt`."""

import json
import shlex
from contextlib import suppress
from pathlib import Path

import click
import msgspec

from seamwitness.cli.common import PATH, at_desk, json_option, print_json, printable, with_settings
from seamwitness.errors import SinkDownError
from seamwitness.review import receipt_forms, receipts
from seamwitness.review.desk import Desk
from seamwitness.runs.signatures.ssh import NAMESPACE
from seamwitness.settings import Settings


@click.group()
def receipt() -> None:
    """List receipts, and export them."""


@receipt.command("list")
@click.option("--agent", help="Only this agent's.")
@click.option("--run", help="Only those that name this run.")
@json_option
@with_settings("data")
def list_(settings: Settings, agent: str | None, run: str | None, as_json: bool) -> None:
    """List the receipts, oldest first.

    \b
    Example:
      seamwitness receipt list --agent coder
    """
    with at_desk(settings) as desk:
        found = [receipts.read(desk, id) for id in receipts.listed(desk, agent, run)]
    if as_json:
        return print_json(found)
    for one in found:
        runs = one.frames[0].run if len(one.frames) == 1 else f"{len(one.frames):,} runs"
        did = receipt_forms.DID[one.stance].lower()
        click.echo(
            f"{one.id}\t{one.time:%F %T}\t{printable(one.person)}\t{did}\t{one.agent}\t{runs}"
        )


@receipt.command()
@click.argument("id", type=int)
@click.option(
    "--as",
    "form",
    type=click.Choice(["in-toto", "html", "markdown", "ssh"]),
    default="in-toto",
    show_default=True,
    help="`ssh` gives a folder for `ssh-keygen -Y verify`.",
)
@click.option("--output", type=PATH, help="The file or the folder.  [default: standard output]")
@with_settings("data")
def export(settings: Settings, id: int, form: str, output: Path | None) -> None:
    """Export a receipt: as an in-toto statement, a printable file, or a pull request's line.

    ID is its row, as `receipt list --run RUN` gives it.

    \b
    Examples:
      seamwitness receipt export 42 --as html --output receipt.html
      seamwitness receipt export 42 --as markdown | gh pr comment --body-file -
    """
    from seamwitness.sink import client, messages

    if form == "ssh" and not output:
        raise click.UsageError("--as ssh writes several files; give --output a folder")
    with suppress(SinkDownError):
        client.ask(settings.folder, messages.Flush())  # For a checkpoint that covers it.
    with at_desk(settings) as desk:
        found = receipts.read(desk, id)
        if form == "ssh" and output:
            return _write_for_ssh(desk, found, output)
        data = _text(desk, found, form).encode()
    output.write_bytes(data) if output else click.echo(data, nl=False)


def _text(desk: Desk, found: receipts.Receipt, form: str) -> str:
    if form == "html":
        from seamwitness.web.printable import page

        return page(desk, found)
    if form == "markdown":
        return receipt_forms.markdown(found, receipts.frames(desk, found))
    return json.dumps(msgspec.to_builtins(receipts.in_toto(desk, found)), indent=2) + "\n"


def _write_for_ssh(desk: Desk, found: receipts.Receipt, folder: Path) -> None:
    files = receipt_forms.ssh_files(found, receipts.frames(desk, found))
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)
    signer = shlex.quote(receipt_forms.principal(found))
    click.echo(
        f"cd {shlex.quote(str(folder))} && ssh-keygen -Y verify -f allowed_signers -I {signer}"
        f" -n {NAMESPACE} -s statement.txt.sig < statement.txt"
    )
