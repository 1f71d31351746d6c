"""Taking an agent's received files, while the proxy may be changing them."""

import fcntl
from pathlib import Path

from seamwitness.ledgers import folders, limits
from seamwitness.ledgers.claims import Unreadable
from seamwitness.ledgers.sources import Source, Sources, printable
from seamwitness.log.content import Content
from seamwitness.log.content.received import INDEX, Folder

_PLACE = "the files handed over"


def collect_received(content: Content, agent: str) -> Sources:
    """All that the agent has handed over. What cannot be taken is listed; a wrong key raises."""
    if stamp_received(root := content.folder.received, agent) is None:
        return Sources()
    try:
        # Were a reader to start again after a change instead, an agent could keep it at that.
        with Folder.locked(root / agent, content.received_key(agent), fcntl.LOCK_SH) as folder:
            return _take(folder)
    except OSError as error:
        return Sources(unreadable=[folders.unreadable(_PLACE, error)])


def stamp_received(root: Path, agent: str) -> object:
    """None until the agent hands something over. Then it changes with what was handed over."""
    try:
        status = (root / agent / INDEX).stat()
    except FileNotFoundError:  # An agent whose folder was emptied still owes its next ledger.
        return (root / agent).exists() or None
    except OSError as error:
        return error.strerror
    return status.st_ino, status.st_size, status.st_mtime_ns


def _take(folder: Folder) -> Sources:
    held = folder.load()
    if sum(content.size for content in held.listed()) > limits.MAX_LEDGER_BYTES:
        raise OSError(0, limits.LEDGER_TOO_LARGE)
    return Sources(
        [
            Source(printable(name), b"".join(data for p in parts for data in folder.read(p)))
            for name, parts in sorted(held.files.items())
        ],
        [Unreadable(_PLACE, reason) for reason in sorted({*held.lacking.values()})],
    )
