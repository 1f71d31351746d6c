"""What an agent's received folder holds."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import msgspec

from seamwitness.ledgers import folders

NAME = "index.json"


class Content(msgspec.Struct, frozen=True, array_like=True):
    """The first `size` bytes of a blob."""

    blob: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{32}\Z")]
    size: Annotated[int, msgspec.Meta(ge=0)]
    version: str = ""
    origin: str = ""
    """The pusher that sent it. OTLP has none."""


class Index(msgspec.Struct):
    files: dict[str, Content] = {}
    """The ledger."""
    staged: list[Content] = []
    """Sent, and not yet named by a listing."""
    exports: list[str] = []
    """The digests of the newest OTLP exports, since one whose answer was lost comes again."""
    lacking: dict[str, str] = {}
    """By origin, why some of what it has to send is not here."""


@contextmanager
def locked(folder: Path, mode: int) -> Iterator[Index]:
    """`mode` is that of `flock`."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, mode)
        yield load(folder)
    finally:
        os.close(descriptor)


def load(folder: Path) -> Index:
    try:
        with folders.open_file(None, str(folder / NAME)) as file:
            return msgspec.json.decode(file.read(), type=Index)
    except FileNotFoundError:
        return Index()
    except msgspec.DecodeError:
        raise OSError(0, "its index is damaged; empty the folder", str(folder)) from None
