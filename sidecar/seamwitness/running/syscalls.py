"""A seccomp filter for the ways out that namespaces leave open.

- A Unix socket on the file system leads to Docker, systemd, a resolver or tmux, outside the
  sandbox. Hiding those that exist would miss later ones. Nor do namespaces cover vsock.
- TIOCSTI types into the terminal, for the user's shell to run afterwards.
- A signal to one's own process group also reaches its members outside, such as `run` itself.
"""

import errno
import platform
import signal
import socket
import struct
from collections.abc import Iterable
from typing import NamedTuple

from seamwitness.errors import SeamwitnessError


class _Machine(NamedTuple):
    architecture: int
    socket: int
    socketpair: int
    ioctl: int
    kill: int


_MACHINES = {
    "x86_64": _Machine(0xC000003E, socket=41, socketpair=53, ioctl=16, kill=62),
    "aarch64": _Machine(0xC00000B7, socket=198, socketpair=199, ioctl=29, kill=129),
}
_IO_URING_SETUP = 425
_X32 = 0x40000000
_TIOCSTI, _TIOCLINUX = 0x5412, 0x541C
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _FIRST, _SECOND = 0, 4, 16, 24
"""Offsets in `struct seccomp_data`. Of an argument, the kernel uses only this lower half."""

type _Code = list[bytes]


def program() -> bytes:
    machine = _MACHINES.get(platform.machine())
    if not machine:
        raise SeamwitnessError(f"--isolate needs one of these processors: {', '.join(_MACHINES)}")
    allow, deny, absent = _verdict(0), _verdict(errno.EPERM), _verdict(errno.ENOSYS)
    families = (socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK)
    # One end of a pair for datagrams could still send to any path.
    pairs = (socket.SOCK_STREAM, socket.SOCK_SEQPACKET)
    names = ("HUP", "INT", "QUIT", "TERM", "TSTP", "CONT")
    survived = (0, *(signal.Signals[f"SIG{name}"] for name in names))
    own_group = [_step(_LOAD, _SECOND), *_if(survived, allow), *deny]
    calls = {
        machine.socket: [_step(_LOAD, _FIRST), *_if(families, allow), *deny],
        machine.socketpair: [_step(_LOAD, _SECOND), _step(_AND, 0xF), *_if(pairs, allow), *deny],
        machine.ioctl: [_step(_LOAD, _SECOND), *_if((_TIOCSTI, _TIOCLINUX), deny), *allow],
        machine.kill: [_step(_LOAD, _FIRST), *_if([0], own_group), *allow],
        _IO_URING_SETUP: absent,  # It makes sockets without the calls above.
    }
    native = [_step(_LOAD, _NUMBER), _step(_IF_AT_LEAST, _X32, skip=1), *absent]
    native += [step for number, code in calls.items() for step in _if([number], code)]
    whole = [_step(_LOAD, _ARCHITECTURE), *_if([machine.architecture], native + allow), *absent]
    return b"".join(whole)


def _if(values: Iterable[int], code: _Code) -> _Code:
    """Runs `code`, which must end in a verdict, if what was loaded is one of the values."""
    return [step for value in values for step in (_step(_IF_EQUAL, value, len(code)), *code)]


def _verdict(error: int) -> _Code:
    return [_step(_RETURN, 0x00050000 | error if error else 0x7FFF0000)]


def _step(operation: int, value: int, skip: int = 0) -> bytes:
    return struct.pack("HBBI", operation, 0, skip, value)
