"""A server's process, in a group of its own that does not outlive this process."""

import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO, cast

GRACE_SECONDS = 2
"""How long a server has to end, before it is asked less politely."""

# Its input ends when we do, however we die. Linux's parent-death signal would reach only the
# launcher, such as npx, and not the server that the launcher started.
_GUARD = 'read -r _; kill -s KILL -- "-$0"'


class Child:
    def __init__(self, command: Sequence[str], variables: Mapping[str, str] | None = None) -> None:
        pipe, null = subprocess.PIPE, subprocess.DEVNULL
        self._process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, bufsize=0, env=variables, start_new_session=True
        )
        self.input = cast(IO[bytes], self._process.stdin)
        self.output = cast(IO[bytes], self._process.stdout)
        try:
            self._guard = subprocess.Popen(
                ["/bin/sh", "-c", _GUARD, str(self._process.pid)],
                stdin=pipe,
                stdout=null,
                stderr=null,
                start_new_session=True,
            )
        except OSError:
            self.signal(signal.SIGKILL)
            self._process.wait()
            raise

    def signal(self, number: int) -> bool:
        """Whether any of the group was left to get it."""
        # macOS gives the second error for a group of zombies.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)
            return True
        return False

    def finish_off(self) -> None:
        """Kills what remains of the group, once it has had time to end."""
        deadline = time.monotonic() + GRACE_SECONDS
        while self.signal(0) and time.monotonic() < deadline:
            time.sleep(0.02)
        self.signal(signal.SIGKILL)

    def wait(self) -> int:
        """The exit code, or minus the signal that it died by."""
        return self._process.wait()

    def release(self) -> None:
        """Leaves what remains of the group to itself."""
        self._guard.kill()
        self._guard.communicate()
