"""Gemini CLI: its session files, and its output as `stream-json` or `json`."""

import re
from pathlib import PurePosixPath

from seamwitness.ledgers import objects
from seamwitness.ledgers.claims import Account
from seamwitness.ledgers.gemini_cli import output
from seamwitness.ledgers.gemini_cli.chats import Chats
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.sources import Source

_CHAT = re.compile(r"session-\d{4}-\d\d-\d\dT\d\d-\d\d-[\w-]+\.jsonl?")
_COMPANION = re.compile(
    r"logs\.json|\.project_root|shell_history|checkpoint-.*\.json"
    r"|(tool-outputs|checkpoints|logs|memory|([\w-]+/)?(plans|tasks|tracker))/.*"
    r"|chats/.*\.(tmp|unreadable)-\d+"
)
"""Within a project's folder, which has `chats`."""


def pick(files: list[Source]) -> list[Source]:
    chats = [file for file in files if _is_chat(file)]
    projects = {_project(file) for file in chats}
    own = {*map(id, chats)}
    return [
        file
        for file in files
        if id(file) in own or output.is_one(file) or (projects and _is_companion(file, projects))
    ]


def read(files: list[Source], notes: Notes) -> list[Account]:
    chats = Chats(notes)
    # An older file that was resumed lives on as a copy, whose name has one more letter.
    for file in sorted(filter(_is_chat, files), key=lambda file: file.name):
        chats.read(file)
    accounts = [chats.account] if chats.sessions else []
    if outputs := [file for file in files if output.is_one(file) and not _is_chat(file)]:
        accounts.append(output.read(outputs, notes, chats))
    return accounts


def _is_chat(file: Source) -> bool:
    name = PurePosixPath(file.name).name
    if name.rpartition(".")[2].startswith(("tmp-", "unreadable-")):
        return False
    lines = objects.head(file)
    if not lines:  # The older form is written anew each time, and may be caught halfway.
        return bool(_CHAT.fullmatch(name))
    return any(
        {"sessionId", "projectHash"} <= line.keys()
        or (line.get("type") == "gemini" and {"id", "content"} <= line.keys())
        for line in lines
    )


def _project(chat: Source) -> str | None:
    """None if it was copied elsewhere, where a folder named `logs` may hold another ledger."""
    before, found, _ = f"/{chat.name}".rpartition("/chats/")
    return before if found else None


def _is_companion(file: Source, projects: set[str | None]) -> bool:
    parts = f"/{file.name}".rsplit("/", 8)
    # A project without a session file has these two as well.
    return parts[-1] in (".project_root", "logs.json") or any(
        "/".join(parts[:at]) in projects and _COMPANION.fullmatch("/".join(parts[at:]))
        for at in range(1, len(parts))
    )
