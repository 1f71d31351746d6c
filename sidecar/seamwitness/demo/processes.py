"""The demo's own processes: shut off from the user's settings, and always ended."""

import os
import signal
import site
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from seamwitness.demo.stage import failure

_NEEDED_BY_PYTHON = ("PYTHONHOME", "PYTHONPATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "LANG")


@dataclass(frozen=True)
class Process:
    name: str
    popen: subprocess.Popen[bytes]
    output: Path

    def has_finished(self) -> bool:
        """Raises if it failed."""
        if status := self.popen.poll():
            raise failure(self.name, self.output.read_text(errors="replace"))
        return status == 0


@contextmanager
def running(
    name: str, module: Sequence[str], folder: Path, variables: Mapping[str, str] = {}
) -> Iterator[Process]:
    """`folder` is its home and working folder, so that it finds no file of the user's."""
    environment = {
        **{key: os.environ[key] for key in _NEEDED_BY_PYTHON if key in os.environ},
        "PYTHONUSERBASE": site.getuserbase(),
        **dict.fromkeys(("HOME", "TMPDIR"), str(folder)),
        **variables,
    }
    output = folder / f"{name}.txt"
    with output.open("wb") as file:
        popen = subprocess.Popen(
            [sys.executable, "-P", "-m", *module],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
        )
    try:
        yield Process(name, popen, output)
    finally:
        popen.terminate()
        popen.wait()


@contextmanager
def deferred_interrupts() -> Iterator[Callable[[], None]]:
    """Ctrl-C raises only from the function given, so never halfway through a start or a stop."""
    caught: list[int] = []

    def check() -> None:
        if caught:
            raise KeyboardInterrupt

    before = {
        number: signal.signal(number, lambda number, _: caught.append(number))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    }
    try:
        yield check
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        check()  # In place of any error: Ctrl-C reaches the other processes too.
