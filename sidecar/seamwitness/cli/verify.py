"""`verify` and `checkpoint`."""

from pathlib import Path

import click

from seamwitness.cli.common import (
    EXIT_CODES,
    PATH,
    json_option,
    print_json,
    reading_log,
    row_progress,
    with_settings,
)
from seamwitness.errors import SeamwitnessError
from seamwitness.layout import DataFolder
from seamwitness.settings import Settings


@click.command()
@click.argument("folder", metavar="DIR", type=PATH)
@click.option("--key", required=True, type=PATH, help="The log's public key, log.vkey.")
@click.option(
    "--checkpoint", "kept", multiple=True, type=PATH, help="A checkpoint that you kept elsewhere."
)
@click.option(
    "--every-signature",
    is_flag=True,
    help="Check each row's and checkpoint's own signature too, not just the tree's. Far slower.",
)
@json_option
def verify(
    folder: Path, key: Path, kept: tuple[Path, ...], every_signature: bool, as_json: bool
) -> int:
    """Check a log with its public key alone.

    DIR is a data folder, or a copy of its log.db.

    \b
    Example:
      seamwitness verify data --key certs/log.vkey --checkpoint monday.checkpoint
    """
    from seamwitness.cli.display import show_verification
    from seamwitness.log import verify as verifier
    from seamwitness.log.notes import Checkpoint, Verifier
    from seamwitness.log.store import Store

    public_key = Verifier.load(key)
    checkpoints = []
    for path in kept:
        try:
            # Editors and shells change how a text file ends.
            checkpoints.append(path.read_text("utf-8-sig").strip().encode() + b"\n")
            Checkpoint.parse(checkpoints[-1], public_key.name)
        except ValueError as error:
            raise SeamwitnessError(f"{path} is not a checkpoint under {key}: {error}") from None
    store = Store.for_reading(folder if folder.is_file() else DataFolder(folder).log)
    with row_progress("Checking rows", None) as progress:
        result = verifier.verify(
            store, public_key, checkpoints, progress, every_signature=every_signature or None
        )
    if as_json:
        print_json(result)
    else:
        show_verification(result)
    return EXIT_CODES[result.status]


@click.command()
@with_settings("data")
def checkpoint(settings: Settings) -> None:
    """Print the log's newest checkpoint.

    Keep it where the log's owner cannot change it.

    \b
    Example:
      seamwitness checkpoint > monday.checkpoint
    """
    with reading_log(settings) as view:
        click.echo(view.store.newest_checkpoint(), nl=False)
