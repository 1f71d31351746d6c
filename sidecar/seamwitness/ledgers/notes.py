"""What a reader could not use, kept within bounds."""

from collections.abc import Mapping

from seamwitness.errors import SeamwitnessError
from seamwitness.ledgers import limits
from seamwitness.ledgers.claims import Unreadable
from seamwitness.ledgers.sources import label


class Notes:
    """No reason given here may quote the ledger: reasons become signed rows."""

    def __init__(self, strict: bool, columns: Mapping[str, str] = {}) -> None:
        self.columns = columns
        """The operator's names for columns."""
        self.lines = 0
        self._strict = strict
        self._unreadable: list[Unreadable] = []
        self._unlisted = 0
        self._ignored: set[str] = set()

    def unreadable(self, place: str, reason: str) -> None:
        if len(self._unreadable) <= limits.MAX_UNREADABLE:
            self._unreadable.append(Unreadable(place, reason))
        else:
            self._unlisted += 1

    def refuse(
        self, place: str, reason: str, error: type[SeamwitnessError] = SeamwitnessError
    ) -> None:
        """Stop here, if someone is waiting who can mend the file."""
        if self._strict:
            raise error(f"{place}: {reason}")

    def ignore(self, field: str) -> None:
        if len(self._ignored) < limits.MAX_IGNORED_FIELDS:
            self._ignored.add(label(field, 64))

    def all_unreadable(self) -> list[Unreadable]:
        if not self._unlisted:
            return self._unreadable
        *listed, last = self._unreadable
        reason = f"{self._unlisted + 1:,} more unreadable lines, from here on, are not listed"
        return [*listed, Unreadable(last.place, reason)]

    def ignored_fields(self) -> list[str]:
        return sorted(self._ignored)
