"""`run --workspace`."""

import glob
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

from seamwitness.observers.workspace import observer
from seamwitness.observers.workspace.changes import Folder
from seamwitness.settings import Settings

type Progress = Callable[[], AbstractContextManager[Callable[[int], None]]]


def opened(
    path: Path, ignore: Sequence[str], own: Sequence[Path]
) -> AbstractContextManager[Folder]:
    """`own` has what we write, and the ledger. A `-wal` file goes with its database."""
    root = path.resolve()
    inside = [one for one in map(Path.resolve, own) if one != root and one.is_relative_to(root)]
    names = [glob.escape(str(one.relative_to(root))) for one in inside]
    ours = [name + end for name in names for end in ("", "-wal", "-shm", "-journal")]
    return observer.opened(path, [*ignore, *ours], works_in=str(Path.cwd()))


@contextmanager
def observing(
    folder: Folder, settings: Settings, agent: str, isolated: bool, progress: Progress, run: str
) -> Iterator[Callable[[int], None]]:
    """Gives what to call with the command's exit code."""
    watcher = observer.Observer(folder, settings.folder, agent, agent_side=not isolated)
    with closing(watcher.events):
        with progress() as advance:
            baseline = watcher.baseline(progress=advance)
        watcher.begin(run, baseline)
        yield lambda status: watcher.end(run, baseline, exit_code=status)
