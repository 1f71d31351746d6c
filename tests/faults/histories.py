"""The logs that tampering starts from. Real sidecars write them, and real witnesses cosign them."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from faults.trial import Trial
from harness import cli
from witnessing.kit import WitnessProcess


@dataclass
class Histories:
    current: Path
    old: Path
    """A copy from before the second half of `current` was written."""
    fork: Path
    """What a second sidecar made of that copy, under the same key."""
    foreign: Path
    """Another key's."""
    key: Path
    kept: Path
    """The newest checkpoint of `current`."""
    witnesses: list
    """The flags of two that were shown `current`."""
    misled: str
    """The flag of one that was shown `old`, and then `fork`."""


def make(folder, stack, exchanges):
    current, old, fork, foreign = (folder / name for name in ("current", "old", "fork", "foreign"))
    witnesses = [stack.enter_context(WitnessProcess(folder / n, f"--name={n}")) for n in "abc"]
    *honest, misled = (witness.flag for witness in witnesses)
    key, kept = current / "certs" / "log.vkey", folder / "kept.checkpoint"

    _serve(current, exchanges)
    for witness in witnesses:
        shutil.copy(key, witness.logs)
    _cosign(current, *honest, misled)
    copy(current, old)
    _serve(current, exchanges)
    kept.write_text(_cosign(current, *honest))
    _serve(copy(old, fork, marks=False), 2 * exchanges)
    _cosign(fork, misled)
    _serve(foreign, 3 * exchanges)
    assert size(old) < size(current) < min(size(fork), size(foreign))
    # Without its cosignatures, so that it shows what a checkpoint alone does.
    kept.write_text("".join(kept.read_text().splitlines(keepends=True)[:5]))
    return Histories(current, old, fork, foreign, key, kept, honest, misled)


def copy(source, target, marks=True):
    shutil.rmtree(target, ignore_errors=True)
    # `served-at` leads a copy to its original's certs folder.
    left = ["sockets", "served-at", *([] if marks else ["*.mark"])]
    for name in ("data", "certs"):
        shutil.copytree(source / name, target / name, ignore=shutil.ignore_patterns(*left))
    return target


def size(folder):
    with closing(sqlite3.connect(f"file:{folder}/data/log.db?mode=ro", uri=True)) as db:
        return db.execute("SELECT count(*) FROM rows").fetchone()[0]


def _serve(folder, exchanges):
    folder.mkdir(exist_ok=True)
    with Trial(folder) as trial:
        trial.start()
        for number in range(exchanges):
            assert trial.exchange()
            if number % 5 == 0:
                trial.traffic.keep_checkpoint(trial.sidecar)
        trial.sidecar.close_run(trial.run)
        assert trial.sidecar.stop() == 0


def _cosign(folder, *witnesses):
    done = cli("cosign", "--data", folder / "data", *witnesses)
    assert done.returncode == 0, done.stderr
    return done.stdout
