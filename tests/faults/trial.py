"""One sidecar, the traffic through it and the faults done to it, and the judgement afterwards."""

import sys
import time
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

import psutil

from faults import oracle
from faults.traffic import KINDS, Client, Traffic
from harness import Sidecar, wait_for
from seamwitness.layout import DataFolder
from seamwitness.log import rows
from seamwitness.sink import snapshot
from seamwitness.sink.writer import Writer
from upstream import Pki, Upstream

PATIENCE = 90
COMMIT_SECONDS = 1
STOPPED = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)


class CannotRunError(Exception):
    """This machine lacks what the fault needs."""


@dataclass
class Outcome:
    faults: Counter = field(default_factory=Counter)
    """Those that really happened, by kind."""
    received: int = 0
    completed: int = 0
    checkpoints: int = 0
    lost: list = field(default_factory=list)
    wrong: list = field(default_factory=list)
    notes: list = field(default_factory=list)
    missed: list = field(default_factory=list)
    """Calls at which no injection fired."""
    not_run: list = field(default_factory=list)
    defences: list = field(default_factory=list)
    """For each forgery, its name and what each defence said."""

    def __add__(self, other):
        return Outcome(**{name: own + getattr(other, name) for name, own in vars(self).items()})


class Trial(ExitStack):
    def __init__(self, folder, title=""):
        super().__init__()
        self.folder, self.data, self.title = folder, folder / "data", title
        self.traffic, self.outcome = Traffic(), Outcome()
        self._said = time.monotonic()

    def start(self, *flags):
        pki = Pki(self.folder)
        upstream = self.enter_context(Upstream(pki))
        upstream.respond = self.traffic.respond
        flags += ("--upstream-ca", pki.ca_file, f"--connect-to=:443:127.0.0.1:{upstream.port}")
        flags += (f"--commit-seconds={COMMIT_SECONDS}", "--quota-rows=0")
        self.sidecar = Sidecar(self.folder, *flags)
        self.callback(self.kill_all)
        self.run = self.sidecar.open_run()
        self.client = self.enter_context(Client(self.sidecar, self.run, self.traffic.seen))

    def make_log_large(self):
        """Before the start. A large log is not replayed whole, but resumed from a snapshot."""
        writer = Writer(DataFolder(self.data))
        for number in range(snapshot.LARGE):
            writer.add(rows.Refusal(reason="malformed"), "proxy")
            if number % 1000 == 0:
                writer.checkpoint()
        writer.close()

    def count(self, kind):
        self.outcome.faults[kind] += 1
        if self.title and time.monotonic() - self._said > 15:
            self._said = time.monotonic()
            print(f"  {self.title}: {self.outcome.faults.total()} so far", file=sys.stderr)

    # Traffic

    def load(self):
        return self.traffic.load(self.sidecar, self.run)

    def exchange(self, kind="plain"):
        return self.traffic.attempt(self.client, kind)

    def wait_for_more(self, what="completed", count=8):
        """By default, more than were under way."""
        enough = self.traffic[what] + count
        wait_for(lambda: self.traffic[what] >= enough, PATIENCE)

    # Processes

    @property
    def supervisor(self):
        return psutil.Process(self.sidecar.process.pid)

    def living(self, role, count=1):
        def found():
            children = [child for child in self.sidecar.children(role) if not has_ended(child)]
            return len(children) >= count and children

        return wait_for(found, PATIENCE)

    def starts(self):
        """Whether `serve` starts again, or refuses to."""
        with suppress(AssertionError):
            self.sidecar.start()
        return self.sidecar.process.poll() is None

    def kill_all(self):
        if self.sidecar.process.poll() is None:
            self.supervisor.suspend()  # Or it would start new children.
            wait_for(lambda: self.supervisor.status() in STOPPED)
            for process in [*self.sidecar.children(), self.supervisor]:
                kill(process)
            self.sidecar.process.wait()

    # The judgement

    def judge(self):
        outcome, seen = self.outcome, self.traffic.seen
        for kind in KINDS:
            wait_for(lambda kind=kind: self.exchange(kind), PATIENCE)
        wait_for(lambda: self.traffic.keep_checkpoint(self.sidecar), PATIENCE)
        self.client.__exit__()
        if status := self.sidecar.stop():
            outcome.wrong.append(f"the sidecar stopped with status {status}")
        log = oracle.Log(self.data / "log.db")
        outcome.lost += oracle.lost(seen, log)
        outcome.wrong += oracle.wrong(seen, log)
        if (verified := self.sidecar.verify()).returncode:
            outcome.wrong.append(f"verify: {verified.stdout}{verified.stderr}")
        if "Traceback" in self.sidecar.output:
            outcome.wrong.append("the sidecar printed a traceback")
        outcome.received, outcome.completed = self.traffic["received"], self.traffic["completed"]
        outcome.checkpoints = len(seen.checkpoints)
        return outcome


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        # The first thread of a dying process is a zombie while the others still hold its files.
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() == 1
    return True


def kill(process):
    """Whether it was still there to be killed."""
    if has_ended(process):
        return False
    with suppress(psutil.NoSuchProcess):
        process.kill()
    wait_for(lambda: has_ended(process))
    return True
