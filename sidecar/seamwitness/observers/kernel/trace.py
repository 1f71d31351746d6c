"""The trace: a masked JSON line for each event, kept as the content of a row that counts them."""

import os
import posixpath
import re
from collections import Counter
from datetime import datetime
from itertools import pairwise
from typing import Literal

import msgspec

from seamwitness import hosts
from seamwitness.log import rows
from seamwitness.observers.kernel import events
from seamwitness.observers.kernel.events import Event, Kind, Peer
from seamwitness.observers.kernel.places import Place
from seamwitness.wire import canonical
from seamwitness.wire.masking import MASK, Masker, is_secret_name

type What = Literal["fork", "start", "exit", "delete", "connect", "attempt", "lookup", "leave"]

_COUNTED: dict[What, str] = {
    "start": "starts",
    "exit": "exits",
    "delete": "deletions",
    "connect": "connections",
    "attempt": "attempts",
    "lookup": "lookups",
    "leave": "left",
}
_PATH_CHARS = 4096
_LOGIN_FLAGS = ("-u", "-U", "--user", "--proxy-user")
_NAME = re.compile(r"[\w.-]{1,64}")
_ROW_BYTES = 1 << 19


class Line(msgspec.Struct, omit_defaults=True):
    time: datetime
    pid: int
    event: What
    parent: int | None = None
    path: str | None = None
    arguments: str | None = None
    """A JSON list, unless it was cut."""
    status: int | None = None
    """Minus the signal, for a process that died by one."""
    program: str | None = None
    peer: str | None = None
    name: str | None = None
    place: Place | None = None


_encode = msgspec.json.Encoder().encode


class Trace:
    def __init__(self) -> None:
        self._text, self._counts = bytearray(), Counter[str]()
        self._masker, self._last_exit = Masker(), 0

    def __bool__(self) -> bool:
        return bool(self._text)

    @property
    def is_full(self) -> bool:
        return len(self._text) >= _ROW_BYTES

    def process(self, event: Event) -> None:
        time, pid = events.time_of(event), event.pid
        match event.kind:
            case Kind.FORKED:
                self._add(Line(time, pid, "fork", parent=event.number))
            case Kind.STARTED:
                path, *words = events.text(event.data).split("\0")
                # What is cut may end in a part of a secret, which no pattern knows.
                words[-1:] = [" ".join(words[-1].split(" ")[:-1]) + "…"] if event.number else []
                arguments = self._masker.arguments(_without_secrets(words))
                self._add(Line(time, pid, "start", path=self._path(path), arguments=arguments))
            # Two threads that end at once may each take itself for the last.
            case Kind.EXITED if event.tgid != self._last_exit:
                self._last_exit, signal = event.tgid, os.WTERMSIG(event.number)
                self._add(Line(time, pid, "exit", status=-signal or os.WEXITSTATUS(event.number)))
            case Kind.DELETED:
                path, *folders, _ = events.text(event.data).split("\0")
                top = "/" if event.number else "…"
                path = posixpath.join(top, *reversed(folders), path)
                self._add(Line(time, pid, "delete", path=self._path(path)))
            case Kind.LEFT:
                self._add(Line(time, pid, "leave"))

    def connection(
        self, first: Event, peer: Peer, place: Place, name: str | None, is_made: bool
    ) -> None:
        what: What = "attempt" if not is_made else "lookup" if place == "lookup" else "connect"
        line = Line(events.time_of(first), first.pid, what, program=peer.program or None)
        address = str(peer.address)
        to = (
            f"from {address} on {peer.port}"
            if peer.inbound
            else hosts.authority(address, peer.port)
        )
        line.peer, line.name, line.place = f"{peer.protocol} {to}", name, place
        self._add(line)

    def take(self) -> rows.Entry:
        text = self._text.decode()
        row = rows.Trace(counts=rows.Counts(**self._counts), digest=canonical.digest(text))
        self._text, self._counts = bytearray(), Counter()
        return rows.Entry(row, text)

    def _path(self, path: str) -> str:
        return self._masker.text(path, _PATH_CHARS)

    def _add(self, line: Line) -> None:
        self._text += _encode(line) + b"\n"
        if name := _COUNTED.get(line.event):
            self._counts[name] += 1


def _without_secrets(words: list[str]) -> list[str]:
    """Those that only the word before gives away, as in `-u NAME:PASSWORD`."""

    def is_secret(before: str, word: str) -> bool:
        is_login = before in _LOGIN_FLAGS and ":" in word
        return is_login or bool(_NAME.fullmatch(before) and is_secret_name(before))

    return [MASK if is_secret(before, word) else word for before, word in pairwise(["", *words])]
