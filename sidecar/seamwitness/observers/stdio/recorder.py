"""Records one server's messages through the intake."""

import os
from contextlib import suppress

from seamwitness import intake
from seamwitness.errors import SeamwitnessError
from seamwitness.observers.intake_client import InsteadError, IntakeClient
from seamwitness.observers.surroundings import Proxy


class Recorder:
    def __init__(self, proxy: Proxy, ca_file: str | None, name: str, retry_seconds: float) -> None:
        self._retry_seconds = retry_seconds
        self._path = f"{intake.STDIO_PATH}?server={name}&session={os.urandom(16).hex()}"
        # One for both directions, since the proxy pairs calls with answers on a connection.
        self._intake = IntakeClient(proxy, ca_file, "record")

    def check(self) -> None:
        self._intake.insist("GET", intake.STATUS_PATH, None, self._retry_seconds)

    def record(self, sender: str, message: bytes) -> bytes | None:
        """Returns once it is durable. If a guard refuses it, with what the client gets instead."""
        path = f"{self._path}&sender={sender}"
        try:
            self._intake.insist("POST", path, message, self._retry_seconds)
        except InsteadError as refused:
            return refused.body
        return None

    def close(self) -> None:
        # Nothing passes after this, so a failure must not hide the server's exit code.
        with suppress(SeamwitnessError):
            self._intake.insist("DELETE", self._path, None, 0)
