"""What a provider says that it billed."""

from datetime import datetime
from typing import Literal

from seamwitness.log.rows.base import Digest, Keyer, Part, Row

type BillingSource = Literal["anthropic", "anthropic-analytics", "openai"]


class Bucket(Part, kw_only=True):
    """One model's totals, from `start` for its row's `width`."""

    start: datetime
    model: str | None = None
    input_tokens: int = 0
    """With cache reads and writes."""
    output_tokens: int = 0
    batch: bool | None = None
    """None if the report does not tell batches apart."""


class Billed(Row, tag="billed", kw_only=True):
    """All that one key was billed in a settled period. It replaces what earlier rows said of it."""

    source: BillingSource
    key_id: str
    credential: Digest | None = None
    """The key's fingerprint. Without it, any call to the provider may have used the key."""
    hosts: list[str] = []
    """Gateways that lead to the provider."""
    since: datetime
    until: datetime
    began: datetime | None = None
    """Within the first bucket: from when the key was the agent's alone."""
    width: int
    buckets: list[Bucket] = []
    from_file: bool = False

    def key_fingerprints(self, key: Keyer) -> None:
        self.credential = self.credential and key(self.credential)
