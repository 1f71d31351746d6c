"""Asks the witnesses for a sink that is starting. See sink/hearing.py."""

import threading
import time
from contextlib import suppress

import msgspec

from seamwitness.errors import SeamwitnessError
from seamwitness.settings import Settings

POLL_SECONDS = 0.2


def start(settings: Settings) -> None:
    """Also in an API without witnesses, since a sink that once had some waits to hear that."""
    has_witnesses = settings.witness or settings.witness_policy
    if settings.role == "api" or (settings.role == "all" and has_witnesses):
        threading.Thread(target=_run, args=[settings], daemon=True).start()


def _run(settings: Settings) -> None:
    from seamwitness.evidence.witnessing.client import held_checkpoints
    from seamwitness.sink import hearing
    from seamwitness.sink import messages as m

    path = hearing.address(settings.folder)
    while True:
        with suppress(OSError, SeamwitnessError), m.unix_socket(path) as sock:
            origin = sock.recv(4096).decode().strip()
            held = held_checkpoints(settings.witnesses(), origin, hearing.ASKING_SECONDS)
            sock.sendall(msgspec.msgpack.encode(held))
        time.sleep(POLL_SECONDS)
