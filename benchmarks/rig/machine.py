"""The machine under a benchmark: its disk, its network and its processes."""

import asyncio
import fcntl
import os
import platform
import resource
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import psutil

ON_DISK = Path(sys.prefix)
"""Beside the checkout, since the system's temporary folder may be in memory."""
MIB = 2**20
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


@contextmanager
def scratch(parent: Path = ON_DISK) -> Iterator[Path]:
    """A folder on a disk. From here on SIGTERM cleans up, and many connections can be open."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 2**16), most))
    with tempfile.TemporaryDirectory(dir=parent) as name:
        if file_system(folder := Path(name).resolve()) in ("tmpfs", "ramfs"):
            raise SystemExit(f"{parent} is in memory, where a commit costs nothing")
        yield folder


def file_system(folder: Path) -> str:
    mounts = [m for m in psutil.disk_partitions(all=True) if folder.is_relative_to(m.mountpoint)]
    return max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype


def fsync_ms(folder: Path) -> float:
    times = []
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        for _ in range(100):
            file.write(bytes(4096))
            start = time.perf_counter()
            os.fsync(file.fileno())
            times.append(1000 * (time.perf_counter() - start))
    return median(times)


def described(folder: Path) -> str:
    return (
        f"{os.process_cpu_count()} cores, Python {platform.python_version()}, {file_system(folder)}"
        f" with an fsync of {fsync_ms(folder):.2f} ms, load average {os.getloadavg()[0]:.1f}"
    )


def leave_the_network() -> None:
    """Moves this process, and so all that it starts, into a new namespace with only loopback."""
    user, group = os.geteuid(), os.getegid()
    try:
        os.unshare(os.CLONE_NEWNET | (os.CLONE_NEWUSER if user else 0))
        if user:
            Path("/proc/self/setgroups").write_text("deny")
            Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
            Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
        with socket.socket() as control:
            fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    except OSError as error:
        raise SystemExit(f"no network namespace ({error}); --no-peers needs none") from error


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@dataclass(frozen=True)
class Family:
    """A process, with all that descend from it."""

    root: psutil.Process

    def members(self) -> list[psutil.Process]:
        return [self.root, *self.root.children(recursive=True)]

    def cpu_seconds(self) -> float:
        """By each one's CPU clock, in nanoseconds. Only children that have ended count in ticks."""
        total = 0.0
        for process in self.members():
            with suppress(psutil.NoSuchProcess, OSError):
                clock = ~process.pid << 3 | 2  # As clock_getcpuclockid(3), which Python lacks.
                total += time.clock_gettime(clock) + sum(process.cpu_times()[2:4])
        return total

    async def settled_cpu_seconds(self) -> float:
        """Once they are nearly idle, so that work which was put off is counted."""
        now = self.cpu_seconds()
        for _ in range(100):
            await asyncio.sleep(0.03)
            before, now = now, self.cpu_seconds()
            if now - before < 0.002:
                break
        return now

    def memory(self) -> tuple[float, float]:
        """MiB of PSS, which divides a shared page among its users, and of RSS, which does not."""
        each = [process.memory_full_info() for process in self.members()]
        return sum(one.pss for one in each) / MIB, sum(one.rss for one in each) / MIB

    def descriptors(self) -> int:
        return sum(process.num_fds() for process in self.members())


@contextmanager
def started(command: list[object], home: Path, port: int, **variables: str) -> Iterator[Family]:
    """Waits until it listens. It sees none of the caller's environment."""
    home.mkdir(exist_ok=True)
    with (home / "output.txt").open("w") as output:
        process = psutil.Popen(
            [*map(str, command)],
            cwd=home,
            env={"HOME": str(home), **variables},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        while not _listens(port):
            if process.poll() is not None:
                raise SystemExit(f"{command[0]} did not start:\n{Path(output.name).read_text()}")
            time.sleep(0.05)
        yield Family(process)
    finally:
        if process.poll() is None:
            members = Family(process).members()
            process.terminate()
            for left in psutil.wait_procs(members, 30)[1]:
                left.kill()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
