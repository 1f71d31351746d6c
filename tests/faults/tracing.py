"""Attaches strace to a process, and reads what it saw."""

import re
import shutil
import signal
import subprocess
from dataclasses import dataclass

from faults.trial import CannotRunError

SYNCS = ("fsync", "fdatasync")
_LINE = re.compile(r"(\d+) +([\d.]+) (?:<\.\.\. \w+ resumed>)?(.*)")
_CALL = re.compile(r"(\w+)\((.*)\) += (.*?)(?: <([\d.]+)>)?")
_UNFINISHED = " <unfinished ...>"


@dataclass
class Call:
    thread: int
    name: str
    arguments: str
    result: str
    returned: float
    """By the wall clock. strace reads it while the process is still stopped."""

    def file(self, folder):
        """The file in `folder` that it concerns, by its descriptor or by its name."""
        found = re.search(rf'[<"]{re.escape(str(folder))}(/[^>"]*)?[>"]', self.arguments)
        return found and (found[1] or "/.")[1:]

    @property
    def succeeded(self):
        return self.result[0].isdigit() and not self.injected

    @property
    def injected(self):
        return "(INJECTED)" in self.result

    @property
    def fatal(self):
        """The process was killed in it."""
        return self.result == "?"


class Trace:
    """Follows a process and its new children inside a `with` block, and then has their `calls`."""

    def __init__(self, process, folder, *options):
        self.calls = []
        self._output = folder / "trace"
        fixed = ["-f", "-y", "-ttt", "-T", "-s0", "--signal=none", "-o", self._output]
        self._command = ["strace", *fixed, "-p", str(process.pid), *options]

    def __enter__(self):
        if not shutil.which("strace"):
            raise CannotRunError("it needs strace")
        self._strace = subprocess.Popen(self._command, stderr=subprocess.PIPE, text=True)
        if "attached" not in (said := self._strace.stderr.readline()):
            self.__exit__()
            raise CannotRunError(f"it needs the right to trace: {said.strip()}")
        return self

    def __exit__(self, *_):
        self._strace.send_signal(signal.SIGINT)
        try:
            self._strace.communicate(timeout=3)
        except subprocess.TimeoutExpired:  # It hangs if it lets go of a process that is just dying.
            self._strace.kill()
            self._strace.communicate()
        self.calls = self.so_far()

    def so_far(self):
        return list(read(self._output.read_text())) if self._output.exists() else []


def read(trace):
    begun = {}
    for line in filter(None, map(_LINE.fullmatch, trace.splitlines())):
        thread, entered, text = line.groups()
        if text.endswith(_UNFINISHED):
            begun[thread] = entered, text.removesuffix(_UNFINISHED)
            continue
        entered, start = begun.pop(thread, (entered, ""))
        if call := _CALL.fullmatch(start + text):
            name, arguments, result, took = call.groups()
            yield Call(int(thread), name, arguments, result, float(entered) + float(took or 0))
