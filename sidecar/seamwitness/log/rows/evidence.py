"""The row that lets an excerpt prove where it ends."""

from seamwitness.log.rows.base import Row


class Tally(Row, tag="tally", kw_only=True):
    """Commits to each agent's last row so far, and names no agent."""

    agents: int
    root: bytes
    """Of the tree whose leaves are those rows' notes, in the log's order."""
