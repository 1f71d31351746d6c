"""What the sink does with its files, each in a form that can be traced again and again."""

import sqlite3
from contextlib import closing

from faults.injections import at_each_call
from faults.tracing import SYNCS, Trace
from faults.trial import PATIENCE, has_ended
from harness import wait_for

WATCHED = "--trace=%file,%desc"


def append(trial, rng, count):
    """An exchange, which is two appends: one before the request leaves, one before its reply."""

    def operation(trace):
        trial.traffic.keep_checkpoint(trial.sidecar)
        before = _checkpoints(trial)
        with trace:
            trial.exchange()
        return _checkpoints(trial) == before

    _at_each_call(trial, rng, count, operation)


def new_run(trial, rng, count):
    """The append that needs a new salt."""

    def operation(trace):
        response = _post(trial, trace, "/v1/runs", json={"agent": "other"})
        if response.is_success:
            trial.traffic.seen.add("run", response.json()["id"])
        return response.is_success

    _at_each_call(trial, rng, count, operation)


def rotation(trial, rng, count):
    """The append that needs a new key, and replaces the old one's file."""

    def operation(trace):
        return _post(trial, trace, "/v1/keys/rotate?overlap_days=0").is_success

    _at_each_call(trial, rng, count, operation)


def _post(trial, trace, route, **body):
    trial.traffic.keep_checkpoint(trial.sidecar)
    with trace:
        return trial.sidecar.api.post(route, **body)


def checkpoint(trial, rng, count):
    def operation(trace):
        before = _checkpoints(trial)
        with trace:
            late = _checkpoints(trial) != before
            trial.traffic.keep_checkpoint(trial.sidecar)
        return not late and _checkpoints(trial) != before

    _at_each_call(trial, rng, count, operation)


def stop(trial, rng, count):
    """A sink that is told to stop writes a snapshot, and moves its WALs into the databases."""
    trial.make_log_large()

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

    at_each_call(trial, rng, count, attempt, thin=bool(only))


def _checkpoints(trial):
    with closing(sqlite3.connect(f"file:{trial.data / 'log.db'}?mode=ro", uri=True)) as db:
        return db.execute("SELECT max(size) FROM checkpoints").fetchone()
