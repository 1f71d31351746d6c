"""Before its first signature, a starting sink hears what the witnesses hold.

It has no network, so it names its log on a socket of its own, and the supervisor beside the API
asks them. The wait is short: no witness may keep traffic from being recorded.
"""

import logging
from contextlib import suppress
from pathlib import Path

import msgspec

from seamwitness import layout
from seamwitness.settings import Settings
from seamwitness.sink import messages as m
from seamwitness.sink.writer import Writer

ASKING_SECONDS = 1.5
"""For the witnesses to answer. The sink waits a second more for that, and as long to be asked."""
_MOST_BYTES = 2**24
logger = logging.getLogger(__name__)


def address(folder: layout.DataFolder) -> Path:
    return folder.socket("api").with_name("hearing.sock")


def hold(writer: Writer, settings: Settings) -> None:
    """Raises if a witness has a checkpoint of this log that the log does not extend."""
    if settings.role == "sink":  # It is not told the API's settings.
        has_witnesses = any(writer.cosignatures.notes(newest_first=True))
    else:
        has_witnesses = bool(settings.witness or settings.witness_policy)
    if has_witnesses and writer.state.last_time:
        for note in _heard(address(settings.folder), writer.verifier.name):
            writer.take_mark(note)


def _heard(path: Path, origin: str) -> list[bytes]:
    layout.make_private_folder(path.parent)
    path.unlink(missing_ok=True)
    with m.unix_socket(path, listen=True) as listener, suppress(OSError, msgspec.DecodeError):
        listener.settimeout(ASKING_SECONDS + 1)
        listener.listen()
        with listener.accept()[0] as peer, peer.makefile("rb") as answer:
            peer.settimeout(ASKING_SECONDS + 1)
            peer.sendall(origin.encode() + b"\n")
            return msgspec.msgpack.decode(answer.read(_MOST_BYTES), type=list[bytes])
    logger.warning("starting before the witnesses could be asked whether this log is current")
    return []
