"""What `gemini -p` prints. Its totals are of one start of the client, with all housekeeping."""

from bisect import bisect_left, bisect_right
from datetime import datetime
from typing import Any

from msgspec import Struct

from seamwitness.ledgers import objects
from seamwitness.ledgers.claims import Account, LlmClaim, Session, Tokens, ToolClaim, Totals
from seamwitness.ledgers.gemini_cli import tools
from seamwitness.ledgers.gemini_cli.chats import Chats
from seamwitness.ledgers.native import times
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.objects import Json
from seamwitness.ledgers.shapes import Count, revise, shaped
from seamwitness.ledgers.sources import Source
from seamwitness.log.rows import cap


class _Streamed(Struct):
    input_tokens: Count
    output_tokens: Count
    total_tokens: Count = 0
    models: dict[str, "_Streamed"] | None = None

    def tokens(self) -> Tokens:
        # Thoughts, and what the provider's tools read, are only in the total.
        return Tokens(self.input_tokens, max(self.total_tokens - self.input_tokens, 0))


class _Counts(Struct):
    prompt: Count
    candidates: Count
    thoughts: Count = 0
    tool: Count = 0


class _Model(Struct):
    tokens: _Counts


class _Printed(Struct):
    models: dict[str, _Model]


class _Use(Struct):
    tool_id: str
    tool_name: str
    parameters: Any


def is_one(file: Source) -> bool:
    return any(_is_start(line) or _is_whole(line) for line in objects.head(file))


def _is_start(line: Json) -> bool:
    return line.get("type") == "init" and {"session_id", "model"} <= line.keys()


def _is_whole(line: Json) -> bool:
    stats = line.get("stats")
    return isinstance(stats, dict) and {"models", "tools"} <= stats.keys() and "type" not in line


def read(files: list[Source], notes: Notes, chats: Chats) -> Account:
    reader = _Reader(notes, chats)
    for file in files:
        reader.read(file)
    return reader.account


class _Reader:
    def __init__(self, notes: Notes, chats: Chats) -> None:
        # It lacks the tool calls of sub-agents.
        self.account = Account(kind="gemini-cli-output", must_report=("llm",))
        self._notes, self._chats = notes, chats
        self._replies = {id: _replies(session) for id, session in chats.sessions.items()}
        self._session = Session(client="gemini-cli", id="")
        self._start: datetime | None = None
        self._uses: dict[str, ToolClaim] = {}

    def read(self, file: Source) -> None:
        self._session = Session(client="gemini-cli", id="")
        for place, line in objects.each(file, self._notes):
            kind, time = line.get("type"), times.read(line.get("timestamp"))
            if kind == "init" or _is_whole(line):
                self._begin(str(line.get("session_id", file.name)), time)
            if kind == "tool_use":
                self._use(place, time, line)
            elif kind == "tool_result" and (use := self._uses.get(str(line.get("tool_id")))):
                # Its `output` is what the terminal shows, not what the model is sent.
                told = ToolClaim(places=[place], status=tools.status(line.get("status")))
                revise(use, told, self._notes)
            elif kind == "result" and line.get("stats") is not None:
                self._streamed(place, time, line)
            elif _is_whole(line):
                self._printed(place, line["stats"])

    def _begin(self, id: str, time: datetime | None) -> None:
        self._session, self._start = Session(client="gemini-cli", id=id, itemised=False), time
        self.account.sessions.append(self._session)

    def _use(self, place: str, time: datetime | None, line: Json) -> None:
        if use := shaped(line, _Use, place, self._notes, "a tool call"):
            claim = tools.claim(tools.Call(use.tool_id, use.tool_name, use.parameters), place)
            claim.time, self._uses[use.tool_id] = time, claim
            self.account.claims.append(claim)

    def _streamed(self, place: str, end: datetime | None, line: Json) -> None:
        if not (stats := shaped(line["stats"], _Streamed, place, self._notes, "the totals")):
            return
        by_model: dict[str | None, Tokens] = {
            cap(model): one.tokens() for model, one in (stats.models or {}).items()
        }
        dates, replies = self._replies.get(self._session.id, ([], []))
        start = self._start
        covers = (
            replies[bisect_left(dates, start) : bisect_right(dates, end)] if start and end else []
        )
        self._end(place, by_model or {None: stats.tokens()}, covers)
        # A call that was cut is in no totals.
        self._session.is_open = line.get("status") != "success"

    def _printed(self, place: str, value: Any) -> None:
        if not (stats := shaped(value, _Printed, place, self._notes, "the totals")):
            return
        counts = ((cap(model), one.tokens) for model, one in stats.models.items())
        by_model: dict[str | None, Tokens] = {
            model: Tokens(n.prompt + n.tool, n.candidates + n.thoughts) for model, n in counts
        }
        # It has no times to tell which start of the client it is from.
        is_only = self._session.id not in self._chats.resumed
        self._end(
            place, by_model, self._replies.get(self._session.id, ([], []))[1] if is_only else []
        )
        self._session.is_open = not is_only

    def _end(self, place: str, by_model: dict[str | None, Tokens], covers: list[LlmClaim]) -> None:
        self._session.totals = [Totals(places=[place], by_model=by_model, covers=covers)]


def _replies(session: Session) -> tuple[list[datetime], list[LlmClaim]]:
    dated = [
        (claim.time, claim)
        for claim in session.claims
        if isinstance(claim, LlmClaim) and claim.time and claim.input_tokens is not None
    ]
    dated.sort(key=lambda pair: pair[0])
    return [time for time, _ in dated], [claim for _, claim in dated]
