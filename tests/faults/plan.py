"""The parts of a run, and how one of them is tried."""

import random
import shutil
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from faults import operations, power, signals, space, tampering
from faults.first_start import first_start
from faults.trial import CannotRunError, Trial


class Part(NamedTuple):
    title: str
    do: Callable
    full: list
    """How many faults each of its sidecars gets. None stands for one at each call."""
    short: list
    served: bool = True
    """Whether it leaves a sidecar running, for the oracle to judge."""


EACH = [None]
PARTS = {
    # The number is that of the exchanges in half of the log. `verify` reads long logs otherwise.
    "tamper": Part("Tampering", tampering.run, [400], [10], served=False),
    "kills": Part("SIGKILL of the sink or a worker", signals.kills, [125] * 8, [16]),
    "large": Part("SIGKILL, with a snapshot", signals.kills_on_a_large_log, [30], []),
    "others": Part("SIGKILL of the API or the supervisor", signals.other_kills, [10], [2]),
    "append": Part("Each call of an append", operations.append, EACH, [6]),
    "run": Part("Each call of opening a run", operations.new_run, EACH, []),
    "rotate": Part("Some calls of a key rotation", operations.rotation, [80], []),
    "checkpoint": Part("Each call of a signed checkpoint", operations.checkpoint, EACH, [4]),
    "stop": Part("Each call of a stop and WAL checkpoint", operations.stop, EACH, [4]),
    "wal": Part("Some calls of a WAL checkpoint, loaded", operations.wal_checkpoint, EACH, [2]),
    "first": Part("Some calls of the first start", first_start, [300], [10], served=False),
    "full": Part("Full disk", space.full_disk, [10], [2]),
    "stall": Part("Stalled sink", signals.stalls, [15], [3]),
    "torn": Part("Power cut that tears the WAL", power.torn_wal, [18], [2]),
    "damage": Part("Damage to acknowledged WAL frames", power.damaged_wal, [6], [1]),
    "fsync": Part("Failed fsync, restart, power cut", power.failed_fsync, [4], [1]),
    "order": Part("Slow fsync, which nothing may overtake", power.slow_fsync, [500], [100]),
}


def attempt(job):
    """In a process of its own. A folder that shows a failure is kept."""
    name, count, seed = job
    # Either way of being stopped takes the sidecar along.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    folder = Path(tempfile.mkdtemp(prefix=f"faults-{name}-")).resolve()
    with Trial(folder, name) as trial:
        outcome = trial.outcome
        try:
            PARTS[name].do(trial, random.Random(seed), count)
            assert outcome.faults or outcome.defences, "no fault was injected"
            if PARTS[name].served:
                trial.judge()
        except CannotRunError as error:
            outcome.not_run.append(str(error))
        except Exception:
            outcome.wrong.append(f"the trial broke off\n{traceback.format_exc()}")
    if failures := outcome.lost or outcome.wrong:
        failures[0] += f" (see {folder})"
    else:
        shutil.rmtree(folder, ignore_errors=True)
    return name, outcome
