"""Claude Code's transcripts, and what it prints as `stream-json` or `json`."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from seamwitness.ledgers.claims import Account
from seamwitness.ledgers.claude_code import folders, sessions
from seamwitness.ledgers.claude_code.stream import Stream
from seamwitness.ledgers.claude_code.transcript import Transcript
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.sources import Source, label


def pick(files: list[Source]) -> list[Source]:
    return [file for file, _ in folders.sort(files)]


def read(files: list[Source], notes: Notes) -> Iterator[Account]:
    by_kind: dict[folders.Kind, list[Source]] = defaultdict(list)
    for file, kind in folders.sort(files):
        by_kind[kind].append(file)
    for file in by_kind["damaged"]:
        notes.unreadable(label(file.name), "is named as a transcript, but holds no JSON lines")
    transcripts = [Transcript(file, notes) for file in by_kind["transcript"]]
    accounts = list(sessions.accounts(transcripts))
    yield from accounts
    transcribed = {session.id: session for account in accounts for session in account.sessions}
    for id in (one.session_id for one in transcripts if one.starts.overlap):
        # Its calls of a stream's time need not be that stream's.
        transcribed[id] = replace(transcribed[id], claims=[])
    for file in by_kind["stream"]:
        yield Stream(file, notes, transcribed).account()
