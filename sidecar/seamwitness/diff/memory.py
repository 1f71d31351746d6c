"""What earlier reports learned of claims, and what this one adds."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator
from datetime import datetime, timedelta

from seamwitness.diff.observed import Observed, Salts
from seamwitness.ledgers.claims import Claim
from seamwitness.log import rows
from seamwitness.log.history import History
from seamwitness.wire import canonical

_REMARKS = ("unfinished", "given_up", "counts_start", "earlier", "bare_result")
"""What a reader says of a claim, which changes as an honest ledger grows."""


class Memory:
    def __init__(self, history: History, salts: Salts) -> None:
        self._agreed: dict[str | None, list[tuple[int, Claim | None]]] = defaultdict(list)
        """By run: rows, each with its claim if their match is certain."""
        self._placed: dict[str | None, list[rows.Unmatched]] = defaultdict(list)
        self._salt = salts.agent
        self._settled: dict[int, dict[str, str]] = {}
        self._unmatched: dict[str, rows.Unmatched] = {}
        self._repeats: Counter[str] = Counter()
        self._recording_began, self.restored = history.recording_began, history.restored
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

    def has_settled(self, seen: Observed, field: str) -> bool:
        return field in self._settled.get(seen.row, ())

    def changed_fields(self, claim: Claim, seen: Observed, but: Container[str] = ()) -> list[str]:
        before = self._settled.get(seen.row)
        if not before or not self._salt:
            return []
        now = _values(claim, but)
        return [name for name in before if name in now and self._keyed(now[name]) != before[name]]

    def settle(self, claim: Claim, seen: Observed, certain: bool) -> None:
        self._agreed[seen.run].append((seen.row, claim if certain else None))

    def learned(self, run: str | None) -> Iterator[rows.Settled | rows.Unmatched]:
        """With plain digests, which are only worth making for a report that is recorded."""
        for row, claim in self._agreed.get(run, ()):
            before = self._settled.get(row)
            values = _values(claim, but=before or ()) if claim else {}
            if before is None or values:
                yield rows.Settled(row=row, values=values)
        yield from self._placed.get(run, ())

    def place(
        self,
        claim: Claim,
        home: str | None,
        pruned_runs: Container[str | None] = (),
        skew: timedelta = timedelta(),
    ) -> rows.Unmatched:
        """The run in which a claim that the wire does not bear out first appeared."""
        content = canonical.digest([_values(claim), claim.time and claim.time.isoformat()])
        self._repeats[content] += 1
        digest = canonical.digest([content, self._repeats[content]])
        known = self._unmatched.get(self._keyed(digest))
        # If the ledger begins after that run, this is the same thing said again.
        if known and (known.early or known.run not in pruned_runs):
            return known
        entry = rows.Unmatched(claim=digest, run=home, early=self._is_early(claim, skew))
        self._placed[home].append(entry)
        return entry

    def _is_early(self, claim: Claim, skew: timedelta) -> bool:
        if not self.restored:
            return not self._has_baseline and _is_before(claim.time, self._recording_began, skew)
        # The log before may have witnessed it, and an old session may be resumed at any time.
        issuer = getattr(claim, "issued_by", None)
        times = [told.time for told in (claim, issuer) if told and told.time]
        if not times:
            return not self._has_baseline
        return any(_is_before(time, self._recording_began, skew) for time in times)

    def _keyed(self, digest: str) -> str:
        return rows.keyed(self._salt, digest) if self._salt else ""


def _is_before(time: datetime | None, began: datetime, skew: timedelta) -> bool:
    # Many ledgers keep whole seconds.
    return time is not None and time - began.replace(microsecond=0) < skew


def _values(claim: Claim, but: Container[str] = ()) -> dict[str, str]:
    return {
        name: value.digest if isinstance(value, rows.Arguments) else canonical.digest(value)
        for name in claim.__dataclass_fields__
        if name not in but
        and isinstance(value := getattr(claim, name), (str, int, rows.Arguments))
        and name not in _REMARKS
    }
