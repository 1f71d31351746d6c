"""Asks the sink from code that can block: the API's threads and the command line."""

import logging
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from seamwitness import errors
from seamwitness.errors import SeamwitnessError, SinkDownError
from seamwitness.layout import DataFolder
from seamwitness.settings import Settings
from seamwitness.sink import greeting
from seamwitness.sink import messages as m
from seamwitness.sink.lifecycle import Lifecycle
from seamwitness.sink.sessions import ApiSession
from seamwitness.sink.writer import Writer

_HELD_SECONDS = 0.02
logger = logging.getLogger(__name__)


class Line:
    """A connection to one of the sink's sockets."""

    def __init__(self, folder: DataFolder, observer: str, timeout: float) -> None:
        self._folder, ours = folder, greeting.own(greeting.role)
        with self._as_sink_down(), ExitStack() as stack:
            self._socket = stack.enter_context(m.unix_socket(folder.socket(observer)))
            self._socket.settimeout(timeout)
            self._socket.sendall(greeting.frame(ours))
            self._frames = _frames(self._socket)
            greeting.check(ours, next(self._frames))
            stack.pop_all()

    def answer(self, message: m.FromApi | m.FromKernel) -> m.FromSink:
        with self._as_sink_down():
            self._socket.sendall(m.frame(1, message))
            return m.decode_answer(next(self._frames))[1]

    def ask(self, message: m.FromApi | m.FromKernel) -> m.Done:
        return _done(self.answer(message))

    def close(self) -> None:
        self._socket.close()

    @contextmanager
    def _as_sink_down(self) -> Iterator[None]:
        try:
            return (yield)
        except StopIteration:
            cause = "it hung up"
        except OSError as error:
            cause = error.strerror or "it timed out"
        raise SinkDownError(f"the sink of {self._folder.root} does not answer ({cause})")


def ask(
    folder: DataFolder, message: m.FromApi, *, timeout: float = 30, observer: str = "api"
) -> m.Done:
    with closing(Line(folder, observer, timeout)) as line:
        if isinstance(message, m.AddReport):  # Row by row, so that calls pass in between.
            for entry in message.entries[:-1]:
                line.ask(m.AddReport(message.agent, [entry], more=True))
            message = m.AddReport(message.agent, message.entries[-1:])
        while isinstance(answer := line.ask(message), m.Held):
            time.sleep(_HELD_SECONDS)
        return answer


def vitals(folder: DataFolder) -> m.Vitals:
    with closing(Line(folder, "api", 3)) as line:
        answer = line.answer(m.AskVitals())
    assert isinstance(answer, m.Vitals)
    return answer


def _frames(sock: socket.socket) -> Iterator[bytearray]:
    buffer = bytearray()
    while data := sock.recv(65536):
        buffer += data
        yield from m.take_frames(buffer)


def ask_or_write(settings: Settings, message: m.FromApi) -> m.Done:
    """With no sidecar running, be the sink for this one message."""
    try:
        m.unix_socket(settings.folder.socket("api")).close()
    except (FileNotFoundError, ConnectionRefusedError):
        # Said aloud, since a mistyped --data would otherwise start a second log unnoticed.
        logger.warning("No sidecar is running on %s; writing to its log directly.", settings.data)
        writer = Writer(settings.folder, settings.origin)
        # A command is not given the flags of `serve`, and must not withdraw this declaration.
        declared = {"egress_enforced": writer.state.egress_enforced}
        lifecycle = Lifecycle(writer, settings.model_copy(update=declared))
        answer = ApiSession(writer, lifecycle).handle(message)
        lifecycle.stop()
        return _done(answer)
    return ask(settings.folder, message)


def _done(answer: m.FromSink) -> m.Done:
    if isinstance(answer, m.Denied):
        raise getattr(errors, answer.error, SeamwitnessError)(answer.reason)
    assert isinstance(answer, m.Done)
    return answer
