"""Which witnesses must have cosigned a checkpoint: from flags, or a C2SP tlog-policy file."""

import os.path
import re
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from seamwitness.errors import SeamwitnessError, describe
from seamwitness.log.cosignatures import MAX_SIGNATURES, WitnessKey
from seamwitness.log.notes import Verifier

MAX_FILE_BYTES = 2**20
MAX_WITNESSES = MAX_SIGNATURES - 36
"""Leaves a note room for the log's own signatures, and for witnesses that are no longer asked."""


class Witness(NamedTuple):
    key: WitnessKey
    url: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """KEY or KEY@URL, where KEY is a public key or a file that holds one."""
        given, *url = re.split(r"@(?=https?://)", text.strip(), maxsplit=1)
        if given.startswith(("http://", "https://")):
            raise ValueError("give the witness's key too, as KEY@URL")
        if re.search(r"@[^/+]+:[0-9]+/?$", given):
            raise ValueError("begin the URL with http:// or https://")
        if not re.fullmatch(r"[^+]+\+[0-9a-f]{8}\+\S+", given):
            given = read_small_text(Path(os.path.expanduser(given)))  # noqa: PTH111 (never raises)
        return cls(WitnessKey.parse(given), _prefix(url[0]) if url else None)


class _Group(NamedTuple):
    needed: int
    members: Sequence[str]


@dataclass
class Policy:
    """Witnesses and groups share one set of names, and a group follows its members."""

    named: dict[str, Witness] = field(default_factory=dict)
    groups: dict[str, _Group] = field(default_factory=dict)
    quorum: str | None = None
    """The witness or group that must have cosigned, if any must."""
    logs: list[str] = field(default_factory=list)
    """If there are any, the only keys of logs that it accepts."""

    @classmethod
    def of(cls, witnesses: Sequence[Witness], needed: int | None = None) -> Self:
        """These witnesses, this many; all by default. A key counts once, whatever its names."""
        distinct: dict[bytes, Witness] = {}
        for witness in witnesses:
            first = distinct.setdefault(witness.key.public, witness)
            distinct[witness.key.public] = first._replace(url=first.url or witness.url)
        if len(distinct) > MAX_WITNESSES:
            raise ValueError(f"a policy has at most {MAX_WITNESSES} witnesses")
        needed = len(distinct) if needed is None else needed
        if not 1 <= needed <= len(distinct):
            raise ValueError(f"a quorum of {needed} cannot be had of {len(distinct)} distinct keys")
        named = {witness.key.vkey: witness for witness in distinct.values()}
        return cls(named, {"quorum": _Group(needed, list(named))}, "quorum")

    @classmethod
    def parse(cls, text: str) -> Self:
        policy, quorums = cls(), 0
        for number, line in enumerate(re.split(r"\r?\n", text), 1):
            words = re.findall(r"[^ \t]+", line)
            try:
                if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", line):
                    raise ValueError("it has a control character")
                if words and not words[0].startswith("#"):
                    policy._define(words)
                    quorums += words[0] == "quorum"
            except ValueError as error:
                raise ValueError(f"line {number}: {error}") from None
        if quorums != 1:
            raise ValueError("it needs exactly one `quorum` line")
        return policy

    @property
    def witnesses(self) -> list[Witness]:
        return list(self.named.values())

    def reach(self, sizes: Mapping[str, int]) -> int:
        """How many rows a quorum has cosigned, given the most of each witness by its vkey.

        The sizes must be of one history. A cosignature then stands for each smaller size too.
        """
        reached = {name: sizes.get(witness.key.vkey, 0) for name, witness in self.named.items()}
        for name, (needed, members) in self.groups.items():
            reached[name] = sorted(reached[member] for member in members)[-needed]
        return reached[self.quorum] if self.quorum else 0

    def is_met_by(self, key_ids: Container[str]) -> bool:
        sizes = {key.vkey: int(key.id in key_ids) for key, _ in self.witnesses}
        return not self.quorum or bool(self.reach(sizes))

    def __str__(self) -> str:
        words = {name: witness.key.name for name, witness in self.named.items()}
        for name, (needed, members) in self.groups.items():
            listed = ", ".join(words[member] for member in members)
            words[name] = f"{needed} of ({listed})" if len(members) > 1 else listed
        return words[self.quorum] if self.quorum else "no witness"

    def _define(self, words: list[str]) -> None:
        match words:
            case ["log", vkey] | ["log", vkey, _]:
                key = Verifier.parse(vkey).vkey
                if key.split("+", 2)[2] in (other.split("+", 2)[2] for other in self.logs):
                    raise ValueError("that log's key is listed twice")
                self.logs.append(key)
            case ["witness", name, vkey, *url] if len(url) < 2:
                witness = Witness(WitnessKey.parse(vkey), _prefix(url[0]) if url else None)
                if any(other.key.public == witness.key.public for other in self.witnesses):
                    raise ValueError("that witness's key is listed twice")
                self.named[self._new(name, self.named)] = witness
            case ["group", name, count, *members] if members:
                self._define_group(name, count, members)
            case ["quorum", name]:
                self.quorum = None if name == "none" else self._known(name)
            case _:
                raise ValueError(
                    "expected `log KEY [URL]`, `witness NAME KEY [URL]`,"
                    " `group NAME all|any|N NAME...` or `quorum NAME`"
                )

    def _define_group(self, name: str, count: str, members: list[str]) -> None:
        taken = {member for group in self.groups.values() for member in group.members}
        for member in members:
            if self._known(member) in taken:
                raise ValueError(f"{member} would count twice")
            taken.add(member)
        count = {"all": str(len(members)), "any": "1"}.get(count, count)
        if not (re.fullmatch(r"[0-9]{1,9}", count) and 1 <= int(count) <= len(members)):
            raise ValueError(f"give all, any or a number from 1 to {len(members)}")
        self.groups[self._new(name, self.groups)] = _Group(int(count), members)

    def _new(self, name: str, among: Mapping[str, object]) -> str:
        if name == "none" or name in self.named or name in self.groups:
            raise ValueError(f"the name {name} is taken")
        if len(among) == MAX_WITNESSES:
            raise ValueError(f"a policy has at most {MAX_WITNESSES} witnesses, and as many groups")
        return name

    def _known(self, name: str) -> str:
        if name not in self.named and name not in self.groups:
            raise ValueError(f"no earlier line defines {name}")
        return name


