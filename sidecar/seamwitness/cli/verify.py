"""`verify` and `checkpoint`."""

import sqlite3
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from seamwitness.cli.common import (
    EXIT_CODES,
    PATH,
    json_option,
    print_json,
    row_progress,
    with_settings,
)
from seamwitness.cli.policy import with_policy
from seamwitness.errors import SeamwitnessError
from seamwitness.layout import DataFolder
from seamwitness.settings import Settings
from seamwitness.times import now, parse_time

if TYPE_CHECKING:
    from seamwitness.evidence.witnessing.check import WitnessCheck
    from seamwitness.log.keyring import Keyring
    from seamwitness.log.notes import Verifier
    from seamwitness.log.store import Store


@click.command()
@click.argument("folder", metavar="DIR_OR_BUNDLE", type=PATH)
@click.option("--key", required=True, type=PATH, help="The log's public key, log.vkey.")
@click.option(
    "--checkpoint", "kept", multiple=True, type=PATH, help="A checkpoint that you kept elsewhere."
)
@click.option(
    "--every-signature",
    is_flag=True,
    help="Check each row's and checkpoint's own signature too, not just the tree's. Far slower.",
)
@click.option(
    "--at",
    type=parse_time,
    metavar="TIME",
    help="For an old copy of a log: judge its runs' deadlines as of then.  [default: now]",
)
@with_policy
@json_option
def verify(
    folder: Path,
    key: Path,
    kept: tuple[Path, ...],
    every_signature: bool,
    at: datetime | None,
    witnesses: "WitnessCheck | None",
    as_json: bool,
) -> int:
    """Check a log or a bundle with its public key alone.

    DIR is a data folder, or a copy of its log.db. A BUNDLE comes from `export`.

    \b
    Examples:
      seamwitness verify data --key certs/log.vkey --checkpoint monday.checkpoint
      seamwitness verify q1.zip --key log.vkey
    """
    from seamwitness.cli.display import show_verification
    from seamwitness.evidence import lifecycle
    from seamwitness.log import database
    from seamwitness.log import verify as verifier
    from seamwitness.log.notes import Verifier
    from seamwitness.log.store import Store

    # A sidecar that is running takes up to a second to end a run.
    public_key, began = Verifier.load(key), now() - timedelta(seconds=1)
    notes = [kept_note(path, public_key.name) for path in kept]
    if _is_bundle(folder):
        from seamwitness.cli.bundle_display import show_bundle
        from seamwitness.evidence.verify import verify as verify_bundle

        with folder.open("rb") as file:
            found = verify_bundle(
                file,
                public_key,
                notes,
                witnesses=witnesses,
                every_signature=every_signature,
                stage=row_progress,
            )
        (print_json if as_json else show_bundle)(found)
        return EXIT_CODES[found.status]
    store = Store.for_reading(folder if folder.is_file() else DataFolder(folder).log)
    witnessed = None
    if witnesses:
        notes += witnesses.held(_keyring(store, public_key))
        with row_progress("Checking cosignatures", None) as progress:
            witnessed = witnesses.judge_log(store, notes, progress)
    with row_progress("Checking rows", None) as progress, database.snapshot(store.db):
        result = verifier.verify(
            store,
            public_key,
            notes,
            progress,
            every_signature=every_signature or None,
            witnessed=witnessed,
        )
        lifecycle.add_to_log(result, store, at or began)
    if as_json:
        print_json(result)
    else:
        show_verification(result)
    return EXIT_CODES[result.status]


def _is_bundle(path: Path) -> bool:
    if not path.exists():
        raise SeamwitnessError(f"there is no {path}; give a data folder or a bundle")
    if not path.is_file():
        if (path / "bundle.json").exists() and not DataFolder(path).log.exists():
            raise SeamwitnessError(f"{path} is an unpacked bundle; give its ZIP file, or zip it")
        return False
    with path.open("rb") as file:
        return file.read(2) == b"PK"


def kept_note(path: Path, origin: str | None = None) -> bytes:
    from seamwitness.log.notes import MAX_FILE_BYTES, Checkpoint, decoded

    try:
        with path.open("rb") as file:
            note = decoded(file.read(MAX_FILE_BYTES)).encode()
        Checkpoint.parse(note, origin)
    except ValueError:
        whose = f"the log {origin}" if origin else "a log"
        raise SeamwitnessError(f"{path} is not a checkpoint of {whose}") from None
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
    from seamwitness.audit.state_view import StateView

    click.echo(StateView(settings.folder).newest_checkpoint(), nl=False)
