"""Waits for the agent as if nothing stood between it and the user's shell.

It shares our process group, so the terminal's signals reach it directly.
"""

import os
import signal
import subprocess
import termios
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

PASSED_ON = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP)


@dataclass
class Signals:
    """None of them ends this process, which still owes a report."""

    send: Callable[[int], None] | None = None
    early: list[int] = field(default_factory=list)

    def go_to(self, send: Callable[[int], None]) -> None:
        self.send = send
        for number in self.early:
            self._pass_on(number)

    def handle(self, number: int, _: object) -> None:
        if not self.send:
            self.early.append(number)
        elif number not in (signal.SIGINT, signal.SIGQUIT) or not _is_in_foreground():
            # A second Ctrl-C would end a client that takes the first as "stop this turn".
            self._pass_on(number)

    def _pass_on(self, number: int) -> None:
        assert self.send
        with suppress(ProcessLookupError):
            self.send(number)


@contextmanager
def catching() -> Iterator[Signals]:
    signals = Signals()
    # What is ignored, as under nohup, stays so for the agent too.
    wanted = [number for number in PASSED_ON if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, signals.handle) for number in wanted}
    try:
        yield signals
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def modes_restored() -> Iterator[None]:
    """An agent that was killed leaves the terminal raw, and the report unreadable."""
    with ExitStack() as stack:
        if os.isatty(2) and _is_in_foreground():
            stack.callback(_restore, termios.tcgetattr(2))
        yield


def _restore(modes: list[object]) -> None:
    with suppress(termios.error):
        if _is_in_foreground():
            termios.tcsetattr(2, termios.TCSANOW, modes)  # type: ignore[arg-type]


def run(command: Sequence[str], variables: Mapping[str, str], signals: Signals) -> int:
    """The exit code, or minus the signal that it died by."""
    # Our own descriptors are not inheritable. Those that the shell opened are the agent's.
    process = subprocess.Popen(command, env=variables, close_fds=False)
    signals.go_to(lambda number: os.kill(process.pid, number))
    while os.WIFSTOPPED(status := os.waitpid(process.pid, os.WUNTRACED)[1]):
        stop_with(lambda number: os.kill(process.pid, number))
    signals.go_to(lambda _: None)
    process.returncode = os.waitstatus_to_exitcode(status)
    return process.returncode


def stop_with(send: Callable[[int], None]) -> None:
    """A client that reads Ctrl-Z as a key stops only itself, and the shell waits for us."""
    if _is_in_foreground():
        os.kill(os.getpid(), signal.SIGTSTP)
        send(signal.SIGCONT)


def _is_in_foreground() -> bool:
    with suppress(OSError), Path(os.ctermid()).open("rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
