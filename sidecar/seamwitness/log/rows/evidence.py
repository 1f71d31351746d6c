"""What rows say so that an excerpt of the log can stand alone."""

from seamwitness.log.rows.base import Part, Row


class Tally(Row, tag="tally", kw_only=True):
    """Commits to each agent's last row so far, and names no agent."""

    agents: int
    root: bytes
    """Of the tree whose leaves are those rows' notes, in the log's order."""


class Inputs(Part, kw_only=True):
    """What a report rested on, beyond its terms, the rows and the ledger's bytes."""

    program: str
    """A digest of the code that derived it."""
    salts: str
    """A digest of which salts there were."""
    format: str | None = None
    """As the operator gave it."""
    unlisted: int = 0
    """The files that could not be taken, past those in its `unreadable` parts."""