def chosen(witnesses: Sequence[str], quorum: int | None, file: Path | None) -> Policy | None:
    """The policy that a command was given, if any."""
    if file and (witnesses or quorum):
        raise SeamwitnessError("a policy file names its own witnesses and quorum; give it alone")
    if quorum and not witnesses:
        raise SeamwitnessError("a quorum needs --witness")
    what = "policy file"
    try:
        if file:
            return Policy.parse(read_small_text(file))
        parsed = []
        for number, text in enumerate(witnesses, 1):
            what = f"--witness number {number}" if len(witnesses) > 1 else "--witness"
            parsed.append(Witness.parse(text))
        what = "policy"
        return Policy.of(parsed, quorum) if parsed else None
    except ValueError as error:
        raise SeamwitnessError(f"bad {what}: {error}") from None


def read_small_text(path: Path) -> str:
    """A key or a policy, as an editor or a shell may have saved it."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ValueError(describe(error)) from None
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(f"{path} is larger than 1 MiB")
    wide = data[:2] in (b"\xff\xfe", b"\xfe\xff")
    return data.decode("utf-16" if wide else "utf-8-sig", "surrogateescape")


def _prefix(text: str) -> str:
    with suppress(ValueError):
        url = urlsplit(text)
        whole = url.scheme in ("http", "https") and url.hostname and url.port != 0
        if whole and text.isprintable() and not (url.username or re.search(r"[ ?#]", text)):
            return text.rstrip("/")
    raise ValueError("a witness's URL is http:// or https://, without a password or a query")
