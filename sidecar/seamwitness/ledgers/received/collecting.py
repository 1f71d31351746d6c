"""Taking an agent's received files, while the proxy may be changing them."""

import fcntl
import os
from pathlib import Path

from seamwitness.ledgers import folders, limits
from seamwitness.ledgers.claims import Unreadable
from seamwitness.ledgers.received import index
from seamwitness.ledgers.sources import Source, Sources, printable

_PLACE = "the files handed over"


def collect_received(root: Path, agent: str) -> Sources:
    """All that the agent has handed over. Never raises: what cannot be taken is listed."""
    if stamp_received(root, agent) is None:
        return Sources()
    try:
        # Were a reader to start again after a change instead, an agent could keep it at that.
        with index.locked(root / agent, fcntl.LOCK_SH) as held:
            return _take(root / agent, held)
    except OSError as error:
        return Sources(unreadable=[folders.unreadable(_PLACE, error)])


def stamp_received(root: Path, agent: str) -> object:
    """None until the agent hands something over. Then it changes with what was handed over."""
    try:
        status = (root / agent / index.NAME).stat()
    except FileNotFoundError:  # An agent whose folder was emptied still owes its next ledger.
        return (root / agent).exists() or None
    except OSError as error:
        return error.strerror
    return status.st_ino, status.st_size, status.st_mtime_ns


def _take(folder: Path, held: index.Index) -> Sources:
    if sum(content.size for content in held.files.values()) > limits.MAX_LEDGER_BYTES:
        raise OSError(0, limits.LEDGER_TOO_LARGE)
    return Sources(
        [Source(printable(name), _read(folder, held.files[name])) for name in sorted(held.files)],
        [Unreadable(_PLACE, reason) for reason in sorted({*held.lacking.values()})],
    )


def _read(folder: Path, content: index.Content) -> bytes:
    if not content.size:
        return b""
    with folders.open_file(None, str(folder / content.blob)) as file:
        data = os.pread(file.fileno(), content.size, 0)
    if len(data) < content.size:
        raise OSError(0, "a file was cut short; empty the folder")
    return data
