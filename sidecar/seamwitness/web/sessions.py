"""Who is logged in. A session stands for an API token, and ends with it or with the process."""

import secrets
import threading
from dataclasses import dataclass, field
from hashlib import sha256
from time import time
from typing import Protocol

SECONDS = 12 * 3600
_PER_TOKEN = 64
"""So that one token's logins cannot push out another's."""


@dataclass(frozen=True)
class Session:
    token: bytes = field(repr=False)
    ends: float
    csrf: str = field(default_factory=secrets.token_urlsafe)


class Logins(Protocol):
    """Each method may block."""

    def begin(self, token: bytes) -> str:
        """The cookie's value."""

    def find(self, cookie: str) -> Session | None: ...

    def end(self, cookie: str) -> None: ...


class Sessions:
    def __init__(self) -> None:
        self._changing = threading.Lock()
        self._by_digest: dict[bytes, Session] = {}

    def begin(self, token: bytes) -> str:
        cookie = secrets.token_urlsafe()
        with self._changing:
            live = {key: one for key, one in self._by_digest.items() if one.ends > time()}
            for key in [key for key, one in live.items() if one.token == token][:-_PER_TOKEN]:
                del live[key]
            self._by_digest = live | {_digest(cookie): Session(token, time() + SECONDS)}
        return cookie

    def find(self, cookie: str) -> Session | None:
        found = self._by_digest.get(_digest(cookie))
        return found if found and found.ends > time() else None

    def end(self, cookie: str) -> None:
        with self._changing:
            self._by_digest.pop(_digest(cookie), None)


def _digest(cookie: str) -> bytes:
    return sha256(cookie.encode()).digest()
