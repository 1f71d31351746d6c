"""Session files. A message is written again whenever it changes, under the same id.

Rewinds and patches only alter what the model is shown next: the calls were made all the same.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from math import inf
from pathlib import PurePosixPath
from typing import Any

from msgspec import Struct

from seamwitness.ledgers import objects
from seamwitness.ledgers.claims import Account, Claim, Hint, LlmClaim, Session, ToolClaim
from seamwitness.ledgers.gemini_cli import tools
from seamwitness.ledgers.native import times
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.objects import Json
from seamwitness.ledgers.shapes import Count, revise, shaped
from seamwitness.ledgers.sources import Source, label
from seamwitness.log.rows import cap
from seamwitness.wire import canonical

_SAME_BATCH = timedelta(milliseconds=10)
_INTERRUPTED = re.compile(r"Request cancelled|response was interrupted")
_SUB_AGENTS = ("invoke_agent", "delegate_to_agent", "codebase_investigator", "generalist")
_NO_CHILD = "a sub-agent's calls are in a session file of its own, which may be missing"


class _Tokens(Struct):
    input: Count
    output: Count
    cached: Count | None = None
    thoughts: Count | None = None
    total: Count | None = None


class _Reply(Struct, rename="camel"):
    id: str
    model: str | None = None
    tokens: _Tokens | None = None
    tool_calls: list[Any] | None = None


@dataclass(slots=True)
class _Message:
    reply: LlmClaim
    """The newest, since older versions add a reply without text to the message before."""
    first: LlmClaim
    batch: datetime | None = None
    tools: dict[str, ToolClaim] = field(default_factory=dict)
    on_servers: dict[str, ToolClaim] = field(default_factory=dict)
    cancelled: set[str] = field(default_factory=set)


class Chats:
    def __init__(self, notes: Notes) -> None:
        self.account = Account(kind="gemini-cli", must_report=("llm", "tool", "mcp"))
        self.account.tools_when_done = True
        self.sessions: dict[str, Session] = {}
        self.starts: dict[str, float] = defaultdict(lambda: 1)
        """By session: the most starts of the client that it can span."""
        self.last_starts: dict[str, LlmClaim] = {}
        """By session: the call that its file ends before."""
        self._notes = notes
        self._messages: dict[str, _Message] = {}
        self._prompts: set[tuple[str, str]] = set()
        self._unanswered: dict[Any, ToolClaim] = {}
        self._session = Session(client="gemini-cli", id="")
        self._due: LlmClaim | None = None
        """The call that follows the last prompt or result, until its reply is there."""

    def read(self, file: Source) -> None:
        if file.data.strip() and not objects.head(file):
            self._notes.unreadable(label(file.name), "is not a whole session file")
        header = next((line for line in objects.head(file) if "sessionId" in line), {})
        id = str(header.get("sessionId", file.name))
        folder = PurePosixPath(file.name).parent.name
        if header.get("kind") == "subagent" and folder not in ("", "chats"):
            id = folder  # Its parent, whose totals include it.
        if id not in self.sessions:
            self.sessions[id] = Session(client="gemini-cli", id=id)
            self.account.sessions.append(self.sessions[id])
        self._session = self.sessions[id]
        for place, line in objects.each(file, self._notes, "gemini-cli session"):
            self._line(place, line)
        # The older form may lack a whole reply that has no text.
        if self._due and header.get("kind") != "subagent" and "messages" not in header:
            self.last_starts[id] = self._due
        self._interrupt()

    def _line(self, place: str, line: Json) -> None:
        changes = line.get("$set")
        if "$rewindTo" in line:
            self._interrupt()
        elif "id" in line or line.get("type") == "gemini":
            self._message(place, line)
        elif isinstance(changes, dict) or "sessionId" in line:
            self._header(place, changes if isinstance(changes, dict) else line, bool(changes))

    def _header(self, place: str, header: Json, is_change: bool) -> None:
        messages = header.get("messages")
        if "sessionId" in header and (is_change or messages):
            # A compression is marked like a resume, and the older form marks neither.
            self.starts[self._session.id] += 1 if is_change else inf
            self._interrupt()
        if isinstance(header.get("summary"), str):
            self._keep_text(header["summary"])
        for index, message in enumerate(messages if isinstance(messages, list) else ()):
            if not isinstance(message, dict):
                self._notes.unreadable(f"{place}[{index}]", "a message is not an object")
            # As a change, it is the history after old results were shortened.
            elif not (is_change and str(message.get("id")) in self._messages):
                self._message(f"{place}[{index}]", message)

    def _message(self, place: str, message: Json) -> None:
        time, kind = times.read(message.get("timestamp")), message.get("type")
        if kind == "user":
            self._prompt(place, time, message)
        # Without these it is the client's own text, or history that was written anew.
        elif kind == "gemini" and any(map(message.get, ("model", "tokens", "toolCalls"))):
            if reply := shaped(message, _Reply, place, self._notes, "a reply"):
                self._reply(place, time, reply)
        elif kind in ("gemini", "info") and _INTERRUPTED.search(str(message.get("content"))[:80]):
            self._interrupt()
        elif kind == "gemini" and "tokens" not in message:
            self._due = None

    def _prompt(self, place: str, time: datetime | None, message: Json) -> None:
        if (key := (self._session.id, str(message.get("id")))) in self._prompts:
            return
        self._prompts.add(key)
        content = message.get("content")
        for id, result in tools.responses(content):
            if isinstance(id, str) and (claim := self._unanswered.pop(id, None)):
                revise(claim, ToolClaim(places=[place], result=result), self._notes)
        for part in content if isinstance(content, list) else ():
            text = part.get("text") if isinstance(part, dict) else None
            if isinstance(text, str) and "<state_snapshot>" in text:
                self._keep_text(text)
            elif isinstance(text, str) and text.startswith("<session_context>"):
                return  # It goes out with the first prompt.
        if self._due:
            self._add(self._due)
        self._due = LlmClaim(places=[place], time=time, unfinished="cut")

    def _reply(self, place: str, time: datetime | None, reply: _Reply) -> None:
        claim = LlmClaim(places=[place], time=time, model=reply.model and cap(reply.model))
        if tokens := reply.tokens:
            claim.input_tokens, claim.output_tokens = tokens.input, tokens.output
            claim.cache_read_tokens, claim.reasoning_tokens = tokens.cached, tokens.thoughts
            claim.total_tokens = tokens.total or None
        if message := self._messages.get(reply.id):
            revise(message.first, claim, self._notes)
        else:
            message = self._messages[reply.id] = _Message(claim, claim)
            self._add(claim)
            self._due = None
        message.first.unfinished = "open" if message.first.input_tokens is None else None
        for item in reply.tool_calls or ():
            if call := shaped(item, tools.Call, place, self._notes, "a tool call"):
                self._tool(place, message, call)

    def _tool(self, place: str, message: _Message, call: tools.Call) -> None:
        claim, time = tools.claim(call, place), times.read(call.timestamp)
        if first := message.tools.get(call.id):
            if call.status == "cancelled" and call.id in message.cancelled:
                first.result = None  # The terminal and the scheduler each give a reason.
            revise(first, claim, self._notes)
        else:
            if call.status == "scheduled":
                self.account.tools_when_done = False
            else:
                self._ended(place, time, message)
            claim.owes = ("result",)
            claim.time, claim.issued_by, message.batch = time, message.reply, time
            first = message.tools[call.id] = self._unanswered[call.id] = claim
            self._add(claim)
            if call.name in _SUB_AGENTS:
                self.account.hints.append(Hint(cause=_NO_CHILD, after=claim))
        if call.status == "cancelled":
            message.cancelled.add(call.id)
        if served := tools.on_server(call, place):
            served.time, served.issued_by = time, first.issued_by
            if message.on_servers.setdefault(call.id, served) is served:
                self._add(served)
            else:
                revise(message.on_servers[call.id], served, self._notes)

    def _ended(self, place: str, time: datetime | None, message: _Message) -> None:
        """Older versions write tool calls once a reply's have all ended, and no more of it."""
        if time and message.batch and time - message.batch > _SAME_BATCH:
            message.reply = LlmClaim(places=[place], time=time, unfinished="open")
            self._add(message.reply)
        self._due = LlmClaim(places=[place], time=time, unfinished="cut")

    def _interrupt(self) -> None:
        if self._due:
            self._due.unfinished = "open"
            self._add(self._due)
        self._due = None

    def _keep_text(self, text: str) -> None:
        self._session.texts += map(canonical.digest, (text, f"{text}\n"))

    def _add(self, claim: Claim) -> None:
        self.account.claims.append(claim)
        self._session.claims.append(claim)
