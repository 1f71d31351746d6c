"""What earlier reports learned of claims, and what this one adds."""

from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterator, Sequence
from datetime import datetime, timedelta
from hashlib import sha256

from seamwitness.diff.observed import Observed, Salts
from seamwitness.ledgers.claims import Claim, LlmClaim
from seamwitness.log import rows
from seamwitness.log.history import History
from seamwitness.wire import canonical

_REMARKS = ("unfinished", "given_up", "counts_start", "earlier", "bare_result")
"""What a reader says of a claim, which changes as an honest ledger grows."""
_WHOLE = (
    "name",
    "result",
    "status",
    "text",
    "method",
    "host",
    "target",
    "response_id",
    "tool_call_id",
)
_MAX_ECHOES = 16

type _Agreed = tuple[Observed, Sequence[Claim], bool]


class Memory:
    def __init__(self, history: History, salts: Salts) -> None:
        self._agreed: dict[str | None, list[_Agreed]] = defaultdict(list)
        self._placed: dict[str | None, list[rows.Unmatched]] = defaultdict(list)
        self._salts, self._salt = salts, salts.agent
        self.erased: set[str | None] = {id for id, run in history.runs.items() if run.erased}
        self._wholes: dict[int, set[str]] = defaultdict(set)
        self._digests: dict[int, str] = {}
        self._settled: dict[int, dict[str, str]] = {}
        self._unmatched: dict[str, rows.Unmatched] = {}
        self._repeats: Counter[str] = Counter()
        self._recording_began, self.restored = history.recording_began, history.restored
        requests = [e.request for e in history.exchanges.values()] if self.restored else []
        self._resumed = next((one.time for one in requests), history.recording_began)
        self._answered = next((one.time for one in requests if one.tool_count), self._resumed)
        """Until then, a tool may run that the old log saw asked for."""
        is_owed = history.claims and history.claims[-1].seq > history.salt_erased
        self.is_lost = bool(is_owed and not self._salt)
        # What a baseline held is known only under the salt of its time.
        self._has_baseline = not self.is_lost and any(
            head.report.ledger.claims for head in history.reports if head.seq > history.salt_erased
        )
        for row in history.claims:
            # Under a salt that was lost and made anew, every old value would look changed.
            usable = self._salt and row.salt_sha256 == history.claims[-1].salt_sha256
            for settled in row.settled:
                values = settled.values if usable else {}
                self._settled[settled.row] = values | self._settled.get(settled.row, {})
                if usable and settled.claims:
                    self._wholes[settled.row].update(settled.claims)
            self._unmatched.update((entry.claim, entry) for entry in row.unmatched)

    def is_settled(self, seen: Observed) -> bool:
        return seen.row in self._settled

    def has_settled(self, seen: Observed, field: str) -> bool:
        return field in self._settled.get(seen.row, ())

    def changed_fields(self, claim: Claim, seen: Observed, but: Container[str] = ()) -> list[str]:
        before = self._settled.get(seen.row)
        if not (before and self._salt and seen.run in self._salts.runs):
            return []
        now = self._for_run(seen.run, _values(claim, but))
        return [name for name in before if name in now and self._keyed(now[name]) != before[name]]

    def whole(self, claim: Claim) -> str:
        """As `agreed_with` has it."""
        if id(claim) not in self._digests:
            self._digests[id(claim)] = self._keyed(_whole(claim))
        return self._digests[id(claim)]

    def agreed_with(self, seen: Observed) -> Collection[str]:
        return self._wholes.get(seen.row, ())

    def is_new(self, claim: Claim, seen: Observed) -> bool:
        """Whether it says what only the run's salt could check, and no earlier ledger said that."""
        return _needs_salt(claim) and self.whole(claim) not in self.agreed_with(seen)

    def settle(self, seen: Observed, agreeing: Sequence[Claim], certain: bool) -> None:
        """`agreeing` is a claim and its echoes, or nothing."""
        self._agreed[seen.run].append((seen, agreeing, certain))

    def learned(self, run: str | None) -> Iterator[rows.Settled | rows.Unmatched]:
        """With plain digests, which are only worth making for a report that is recorded."""
        if run in self.erased:
            return
        for seen, agreeing, certain in self._agreed.get(run, ()):
            before = self._settled.get(seen.row)
            values = _values(agreeing[0], but=before or ()) if certain and agreeing else {}
            values = self._for_run(run, values)
            wholes = sorted({_whole(c) for c in agreeing[:_MAX_ECHOES] if self.is_new(c, seen)})
            if before is None or values or wholes:
                yield rows.Settled(row=seen.row, values=values, claims=wholes)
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
            began = self._recording_began.replace(microsecond=0)  # Many ledgers keep whole seconds.
            return not self._has_baseline and _is_before(claim.time, began, skew)
        # The log before may have witnessed it, and an old session may be resumed at any time.
        issuer = getattr(claim, "issued_by", None)
        times = [told.time for told in (claim, issuer) if told and told.time]
        if not times:
            return not self._has_baseline
        began = self._resumed if isinstance(claim, LlmClaim) else self._answered
        return any(_is_before(time, began, skew) for time in times)

    def _for_run(self, run: str | None, values: dict[str, str]) -> dict[str, str]:
        """So that a single value cannot be guessed once its run is erased."""
        return {name: key for name, plain in values.items() if (key := self._salts.key(run, plain))}

    def _keyed(self, digest: str) -> str:
        return rows.keyed(self._salt, digest) if self._salt else ""


def _needs_salt(claim: Claim) -> bool:
    return not isinstance(claim, LlmClaim) or bool(claim.text)


def _whole(claim: Claim) -> str:
    arguments = getattr(claim, "arguments", None)
    said = [arguments and arguments.digest, *(getattr(claim, name, None) for name in _WHOLE)]
    return sha256(ascii(said).encode()).hexdigest()


def _is_before(time: datetime | None, began: datetime, skew: timedelta) -> bool:
    return time is not None and time - began < skew


def _values(claim: Claim, but: Container[str] = ()) -> dict[str, str]:
    return {
        name: value.digest if isinstance(value, rows.Arguments) else canonical.digest(value)
        for name in claim.__dataclass_fields__
        if name not in but
        and isinstance(value := getattr(claim, name), (str, int, rows.Arguments))
        and name not in _REMARKS
    }
