"""Packs what a release wrote, and compares its answers with a later one's."""

import zipfile
from pathlib import Path

# A CA would expire, and `serve` makes another. The rest is a running process's, or empty.
LEFT_OUT = ("ca", "sockets", "addresses.json", "*.lock", "*-shm", "*-wal")


def store(kept, target):
    files = {
        path.relative_to(kept): path.read_bytes() for path in kept.rglob("*") if path.is_file()
    }
    for name, content in files.items():
        assert not any(
            bytes(path) in content for path in (kept.parent, Path(__file__).parents[2])
        ), name
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=9) as archive:
        for name in sorted(files):
            archive.writestr(str(name), files[name])


def as_far_as(new, old):
    """`new` without the fields that a later version has added."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {name: as_far_as(new[name], old[name]) for name in new if name in old}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(as_far_as, new, old))
    return new
