"""What changed in a folder during a run."""

from datetime import datetime
from typing import Literal

from seamwitness.log.rows.base import Digest, Keyer, Part, Row

TIMES_PER_CHANGE = 8
"""The first bursts of file events, and as many of the last."""
MAX_LINKS = 800


class FileState(Part, kw_only=True):
    type: Literal["file", "folder", "symlink", "special"]
    mode: int
    uid: int
    gid: int
    size: int = 0
    digest: Digest | None = None
    """Of a file's bytes or a symlink's target. None if it is too large, or cannot be read."""


class FileChange(Part, kw_only=True):
    """With neither state it was made and removed; with equal ones, touched or put back."""

    path: str
    before: FileState | None = None
    after: FileState | None = None
    times: list[datetime] = []
    """When file events came. With `TIMES_PER_CHANGE`, there may have been more."""
    names: list[Digest] = []
    """Of each path by which a tool call may have named it."""
    text: Digest | None = None
    """As a tool call's `writes` would have it."""
    ignored: bool = False
    blurred: bool = False
    """It also changed just before or after the run, so its states may not be the run's."""


class OfWorkspace(Row, kw_only=True):
    """Such a row may come after its run's close, so it names the run itself."""

    of: str
    folder: str


class Watching(OfWorkspace, tag="watching", kw_only=True):
    entries: int
    agent_side: bool = False
    """The agent could stop or steer the observer."""
    late: bool = False
    """The run was open before the first snapshot."""


class FileChanges(OfWorkspace, tag="file_changes", kw_only=True):
    changes: list[FileChange]

    def key_digests(self, key: Keyer) -> None:
        for change in self.changes:
            change.names, change.text = [*map(key, change.names)], change.text and key(change.text)
            for state in filter(None, (change.before, change.after)):
                state.digest = state.digest and key(state.digest)


class Watched(OfWorkspace, tag="watched", kw_only=True):
    """It follows the last `file_changes`."""

    exit_code: int | None = None
    """Minus the signal, for a command that died by one."""
    roots: list[Digest] = []
    """The folder's paths as the agent sees them, and `.` if it works there."""
    links: list[Digest] = []
    """The paths of the shallowest symlinks."""
    overflow: bool = False
    """File events were lost."""
    unread: int = 0
    """Entries that could not be read, or watched."""
    left_out: int = 0
    """Changes past the limit."""
    unlisted: int = 0
    """Further ones, which would have been ignored."""
    shared: bool = False
    """Another of the agent's runs was open meanwhile."""

    def key_digests(self, key: Keyer) -> None:
        self.roots, self.links = [*map(key, self.roots)], [*map(key, self.links)]
