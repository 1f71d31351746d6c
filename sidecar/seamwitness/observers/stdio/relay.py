"""`mcp wrap`: stands between a client and its server, and passes on only what is recorded.

Each direction has a thread, and neither writes to a pipe while it holds the recorder. So a full
pipe holds up just what it would without the wrapper.
"""

import os
import resource
import select
import signal
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

from seamwitness.errors import SeamwitnessError
from seamwitness.observers.stdio.child import GRACE_SECONDS, Child
from seamwitness.observers.stdio.lines import CHUNK_BYTES, Lines
from seamwitness.observers.stdio.recorder import Recorder

_FORWARDED = (
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
)


class Relay:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._child: Child | None = None
        self._signals: list[int] = []
        self._failure: Exception | None = None
        self._gone, self._say_gone = os.pipe()
        self._has_gone = threading.Event()
        self._to_client = threading.Lock()

    def run(self, command: Sequence[str], variables: Mapping[str, str]) -> int:
        """The server's exit code, or minus its signal."""
        # One that is ignored, as under nohup, stays so for the server.
        forwarded = [n for n in _FORWARDED if signal.getsignal(n) != signal.SIG_IGN]
        for number in forwarded:
            signal.signal(number, self._forward)
        child = Child(command, variables)
        self._child, early = child, self._signals.copy()
        for each in early:
            child.signal(each)
        # A handler runs only between calls, so a signal just before the wait below would be lost.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, forwarded)
        _in_thread(lambda: self._keep_forwarding(forwarded))
        inward, outward = child.input.fileno(), child.output.fileno()
        _in_thread(lambda: self._pump(child, "client", 0, inward))
        answers = _in_thread(lambda: self._pump(child, "server", outward, 1))

        status = child.wait()
        self._has_gone.set()
        os.close(self._say_gone)
        for number in forwarded:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        if self._failure:
            child.signal(signal.SIGKILL)
        elif signal.SIGTERM in self._signals:
            # A launcher dies at once. The client's SIGKILL to our group would miss its server.
            child.finish_off()
        # A client that has sent a signal may have stopped reading.
        answers.join(GRACE_SECONDS if self._signals or self._failure else None)
        child.release()
        _in_thread(self._recorder.close).join(GRACE_SECONDS)
        if isinstance(self._failure, SeamwitnessError):
            raise SeamwitnessError(f"{self._failure}; the server was stopped")
        if self._failure:
            raise self._failure
        return status

    def _keep_forwarding(self, numbers: Sequence[int]) -> None:
        while numbers:
            self._forward(signal.sigwait(numbers))

    def _forward(self, number: int, _: object = None) -> None:
        self._signals.append(number)
        if self._child:
            self._child.signal(number)

    def _pump(self, child: Child, sender: str, source: int, target: int) -> None:
        try:
            # Whoever writes to `source` learns of a reader that has gone, when it is closed.
            with suppress(ConnectionError):
                for line, end in self._lines(source):
                    if self._failure or (sender == "client" and self._has_gone.is_set()):
                        return
                    instead = self._recorder.record(sender, line)
                    if instead is None and sender == "client":
                        _write(target, line + end)
                    elif instead != b"":
                        with self._to_client:
                            _write(1, line + end if instead is None else instead + b"\n")
        except Exception as error:
            self._failure = self._failure or error
            child.signal(signal.SIGTERM)
            if not self._has_gone.wait(GRACE_SECONDS):
                child.signal(signal.SIGKILL)
        else:
            _close(source)
            _close(target)

    def _lines(self, source: int) -> Iterator[tuple[bytes, bytes]]:
        """Ends with the server, even if something that it started still holds the pipe."""
        # `os.read` would map and unmap that much memory for each message.
        lines, buffer = Lines(), memoryview(bytearray(CHUNK_BYTES))
        while source in (ready := select.select([source, self._gone], [], [])[0]):
            if not (size := os.readv(source, [buffer])):
                break
            for line in lines.feed(bytes(buffer[:size])):
                yield line, b"\n"
            if self._gone in ready:
                break
        if rest := lines.rest():
            yield rest, b""


def reserve_streams() -> None:
    """If one was closed at the start, the socket to the proxy would get its number."""
    while (null := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(null, True)
    os.close(null)


def exit_like(status: int) -> int:
    """Dies by the server's signal, if it had one."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Ours would replace the server's.
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    return status if status >= 0 else 128 - status  # Process 1 cannot signal itself.


def _in_thread(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def _write(target: int, data: bytes) -> None:
    left = memoryview(data)
    while left:
        try:
            left = left[os.write(target, left) :]
        except BlockingIOError:  # The client chose the mode, and shares it with us.
            select.select([], [target], [])


def _close(descriptor: int) -> None:
    """Keeps the number taken, so that the next socket does not become standard output."""
    null = os.open(os.devnull, os.O_RDWR)
    os.dup2(null, descriptor)
    os.close(null)
