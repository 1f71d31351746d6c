"""Codex: its rollouts, and the output of `codex exec --json`."""

import json
import re
from pathlib import PurePosixPath

from seamwitness.ledgers import objects
from seamwitness.ledgers.claims import Account, Hint
from seamwitness.ledgers.codex import output
from seamwitness.ledgers.codex.rollout import Rollout, split
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.sources import Source
from seamwitness.wire import canonical

_ROLLOUT = re.compile(r"rollout-\d{4}-\d\d-\d\dT[\w-]+\.jsonl(\.zst)?")
_DATABASE = re.compile(r"[a-z_]+_\d+\.sqlite(-wal|-shm)?")
_LISTS = {"history.jsonl": "session_id", "session_index.jsonl": "thread_name"}
"""With a key that tells each from a ledger of that name."""
_LINES = ("session_meta", "response_item", "event_msg", "turn_context", "token_usage_record")


def pick(files: list[Source]) -> list[Source]:
    found = [_is_rollout(file) or _is_packed(file) or output.is_one(file) for file in files]
    in_use = any(found)
    return [
        file
        for file, is_own in zip(files, found, strict=True)
        if is_own or (in_use and _is_companion(file))
    ]


def read(files: list[Source], notes: Notes) -> list[Account]:
    threads: dict[str, list[Rollout]] = {}
    accounts = []
    # Names begin with the time, so that a fork comes after what it copies.
    for file in sorted(filter(_is_rollout, files), key=_name):
        for lines in split(file, notes):
            rollout = Rollout(file.name, lines, notes, threads)
            threads.setdefault(rollout.session.id, []).append(rollout)
            accounts.append(rollout.account)
    for file in (file for file in files if _name(file) == "session_index.jsonl"):
        _add_titles(file, notes, threads)
    if outputs := [file for file in files if output.is_one(file) and not _is_rollout(file)]:
        accounts.append(output.read(outputs, notes, threads))
    if any(map(_is_packed, files)):
        cause = "Codex has compressed old rollouts, which are not read; unpack them with zstd"
        accounts.append(Account(kind="codex", must_report=("llm",), hints=[Hint(cause=cause)]))
    return accounts


def _add_titles(index: Source, notes: Notes, threads: dict[str, list[Rollout]]) -> None:
    """The call that names a thread is in no rollout. Its reply is a JSON object."""
    for _, line in objects.each(index, notes):
        reply = {"title": line.get("thread_name")}
        for rollout in threads.get(str(line.get("id")), ())[:1]:
            spelled = (
                json.dumps(reply, ensure_ascii=False, separators=(",", s)) for s in (":", ": ")
            )
            rollout.session.texts += map(canonical.digest, spelled)


def _name(file: Source) -> str:
    return PurePosixPath(file.name).name


def _is_rollout(file: Source) -> bool:
    return any(line.get("type") in _LINES and "payload" in line for line in objects.head(file))


def _is_packed(file: Source) -> bool:
    return file.name.endswith(".zst") and bool(_ROLLOUT.fullmatch(_name(file)))


def _is_companion(file: Source) -> bool:
    if key := _LISTS.get(_name(file)):
        return all(key in line and "response_id" not in line for line in objects.head(file))
    return bool(_DATABASE.fullmatch(_name(file)))
