"""Which failures of a pull may pass by themselves."""

import sqlite3

from seamwitness.errors import SeamwitnessError, SinkDownError
from seamwitness.sink.greeting import MisfitError


class NotNowError(SeamwitnessError):
    """The same pull may succeed later."""


class NoReportError(SeamwitnessError):
    """Something else was answered: by a wrong address, or by a provider in maintenance."""


def may_pass(error: SeamwitnessError, has_worked: bool) -> bool:
    if isinstance(error, NoReportError):
        return has_worked
    is_log_busy = isinstance(error.__context__, sqlite3.OperationalError)
    is_down = isinstance(error, SinkDownError) and not isinstance(error, MisfitError)
    return isinstance(error, NotNowError) or is_down or is_log_busy
