"""Waits for the agent as if nothing stood between it and the user's shell.

It shares our process group, so the terminal's signals reach it directly.
"""

import os
import signal
import subprocess
import termios
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

PASSED_ON = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP)


class Signals:
    """None of them ends this process, which still owes a report."""

    def __init__(self) -> None:
        self._agent: int | None = None
        self._early: list[int] = []

    @contextmanager
    def going_to(self, agent: int) -> Iterator[None]:
        self._agent = agent
        try:
            while self._early:
                self.pass_on(self._early.pop(0))
            yield
        finally:
            self._agent = None

    def handle(self, number: int, _: object) -> None:
        if not self._agent:
            self._early.append(number)
        elif number not in (signal.SIGINT, signal.SIGQUIT) or not _is_in_foreground():
            # A second Ctrl-C would end a client that takes the first as "stop this turn".
            self.pass_on(number)

    def pass_on(self, number: int) -> None:
        assert self._agent
        with suppress(ProcessLookupError):
            os.kill(self._agent, number)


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


def _restore(modes: list[Any]) -> None:
    with suppress(termios.error):
        if _is_in_foreground():
            termios.tcsetattr(2, termios.TCSANOW, modes)


def run(
    command: Sequence[str],
    variables: Mapping[str, str],
    signals: Signals,
    enter: Callable[[], None] | None = None,
) -> int:
    """The exit code, or minus the signal that it died by. The child calls `enter` first."""
    # Our own descriptors are not inheritable. Those that the shell opened are the agent's.
    process = subprocess.Popen(command, env=variables, close_fds=False, preexec_fn=enter)

    def is_stopped() -> bool:
        how = os.WSTOPPED | os.WEXITED | os.WNOHANG | os.WNOWAIT
        change = os.waitid(os.P_PID, process.pid, how)
        return change is not None and change.si_code == os.CLD_STOPPED

    return attend(process, process.pid, is_stopped, signals)


def attend(
    process: subprocess.Popen[bytes], agent: int, is_stopped: Callable[[], bool], signals: Signals
) -> int:
    """It polls, since Python would sleep through a signal that came just before a blocking wait."""
    with signals.going_to(agent):
        while True:
            with suppress(subprocess.TimeoutExpired):
                return process.wait(0.1)
            # A client that reads Ctrl-Z as a key stops only itself, and the shell waits for us.
            # Asked twice, since the first answer may be from before we were stopped with it.
            if is_stopped() and _is_in_foreground() and is_stopped():
                signal.raise_signal(signal.SIGTSTP)
                signals.pass_on(signal.SIGCONT)


def _is_in_foreground() -> bool:
    with suppress(OSError), Path(os.ctermid()).open("rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
