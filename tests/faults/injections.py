"""An I/O error and a kill at each file system call of an operation, injected with strace.

The calls are not listed here. The operation is traced once as it is, and whatever touched the data
folder is then aimed at, by its name and its place among the calls of that name.
"""

import re
import sqlite3
from collections import Counter
from contextlib import closing
from typing import NamedTuple

from faults.tracing import SYNCS, Trace
from faults.trial import PATIENCE, has_ended
from harness import wait_for

EFFECTS = {"EIO": "error=EIO", "kill": "signal=KILL"}
WATCHED = "--trace=%file,%desc"
TRIES = 8


class Target(NamedTuple):
    call: str
    nth: int
    file: str


def append(trial, rng, count):
    """An exchange, which is two appends: one before the request leaves, one before its reply."""

    def operation(trace):
        trial.traffic.keep_checkpoint(trial.sidecar)
        before = _checkpoints(trial)
        with trace:
            trial.exchange()
        return _checkpoints(trial) == before

    _at_each_call(trial, rng, count, operation)


def checkpoint(trial, rng, count):
    def operation(trace):
        before = _checkpoints(trial)
        with trace:
            late = _checkpoints(trial) != before
            trial.traffic.keep_checkpoint(trial.sidecar)
        return not late and _checkpoints(trial) != before

    _at_each_call(trial, rng, count, operation)


def stop(trial, rng, count):
    """A sink that is told to stop moves its WALs into the databases. The supervisor restarts it."""

    def operation(trace):
        [sink] = trial.living("sink")
        with trace:
            sink.terminate()
            wait_for(lambda: has_ended(sink), PATIENCE)
        return True

    _at_each_call(trial, rng, count, operation)


def wal_checkpoint(trial, rng, count):
    """The one that SQLite makes when the WAL is long. Nothing else writes to log.db itself."""

    def operation(trace):
        def over():
            return any(c.name in SYNCS or c.injected or c.fatal for c in trace.so_far())

        with trace, trial.load():
            wait_for(over, PATIENCE)
        return True

    _at_each_call(trial, rng, count, operation, only="log.db")


def _at_each_call(trial, rng, count, operation, only=None):
    """`operation` says whether it went as planned, with no timer of the sink's in between."""
    trial.start()
    options = [WATCHED, *([f"--trace-path={trial.data / only}"] if only else [])]

    def attempt(*injection):
        wait_for(trial.exchange, PATIENCE)
        [sink] = trial.living("sink")
        trace = Trace(sink, trial.folder, *options, *injection)
        return operation(trace), trace.calls

    def discover():
        as_planned, calls = attempt()
        return as_planned and _targets(calls, trial.data)

    # Some operations split a page, and have more calls than the next is likely to have.
    targets = min((wait_for(discover, PATIENCE) for _ in range(1 if only else 3)), key=len)
    assert any(target.call in SYNCS for target in targets), "the operation synced nothing"
    if only:
        targets = _thinned(targets)
    plan = [(target, effect) for target in targets for effect in EFFECTS]
    unhit = {(effect, target.call, target.file) for target, effect in plan}
    for target, effect in _some(plan, count, rng) if count else plan:
        for _ in range(TRIES):
            _, calls = attempt(f"--inject={target.call}:{EFFECTS[effect]}:when={target.nth}")
            if (hit := _hit(calls, target.call, trial.data)) is not None:
                trial.count(f"{effect} at {target.call}")
                unhit.discard((effect, target.call, hit))
            if hit == target.file:
                break
        else:
            trial.outcome.missed.append(f"{effect} at {target.call} {target.nth}, of {target.file}")
    # The number of pages that are written varies, but no kind of call may escape a full run.
    if not count:
        trial.outcome.wrong += ["no {} fired at any {} of {}".format(*kind) for kind in unhit]


def _targets(calls, folder):
    numbers, found = Counter(), []
    for call in calls:
        numbers[call.thread, call.name] += 1
        if file := _file(call, folder):
            found.append(Target(call.name, numbers[call.thread, call.name], file))
    return found


def _file(call, folder):
    """Without the random part of a draft's name."""
    file = call.file(folder)
    return file and re.sub(r"\.[0-9a-f]{8,}$", ".*", file)


def _hit(calls, name, folder):
    struck = (call for call in calls if call.name == name and (call.injected or call.fatal))
    return next((_file(call, folder) for call in struck), None)


def _thinned(targets):
    """Of the hundreds of calls that copy one page each, some from the start and one further on."""
    counts = Counter(target.call for target in targets)
    return [target for target in targets if target.nth in (1, 2, counts[target.call] // 2)]


def _some(plan, count, rng):
    """A sync with each effect, since those matter most, and others by chance."""
    sync = rng.choice([target for target, _ in plan if target.call in SYNCS])
    others = [step for step in plan if step[0] != sync]
    return [*((sync, effect) for effect in EFFECTS), *rng.sample(others, count - len(EFFECTS))]


def _checkpoints(trial):
    with closing(sqlite3.connect(f"file:{trial.data / 'log.db'}?mode=ro", uri=True)) as db:
        return db.execute("SELECT max(size) FROM checkpoints").fetchone()
