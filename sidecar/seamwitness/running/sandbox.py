"""`--isolate`: the agent in bubblewrap, with the proxy as its only network."""

import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from seamwitness.errors import SeamwitnessError
from seamwitness.hosts import UpstreamProxy
from seamwitness.running import inside, mounts, relay, syscalls, terminal

PORT = 18471
"""The proxy's, inside. Not 8080, which the agent may want for a server of its own."""
_APART = (
    *("--unshare-user", "--unshare-net", "--unshare-pid", "--unshare-ipc"),
    *("--cap-drop", "ALL", "--die-with-parent"),
)
_CREDENTIALS = struct.Struct("iII")


class Sandbox:
    def __init__(self, hidden: Iterable[Path], fixed: Iterable[Path]) -> None:
        """Tries it out, so that no run is opened as isolated that cannot be."""
        if sys.platform != "linux":
            raise SeamwitnessError("--isolate needs Linux; elsewhere, use the compose file")
        # The system's own first: an agent can write to much of a user's PATH.
        program = shutil.which("bwrap", path=os.defpath) or shutil.which("bwrap")
        if not program:
            raise SeamwitnessError("--isolate needs bubblewrap: `apt install bubblewrap`")
        mounts.forget_working_folder()
        self._arguments = [program, *_APART, *mounts.arguments(hidden, [*fixed, Path(program)])]
        trial = self._start(["-c", ""], [], stdin=subprocess.DEVNULL, stderr=subprocess.PIPE)
        said = trial.communicate()[1].decode(errors="replace").strip()
        if trial.returncode:
            raise SeamwitnessError(
                f"--isolate cannot make its sandbox ({said}); it needs user namespaces,"
                " which a container or AppArmor may forbid"
            )

    @staticmethod
    def url_inside(proxy_url: str) -> str:
        url = urlsplit(proxy_url)
        return f"http://{url.username}:{url.password}@127.0.0.1:{PORT}"

    def run(
        self,
        command: Sequence[str],
        variables: Mapping[str, str],
        signals: terminal.Signals,
        proxy_url: str,
        enter: Callable[[], None] | None = None,
    ) -> int:
        """Bubblewrap gives 128 plus the number of a signal that the command died by."""
        caught = [n for n in terminal.PASSED_ON if signal.getsignal(n) != signal.SIG_IGN]
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                ours.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
                told = [str(theirs.fileno()), str(PORT), " ".join(map(str, caught))]
                first = [inside.__file__, *told, *command]
                process = self._start(
                    first, [theirs.fileno()], env=variables, preexec_fn=partial(_begin, enter)
                )
            try:
                listener, pid = _handed_out(ours)
                with relay.relaying(listener, UpstreamProxy.parse(proxy_url)):
                    return terminal.attend(process, pid, lambda: _is_stopped(pid), signals)
            finally:
                process.kill()
                process.wait()

    def _start(
        self, python: list[str], descriptors: list[int], **options: Any
    ) -> subprocess.Popen[bytes]:
        with os.fdopen(os.memfd_create("seccomp"), "w+b") as rules:
            rules.write(syscalls.program())
            rules.seek(0)
            arguments = [*self._arguments, "--seccomp", str(rules.fileno()), "--"]
            return subprocess.Popen(
                [*arguments, sys.executable, "-I", "-S", *python],
                pass_fds=[rules.fileno(), *descriptors],
                **options,
            )


def _begin(enter: Callable[[], None] | None) -> None:
    if enter:
        enter()
    # Ctrl-C reaches bubblewrap too, whose death would be the agent's.
    for number in terminal.PASSED_ON:
        signal.signal(number, signal.SIG_IGN)


def _handed_out(channel: socket.socket) -> tuple[socket.socket, int]:
    """The listening socket, and the agent's process id as it is outside."""
    _, extras, _, _ = channel.recvmsg(1, socket.CMSG_SPACE(_CREDENTIALS.size) * 2)
    given = {kind: data for _, kind, data in extras}
    if socket.SCM_RIGHTS not in given:
        raise SeamwitnessError("the sandbox ended before the command began")
    listener = socket.socket(fileno=int.from_bytes(given[socket.SCM_RIGHTS], sys.byteorder))
    return listener, _CREDENTIALS.unpack(given[socket.SCM_CREDENTIALS])[0]


def _is_stopped(pid: int) -> bool:
    """The agent is not our child, so only /proc tells."""
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].startswith(b"T")
    return False
