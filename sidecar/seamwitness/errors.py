"""The errors that reach a person."""


class SeamwitnessError(Exception):
    """Bad usage or input. The message is one line: the cause, and what to do about it."""

    status = 400
    """Over HTTP."""


class TooLargeError(SeamwitnessError):
    """Input past a stated limit, which the message names."""

    status = 413


class NotFoundError(SeamwitnessError):
    """No such agent, run or report."""

    status = 404


class GoneError(SeamwitnessError):
    """Content that was erased, or never kept."""

    status = 410


class ForbiddenError(SeamwitnessError):
    """A signature that is wrong, or by a key without authority."""

    status = 403


class ConflictError(SeamwitnessError):
    """It does not fit what the log says now."""

    status = 409


class TamperedError(SeamwitnessError):
    """The log does not verify, so nothing may rest on it."""

    status = 500


class SinkDownError(SeamwitnessError):
    """The sink did not answer, so nothing can be recorded."""

    status = 503


def describe(error: SeamwitnessError | OSError) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)
