"""What earlier reports learned of claims, and what this one adds."""

from collections import Counter
from collections.abc import Container
from dataclasses import fields
from datetime import datetime

from seamwitness.diff.observed import Observed, Salts
from seamwitness.ledgers.claims import Claim
from seamwitness.log import rows
from seamwitness.log.history import History
from seamwitness.wire import canonical


class Memory:
    def __init__(self, history: History, salts: Salts) -> None:
        self.new: list[tuple[str | None, rows.Settled | rows.Unmatched]] = []
        """By run, with plain digests."""
        self._salt = salts.agent
        self._settled: dict[int, dict[str, str]] = {}
        self._unmatched: dict[str, rows.Unmatched] = {}
        self._repeats: Counter[str] = Counter()
        self._recording_began = history.recording_began
        self._has_baseline = any(head.report.ledger.claims for head in history.reports)
        self.is_lost = bool(history.claims and not self._salt)
        for row in history.claims:
            # Under a salt that was lost and made anew, every old value would look changed.
            usable = self._salt and row.salt_sha256 == history.claims[-1].salt_sha256
            for settled in row.settled:
                values = settled.values if usable else {}
                self._settled[settled.row] = values | self._settled.get(settled.row, {})
            self._unmatched.update((entry.claim, entry) for entry in row.unmatched)

    def is_settled(self, seen: Observed) -> bool:
        return seen.row in self._settled

    def changed_fields(self, claim: Claim, seen: Observed) -> list[str]:
        before = self._settled.get(seen.row)
        if not before or not self._salt:
            return []
        now = _values(claim)
        return [name for name in before if name in now and self._keyed(now[name]) != before[name]]

    def settle(self, claim: Claim, seen: Observed, certain: bool) -> None:
        before = self._settled.get(seen.row)
        values = _values(claim) if certain else {}
        values = {name: digest for name, digest in values.items() if name not in (before or ())}
        if before is None or values:
            self.new.append((seen.run, rows.Settled(row=seen.row, values=values)))

    def place(
        self, claim: Claim, home: str | None, pruned_runs: Container[str | None] = ()
    ) -> rows.Unmatched:
        """The run in which a claim that the wire does not bear out first appeared."""
        content = canonical.digest([_values(claim), claim.time and claim.time.isoformat()])
        self._repeats[content] += 1
        digest = canonical.digest([content, self._repeats[content]])
        known = self._unmatched.get(self._keyed(digest))
        # If the ledger begins after that run, this is the same thing said again.
        if known and (known.early or known.run not in pruned_runs):
            return known
        early = not self._has_baseline and _is_before(claim.time, self._recording_began)
        entry = rows.Unmatched(claim=digest, run=home, early=early)
        self.new.append((home, entry))
        return entry

    def _keyed(self, digest: str) -> str:
        return rows.keyed(self._salt, digest) if self._salt else ""


def _is_before(time: datetime | None, began: datetime) -> bool:
    # Many ledgers keep whole seconds.
    return time is not None and time < began.replace(microsecond=0)


def _values(claim: Claim) -> dict[str, str]:
    values = {f.name: getattr(claim, f.name) for f in fields(claim)}
    return {
        name: value.digest if isinstance(value, rows.Arguments) else canonical.digest(value)
        for name, value in values.items()
        if isinstance(value, (str, int, rows.Arguments))
    }
