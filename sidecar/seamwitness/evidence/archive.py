"""A bundle's ZIP file, read as hostile input. Nothing is unpacked to the disk."""

import os.path
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import file_digest
from io import BufferedIOBase, BufferedReader, RawIOBase
from typing import IO, cast

import msgspec

from seamwitness.errors import SeamwitnessError
from seamwitness.evidence import bundle
from seamwitness.evidence.bundle import Entry, Flaw, Header

MAX_LINE_BYTES = 1 << 20
MAX_INPUTS_BYTES = 64 << 20
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError)
_ENCRYPTED = 0x41
_decode_entry = msgspec.json.Decoder(Entry).decode


class _Versioned(msgspec.Struct):
    format: int


class Archive:
    def __init__(self, file: IO[bytes]) -> None:
        with _reading("the ZIP file"):
            self._zip = zipfile.ZipFile(file)
        # Someone who unpacked it and packed it again has added folders, and perhaps litter.
        named = [(info.filename.replace("\\", "/"), info) for info in self._zip.infolist()]
        self.litter = [name for name, _ in named if _is_litter(name)]
        named = [
            (name, info)
            for name, info in named
            if not _is_litter(name) and (info.file_size or not name.endswith("/"))
        ]
        shared = os.path.commonprefix([name for name, _ in named])  # noqa: RUF071 (cut at a slash)
        top = shared.rfind("/") + 1
        self._members = {name[top:]: info for name, info in named}
        self.sizes = {name: info.file_size for name, info in self._members.items()}
        if not self.sizes.keys() & {bundle.HEADER, bundle.LOG}:
            raise SeamwitnessError("this ZIP file is no bundle; `seamwitness export` makes one")
        for name, count in Counter(name[top:] for name, _ in named).items():
            if count > 1:  # Another tool may show the one that was not checked.
                raise Flaw(f"it has {count} members named {name}")
        for name, info in self._members.items():
            # Deflate shrinks by 1,032 at most, so the file's size bounds the work.
            is_plain = info.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
            if info.flag_bits & _ENCRYPTED or not is_plain:
                raise SeamwitnessError(
                    f"{name!r} in this ZIP file is encrypted, or packed other than by deflate;"
                    " unpack the bundle, and pack it again without either"
                )
            if not 0 <= info.header_offset <= self._zip.start_dir:
                raise Flaw(f"{name} is damaged: it lies outside the file")

    def header(self) -> Header:
        if (found := self.value(bundle.HEADER, _Versioned).format) > bundle.FORMAT:
            raise SeamwitnessError(f"the bundle has format {found}; upgrade to check it")
        header = self.value(bundle.HEADER, Header)
        if header.run is None:
            is_whole = header.until and not (header.since and header.since >= header.until)
        else:
            is_whole = bool(header.run) and not (header.since or header.until)
        if found != bundle.FORMAT or not is_whole:
            raise Flaw(f"{bundle.HEADER} names neither a run nor a period, in format 1")
        return header

    def value[T](self, name: str, shape: type[T], most: int = MAX_LINE_BYTES) -> T:
        data = self.read(name, most)
        try:
            return msgspec.json.decode(data, type=shape)
        except (ValueError, RecursionError) as error:
            raise Flaw(f"{name} cannot be read: {error}") from None

    def read(self, name: str, most: int) -> bytes:
        with self._opened(name, most) as member:
            return member.read(self.sizes[name] + 1)

    def start(self, name: str, size: int) -> bytes:
        with self._opened(name) as member:
            return member.read(size)

    def holds(self, name: str, data: bytes) -> bool:
        return self.sizes.get(name, len(data)) == len(data) and self.read(name, len(data)) == data

    def sha256(self, name: str, most: int) -> str:
        with self._opened(name, most) as member:
            return file_digest(cast("BufferedIOBase", member), "sha256").hexdigest()

    def entries(self) -> Iterator[Entry]:
        with self._opened(bundle.LOG) as member:
            lines = BufferedReader(cast("RawIOBase", member), 1 << 18)  # Its own are slow.
            for number, line in enumerate(iter(lambda: lines.readline(MAX_LINE_BYTES), b""), 1):
                try:
                    if not line.endswith(b"\n"):
                        raise ValueError("it is cut short, or past the limit of 1 MiB")
                    entry = _decode_entry(line)
                except ValueError as error:
                    raise Flaw(f"line {number} of {bundle.LOG} cannot be read: {error}") from None
                yield entry

    def bodies(self) -> Iterator[bytes]:
        return (entry.body.encode() for entry in self.entries() if entry.body is not None)

    @contextmanager
    def _opened(self, name: str, most: int | None = None) -> Iterator[IO[bytes]]:
        if name not in self.sizes:
            raise Flaw(f"{name} is missing")
        if most is not None and self.sizes[name] > most:
            raise Flaw(f"{name} is larger than the {most:,} bytes that it may have")
        with _reading(name), self._zip.open(self._members[name]) as member:
            yield member


def _is_litter(name: str) -> bool:
    """What macOS keeps of a folder's looks and a file's attributes."""
    last = name.rpartition("/")[2]
    return last == ".DS_Store" or last.startswith("._")


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise Flaw(f"{what} is damaged or cut short: {error or 'it ends early'}") from None
