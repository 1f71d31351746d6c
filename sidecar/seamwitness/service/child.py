"""The entry point of the sink, a proxy worker or the API: `python -m seamwitness.service.child`.

The supervisor writes the settings to standard input, and keeps it open for as long as it lives.
The child answers on standard output with one line: `ready`, or why it cannot go on.
"""

import asyncio
import logging
import os
import signal
import socket
import sqlite3
import sys
import threading
from typing import Any

import uvloop

from seamwitness.errors import SeamwitnessError, describe
from seamwitness.faults import where
from seamwitness.service import READY, descriptors, logs
from seamwitness.settings import Settings
from seamwitness.sink import greeting

logger = logging.getLogger(__name__)


def main(role: str, descriptor: str | None = None) -> int:
    greeting.role = role
    descriptors.raise_limit()
    try:
        settings = Settings.model_validate_json(sys.stdin.buffer.readline())
        logs.configure(role, settings.log_format)
        threading.Thread(target=_die_with_supervisor, daemon=True).start()
        listener = socket.socket(fileno=int(descriptor)) if descriptor else None
        uvloop.run(_run(role, settings, listener))
    except sqlite3.Error as error:
        print(f"cannot write the log in {settings.data}: {error}", flush=True)
    except (SeamwitnessError, OSError) as error:
        print(describe(error), flush=True)
    else:
        return 0
    return 2


async def _run(role: str, settings: Settings, listener: socket.socket | None) -> None:
    stop = asyncio.Event()
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGTERM, stop.set)
    loop.set_exception_handler(_log_without_message)
    # Each role imports only its own code, so that the sink holds no parser of hostile bytes.
    if listener is None:
        from seamwitness.sink import server as sink

        await sink.serve(settings, stop, _ready)
    elif role == "proxy":
        from seamwitness_addons import worker

        await worker.serve(settings, listener, stop, _ready)
    else:
        from seamwitness.api import server as api

        await api.serve(settings, listener, stop, _ready)


def _ready() -> None:
    print(READY, flush=True)


def _die_with_supervisor() -> None:
    """An orphan would keep the port or the log from its successor. The log survives a crash."""
    while os.read(0, 1):
        pass
    os._exit(1)


def _log_without_message(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    if not isinstance(error := context.get("exception"), (type(None), OSError)):
        logger.error("unexpected %s", where(error))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
