"""Rows of the kernel's observer and of a folder's, in a `World`."""

import subprocess
from contextlib import closing, contextmanager
from unittest import mock

from evidence.bundling import serving
from seamwitness.observers.workspace import observer

CGROUP = "/agents/coder"


def traced(world, *made):
    for row in made:
        row.cgroup = CGROUP
        seq = world.writer.add(row, "kernel", run=world.writer.state.runs[world.run])
    return seq


@contextmanager
def read_by_the_kernel(world):
    """The world's calls are then that observer's."""
    add = world.writer.add
    with mock.patch.object(world.writer, "add", lambda row, _, **how: add(row, "kernel", **how)):
        yield


def watched(world, root, script="", agent_side=False, ends=True, **how):
    """Closes the run after the script. The folder's last rows follow that, as they do in use."""
    with serving(world), observer.opened(root, ["cache"], **how) as folder:
        watcher = observer.Observer(folder, world.folder, "default", agent_side)
        with closing(watcher.events):
            watcher.begin(world.run, baseline := watcher.baseline())
            subprocess.run(["sh", "-ec", script], cwd=root, check=True)
            world.close_run()
            last = watcher.end(world.run, baseline)
            if ends:
                watcher.send(last)
    return watcher, last
