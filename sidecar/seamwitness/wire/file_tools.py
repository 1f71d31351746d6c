"""Which tools write one named file, and which write none. docs/workspace.md lists them."""

import posixpath
from hashlib import sha256
from typing import Any

from seamwitness.log import rows
from seamwitness.wire import canonical

_WRITE_WHOLE = frozenset({"Write", "write_file", "create_file"})
_EDIT = frozenset({"Edit", "MultiEdit", "NotebookEdit", "replace", "edit_file"})
WRITE_NOTHING = frozenset(
    {
        *("Read", "Glob", "Grep", "LS", "WebFetch", "WebSearch", "TodoWrite", "Task", "Agent"),
        *("read_file", "read_many_files", "list_directory", "glob", "grep_search"),
        *("search_file_content", "web_fetch", "google_web_search", "write_todos"),
        *("ToolSearch", "EnterPlanMode", "ExitPlanMode", "AskUserQuestion"),
        *("update_plan", "view_image"),
    }
)
"""A sub-agent's own calls are on the wire too."""
_PATHS = ("file_path", "notebook_path", "path")
_OTHERWISE = ("append", "mode", "encoding", "offset", "base64")
"""With one of these, the file may not hold just the text that is given."""
_MAX_PATH, _MAX_DEPTH = 4096, 32


def target(name: str, given: Any) -> rows.Target | None:
    """None for a call whose writes cannot be told from its parsed arguments."""
    if name not in _WRITE_WHOLE and name not in _EDIT:
        return None
    if not isinstance(given, dict):
        return None
    path = next((given[key] for key in _PATHS if key in given), None)
    if not isinstance(path, str) or len(path) > _MAX_PATH:
        return None
    path = posixpath.normpath(path)
    if path.startswith(("..", "~", "//")) or path.count("/") > _MAX_DEPTH:
        return None
    folders, folder = [], path
    while folder not in ("/", "."):
        folders.append(path_digest(folder := posixpath.dirname(folder) or "."))
    is_whole = name in _WRITE_WHOLE and given.keys().isdisjoint(_OTHERWISE)
    content = given.get("content") if is_whole else None
    text = text_digest(content) if isinstance(content, str) else None
    return rows.Target(path=path_digest(path), folders=folders, text=text)


def path_digest(path: str) -> rows.Digest:
    return canonical.digest(path)


def text_digest(text: str) -> rows.Digest:
    """Clients keep a file's line ends and byte order mark, and strip the spaces that end lines."""
    lines = (line.rstrip() for line in text.removeprefix("\ufeff").rstrip().split("\n"))
    return sha256("\n".join(lines).encode(errors="replace")).hexdigest()
