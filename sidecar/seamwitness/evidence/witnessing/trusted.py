"""The logs that a witness trusts: files of public keys, and folders of them."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from seamwitness.errors import SeamwitnessError
from seamwitness.log.notes import Verifier
from seamwitness.log.policy import read_small_text

logger = logging.getLogger(__name__)


class TrustedLogs:
    """Read again when a file changes, so that a log or a key is added without a restart."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        self._by_origin: dict[str, dict[str, Verifier]] = {}
        self._read: list[tuple[object, ...]] = []
        if problems := self._reload():
            raise SeamwitnessError(problems[0])
        if not self._by_origin:
            logger.warning("no log is trusted yet; it takes each new key without a restart")

    def keys(self, origin: str) -> list[Verifier]:
        for problem in self._reload():
            logger.error("%s", problem)
        return list(self._by_origin.get(origin, {}).values())

    def _reload(self) -> list[str]:
        files = [
            file
            for path in self._paths
            for file in (sorted(path.glob("[!.]*.vkey")) if path.is_dir() else [path])
        ]
        now = list(map(_version, files))
        if now == self._read:
            return []
        problems: list[str] = []
        before, self._by_origin, self._read = self._vkeys(), {}, now
        for file in files:
            for key in _keys_in(file, problems):
                self._by_origin.setdefault(key.name, {})[key.vkey] = key
        after = self._vkeys()
        for words, vkeys in (("trusts", after - before), ("no longer trusts", before - after)):
            for vkey in sorted(vkeys):
                logger.info("%s %s", words, vkey)
        return problems

    def _vkeys(self) -> set[str]:
        return {vkey for keys in self._by_origin.values() for vkey in keys}


def _version(file: Path) -> tuple[object, ...]:
    try:
        found = file.stat()
    except OSError:
        return (file,)
    return file, found.st_ino, found.st_size, found.st_ctime_ns


def _keys_in(file: Path, problems: list[str]) -> Iterator[Verifier]:
    try:
        lines = read_small_text(file).splitlines()
    except ValueError as error:
        problems.append(f"cannot read a log's key: {error}")
        return
    for number, line in enumerate(map(str.strip, lines), 1):
        if line and not line.startswith("#"):
            try:
                yield Verifier.parse(line)
            except ValueError:
                problems.append(
                    f"line {number} of {file} is not a log's public key, as in log.vkey"
                )
