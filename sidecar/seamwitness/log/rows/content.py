"""Rows about the erasable content."""

from typing import Literal

from seamwitness.log.rows.base import Row


class Erasure(Row, tag="erasure", kw_only=True):
    """It has `agent` but no `run`, because a run's count is final when it closes."""

    by: Literal["operator", "age", "size"]
    erased: str | None = None
    """The run. Without one, it is the agent's own salt, which `salt_sha256` names."""
    keeps_salt: bool = False
    """Only texts and bodies went, since the run is yet to be judged."""
    salt_sha256: str | None = None
    why: str | None = None
