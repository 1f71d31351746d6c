"""The backup's file: a tar of a data folder's parts, after a list of their digests."""

import hashlib
import io
import os
import re
import shutil
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import msgspec

from seamwitness import layout
from seamwitness.backups import copies
from seamwitness.backups.copies import Progress, Secrets
from seamwitness.errors import SeamwitnessError, TamperedError
from seamwitness.layout import DataFolder
from seamwitness.log.notes import Verifier

FORMAT = 1
_MANIFEST = "backup.json"
_PART = r"[A-Za-z0-9][A-Za-z0-9._-]*"
_DATA = re.compile(rf"log\.db|log\.vkey|content\.db|received/{_PART}/{_PART}")
_SECRET = re.compile(rf"keys/fingerprint\.key|content-key/content\.key|api/token|ca/{_PART}")
_MOST_IN_MEMORY = 256 * 2**20


class Manifest(msgspec.Struct):
    format: int
    log: str
    rows: int
    time: datetime
    sha256: dict[str, str]
    """Of each other member, by name."""

    @property
    def secrets(self) -> list[str]:
        return [name for name in self.sha256 if _SECRET.fullmatch(name)]


def save(folder: DataFolder, path: Path, keys: bool, progress: Progress) -> Manifest:
    """The file appears whole or not at all."""
    if os.path.lexists(path):
        raise SeamwitnessError(f"{path} exists, and a backup overwrites nothing; give another name")
    if not path.parent.is_dir():
        raise SeamwitnessError(f"{path.parent} is not a folder; create it first")
    with TemporaryDirectory(prefix=".backup-", dir=path.parent) as scratch:
        draft = Path(scratch) / "draft"
        draft.touch(0o600)
        with draft.open("wb") as file:
            manifest = write(folder, file, keys, progress, Path(scratch))
            file.flush()
            os.fsync(file.fileno())
        draft.rename(path)
    layout.sync_folder(path.parent)
    return manifest


def write(
    folder: DataFolder, out: IO[bytes], keys: bool, progress: Progress, room: Path | None = None
) -> Manifest:
    """Nothing is written until the copy is checked."""
    with TemporaryDirectory(prefix="seamwitness-backup-", dir=room) as scratch:
        copy, began = DataFolder(Path(scratch)), datetime.now(UTC)
        copies.copy(folder, copy, progress)
        key = Verifier.load(copy.public_key)
        rows = copies.check(copy, key, progress)
        secrets = copies.secrets(folder) if keys else {}
        names = [str(path.relative_to(copy.root)) for path in sorted(copy.root.rglob("*"))]
        names = list(filter(_DATA.fullmatch, names))
        digests = {name: _digest(copy.root / name) for name in names}
        digests |= {name: hashlib.sha256(data).hexdigest() for name, data in secrets.items()}
        manifest = Manifest(FORMAT, key.name, rows, began, digests)
        with tarfile.open(fileobj=out, mode="w|", bufsize=2**20) as tar:
            for name, data in {_MANIFEST: msgspec.json.encode(manifest), **secrets}.items():
                tar.addfile(_member(name, len(data), began), io.BytesIO(data))
            for name in names:
                path = copy.root / name
                with path.open("rb") as file, progress(f"Writing {path.name}", None):
                    tar.addfile(_member(name, path.stat().st_size, began), file)
                path.unlink()
    return manifest


def unpack(file: IO[bytes], target: DataFolder, progress: Progress) -> Secrets:
    """Takes only what a backup holds, and only if it is all there and as it was written."""
    secrets, digests = {}, {}
    with _reading(file) as tar:
        manifest = _manifest(tar)
        while member := tar.next():
            name, body = member.name, tar.extractfile(member) if member.isfile() else None
            if body and _SECRET.fullmatch(name) and member.size < _MOST_IN_MEMORY:
                secrets[name] = body.read()
                digests[name] = hashlib.sha256(secrets[name]).hexdigest()
            elif body and _DATA.fullmatch(name):
                path = target.root / name
                layout.make_private_folder(path.parent)
                path.touch(0o600)
                with path.open("wb") as out, progress(f"Unpacking {path.name}", None):
                    shutil.copyfileobj(body, out, 2**20)
                digests[name] = _digest(path)
            else:
                raise TamperedError(f"the backup holds {name!a}, which no backup has")
    for name in sorted(digests.keys() | manifest.sha256.keys()):
        if digests.get(name) != manifest.sha256.get(name):
            how = "is not as it was written" if name in digests else "is missing"
            raise TamperedError(f"the backup is damaged: {name!a} {how}")
    return secrets


@contextmanager
def _reading(file: IO[bytes]) -> Iterator[tarfile.TarFile]:
    try:
        with tarfile.open(fileobj=file, mode="r|*") as tar:
            yield tar
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise SeamwitnessError(f"this is not a whole backup: {error}") from None


def _manifest(tar: tarfile.TarFile) -> Manifest:
    first = tar.next()
    fits = first and first.name == _MANIFEST and first.isfile() and first.size < _MOST_IN_MEMORY
    body = tar.extractfile(first) if first and fits else None
    try:
        manifest = msgspec.json.decode(body.read() if body else b"", type=Manifest)
    except msgspec.DecodeError:
        raise SeamwitnessError(f"this is not a backup: {_MANIFEST} must come first") from None
    if manifest.format > FORMAT:
        raise SeamwitnessError("the backup was written by a later Seamwitness; upgrade to open it")
    return manifest


def _member(name: str, size: int, time: datetime) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    member.size, member.mode, member.mtime = size, 0o600, int(time.timestamp())
    return member


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
