"""The sink's part in received/: it measures the folders, and erases from them."""

import fcntl
import logging
from contextlib import suppress
from pathlib import Path

from seamwitness.errors import describe
from seamwitness.log.content.received import INDEX, Content, Folder, Index
from seamwitness.sink.writer import Writer

_FILES_PER_STEP = 16
logger = logging.getLogger(__name__)


class Received:
    def __init__(self, writer: Writer) -> None:
        self.due: set[str] = set()
        """The agents whose folders may hold something of an erased run."""
        self.waiting: set[str] = set()
        """Those where some of that is needed until another run is judged, or cannot be deleted."""
        self._content, self._retained = writer.content, writer.state.retained
        self._root = writer.content.folder.received
        self._sizes: dict[Path, tuple[int, int]] = {}
        self._said: set[str] = set()
        self._doomed: dict[str, int] = {}
        """The number of each one's last run. Once it opens another, that run needs its files."""

    def doom(self, agent: str) -> bool:
        """All is to go, also what no run owns yet. False if that changes nothing."""
        blobs = (path for path in (self._root / agent).glob("*") if path.name != INDEX)
        if self._is_doomed(agent) or not any(blobs):
            return False
        self._doomed[agent] = self._retained.agents[agent].last
        self.due.add(agent)
        return True

    def _is_doomed(self, agent: str) -> bool:
        return self._doomed.get(agent) == self._retained.agents[agent].last

    def step(self) -> bool:
        """False if it got nowhere, as when each folder that is due is being read."""
        return any(self._clear(agent) for agent in [*self.due])

    def size(self) -> int:
        sizes, self._sizes = self._sizes, {}
        for folder in self._root.glob("*/"):
            with suppress(OSError):  # The proxy is changing it, or it is not a folder of ours.
                changed, known = folder.lstat().st_mtime_ns, sizes.get(folder)
                if not known or known[0] != changed:
                    known = changed, sum(path.lstat().st_size for path in folder.iterdir())
                self._sizes[folder] = known
        return sum(size for _, size in self._sizes.values())

    def _clear(self, agent: str) -> bool:
        key, mode = self._content.received_key(agent), fcntl.LOCK_EX | fcntl.LOCK_NB
        self.waiting.discard(agent)
        try:
            with Folder.locked(self._root / agent, key, mode) as folder:
                if self._thin(agent, held := folder.load()):
                    folder.save(held)
                if not folder.sweep(held, _FILES_PER_STEP):
                    return True
            self._doomed.pop(agent, None)
        except BlockingIOError:
            return False
        except FileNotFoundError:
            self._doomed.pop(agent, None)
        except OSError as error:  # The proxy writes there, so this must not end the sink.
            self.waiting.add(agent)
            if agent not in self._said:
                self._said.add(agent)
                logger.error("cannot erase from %s: %s", self._root / agent, describe(error))
        self.due.remove(agent)
        return True

    def _thin(self, agent: str, held: Index) -> bool:
        before = [*held.listed(), *held.staged]
        spans = {content.runs for content in before}
        is_doomed = self._is_doomed(agent)
        gone = {span for span in spans if is_doomed or self._retained.may_drop(agent, span)}
        if any(self._retained.is_purged(agent, span) for span in spans - gone):
            self.waiting.add(agent)

        def left(contents: list[Content]) -> list[Content]:
            return [content for content in contents if content.runs not in gone]

        held.files = {name: kept for name, parts in held.files.items() if (kept := left(parts))}
        held.staged = left(held.staged)
        if gone and not held.files:
            held.exports = []
        return bool(gone)
