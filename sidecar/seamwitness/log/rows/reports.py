"""Rows that hold reports, and what they learned of claims."""

from seamwitness.log.report import Report
from seamwitness.log.rows.base import Digest, Keyer, Part, Row
from seamwitness.log.rows.evidence import Inputs


class ReportHead(Row, tag="report", kw_only=True):
    """A report without its lists, which are in the `parts` rows that follow at once."""

    report: Report
    parts: int
    inputs: Inputs | None = None


class ReportPart(Row, tag="report_part", kw_only=True):
    field: str
    items: list[object]


class Settled(Part, kw_only=True):
    """A claim matched a row."""

    row: int
    values: dict[str, Digest] = {}
    """By field, keyed with the run's salt first. Only for a claim that agreed, and was matched by
    an id or a digest."""
    claims: list[Digest] = []
    """Of each whole claim that agreed, by which it is known once the run's salt is erased."""


class Unmatched(Part, kw_only=True):
    """A claim matched nothing, or disagreed. It stays with the run in which it first appeared."""

    claim: Digest
    run: str | None = None
    early: bool = False
    """It was in the agent's first ledger, and dated before recording began."""


class Claims(Row, tag="claims", kw_only=True):
    """What a report was the first to learn of claims. Keyed with the agent's salt."""

    settled: list[Settled] = []
    unmatched: list[Unmatched] = []
    salt_sha256: str = ""
    """The sink sets it."""

    def key_digests(self, key: Keyer) -> None:
        for settled in self.settled:
            settled.values = {name: key(digest) for name, digest in settled.values.items()}
            settled.claims = [key(digest) for digest in settled.claims]
        for unmatched in self.unmatched:
            unmatched.claim = key(unmatched.claim)
