"""Taking a ledger's bytes from the file system."""

import os
import stat
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from seamwitness.errors import SeamwitnessError, TooLargeError
from seamwitness.ledgers import folders, limits
from seamwitness.ledgers.claims import Unreadable
from seamwitness.ledgers.folders import File
from seamwitness.ledgers.sources import SQLITE_MAGIC, Source, Sources, label, printable

_WAL_HEADER_BYTES = 32
_SNAPSHOT_TRIES = 5
RESTLESS = "the database kept changing while it was read"


def collect(paths: Sequence[Path]) -> Sources:
    """The files and folders that the operator named. What is inside a folder is hostile."""
    collector = Collector()
    names = Counter(path.name for path in paths)
    for path in paths:
        name = path.name if path.name and names[path.name] == 1 else str(path)
        try:
            collector.add_path(path, name, prefix=f"{name}/" if len(paths) > 1 else "")
        except OSError as error:
            raise SeamwitnessError(
                f"cannot read the ledger {printable(str(path))}: {error.strerror}"
            ) from None
    return collector.sources


def collect_watched(root: Path, agent: str) -> Sources:
    """An agent's folder under `root`. Never raises: what cannot be taken is listed."""
    collector = Collector()
    for found in _watched(root, agent):
        try:
            collector.add(found)
        except TooLargeError:
            assert isinstance(found, File)
            collector.add(Unreadable(label(found.name), limits.LEDGER_TOO_LARGE))
    return collector.sources


def joined(first: Sources, second: Sources) -> Sources:
    """One ledger from two places. A file that is in both would state each claim twice."""
    files, unreadable = [*first.files], [*first.unreadable, *second.unreadable]
    left = limits.MAX_LEDGER_BYTES - sum(len(file.data) for file in files)
    had = {file.data for file in files} if second.files else set()
    for file in (file for file in second.files if file.data not in had):
        if len(file.data) > left:
            unreadable.append(Unreadable(label(file.name), limits.LEDGER_TOO_LARGE))
        else:
            files.append(file)
            left -= len(file.data)
    return Sources(files, unreadable)


def stamp(root: Path, agent: str) -> object:
    """A value that changes whenever `collect_watched` might give something else."""
    return tuple(
        (found.name, version(found.status)) if isinstance(found, File) else found
        for found in _watched(root, agent)
    )


def version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _watched(root: Path, agent: str) -> Iterator[File | Unreadable]:
    if agent in ("", ".", "..") or "/" in agent or "\0" in agent:
        yield Unreadable(label(agent), "the agent's name cannot be a folder's name")
        return
    try:
        if stat.S_ISLNK((root / agent).lstat().st_mode):
            yield Unreadable(label(agent), "is a symlink, which is not followed")
        else:
            yield from folders.walk(str(root / agent), agent)
    except FileNotFoundError:
        return
    except OSError as error:
        yield folders.unreadable(agent, error)
    except TooLargeError:
        yield Unreadable(label(agent), limits.TOO_MANY_FILES)


class Collector:
    def __init__(self) -> None:
        self.sources = Sources()
        self._left = limits.MAX_LEDGER_BYTES
        # A file that is reached twice would state each claim without an id twice.
        self._taken: set[tuple[int, int]] = set()

    def add_path(self, path: Path, name: str, prefix: str) -> None:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            for found in folders.walk(str(path.resolve()), name, prefix):
                self.add(found)
        elif stat.S_ISREG(status.st_mode) and status.st_nlink:
            real = str(path.resolve())
            self._add_file(File(name, None, real, status))
            self._add_journal(name, real)
        else:
            # A pipe, or a here-document that the shell has already unlinked.
            with path.open("rb") as stream:
                self._keep(name, self._drain(stream, name))

    def add(self, found: File | Unreadable) -> None:
        if isinstance(found, Unreadable):
            self.sources.unreadable.append(found)
            return
        try:
            self._add_file(found)
        except OSError as error:
            self.add(folders.unreadable(found.name, error))

    def _add_journal(self, name: str, real: str) -> None:
        """A walk comes to a database's journal by itself; naming the database does not."""
        journal = Path(f"{real}-journal")
        if os.path.lexists(journal):
            self.add(File(f"{name}-journal", None, str(journal), journal.lstat()))

    def _add_file(self, file: File) -> None:
        if self._is_taken(file.status):
            return
        with folders.open_file(file.folder, file.entry) as stream:
            if stream.read(len(SQLITE_MAGIC)) == SQLITE_MAGIC:
                self._add_database(file, stream)
            else:
                self._keep(file.name, self._whole(stream, file.name, self._left))

    def _add_database(self, file: File, stream: BinaryIO) -> None:
        """A database and its WAL fit together only if no checkpoint came between the reads."""
        for _ in range(_SNAPSHOT_TRIES):
            before = version(os.fstat(stream.fileno()))
            database = self._whole(stream, file.name, self._left)
            wal, restarted = self._wal(file, self._left - len(database))
            if not restarted and before == version(os.fstat(stream.fileno())):
                break
        else:
            self.add(Unreadable(label(file.name), RESTLESS))
        self._keep(file.name, database)
        if isinstance(wal, Unreadable):
            self.add(wal)
        elif wal:
            self._keep(f"{file.name}-wal", wal)

    def _wal(self, file: File, room: int) -> tuple[bytes | Unreadable, bool]:
        """The WAL beside a database, and whether it was started afresh while being read."""
        try:
            with folders.open_file(file.folder, f"{file.entry}-wal") as stream:
                self._is_taken(os.fstat(stream.fileno()))
                wal = self._whole(stream, file.name, room)
                header = os.pread(stream.fileno(), _WAL_HEADER_BYTES, 0)
                return wal, header != wal[:_WAL_HEADER_BYTES]
        except FileNotFoundError:
            return b"", False
        except OSError as error:
            return folders.unreadable(f"{file.name}-wal", error), False

    def _is_taken(self, status: os.stat_result) -> bool:
        """Also marks it as taken."""
        identity = status.st_dev, status.st_ino
        taken = identity in self._taken
        self._taken.add(identity)
        return taken

    @staticmethod
    def _whole(stream: BinaryIO, name: str, room: int) -> bytes:
        size = os.fstat(stream.fileno()).st_size
        if size > room:
            raise TooLargeError(f"{label(name)}: {limits.LEDGER_TOO_LARGE}")
        # Past the stream's buffer, which a second try would otherwise get stale bytes from.
        return os.pread(stream.fileno(), size, 0)

    def _drain(self, stream: BinaryIO, name: str) -> bytes:
        chunks, size = [], 0
        while chunk := stream.read(1 << 20):
            chunks.append(chunk)
            size += len(chunk)
            if size > self._left:
                raise TooLargeError(f"{label(name)}: {limits.LEDGER_TOO_LARGE}")
        return b"".join(chunks)

    def _keep(self, name: str, data: bytes) -> None:
        self._left -= len(data)
        self.sources.files.append(Source(printable(name), data))
