"""What `gemini -p` prints. Its totals are of one start of the client, with all housekeeping."""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from msgspec import Struct

from seamwitness.ledgers import objects
from seamwitness.ledgers.claims import (
    Account,
    Claim,
    Hint,
    LlmClaim,
    Session,
    Tokens,
    ToolClaim,
    Totals,
)
from seamwitness.ledgers.gemini_cli import tools
from seamwitness.ledgers.gemini_cli.chats import Chats
from seamwitness.ledgers.native import times
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.objects import Json
from seamwitness.ledgers.shapes import Count, revise, shaped
from seamwitness.ledgers.sources import Source
from seamwitness.log.rows import cap

_NO_FILE = (
    "the session file is missing; Gemini CLI deletes it when its only prompt fails or is cancelled"
)


class _Streamed(Struct):
    input_tokens: Count
    output_tokens: Count
    total_tokens: Count = 0
    models: dict[str, "_Streamed"] | None = None

    def adds_up(self) -> bool:
        """Only the models' input and total are compared, so the rest must follow from them."""
        return not self.models or all(
            getattr(self, name) == sum(getattr(one, name) for one in self.models.values())
            for name in ("input_tokens", "output_tokens", "total_tokens")
        )

    def tokens(self) -> Tokens:
        # Thoughts, and what the provider's tools read, are only in the total.
        return Tokens(self.input_tokens, max(self.total_tokens - self.input_tokens, 0))

    def by_model(self) -> dict[str | None, Tokens]:
        if not self.models:
            return {None: self.tokens()} if self.total_tokens else {}
        return {cap(model): one.tokens() for model, one in self.models.items()}


class _Counts(Struct):
    prompt: Count
    candidates: Count
    thoughts: Count = 0
    tool: Count = 0


class _Model(Struct):
    tokens: _Counts


class _Printed(Struct):
    models: dict[str, _Model]

    def by_model(self) -> dict[str | None, Tokens]:
        counts = ((cap(model), one.tokens) for model, one in self.models.items())
        return {model: Tokens(n.prompt + n.tool, n.candidates + n.thoughts) for model, n in counts}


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


@dataclass(slots=True)
class _Start:
    """One start of the client."""

    session: str
    began: datetime | None
    ended: datetime | None = None
    place: str = ""
    by_model: dict[str | None, Tokens] | None = None
    failed: bool = False


def read(files: list[Source], notes: Notes, chats: Chats) -> Account:
    # It lacks the tool calls of sub-agents.
    account = Account(kind="gemini-cli-output", must_report=("llm",))
    starts: dict[str, list[_Start]] = defaultdict(list)
    for file in {file.data: file for file in files}.values():
        for start in _starts(file, notes, account.claims):
            starts[start.session].append(start)
    account.sessions = [_session(id, some, chats) for id, some in starts.items()]
    account.hints = [Hint(cause=_NO_FILE)] if starts.keys() - chats.sessions.keys() else []
    return account


def _starts(file: Source, notes: Notes, claims: list[Claim]) -> list[_Start]:
    starts, uses = [], dict[str, ToolClaim]()
    start = _Start(file.name, None)
    for place, line in objects.each(file, notes, "gemini-cli output"):
        kind, time = line.get("type"), times.read(line.get("timestamp"))
        if kind == "init" or _is_whole(line):
            starts.append(start := _Start(str(line.get("session_id", file.name)), time))
        if kind == "tool_use":
            if use := shaped(line, _Use, place, notes, "a tool call"):
                claim = tools.claim(tools.Call(use.tool_id, use.tool_name, use.parameters), place)
                claim.time, uses[use.tool_id] = time, claim
                claims.append(claim)
        elif kind == "error":
            start.failed = True
        elif kind == "tool_result" and (first := uses.get(str(line.get("tool_id")))):
            # Its `output` is what the terminal shows, not what the model is sent.
            revise(first, ToolClaim(places=[place], status=tools.status(line.get("status"))), notes)
        elif _is_whole(line) or (kind == "result" and line.get("stats") is not None):
            shape: type[_Streamed | _Printed] = _Streamed if kind else _Printed
            if stats := shaped(line["stats"], shape, place, notes, "the totals"):
                start.by_model, start.place, start.ended = stats.by_model(), place, time
                start.failed |= "error" in line
                if isinstance(stats, _Streamed) and not stats.adds_up():
                    notes.unreadable(place, "the totals are not the sum of the models'")
    return starts


def _session(id: str, starts: list[_Start], chats: Chats) -> Session:
    session = Session(client="gemini-cli", id=id, itemised=False)
    if not (ended := [start for start in starts if start.by_model is not None]):
        return session
    by_model: dict[str | None, Tokens] = {}
    for start in ended:
        for model, more in (start.by_model or {}).items():
            before = by_model.get(model, Tokens(0, 0))
            by_model[model] = Tokens(before.input + more.input, before.output + more.output)
    told = chats.sessions[id].claims if id in chats.sessions else []
    replies = [c for c in told if isinstance(c, LlmClaim) and c.input_tokens is not None]
    # Plain `json` has no times, so it is only known to cover a session that has no other start.
    is_whole = chats.starts[id] == len(ended) and not all(start.began for start in ended)
    covers = replies if is_whole else _during(ended, replies)
    session.totals = [Totals(places=[s.place for s in ended], by_model=by_model, covers=covers)]
    if (last := chats.last_starts.get(id)) and _during([s for s in ended if not s.failed], [last]):
        last.unfinished = "cut"  # The client ended well, so a whole reply would be in its file.
    # A call that was cut is in no totals.
    session.is_open = len(covers) < len(replies) or any(s.failed or not s.place for s in starts)
    return session


def _during(starts: list[_Start], replies: list[LlmClaim]) -> list[LlmClaim]:
    spans = sorted((start.began, start.ended) for start in starts if start.began and start.ended)

    def is_within(time: datetime) -> bool:
        at = bisect_right(spans, time, key=lambda span: span[0])
        return at > 0 and time <= spans[at - 1][1]

    return [reply for reply in replies if reply.time and is_within(reply.time)]
