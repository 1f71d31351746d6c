"""What the sink has done since it started, for the metrics. No key is an agent's to choose."""

import time
from bisect import bisect_left
from collections import Counter

from seamwitness.log import rows
from seamwitness.refusals import REASONS

COMMIT_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0)


class Counts:
    def __init__(self) -> None:
        self.started = time.time()
        self.rows = 0
        self.bytes = 0
        self.exchanges: Counter[str] = Counter()
        self.refusals: Counter[str] = Counter()
        self.reports: Counter[str] = Counter()
        self.decisions: Counter[str] = Counter()
        self.commits = [0] * (len(COMMIT_BOUNDS) + 1)
        self.commit_seconds = 0.0
        self.checkpointed = time.monotonic()

    def added(self, row: rows.AnyRow, size: int) -> None:
        self.rows += 1
        self.bytes += size
        if isinstance(row, rows.Response):
            self.exchanges[row.outcome] += 1
        elif isinstance(row, rows.Decision):
            self.decisions[row.outcome] += 1
        elif isinstance(row, rows.ReportHead):
            self.reports[row.report.verdict] += 1

    def refused(self, row: rows.Refusal) -> None:
        """At once, though its row may wait for the end of a flood."""
        self.refusals[row.reason if row.reason in REASONS else "fault"] += row.count

    def committed(self, seconds: float) -> None:
        self.commits[bisect_left(COMMIT_BOUNDS, seconds)] += 1
        self.commit_seconds += seconds
