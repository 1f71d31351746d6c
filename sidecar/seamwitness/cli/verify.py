"""`verify` and `checkpoint`."""

import sqlite3
from pathlib import Path
from typing import TYPE_CHECKING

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
from seamwitness.cli.policy import with_policy
from seamwitness.errors import SeamwitnessError
from seamwitness.layout import DataFolder
from seamwitness.settings import Settings

if TYPE_CHECKING:
    from seamwitness.evidence.witnessing.check import WitnessCheck
    from seamwitness.log.keyring import Keyring
    from seamwitness.log.notes import Verifier
    from seamwitness.log.store import Store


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
@with_policy
@json_option
def verify(
    folder: Path,
    key: Path,
    kept: tuple[Path, ...],
    every_signature: bool,
    witnesses: "WitnessCheck | None",
    as_json: bool,
) -> int:
    """Check a log with its public key alone.

    DIR is a data folder, or a copy of its log.db.

    \b
    Example:
      seamwitness verify data --key certs/log.vkey --checkpoint monday.checkpoint
    """
    from seamwitness.cli.display import show_verification
    from seamwitness.log import verify as verifier
    from seamwitness.log.notes import Verifier
    from seamwitness.log.store import Store

    public_key = Verifier.load(key)
    notes = [_kept_note(path, public_key.name) for path in kept]
    store = Store.for_reading(folder if folder.is_file() else DataFolder(folder).log)
    witnessed = None
    if witnesses:
        notes += witnesses.held(_keyring(store, public_key))
        witnessed = witnesses.judge_log(store, notes)
    with row_progress("Checking rows", None) as progress:
        result = verifier.verify(
            store,
            public_key,
            notes,
            progress,
            every_signature=every_signature or None,
            witnessed=witnessed,
        )
    if as_json:
        print_json(result)
    else:
        show_verification(result)
    return EXIT_CODES[result.status]


def _kept_note(path: Path, origin: str) -> bytes:
    from seamwitness.log.notes import MAX_FILE_BYTES, Checkpoint, decoded

    try:
        with path.open("rb") as file:
            note = decoded(file.read(MAX_FILE_BYTES)).encode()
        Checkpoint.parse(note, origin)
    except ValueError:
        raise SeamwitnessError(f"{path} is not a checkpoint of the log {origin}") from None
    return note


def _keyring(store: "Store", key: "Verifier") -> "Keyring":
    from seamwitness.log.keyring import Keyring
    from seamwitness.log.notes import NoteError

    try:
        return Keyring.read(store, key)
    except (NoteError, sqlite3.DatabaseError):  # The walk over the log will say what is wrong.
        return Keyring(key)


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
