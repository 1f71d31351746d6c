"""Decoding a large export in a process of its own.

In a thread it would hold the interpreter for seconds, and with it every agent's traffic.
"""

import pickle
import sys
from subprocess import DEVNULL, PIPE, Popen

from seamwitness.errors import SeamwitnessError
from seamwitness.ledgers.received import otlp

_SMALL_BYTES = 1 << 20
"""Decoded sooner than a process starts."""


def lines(signal: str, media_type: str, body: bytes) -> dict[str, bytes]:
    """As `otlp.lines`. Raises OSError if the process fails."""
    if len(body) <= _SMALL_BYTES:
        return otlp.lines(signal, media_type, body)
    command = [sys.executable, "-P", "-m", __name__, signal, media_type]
    # A traceback could quote the export.
    with Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL) as process:
        assert process.stdin and process.stdout
        with process.stdin:  # `communicate` would wait for the interpreter after each 4 KiB.
            process.stdin.write(body)
        answer = process.stdout.read()
    if process.returncode:
        raise OSError(0, f"decoding an export ended with status {process.returncode}")
    result: dict[str, bytes] | SeamwitnessError = pickle.loads(answer)
    if isinstance(result, SeamwitnessError):
        raise result
    return result


def _main(signal: str, media_type: str) -> None:
    try:
        pickle.dump(otlp.lines(signal, media_type, sys.stdin.buffer.read()), sys.stdout.buffer)
    except SeamwitnessError as error:
        pickle.dump(error, sys.stdout.buffer)


if __name__ == "__main__":
    _main(*sys.argv[1:])
