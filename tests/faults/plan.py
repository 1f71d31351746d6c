"""The parts of the first table, and how one of them is tried."""

import random
import shutil
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from faults import injections, power, signals, space
from faults.trial import CannotRunError, Trial


class Part(NamedTuple):
    title: str
    do: Callable
    full: list
    """How many faults each of its sidecars gets. None stands for one at each call."""
    short: list


PARTS = {
    "kills": Part("SIGKILL of the sink or a worker", signals.kills, [125] * 8, [20]),
    "others": Part("SIGKILL of the API or the supervisor", signals.other_kills, [10], [2]),
    "full": Part("Full disk", space.full_disk, [10], [2]),
    "stall": Part("Stalled sink", signals.stalls, [15], [3]),
    "append": Part("EIO or kill at each call of an append", injections.append, [None], [6]),
    "checkpoint": Part("... of a signed checkpoint", injections.checkpoint, [None], [4]),
    "stop": Part("... of a stop, with its WAL checkpoint", injections.stop, [None], [6]),
    "wal": Part("... of a WAL checkpoint under load", injections.wal_checkpoint, [None], [2]),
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
