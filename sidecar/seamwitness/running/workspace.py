"""`run --workspace`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from seamwitness.errors import SeamwitnessError
from seamwitness.observers.workspace import observer
from seamwitness.settings import Settings

_OUTPUT = (Path("/proc/self/fd/1"), Path("/proc/self/fd/2"))


@dataclass
class Observing:
    watcher: observer.Observer
    baseline: observer.Baseline

    def begin(self, run: str) -> None:
        self.watcher.begin(run, self.baseline)

    def end(self, run: str, status: int, remarks: list[str]) -> None:
        try:
            self.watcher.send(self.watcher.end(run, self.baseline, exit_code=status))
        except SeamwitnessError as error:
            remarks.append(f"The workspace's changes were not recorded: {error}")


@contextmanager
def observing(
    path: Path,
    ignore: Sequence[str],
    ledger: Sequence[Path],
    settings: Settings,
    agent: str,
    isolated: bool,
    progress: AbstractContextManager[Callable[[int], None]],
) -> Iterator[Observing]:
    """The first snapshot comes before the run, while Ctrl-C still ends this process."""
    own = [*ledger, settings.data, settings.certs, *_OUTPUT]
    with observer.opened(path, ignore, own, works_in=str(Path.cwd())) as folder:
        watcher = observer.Observer(folder, settings.folder, agent, agent_side=not isolated)
        with closing(watcher.events):
            with progress as advance:
                baseline = watcher.baseline(progress=advance)
            yield Observing(watcher, baseline)
