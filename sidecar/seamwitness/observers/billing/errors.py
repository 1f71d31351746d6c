"""Which failures of a pull may pass by themselves."""

import sqlite3

from seamwitness.errors import SeamwitnessError, SinkDownError
from seamwitness.sink.greeting import MisfitError


class NotNowError(SeamwitnessError):
    """The same pull may succeed later."""


def may_pass(error: SeamwitnessError) -> bool:
    is_log_busy = isinstance(error.__context__, sqlite3.OperationalError)
    is_down = isinstance(error, SinkDownError) and not isinstance(error, MisfitError)
    return isinstance(error, NotNowError) or is_down or is_log_busy
