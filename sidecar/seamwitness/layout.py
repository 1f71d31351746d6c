"""Where things lie in the data folder.

Each secret and each socket has a folder of its own, so that a container mounts only its share.
"""

import os
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class DataFolder:
    root: Path
    content_key_file: Path | None = None

    @property
    def log(self) -> Path:
        return self.root / "log.db"

    @property
    def content(self) -> Path:
        return self.root / "content.db"

    @property
    def content_key(self) -> Path:
        return self.content_key_file or self.root / "content-key" / "content.key"

    @property
    def snapshot(self) -> Path:
        return self.root / "snapshot"

    @property
    def earlier(self) -> Path:
        return self.root / "earlier"

    @property
    def public_key(self) -> Path:
        return self.root / "log.vkey"

    @property
    def log_key(self) -> Path:
        return self.root / "keys" / "log.key"

    @property
    def fingerprint_key(self) -> Path:
        return self.root / "keys" / "fingerprint.key"

    @property
    def sink_lock(self) -> Path:
        return self.root / "keys" / "sink.lock"

    @property
    def ca(self) -> Path:
        return self.root / "ca" / "ca-with-key.pem"

    @property
    def api_token(self) -> Path:
        return self.root / "api" / "token"

    @property
    def received(self) -> Path:
        return self.root / "received"

    @property
    def quota(self) -> Path:
        return self.root / "quota.json"

    @property
    def addresses(self) -> Path:
        return self.root / "addresses.json"

    def policy(self, sha256: str) -> Path:
        return self.root / "policies" / f"{sha256}.toml"

    def socket(self, observer: str) -> Path:
        return self.root / "sockets" / observer / "sink.sock"


def make_private_folder(path: Path) -> None:
    if not path.is_dir():
        make_private_folder(path.parent)
        path.mkdir(0o700, exist_ok=True)


def secret(path: Path, make: Callable[[], str] = secrets.token_urlsafe) -> str:
    """Read a secret, making it on first use. Of processes that race to make it, one wins."""
    if not path.exists():
        make_private_folder(path.parent)
        draft = _write_draft(path, make(), 0o600)
        try:
            path.hardlink_to(draft)
        except FileExistsError:
            pass
        finally:
            draft.unlink()
        sync_folder(path.parent)
    return path.read_text().strip()


def publish(path: Path, text: str) -> None:
    """Write public trust material, so that no reader sees half of it."""
    if not (path.is_file() and path.read_text().strip() == text.strip()):
        path.parent.mkdir(parents=True, exist_ok=True)
        _write_draft(path, text, 0o644).replace(path)


def replace(path: Path, data: bytes) -> None:
    """Durably, whole or not at all. For one writer, so crashes leave one draft at most."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _write_draft(path: Path, text: str, mode: int) -> Path:
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with open(draft, "x", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            os.fchmod(file.fileno(), mode)
            file.write(text.strip() + "\n")
            file.flush()
            os.fsync(file.fileno())
    except OSError:
        draft.unlink(missing_ok=True)
        raise
    return draft
