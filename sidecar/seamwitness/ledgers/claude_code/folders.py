"""Tells Claude Code's ledgers from the other things that it keeps in a project's folder."""

import re
from pathlib import PurePosixPath
from typing import Literal

from seamwitness.ledgers import objects
from seamwitness.ledgers.objects import Json
from seamwitness.ledgers.sources import Source

type Kind = Literal["transcript", "stream", "companion", "damaged"]

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_OWN_FOLDER = re.compile(rf"memory|subagents|tool-results|{_UUID}")
_OWN_FILE = re.compile(
    rf"sessions-index\.json|bridge-pointer\.json|agent-.*\.meta\.json|{_UUID}\.(?!jsonl$).*\.json"
    r"|\.(?:session-aliases|DS_Store)"
)
_LINES = (".jsonl", ".jsonl.record")
_OPENINGS = {
    "summary": "leafUuid",
    "file-history-snapshot": "snapshot",
    "queue-operation": "operation",
    "api-request-route": "sessionId",
    "permission-mode": "sessionId",
    "ai-title": "sessionId",
    "custom-title": "sessionId",
    "last-prompt": "sessionId",
    "cost-state": "sessionId",
    "mode": "sessionId",
}
"""Lines that may come before any message, each with a field that it has."""
_PRINTED = {"system": "subtype", "result": "subtype", "assistant": "message", "user": "message"}


def sort(files: list[Source]) -> list[tuple[Source, Kind]]:
    """Those that are Claude Code's."""
    paths = [PurePosixPath(file.name) for file in files]
    found = [_by_content(file) for file in files]
    projects = {_project(p) for p, kind in zip(paths, found, strict=True) if kind == "transcript"}
    kinds = (
        _by_place(file, path, projects) or kind
        for file, path, kind in zip(files, paths, found, strict=True)
    )
    return [(file, kind) for file, kind in zip(files, kinds, strict=True) if kind]


def _by_content(file: Source) -> Kind | None:
    head = objects.head(file)
    if any(map(_is_transcribed, head)):
        return "transcript"
    return "stream" if any(map(_is_printed, head)) else None


def _is_transcribed(line: Json) -> bool:
    kind = line.get("type")
    if kind in ("user", "assistant", "attachment", "system"):
        return "sessionId" in line and "uuid" in line
    return isinstance(kind, str) and _OPENINGS.get(kind) in line


def _is_printed(line: Json) -> bool:
    kind = line.get("type")
    is_event = kind == "stream_event" and "event" in line
    return "session_id" in line and (
        is_event or (isinstance(kind, str) and _PRINTED.get(kind) in line)
    )


def _project(transcript: PurePosixPath) -> PurePosixPath:
    for folder in transcript.parents:
        if folder.name == "subagents":
            return folder.parent.parent
    return transcript.parent


def _by_place(file: Source, path: PurePosixPath, projects: set[PurePosixPath]) -> Kind | None:
    """A tool's output may itself be a transcript, so in these folders the place decides."""
    for folder in path.parents:
        # A project's folder is named for its path, with dashes for the slashes.
        if folder in projects or folder.name.startswith("-"):
            first, *rest = path.relative_to(folder).parts
            if rest and _OWN_FOLDER.fullmatch(first):
                return _within(file, [first, *rest])
            if not rest and _OWN_FILE.fullmatch(first) and not _by_content(file):
                return "companion"
    return None


def _within(file: Source, parts: list[str]) -> Kind | None:
    if "subagents" in parts[:2] and parts[-1].endswith(_LINES):
        return "transcript" if objects.head(file) or _has_just_begun(file) else "damaged"
    is_kept = "memory" in parts[:1] or "tool-results" in parts
    return "companion" if is_kept or not _by_content(file) else None


def _has_just_begun(file: Source) -> bool:
    return file.data.lstrip()[:1] in (b"", b"{")
