"""Faults that are signals: kills and stalls, under load."""

import time
from contextlib import suppress

import psutil

from faults.trial import COMMIT_SECONDS, PATIENCE, has_ended, kill
from harness import wait_for

WORKERS = 2


def sink_at_work(trial, rng):
    _some_work(trial, rng)
    return kill(*trial.living("sink"))


def sink_starting(trial, rng):
    [sink] = trial.living("sink")
    time.sleep(rng.uniform(0, 0.3))
    return kill(sink)


def sink_recovering(trial, rng):
    """Most of a start goes to imports, so this one aims at the moments after the log is opened."""
    [sink] = trial.living("sink")
    deadline = time.monotonic() + PATIENCE
    with suppress(psutil.NoSuchProcess):
        while not (has_ended(sink) or any("log.db" in file.path for file in sink.open_files())):
            assert time.monotonic() < deadline, "the sink never opened its log"
            time.sleep(0.003)
    time.sleep(rng.expovariate(1 / 0.015))
    return kill(sink)


def worker_at_work(trial, rng):
    """The oldest, which has most of the connections. The other may still be starting."""
    _some_work(trial, rng)
    return kill(min(trial.living("proxy"), key=psutil.Process.create_time))


def worker_starting(trial, rng):
    worker = max(trial.living("proxy", WORKERS), key=psutil.Process.create_time)
    time.sleep(rng.uniform(0, 0.9))
    return kill(worker)


def worker_without_sink(trial, rng):
    time.sleep(rng.uniform(0, 0.3))
    return kill(min(trial.living("proxy"), key=psutil.Process.create_time))


def _some_work(trial, rng):
    trial.wait_for_more()
    time.sleep(rng.uniform(0, 0.1))


# A weight, and kills that follow each other.
SERIES = [
    (50, [sink_at_work]),
    (8, [sink_at_work, sink_recovering]),
    (3, [sink_at_work, sink_recovering, sink_recovering]),
    (3, [sink_at_work, sink_starting]),
    (10, [worker_at_work]),
    (2, [worker_at_work, worker_starting]),
    (2, [sink_at_work, worker_without_sink]),
]


def kills(trial, rng, count):
    trial.start("--workers", WORKERS)
    weights, series = zip(*SERIES, strict=True)
    with trial.load():
        # Each series once, so that a short run has them all.
        due = [step for steps in rng.sample(series, len(series)) for step in steps]
        while trial.outcome.faults.total() < count:
            due = due or list(rng.choices(series, weights)[0])
            if (step := due.pop(0))(trial, rng):
                trial.count(step.__name__.replace("_", " "))


def kills_on_a_large_log(trial, rng, count):
    trial.make_log_large()
    kills(trial, rng, count)


def other_kills(trial, rng, count):
    trial.start()
    with trial.load():
        for number in range(count):
            _some_work(trial, rng)
            if number % 2:
                wait_for(trial.sidecar.healthy, PATIENCE)
                kill(*trial.living("api"))
                trial.count("API")
            else:
                orphans = trial.sidecar.children()
                trial.sidecar.process.kill()
                trial.sidecar.process.wait()
                for orphan in orphans:
                    wait_for(lambda orphan=orphan: has_ended(orphan))
                trial.sidecar.start()
                trial.count("supervisor")


def stalls(trial, rng, count):
    """A kill ends some, since what had passed without a row would otherwise get one late."""
    trial.start("--workers", WORKERS)
    with trial.load():
        for number in range(count):
            _some_work(trial, rng)
            [sink] = trial.living("sink")
            sink.suspend()
            if short := number % 3 == 2:
                time.sleep(rng.uniform(0, COMMIT_SECONDS))
            else:
                trial.wait_for_more("failed", 20)
            if killed := number % 3 == 1:
                kill(sink)
            else:
                sink.resume()
            trial.count("short" if short else "long, then killed" if killed else "long")
