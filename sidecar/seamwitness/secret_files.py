"""Reads a secret from a file, as people and secret stores write them."""

import codecs
from pathlib import Path

MAX_BYTES = 16 * 1024


def read_secret(path: Path) -> str:
    """Read once, so it may be a pipe. The ValueError never quotes what the file holds."""
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ValueError(f"cannot read it: {error.strerror}") from None
    except RuntimeError:
        raise ValueError("cannot read it: its home folder is unknown") from None
    if len(data) > MAX_BYTES:
        raise ValueError(f"a secret's file is limited to {MAX_BYTES // 1024} KiB")
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # PowerShell's `>`.
    try:
        secret = data.decode("utf-16" if is_wide else "utf-8-sig").strip()
    except UnicodeError:
        raise ValueError("it is not UTF-8 text") from None
    if not secret:
        raise ValueError("it is empty")
    if not secret.isprintable():
        raise ValueError("it must hold the secret alone, on one line")
    return secret
