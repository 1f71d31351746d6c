"""A disk that is really full: a small tmpfs that only this process and its children can see."""

import errno
import os
import subprocess
import time
from pathlib import Path

from faults.trial import CannotRunError, kill

SIZE = "128m"


def full_disk(trial, rng, count):
    data = trial.data
    _mount(data)
    trial.callback(subprocess.run, ["umount", "--lazy", data], check=True)
    trial.start()
    filler = data / "filler"
    with trial.load():
        for number in range(count):
            trial.wait_for_more(count=rng.randrange(10, 100))
            _fill(filler, but=rng.randrange(64 * 1024))
            trial.wait_for_more("failed", 30)
            time.sleep(rng.uniform(0, 1))
            if killed := number % 2:
                kill(trial.living("sink")[0])
            filler.unlink()
            trial.count("with a kill while full" if killed else "filled and freed")


def _mount(folder):
    """Before any thread starts. As the root of a user namespace, anyone may mount a tmpfs."""
    folder.mkdir()
    user, group = os.getuid(), os.getgid()
    try:
        os.unshare(os.CLONE_NEWUSER | os.CLONE_NEWNS)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"0 {user} 1")
        Path("/proc/self/gid_map").write_text(f"0 {group} 1")
        options = f"size={SIZE},mode=700"
        subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", folder], check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise CannotRunError(f"it needs a user namespace with a tmpfs: {error}") from None


def _fill(path, but):
    with path.open("ab", buffering=0) as file:
        try:
            while True:
                file.write(bytes(2**20))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
        file.truncate(file.tell() - but)
