"""A sidecar that lives for as long as any `seamwitness run` uses it, however those end.

Each holds a shared lock on `users`. The keeper, a process of its own, waits for that lock, and
holds it while the sidecar stops.
"""

import fcntl
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import IO

from seamwitness import layout
from seamwitness.errors import SeamwitnessError, SinkDownError, describe
from seamwitness.layout import DataFolder
from seamwitness.running import ROUTING
from seamwitness.service import supervisor
from seamwitness.settings import Settings, flag
from seamwitness.sink import client
from seamwitness.sink import messages as m
from seamwitness.sink.greeting import MisfitError


@contextmanager
def using(settings: Settings) -> Iterator[bool]:
    """Starts a sidecar on the data folder unless one is there. Gives whether it is a keeper's."""
    folder = settings.folder
    layout.make_private_folder(_file(folder, "gate").parent)
    with _file(folder, "users").open("a") as users:
        try:
            with _locked(folder, "gate"):
                fcntl.flock(users, fcntl.LOCK_SH)
                if not _is_served(folder):
                    _start(settings)
                if kept := _is_held(folder, "alive"):
                    _check_routing(settings)
            yield kept
        finally:
            with _locked(folder, "gate"):
                users.close()
                if _is_unused(folder):
                    _wait_for(folder, "alive")


def _file(folder: DataFolder, name: str) -> Path:
    return folder.root / "keeper" / name


def _locked(folder: DataFolder, name: str, how: int = fcntl.LOCK_EX) -> IO[str]:
    file = _file(folder, name).open("a")
    try:
        fcntl.flock(file, how)
    except BaseException:
        file.close()
        raise
    return file


def _wait_for(folder: DataFolder, name: str) -> None:
    _locked(folder, name, fcntl.LOCK_SH).close()


def _is_held(folder: DataFolder, name: str, against: int = fcntl.LOCK_SH) -> bool:
    try:
        _locked(folder, name, against | fcntl.LOCK_NB).close()
    except BlockingIOError:
        return True
    return False


def _is_unused(folder: DataFolder) -> bool:
    """Nobody holds `users`, or the keeper does."""
    return not _is_held(folder, "users", fcntl.LOCK_EX) or _is_held(folder, "users")


def _is_served(folder: DataFolder) -> bool:
    try:
        return bool(client.ask(folder, m.Status()))
    except MisfitError:
        raise
    except SinkDownError:
        return False


def _routing(settings: Settings) -> list[str]:
    """As digests, since a proxy's URL may hold a password."""
    return [sha256(repr(getattr(settings, name)).encode()).hexdigest() for name in ROUTING]


def _check_routing(settings: Settings) -> None:
    theirs = _file(settings.folder, "routing").read_text().split()
    pairs = zip(ROUTING, _routing(settings), theirs, strict=False)
    if differing := ", ".join(flag(name) for name, one, other in pairs if one != other):
        raise SeamwitnessError(
            f"another run is using {settings.data} with another {differing};"
            " wait for it to end, or give another --data"
        )


def _start(settings: Settings) -> None:
    folder, output = settings.folder, _file(settings.folder, "output.txt")
    layout.secret(_fresh(_file(folder, "routing")), lambda: "\n".join(_routing(settings)))
    _fresh(folder.addresses)
    with output.open("w") as said, _locked(folder, "alive") as alive:
        keeper = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=said,
            stderr=said,
            pass_fds=[alive.fileno()],
            cwd=folder.root,
            start_new_session=True,  # The terminal's signals are the agent's.
        )
    assert keeper.stdin
    with keeper.stdin:
        keeper.stdin.write(settings.model_dump_json(exclude_unset=True).encode())
    while not folder.addresses.exists():
        if keeper.poll() is not None:
            cause = output.read_text(errors="replace").strip().rpartition("\n")[2]
            raise SeamwitnessError(f"cannot start a sidecar: {cause}")
        time.sleep(0.01)


def _fresh(path: Path) -> Path:
    path.unlink(missing_ok=True)
    return path


def _stop_when_unused(folder: DataFolder) -> None:
    with _locked(folder, "users"):
        os.kill(os.getpid(), signal.SIGTERM)
        threading.Event().wait()


def _main() -> int:
    try:
        settings = Settings.model_validate_json(sys.stdin.buffer.read())
        threading.Thread(target=_stop_when_unused, args=[settings.folder], daemon=True).start()
        supervisor.run(settings)
    except (SeamwitnessError, OSError) as error:
        print(describe(error))
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(_main())
