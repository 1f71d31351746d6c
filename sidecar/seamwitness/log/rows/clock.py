"""The row that says that time did not simply pass."""

from datetime import datetime

from seamwitness.log.rows.base import Row


class Clock(Row, tag="clock", kw_only=True):
    """The machine's clock jumped, or the operator set the log's time back to it."""

    general = True
    machine: datetime
    """What the machine's clock says now. The row's `time` is never earlier."""
    jump: float
    """By how many seconds it jumped; negative for back."""
    step: float
    """Likewise for the log's time, which steps back only at the operator's word."""
