"""The log's keys, as the command line and the API show them."""

from contextlib import closing
from datetime import datetime
from typing import Literal

import msgspec

from seamwitness.errors import TamperedError
from seamwitness.layout import DataFolder
from seamwitness.log.keyring import Keyring
from seamwitness.log.notes import NoteError, Verifier
from seamwitness.log.store import Store


class LogKey(msgspec.Struct):
    id: str
    vkey: str
    state: Literal["current", "overlap", "retired"]
    first_row: int
    since: datetime | None
    """Null for the first key."""
    overlap_until: datetime | None


def listed(folder: DataFolder) -> list[LogKey]:
    store = Store.for_reading(folder.log)
    with closing(store.db):
        try:
            # First the checkpoint, so that a rotation meanwhile cannot leave its key unknown.
            newest = store.newest_checkpoint()
            keyring = Keyring.read(store, Verifier.load(folder.public_key))
            if newest:
                keyring.open_checkpoint(newest)
        except NoteError as error:
            raise TamperedError(
                f"the log's keys do not verify: {error}; `seamwitness verify` names the rows"
            ) from None
    return [
        LogKey(
            id=key.verifier.key_id.hex(),
            vkey=key.verifier.vkey,
            state="current"
            if key is keyring.keys[-1]
            else "overlap"
            if key.overlap_until
            else "retired",
            first_row=key.start,
            since=key.since,
            overlap_until=key.overlap_until,
        )
        for key in keyring.keys
    ]
