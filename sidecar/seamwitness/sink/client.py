"""Asks the sink from code that can block: the API's threads and the command line."""

import logging
import socket
from collections.abc import Iterator

from seamwitness import errors
from seamwitness.errors import SeamwitnessError, SinkDownError
from seamwitness.layout import DataFolder
from seamwitness.settings import Settings
from seamwitness.sink import greeting
from seamwitness.sink import messages as m
from seamwitness.sink.lifecycle import Lifecycle
from seamwitness.sink.sessions import ApiSession
from seamwitness.sink.writer import Writer

logger = logging.getLogger(__name__)


def ask(
    folder: DataFolder, message: m.FromApi, *, timeout: float = 30, observer: str = "api"
) -> m.Done:
    return _done(_answer(folder, message, timeout, observer))


def vitals(folder: DataFolder) -> m.Vitals:
    answer = _answer(folder, m.AskVitals(), 3, "api")
    assert isinstance(answer, m.Vitals)
    return answer


def _answer(folder: DataFolder, message: m.FromApi, timeout: float, observer: str) -> m.FromSink:
    ours = greeting.own(greeting.role)
    try:
        with m.unix_socket(folder.socket(observer)) as sock:
            sock.settimeout(timeout)
            sock.sendall(greeting.frame(ours))
            frames = _frames(sock)
            greeting.check(ours, next(frames))
            sock.sendall(m.frame(1, message))
            return m.decode_answer(next(frames))[1]
    except StopIteration:
        cause = "it hung up"
    except OSError as error:
        cause = error.strerror or "it timed out"
    raise SinkDownError(f"the sink of {folder.root} does not answer ({cause})")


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
