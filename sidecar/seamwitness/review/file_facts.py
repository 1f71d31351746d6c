"""The search of a run's workspaces for a fact about a file."""

import posixpath
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath

from seamwitness.diff.workspace import gaps
from seamwitness.log import rows
from seamwitness.log.history import Run
from seamwitness.log.report import Note
from seamwitness.log.workspaces import Workspace, what
from seamwitness.review.facts import Fact, Found
from seamwitness.wire.file_tools import path_digest


class FileSearch:
    def __init__(self, fact: Fact, key: Callable[[str], str | None], run: Run) -> None:
        self._fact, self._key, self._path = fact, key, posixpath.normpath(fact.path or "")
        self.found: list[Found] = []
        self.gaps: list[Note] = []
        self.near: tuple[str, int] | None = None
        self._is_covered = False
        if ".." in (fact.path or "").split("/"):
            summary = "The path has “..”, which may follow a symlink; give it without."
            self.gaps.append(Note(rule="workspace_unsure", summary=summary))
            return
        for workspace in run.workspaces.values():
            self._search(workspace)
        if not (self._is_covered or self.gaps):
            summary = "No workspace was observed in the run."
            if run.workspaces:
                summary = f"The path is not known to lie within {' or '.join(run.workspaces)}."
            self.gaps.append(Note(rule="no_workspace", summary=summary))

    def _search(self, workspace: Workspace) -> None:
        ended = workspace.ended
        path = ended and self._as_named(ended)
        if path or not ended:
            self.gaps += (gap.note for gap in gaps(workspace))
        if not (ended and path):
            return
        self._is_covered, name = True, self._name(path)
        self.gaps += self._blind_spots(workspace, ended, path)
        for row, change in workspace.changes.values():
            if name not in change.names:
                continue
            if (doubt := self._doubt(change, ended)) or self._shows(change):
                self.found.append(Found("workspace", [row], doubt, _seen(ended.folder, change)))
            else:
                self.near = f"it was seen, but as “{what(change)}”", row

    def _as_named(self, ended: rows.Watched) -> str | None:
        """The path in a spelling of which the rows have digests. None if it is outside."""
        path = self._path
        if not posixpath.isabs(path):
            if self._name(ended.folder) in ended.roots:
                path = posixpath.normpath(posixpath.join(ended.folder, path))
            else:  # If the agent works within the folder, its relative names start there.
                return path if path != "." and self._name(".") not in ended.roots else None
        return None if self._above(path).isdisjoint(ended.roots) else path

    def _blind_spots(self, workspace: Workspace, ended: rows.Watched, path: str) -> Iterator[Note]:
        """A report needs none of these, since it only judges the changes that it has."""
        above = self._above(path)
        gone = (one for _, one in workspace.changes.values() if not (one.before or one.after))
        causes = {
            "may lead through a symlink": not {*above, self._name(path)}.isdisjoint(ended.links),
            "may lead through one of too many symlinks to list": len(ended.links) >= rows.MAX_LINKS,
            "lies below what came and went": any(not above.isdisjoint(one.names) for one in gone),
            "may be among the ignored changes that were not listed": ended.unlisted,
        }
        for cause in (cause for cause, holds in causes.items() if holds):
            yield Note(rule="workspace_unsure", summary=f"The path {cause}.", rows=[ended.seq])

    def _doubt(self, change: rows.FileChange, ended: rows.Watched) -> str:
        if change.blurred or (ended.overflow and not change.times):
            return "What was seen of it may have happened just before or after the run."
        if ended.shared and self._shows(change):
            return "It may be the work of another of the agent's runs, which was open meanwhile."
        if self._fact.written and change.after and not self._shows(change):
            is_unhashed = change.after.type == "file" and not change.after.digest
            if is_unhashed or change.before == change.after:
                return "It was touched, but is not known to hold anything else than before."
        return ""

    def _shows(self, change: rows.FileChange) -> bool:
        before, after = change.before, change.after
        if self._fact.deleted:
            return not after
        if not (before and after):
            return not before
        # A file that could not be read has no digest.
        is_other = bool(before.digest and after.digest) and before.digest != after.digest
        return is_other or (before.type, before.size) != (after.type, after.size)

    def _name(self, path: str) -> str | None:
        return self._key(path_digest(path))

    def _above(self, path: str) -> set[str | None]:
        return {self._name(str(folder)) for folder in PurePosixPath(path).parents}


def _seen(folder: str, change: rows.FileChange) -> str:
    state = change.after or change.before
    thing = state.type if state and state.type != "special" else "path"
    return f"In {folder}, the {thing} {change.path} was seen: {what(change)}. By whom is not known."
