"""The format of an agent's folder in received/, which the proxy writes and the sink erases from.

It holds an index and blobs. A blob only grows, and a file is the start of one, so replacing the
index is the one step that changes the ledger. The names that the agent chose are keys in the index,
and never reach the file system. No symlink is followed: one of the proxy's must not lead the sink.
"""

import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, BinaryIO, Self

import msgspec

from seamwitness.log.content.keys import DamagedError, Key

INDEX, _DRAFT = "index", "draft"
_LENGTH_BYTES = 4
_Count = Annotated[int, msgspec.Meta(ge=0)]


class Content(msgspec.Struct, frozen=True, array_like=True):
    """The first `size` bytes of a blob, which take `stored` bytes in it."""

    blob: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{32}\Z")]
    size: _Count
    stored: _Count = 0
    runs: tuple[_Count, _Count] = (0, 0)
    """The numbers of the agent's runs, from the first to the last, in which they came."""
    version: str = ""
    origin: str = ""
    """The pusher that sent it. OTLP has none."""


class Index(msgspec.Struct):
    files: dict[str, list[Content]] = {}
    """The ledger. A file of OTLP has a part for each run, so that it can be erased in turn."""
    staged: list[Content] = []
    """Sent, and not yet named by a listing."""
    exports: list[str] = []
    """The digests of the newest OTLP exports, since one whose answer was lost comes again."""
    lacking: dict[str, str] = {}
    """By origin, why some of what it has to send is not here."""

    def listed(self) -> list[Content]:
        return [part for parts in self.files.values() for part in parts]


class Folder:
    """What cannot be read or written raises OSError."""

    def __init__(self, descriptor: int, key: Key) -> None:
        self.descriptor, self._key = descriptor, key

    @classmethod
    @contextmanager
    def locked(cls, path: Path, key: Key, mode: int) -> Iterator[Self]:
        """`mode` is that of `flock`."""
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            fcntl.flock(descriptor, mode)
            yield cls(descriptor, key)
        finally:
            os.close(descriptor)

    def load(self) -> Index:
        try:
            with self._open(INDEX, "rb") as file:
                return msgspec.json.decode(self._key.open(file.read(), INDEX), type=Index)
        except FileNotFoundError:
            return Index()
        except (DamagedError, msgspec.DecodeError):
            raise OSError(0, "its index is damaged or has another key; empty the folder") from None

    def save(self, index: Index) -> None:
        with suppress(FileNotFoundError):
            self._unlink(_DRAFT)
        with self._open(_DRAFT, "xb") as file:
            file.write(self._key.seal(msgspec.json.encode(index), INDEX))
        self.sync(_DRAFT)
        os.fsync(self.descriptor)  # New blobs, before the index that names them.
        os.replace(_DRAFT, INDEX, src_dir_fd=self.descriptor, dst_dir_fd=self.descriptor)

    def sweep(self, index: Index, most: int | None = None) -> bool:
        """Deletes what the index does not name. False if there is more than `most`."""
        os.fsync(self.descriptor)
        kept = {INDEX, *(content.blob for content in (*index.listed(), *index.staged))}
        unused = [*{*os.listdir(self.descriptor)} - kept]  # noqa: PTH208
        for name in unused[:most]:
            self._unlink(name)
        return most is None or len(unused) <= most

    def sizes(self) -> dict[str, int]:
        with os.scandir(self.descriptor) as entries:
            return {entry.name: entry.stat(follow_symlinks=False).st_size for entry in entries}

    def size(self, blob: str) -> int:
        return os.stat(blob, dir_fd=self.descriptor).st_size

    def append(self, blob: str, at: int, data: bytes) -> int:
        """Gives the new end. Whatever lay past `at` is lost."""
        sealed = self._key.seal(data, blob, at)
        with self._open(blob, "ab") as file:
            file.truncate(at)
            file.writelines([len(sealed).to_bytes(_LENGTH_BYTES), sealed])
        return at + _LENGTH_BYTES + len(sealed)

    def read(self, content: Content) -> Iterator[bytes]:
        if not content.stored:
            return
        with self._open(content.blob, "rb") as file:
            while (at := file.tell()) < content.stored:
                length = min(int.from_bytes(file.read(_LENGTH_BYTES)), content.stored - at)
                try:
                    yield self._key.open(file.read(length), content.blob, at)
                except DamagedError:
                    raise OSError(0, "a file was changed or cut short; empty the folder") from None

    def sync(self, name: str) -> None:
        with self._open(name, "rb") as file:
            os.fsync(file.fileno())

    def _unlink(self, name: str) -> None:
        os.unlink(name, dir_fd=self.descriptor)

    def _open(self, name: str, mode: str) -> BinaryIO:
        def opener(name: str, flags: int) -> int:
            flags |= os.O_NOFOLLOW | os.O_NONBLOCK
            descriptor = os.open(name, flags, 0o600, dir_fd=self.descriptor)
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                os.close(descriptor)
                raise OSError(0, "not a regular file")
            return descriptor

        return open(name, mode, opener=opener)  # type: ignore[return-value]
