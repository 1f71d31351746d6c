"""The errors that reach a person."""


class SeamwitnessError(Exception):
    """Bad usage or input. The message is one line: the cause, and what to do about it."""


class TooLargeError(SeamwitnessError):
    """Input past a stated limit, which the message names."""


class NotFoundError(SeamwitnessError):
    """No such agent, run or report."""


class GoneError(SeamwitnessError):
    """Content that was erased, or never kept."""


class ForbiddenError(SeamwitnessError):
    """A signature that is wrong, or by a key without authority."""


class ConflictError(SeamwitnessError):
    """It does not fit what the log says now."""


class TamperedError(SeamwitnessError):
    """The log does not verify, so nothing may rest on it."""


class SinkDownError(SeamwitnessError):
    """The sink did not answer, so nothing can be recorded."""


def describe(error: SeamwitnessError | OSError) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)
