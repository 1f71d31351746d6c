"""Finds and makes cgroups, in version 2, wherever that is mounted."""

import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from seamwitness.errors import SeamwitnessError

NEEDS_ROOT = (
    "the kernel's observer needs root, or CAP_BPF, CAP_PERFMON and CAP_NET_ADMIN, and to read TLS"
    " also CAP_SYS_ADMIN and CAP_SYS_PTRACE; everything else works without it"
)


def root() -> Path:
    if sys.platform != "linux":
        raise SeamwitnessError("the kernel's observer needs Linux")
    mounts = (line.split() for line in Path("/proc/self/mounts").read_text().splitlines())
    if not (found := next((one[1] for one in mounts if one[2] == "cgroup2"), None)):
        raise SeamwitnessError("the kernel's observer needs cgroup v2, which is not mounted")
    return Path(found)


def of_process(pid: int | str) -> str:
    lines = Path(f"/proc/{pid}/cgroup").read_text().splitlines()
    return next((line[3:] for line in lines if line.startswith("0::")), "/")


def find(name: str, create: bool = False) -> Path:
    """`name` is a folder, or as /proc/PID/cgroup has it."""
    top = root()
    path = Path(os.path.normpath(name if Path(name).is_relative_to(top) else f"{top}/{name}"))
    own = top / of_process("self").lstrip("/")
    if top not in path.parents or own.is_relative_to(path):
        raise SeamwitnessError(f"give a cgroup below {top} that the observer itself is not in")
    if create and not path.is_dir():
        _make(path)
    if not (path / "cgroup.procs").exists():
        raise SeamwitnessError(f"there is no cgroup {path}; --create makes it")
    return path


def name_of(path: Path) -> str:
    return f"/{path.relative_to(root())}"


@contextmanager
def temporary() -> Iterator[Path]:
    """Below our own, so that its limits still hold. What the agent left running moves up."""
    own = root() / of_process("self").lstrip("/")
    _make(path := own / f"seamwitness-{secrets.token_hex(4)}")
    try:
        yield path
    finally:
        for folder, _, _ in path.walk(top_down=False):
            for pid in (folder / "cgroup.procs").read_text().split():
                with suppress(OSError):
                    (own / "cgroup.procs").write_text(pid)
            with suppress(OSError):
                folder.rmdir()


def members(path: Path) -> Iterator[int]:
    for folder, _, _ in path.walk():
        with suppress(OSError):
            yield from map(int, (folder / "cgroup.procs").read_text().split())


def _make(path: Path) -> None:
    try:
        path.mkdir(parents=True)
    except OSError as error:
        raise SeamwitnessError(f"cannot make {path} ({error.strerror}): {NEEDS_ROOT}") from None
