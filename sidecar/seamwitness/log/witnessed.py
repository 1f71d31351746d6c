"""How far a log is witnessed under a policy, by whom and when."""

from datetime import UTC, datetime
from typing import Literal

import msgspec

from seamwitness.log.cosignatures import SignedCheckpoint
from seamwitness.log.notes import NoteError
from seamwitness.log.policy import Policy

type Status = Literal["valid", "tampered", "unknown"]

_YEAR_9999 = 253_370_764_800


class Cosigned(msgspec.Struct):
    witness: str
    key_id: str
    size: int = 0
    """The most rows that it cosigned."""
    root: bytes | None = None
    """Of those rows."""
    time: datetime | None = None
    """By its own clock."""
    independent: bool = False
    """This came from the witness or from a kept file, and not only from the log's owner."""


class Witnessed(msgspec.Struct):
    policy: str
    met: bool
    size: int
    """The rows that a quorum cosigned."""
    witnesses: list[Cosigned]
    tail: int = 0
    """The rows after those."""
    problems: list[str] = msgspec.field(default_factory=list)
    unmet: list[str] = msgspec.field(default_factory=list)
    """Why `met` is false."""
    not_checked: list[str] = msgspec.field(default_factory=list)

    def fall_short(self, why: str) -> None:
        self.met = False
        self.unmet.append(why)

    def settle(self, status: Status, rows: int) -> Status:
        """The verdict on evidence that by itself has this status, and this many rows."""
        if status == "tampered" or self.problems:
            self.fall_short("The cosignatures stand for nothing while the evidence is tampered.")
            self.size, self.tail = 0, rows
            return "tampered"
        self.tail = max(rows - self.size, 0)
        return status if self.met else "unknown"


class Tally:
    """Takes checkpoints with their cosignatures. The caller shows that they are of one history."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._problems: list[str] = []
        self._bad = 0
        self._newest = {
            key.vkey: Cosigned(key.name, key.key_id.hex()) for key, _ in policy.witnesses
        }

    def add(self, note: bytes, *, independent: bool = False) -> None:
        try:
            checkpoint = SignedCheckpoint.parse(note)
        except NoteError as error:
            return self.problem(f"a cosigned checkpoint was edited: {error}")
        for key, _ in self._policy.witnesses:
            try:
                found = key.cosignature(checkpoint)
            except NoteError as error:
                self.problem(
                    f"the checkpoint of {checkpoint.size} rows is not as cosigned: {error}"
                )
                continue
            newest = self._newest[key.vkey]
            newest.independent |= bool(found and independent)
            if found and checkpoint.size > newest.size:
                newest.size, newest.root = checkpoint.size, checkpoint.root
                newest.time = as_time(found.time)

    def problem(self, message: str) -> None:
        self._bad += 1
        if self._bad <= 20:
            self._problems.append(message)

    def result(self) -> Witnessed:
        size = self._policy.reach({vkey: seen.size for vkey, seen in self._newest.items()})
        more = self._bad - len(self._problems)
        result = Witnessed(str(self._policy), True, size, list(self._newest.values()))
        result.problems = self._problems + [f"… and {more} more bad cosignatures"] * (more > 0)
        if self._policy.quorum and not size:
            result.fall_short(f"No checkpoint is cosigned by {self._policy}.")
        return result


def as_time(seconds: int) -> datetime | None:
    """Zero means that the witness gave none."""
    return datetime.fromtimestamp(seconds, UTC) if 0 < seconds < _YEAR_9999 else None
