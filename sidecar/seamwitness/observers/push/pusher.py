"""When to push: once, or whenever the files have changed."""

import socket
import time
from collections.abc import Callable, Sequence
from hashlib import sha256
from pathlib import Path

from seamwitness.errors import SeamwitnessError, SinkDownError, TooLargeError
from seamwitness.ledgers.claims import Unreadable
from seamwitness.log.rows import cap
from seamwitness.observers.intake_client import IntakeClient
from seamwitness.observers.push.files import Files, Scan, Stamp, only_grew
from seamwitness.observers.push.mirror import Mirror
from seamwitness.observers.surroundings import Proxy

_POLL_SECONDS = 0.25
_RESTLESS_SECONDS = 5
"""Files that never hold still are sent all the same after this long."""
_REST_SECONDS = 2
"""The files get a fifth of a core, unless that would keep a closed run waiting for them."""
_CHECK_SECONDS = 30
"""Without a change, the listing is sent this often, in case the sidecar has lost its copy."""
_LINGER_SECONDS = 2
"""A signal often reaches the agent too, which only then writes its totals."""


class Pusher:
    def __init__(
        self,
        proxy: Proxy,
        ca_file: str | None,
        paths: Sequence[Path],
        under: str | None = None,
        say: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.unread: list[Unreadable] = []
        """As of the last push."""
        self._say, self._said = say, set[str]()
        self._files = Files(paths, self._say_once)
        self._prefix = f"/{under}" if under else ""
        origin = sha256(ascii((socket.gethostname(), under, self._files.paths)).encode())
        client = IntakeClient(proxy, ca_file, "hand the ledger over")
        self._mirror = Mirror(client, origin.hexdigest(), say)
        self._sent: Scan | None = None
        self._read_failed = False

    @property
    def count(self) -> int:
        return len(self._mirror.copies)

    def flush(self, retry_seconds: float) -> None:
        """Returns once the sidecar durably holds the files as they are now."""
        began = time.monotonic()
        while True:
            waited = time.monotonic() - began
            try:
                if self._push(self._scan(), forced=waited > min(_RESTLESS_SECONDS, retry_seconds)):
                    return
                if waited > retry_seconds + _POLL_SECONDS:
                    raise SeamwitnessError("the files kept changing while they were read")
            except SinkDownError:
                if waited >= retry_seconds:
                    raise
            time.sleep(_POLL_SECONDS)

    def follow(self, stopped: Callable[[], bool], retry_seconds: float) -> None:
        """Waits out a sidecar that is down, and ends at a refusal of the token."""
        previous: Scan | None = None
        pushed = current = lingering = time.monotonic()
        problem = None
        while (clock := time.monotonic()) < lingering + _LINGER_SECONDS or not stopped():
            lingering = lingering if stopped() else clock
            worked = time.thread_time()
            try:
                scan = self._scan()
                forced = clock > current + _RESTLESS_SECONDS
                settled = previous is None or only_grew(previous, scan)
                if scan == self._sent and clock < pushed + _CHECK_SECONDS:
                    current = clock
                elif (settled or forced) and self._push(scan, forced):
                    pushed = current = clock
                    problem = self._say_change(problem, None)
                previous = scan
            except (SinkDownError, TooLargeError) as error:
                problem = self._say_change(problem, f"{error}; trying again")
                self._pause(_CHECK_SECONDS if isinstance(error, TooLargeError) else 0, stopped)
            self._pause(min(4 * (time.thread_time() - worked), _REST_SECONDS), stopped)
        self.flush(retry_seconds)

    def _scan(self) -> Scan:
        try:
            return self._files.scan()
        except TooLargeError:
            self._mirror.give_up()
            raise

    def _push(self, scan: Scan, forced: bool) -> bool:
        """False if it has to be tried again."""
        sent = self._sent if self._sent and not self._read_failed else {}
        changed = {name for name in scan.keys() | sent.keys() if scan.get(name) != sent.get(name)}
        # A database and its WAL are read together.
        changed |= {name.removesuffix("-wal") for name in changed}
        changed |= {f"{name}-wal" for name in changed}
        now = time.time_ns()
        stamps = {name: s.trusted(now) if isinstance(s, Stamp) else s for name, s in scan.items()}
        try:
            taken = self._files.read(changed, scan, forced)
        except TooLargeError:
            self._mirror.give_up()
            raise
        if taken is None:
            return False
        unread = [item for item in scan.values() if not isinstance(item, Stamp)] + taken.unreadable
        kept = [self._name(name) for name in scan.keys() - changed]
        files = {self._name(file.name): file.data for file in taken.files}
        done = self._mirror.update(kept, files, len(unread))
        self._sent, self.unread = stamps if done else None, unread
        self._read_failed = bool(taken.unreadable)
        for item in unread:
            self._say_once(f"{item.place} {item.reason}")
        return done

    def _name(self, name: str) -> str:
        return cap(self._prefix + name, 1024)

    @staticmethod
    def _pause(seconds: float, stopped: Callable[[], bool]) -> None:
        until = time.monotonic() + seconds
        time.sleep(_POLL_SECONDS)
        while time.monotonic() < until and not stopped():
            time.sleep(_POLL_SECONDS)

    def _say_change(self, old: str | None, new: str | None) -> str | None:
        if new != old:
            self._say(new or "the sidecar has the ledger again")
        return new

    def _say_once(self, message: str) -> None:
        if message not in self._said and len(self._said) < 1000:
            self._said.add(message)
            self._say(message)
