"""What Claude Code does to a tool's arguments before it writes them down."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, product
from typing import Any

from seamwitness.ledgers.claims import Rewrites
from seamwitness.ledgers.objects import Json
from seamwitness.log.rows import cap
from seamwitness.wire import canonical

_TAKES = {
    "Bash": frozenset(
        ("command", "description", "timeout", "run_in_background", "dangerouslyDisableSandbox")
    ),
    "Edit": frozenset(("file_path", "old_string", "new_string", "replace_all")),
    "Write": frozenset(("file_path", "content")),
    "Read": frozenset(("file_path", "offset", "limit", "pages")),
}
"""Not from the transcript's own schemas, by which an agent could hide any argument."""
_RENAMED = {
    "Edit": {"old_str": "old_string", "new_str": "new_string", "path": "file_path"},
    "Write": {"path": "file_path", "file_text": "content", "file_content": "content"},
}
_TRIMMED = {"Write": ("content",), "Edit": ("new_string",)}
_DEFAULTS: dict[str, Json] = {
    "Edit": {"replace_all": False},
    "TaskOutput": {"block": True, "timeout": 30_000},
}
_IDLE: dict[str, Json] = {
    "Bash": {"description": "", "run_in_background": False, "dangerouslyDisableSandbox": False},
}
"""Values that ask for nothing, which older versions leave out."""
_FROM_FILES = {"ExitPlanMode": ("plan", "planFilePath")}

_CD = re.compile(r"(?:^|[;&\n] ?)cd ([^\s;&|\"'$~]{1,1024})")
_JOINT = re.compile(r"&& |; |[\n(]")
_NO_FOLDER = re.compile(r"[;&|<>()`$#\"'\n\r]")
"""The ledger names the folder, and could put a command of its own into that name."""
_MAX_JOINTS = 4
_MAX_JOINED = 4096
"""The longest command whose middle is tried: each joint costs a digest of the whole."""
_MAX_FOLDERS = 8
MAX_PATH = 4096


def rewrites(name: str, given: Any, folders: Iterable[str]) -> Rewrites | None:
    """`folders` are those that the shell may have been in."""
    if not isinstance(given, dict) or len(given) > canonical.MAX_NAMED_ARGUMENTS:
        return None
    before: dict[str, list[tuple[str | None, str]]] = defaultdict(list)
    for argument, value in given.items():
        for other in _other_types(value):
            before[cap(argument, 64)].append((canonical.digest(other), "type_coerced"))
    for argument, default in _DEFAULTS.get(name, {}).items():
        if argument in given and given[argument] == default:
            before[argument].append((None, "default_filled"))
    for argument in _FROM_FILES.get(name, ()):
        before[argument].append((None, "default_filled"))
    for alias, argument in _RENAMED.get(name, {}).items():
        if argument in given and alias not in given:
            before[alias].append((canonical.digest(given[argument]), "argument_renamed"))
            before[argument].append((None, "argument_renamed"))
    for argument, idle in _IDLE.get(name, {}).items():
        if argument not in given:
            spellings = idle, *_other_types(idle)
            before[argument] += ((canonical.digest(v), "argument_dropped") for v in spellings)
    if name == "Bash" and isinstance(command := given.get("command"), str):
        before["command"] += ((canonical.digest(c), by) for c, by in _commands(command, folders))
    takes = _TAKES.get(name)
    return Rewrites(
        before=dict(before),
        trimmed=_TRIMMED.get(name, ()),
        takes=takes and takes | {*_RENAMED.get(name, ())},
    )


def is_known(name: str) -> bool:
    """Whether all is known that fitting arguments to this tool's schema does to them."""
    return name in _TAKES or name.startswith("mcp__")


def _commands(command: str, folders: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Older versions also take a `cd` from the middle, and a backslash from before a `;`."""
    escaped = command.replace("\\;", "\\\\;")
    if escaped != command:
        yield escaped, "escape_removed"
    joints = islice(_JOINT.finditer(command), _MAX_JOINTS if len(command) <= _MAX_JOINED else 0)
    cuts = [(command[: joint.end()], command[joint.end() :]) for joint in joints]
    folders = [f for f in folders if len(f) <= MAX_PATH and not _NO_FOLDER.search(f)]
    for folder, (head, tail) in product(
        folders, dict.fromkeys([("", command), ("", escaped), *cuts])
    ):
        yield f"{head}cd {folder} && {tail}", "cd_removed"


def _other_types(value: Any) -> Iterator[Any]:
    """Text is parsed where a tool's schema asks for a number, a flag, a list or an object."""
    if not isinstance(value, str):
        yield from {
            json.dumps(value, ensure_ascii=False, separators=separators): None
            for separators in ((",", ":"), (", ", ": "))
        }


def as_parsed(given: Any) -> Rewrites:
    """The other way: what an MCP server may get for text that the model gave."""
    found = rewrites("", given, ()) or Rewrites()
    for argument, value in given.items() if isinstance(given, dict) else ():
        with suppress(ValueError):
            if isinstance(value, str) and not isinstance(parsed := canonical.parse(value), str):
                found.before[cap(argument, 64)] = [(canonical.digest(parsed), "type_coerced")]
    return found


class Shell:
    """Where the shell may be. A stream says only where it began, so its commands are followed."""

    def __init__(self) -> None:
        self.folders: list[str] = []

    def enter(self, folder: str | None) -> None:
        if folder and len(folder) <= MAX_PATH:
            older = [known for known in self.folders if known != folder]
            self.folders = [*older[1 - _MAX_FOLDERS :], folder]

    def run(self, command: str) -> None:
        for target in _CD.findall(command):
            here = self.folders[-1] if self.folders else ""
            self.enter(posixpath.normpath(posixpath.join(here, target)))
