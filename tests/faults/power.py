"""Faults of the disk itself, which no kill can show: power cuts, damage, syncs that fail or lag."""

import math
import shutil
import struct

from faults import disk, oracle
from faults.tracing import SYNCS, Trace
from faults.trial import PATIENCE, has_ended, kill
from harness import wait_for

WAL = "log.db-wal"
HARMS = (disk.cut, disk.garble, disk.zero)


def torn_wal(trial, rng, count):
    """The power goes in the midst of a commit."""
    trial.start()
    with trial.load():
        while (number := trial.outcome.faults.total()) < count:
            trial.wait_for_more()
            calls = _until_the_sink_ends(trial, "signal=KILL", rng.randrange(3, 40))
            trial.kill_all()
            doubts = disk.in_doubt(calls, trial.data)
            harm = HARMS[number % len(HARMS)]
            _spoil(trial, doubts, harm, rng)
            if WAL in doubts:
                trial.count(harm.__name__)
            trial.sidecar.start()


def failed_fsync(trial, rng, count):
    """The next sink finds a commit in the page cache that the disk never took, and builds on it."""
    trial.start()
    while trial.outcome.faults.total() < count:
        with trial.load():
            trial.wait_for_more()
            calls = _until_the_sink_ends(trial, "error=EIO", rng.randrange(3, 40))
        # While the API lives, so does SQLite's index of the WAL, which lacks the failed commit.
        kill(*trial.living("api"))
        with Trace(trial.supervisor, trial.folder, disk.WRITES) as later:
            trial.supervisor.resume()
            for _ in range(3):
                wait_for(trial.exchange, PATIENCE)
            wait_for(lambda: trial.traffic.keep_checkpoint(trial.sidecar), PATIENCE)
            trial.kill_all()
        _spoil(trial, disk.in_doubt(calls + later.calls, trial.data), disk.zero, rng)
        if any(call.injected and call.file(trial.data) == WAL for call in calls):
            trial.count("EIO")
        trial.sidecar.start()


def _until_the_sink_ends(trial, effect, nth):
    """At its nth sync, or the next that it does not survive. The supervisor is left suspended."""
    [sink] = trial.living("sink")
    trial.supervisor.suspend()
    injection = f"--inject={','.join(SYNCS)}:{effect}:when={nth}+"
    with Trace(sink, trial.folder, disk.WRITES, injection) as trace:
        wait_for(lambda: has_ended(sink), PATIENCE)
    return trace.calls


def _spoil(trial, doubts, harm, rng):
    for file, ranges in sorted(doubts.items()):
        if (trial.data / file).exists():
            # Only a WAL is written from its start to its end, so that a cut takes nothing else.
            fitting = disk.zero if harm is disk.cut and not file.endswith("-wal") else harm
            fitting(trial.data / file, ranges, rng)


def damaged_wal(trial, rng, count):
    """SQLite drops a bad frame and all that follow, in silence. The sink must not go on from there.

    Nothing can bring those rows back but a good copy, which is put back after the refusal.
    """
    trial.start()
    wal, good = trial.data / WAL, trial.folder / "good"
    for number in range(count):
        [sink] = trial.living("sink")
        sink.terminate()  # It empties the WAL, so the frames that follow are their rows' only copy.
        wait_for(lambda sink=sink: has_ended(sink), PATIENCE)
        with trial.load():
            trial.wait_for_more(count=rng.randrange(10, 50))
        wait_for(trial.exchange, PATIENCE)
        trial.kill_all()
        shutil.copy(wal, good)
        before = oracle.Log(trial.data / "log.db")
        frames = _frames_with_rows(wal.read_bytes(), before)
        last = number % 2 == 0
        harm = HARMS[number % len(HARMS)]
        harm(wal, [frames[-1] if last else rng.choice(frames)], rng)
        left = oracle.Log(trial.data / "log.db")
        assert oracle.lost(trial.traffic.seen, left), "the damage took nothing"
        trial.count(f"{harm.__name__}, {'the last' if last else 'an earlier'} commit")
        if trial.starts():
            trial.outcome.wrong.append(f"the sink went on from row {len(left.rows)} unawares")
            continue
        if oracle.Log(trial.data / "log.db").notes != left.notes:
            trial.outcome.wrong.append("the sink refused to start, but had already signed rows")
        shutil.copy(good, wal)
        trial.sidecar.start()


def _frames_with_rows(wal, log):
    """Where the WAL's pages lie, up to the first that has the last response."""
    (size,), salt = struct.unpack_from(">I", wal, 8), wal[16:24]
    last, frames = f'"seq":{log.of("response")[-1]["seq"]},'.encode(), []
    for start in range(32, len(wal), 24 + size):
        assert wal[start + 8 : start + 16] == salt, "the WAL does not have the last response"
        frames.append(range(start + 24, start + 24 + size))
        if last in wal[start : start + 24 + size]:
            break
    return frames


def slow_fsync(trial, rng, count):
    """Whatever is seen outside, its row was written before a sync that had already returned."""
    trial.start()
    [sink], facts = trial.living("sink"), trial.traffic.seen.facts
    # Long enough for an answer that left early to arrive early.
    delay = f"--inject={','.join(SYNCS)}:delay_enter=20ms"
    with Trace(sink, trial.folder, disk.WRITES, delay, "-s65536") as trace, trial.load():
        trial.wait_for_more(count=count)
    durable = disk.durable_since(trace.calls, trial.data)
    for fact, rows in oracle.Log(trial.data / "log.db").facts().items():
        if facts.get(fact, math.inf) < durable.get(rows[0]["seq"], math.inf):
            trial.outcome.lost.append(f"the {fact[0]} {fact[1]} passed before its row was durable")
    for call in trace.calls:
        if "(DELAYED)" in call.result:
            trial.count("delayed by 20 ms")
