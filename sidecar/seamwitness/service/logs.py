"""The sidecar's own messages, one line each on standard error, as text or as JSON."""

import json
import logging
import sys
import threading
from datetime import UTC, datetime

from seamwitness.faults import where
from seamwitness.text import printable

FIELDS = ("event", "agent", "run", "reason", "host", "report", "verdict")
"""What a message may add with `extra`. Libraries add things of their own, which stay out."""
logger = logging.getLogger(__name__)


def configure(role: str, format: str = "text") -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json(role) if format == "json" else _Text(role))
    logging.basicConfig(handlers=[handler], force=True)
    # Libraries stay at WARNING: at INFO they quote URLs and headers.
    for name in ("seamwitness", "seamwitness_addons"):
        logging.getLogger(name).setLevel(logging.INFO)
    logging.getLogger("mitmproxy").setLevel(logging.CRITICAL)
    if format == "json":  # Python prints these by itself, over several lines.
        logging.captureWarnings(True)
        sys.excepthook = lambda _, error, __: _uncaught(error)
        threading.excepthook = lambda caught: _uncaught(caught.exc_value)
        sys.unraisablehook = lambda caught: _uncaught(caught.exc_value)


def _uncaught(error: BaseException | None) -> None:
    logger.error("unexpected %s", where(error))


def _message(record: logging.LogRecord) -> str:
    """An exception's own text may quote an agent's bytes."""
    cause = f": {where(record.exc_info[1])}" if record.exc_info else ""
    return printable(record.getMessage() + cause)


class _Text(logging.Formatter):
    def __init__(self, role: str) -> None:
        super().__init__()
        self._role = role

    def format(self, record: logging.LogRecord) -> str:
        return f"{self.formatTime(record, '%Y-%m-%dT%H:%M:%S%z')} {self._role}: {_message(record)}"


class _Json(_Text):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {
            "time": time.replace("+00:00", "Z"),
            "level": record.levelname.lower(),
            "role": self._role,
            "pid": record.process,
            "message": _message(record),
        }
        for name in FIELDS:
            if (value := getattr(record, name, None)) is not None:
                line[name] = value if isinstance(value, int) else printable(str(value))
        return json.dumps(line)
