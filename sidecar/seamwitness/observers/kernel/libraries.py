"""Finds the copies of OpenSSL that a cgroup's processes use, and puts the probes on them."""

import logging
import os
import re
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from seamwitness.errors import SeamwitnessError
from seamwitness.observers.kernel.cgroups import NEEDS_ROOT
from seamwitness.observers.kernel.probes import Probes, refusal

MAX_LIBRARIES = 64
_USUAL = ("lib", "lib64", "usr/lib", "usr/lib64", "usr/lib/*-linux-gnu", "usr/local/lib")
_LIBRARY = re.compile(r"^(\S+) ..x. .*/(?:libssl|_ssl\.)[^/\n]*$", re.MULTILINE)
_MAY_HOLD_ITS_OWN = re.compile(r"python[\d.]*t?|node(?:js)?")
_REMEMBERED = 4096
logger = logging.getLogger(__name__)


class Libraries:
    def __init__(self, probes: Probes) -> None:
        self.since: list[int] = []
        """By number: from when each has had its probes, in monotonic nanoseconds."""
        self._probes = probes
        self._tried: set[tuple[int, ...]] = set()

    def require(self, path: Path) -> None:
        try:
            self._attach(path)
        except FileNotFoundError:
            raise SeamwitnessError(f"{path} is no file with OpenSSL's functions") from None
        except PermissionError:
            raise SeamwitnessError(NEEDS_ROOT) from None
        except OSError as error:
            raise refusal(error) from None

    def of_this_machine(self, program: Path | None) -> None:
        """Before the agent starts. Only here can a lack of privilege be told to anyone."""
        own = program.resolve() if program else None
        beside = own.parents[1].glob("lib/libssl.so*") if own and len(own.parents) > 1 else ()
        for path in (*_usual(Path("/")), *beside, *filter(None, [own])):
            try:
                self._attach(path)
            except PermissionError:
                raise SeamwitnessError(NEEDS_ROOT) from None
            except OSError:
                continue

    def of_program(self, pid: int) -> None:
        """A short program is quicker than we are, so all that it may use is prepared."""
        with suppress(OSError):
            if self._is_new(os.stat(f"/proc/{pid}/root/")):  # noqa: PTH116
                for path in _usual(Path(f"/proc/{pid}/root")):
                    self._try(path)
            if _MAY_HOLD_ITS_OWN.fullmatch((program := Path(f"/proc/{pid}/exe")).readlink().name):
                self._try(program)

    def mapped_by(self, pid: int) -> None:
        with suppress(OSError):
            for span in _LIBRARY.findall(Path(f"/proc/{pid}/maps").read_text("latin-1")):
                self._try(Path(f"/proc/{pid}/map_files/{span}"))

    def _try(self, path: Path) -> None:
        """If it fails, the connections that used it are gaps."""
        try:
            self._attach(path)
        except PermissionError:
            logger.warning("cannot read a process's TLS: %s", NEEDS_ROOT)
        except OSError:
            pass

    def _attach(self, path: Path) -> None:
        """Through a descriptor, since the agent may put a FIFO there at any moment."""
        descriptor = os.open(path, os.O_PATH)
        try:
            if not stat.S_ISREG((found := os.fstat(descriptor)).st_mode):
                raise FileNotFoundError
            if len(self.since) < MAX_LIBRARIES and self._is_new(found):
                self._probes.attach_to_openssl(Path(f"/proc/self/fd/{descriptor}"), len(self.since))
                self.since.append(time.monotonic_ns())
        finally:
            os.close(descriptor)

    def _is_new(self, found: os.stat_result) -> bool:
        if (key := (found.st_dev, found.st_ino, found.st_mtime_ns)) in self._tried:
            return False
        if len(self._tried) >= _REMEMBERED:
            self._tried.clear()  # Probes that are put twice still tell of each call once.
        self._tried.add(key)
        return True


def _usual(root: Path) -> Iterator[Path]:
    return (path for folder in _USUAL for path in root.glob(f"{folder}/libssl.so*"))
