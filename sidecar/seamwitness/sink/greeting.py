"""The first frame that each side sends on a sink's socket, and whether the two sides fit.

Every release must be able to read every other's greeting, so its form is fixed for good: a 4-byte
length, then a JSON object with the texts `role`, `version` and `protocol`. Keys may be added.
The sink speaks without being asked, and a side that does not fit is told nothing else.

`protocol` is computed from the messages and rows themselves. msgspec drops a field that it does
not know, so a number that somebody forgot to raise would lose facts without a sound.
"""

import json
import logging
import time
from functools import cache
from hashlib import sha256

import msgspec
from msgspec import inspect

from seamwitness import __version__
from seamwitness.errors import SinkDownError
from seamwitness.log import database, rows
from seamwitness.refusals import REASONS
from seamwitness.sink import messages as m
from seamwitness.text import printable

MEANING = 1
"""Raise it for the one change that no shape shows: a field that now means something else."""
RETRY_SECONDS = 1
"""How often a proxy that does not fit looks whether the sink was replaced."""
role = "command"
"""What this process is. The sidecar's own processes set it as they start."""
logger = logging.getLogger(__name__)


class MisfitError(SinkDownError):
    """The sink answers, but in another protocol."""


class Greeting(msgspec.Struct, frozen=True):
    role: str
    version: str
    protocol: str

    def __str__(self) -> str:
        name, version, protocol = (printable(t[:40]) for t in msgspec.structs.astuple(self))
        return f"the {name} (version {version}, protocol {protocol})"


def own(as_role: str) -> Greeting:
    return Greeting(as_role, __version__, protocol())


def frame(greeting: Greeting) -> bytes:
    payload = msgspec.json.encode(greeting)
    return len(payload).to_bytes(4) + payload


def check(ours: Greeting, payload: bytearray) -> None:
    try:
        theirs = msgspec.json.decode(payload, type=Greeting)
    except (ValueError, RecursionError):
        theirs = Greeting("client" if ours.role == "sink" else "sink", "unknown", "unknown")
    if theirs.protocol != ours.protocol:
        client, sink = (theirs, ours) if ours.role == "sink" else (ours, theirs)
        raise MisfitError(
            f"{client} and {sink} do not fit each other;"
            " install one release for all roles and commands, and restart them"
        )


class Door:
    """The sink's side."""

    def __init__(self) -> None:
        self._ours = own("sink")
        self.greeting = frame(self._ours)
        self._quiet_until: dict[str, float] = {}
        self._proxy = ("", 0.0)

    def admits(self, payload: bytearray, observer: str) -> bool:
        try:
            check(self._ours, payload)
        except MisfitError as error:
            now = time.monotonic()
            if now >= self._quiet_until.get(observer, 0):  # They try again and again.
                logger.error("%s", error, extra={"event": "misfit"})
                self._quiet_until[observer] = now + 60
            if observer == "proxy":
                self._proxy = (str(error), now + 5 * RETRY_SECONDS)
            return False
        return True

    @property
    def misfit(self) -> str | None:
        """Why a proxy is being turned away, if one is."""
        return self._proxy[0] if time.monotonic() < self._proxy[1] else None


@cache
def protocol() -> str:
    # The API also reads the sink's databases, and a proxy must know each reason that it is given.
    beside = (MEANING, rows.VERSION, database.SCHEMA_VERSION, sorted(REASONS))
    return fingerprint([m.FromProxy, m.FromApi, m.FromKernel, m.FromSink, rows.AnyRow], beside)


def fingerprint(types: list[object], beside: object = None) -> str:
    """Of all that decides how values are written and read. Class names and comments do not."""
    known: dict[object, str] = {}
    shapes = [_shape(info, known) for info in inspect.multi_type_info(types)]
    return _digest([shapes, beside])[:12]


def _shape(info: object, known: dict[object, str]) -> object:
    if isinstance(info, inspect.Metadata):
        return _shape(info.type, known)
    if isinstance(info, inspect.UnionType):
        return sorted(_digest(_shape(member, known)) for member in info.types)
    if isinstance(info, inspect.EnumType):
        return sorted(repr(member.value) for member in info.cls)
    if isinstance(info, inspect.Field):
        # A default is not written, so the reader's own takes its place.
        made = info.default if info.default_factory is msgspec.NODEFAULT else info.default_factory()
        default = None if info.required else msgspec.to_builtins(made)
        return [info.encode_name, _shape(info.type, known), info.required, default]
    if isinstance(info, tuple):
        return [_shape(member, known) for member in info]
    if not isinstance(info, inspect.Type):
        return info
    # What is unset is left out, so that a release of msgspec with more options changes nothing.
    given = msgspec.structs.asdict(info).items()
    options = {name: value for name, value in given if value is not None and value is not False}
    if (cls := options.pop("cls", None)) in known:
        return known[cls]
    if cls:
        known[cls] = "itself"
    shape = _digest([type(info).__name__, {k: _shape(v, known) for k, v in options.items()}])
    if cls:
        known[cls] = shape
    return shape


def _digest(value: object) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
