"""One transcript file: a session's own, a sub-agent's, or the record of its other model calls."""

import json
from dataclasses import dataclass
from datetime import datetime

import msgspec

from seamwitness.ledgers.claims import LlmClaim, ToolClaim
from seamwitness.ledgers.claude_code import arguments, lines, replies, tools
from seamwitness.ledgers.claude_code.conversation import SUB_AGENT_TOOLS, Conversation, Unfinished
from seamwitness.ledgers.claude_code.lines import ByModel, Name, capped, string
from seamwitness.ledgers.claude_code.starts import Starts
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.objects import Json
from seamwitness.ledgers.sources import Source, label
from seamwitness.log.rows import Digest
from seamwitness.wire import canonical


class _Request(msgspec.Struct):
    id: Name
    params: Json
    base: str | None = None


class _Started(msgspec.Struct, rename="camel"):
    tool_use_id: Name
    name: Name
    input: Json


class _Came(msgspec.Struct):
    request_id: str | None = msgspec.field(default=None, name="requestId")
    is_answered: bool = msgspec.field(default=True, name="isAnswered")
    stop_reason: str | None = None
    usage: lines.Usage | None = None


@dataclass(slots=True)
class Statement:
    """A `cost-state` line, which the client writes as it exits."""

    place: str
    epoch: str
    """Statements of one epoch add up as they go, across resumes and forks."""
    by_model: ByModel
    began: datetime | None
    """When that start of the client first called a model."""
    time: datetime | None


class Transcript:
    def __init__(self, file: Source, notes: Notes) -> None:
        self.talk = Conversation()
        self.session_id = label(file.name)
        self.agent_ids: set[str] = set()
        self.is_main = False
        self.logs_requests = False
        self.statements: list[Statement] = []
        self.starts = Starts()
        self.goes_on = True
        """After its last statement."""
        self.copies: dict[int, str] = {}
        """The replies that a fork took over, by `id`, each with the session that got it."""
        self.texts: dict[Digest, None] = {}
        self.sub_agents: list[tuple[ToolClaim, str | None, bool]] = []
        """The call that started each, its id, and whether it runs in the background."""
        self.compactions: list[ToolClaim | None] = []
        """The last tool call before each."""
        self.unanswered: dict[str | None, LlmClaim] = {}
        """By chain, the last request, if nothing was written of it yet."""
        self._requests: dict[str, LlmClaim] = {}
        self._answered: set[int] = set()
        self._sent: dict[str | None, list[LlmClaim]] = {}
        self._began: datetime | None = None
        self._is_compacted = False
        self._folders: list[str] = []
        self._last_tool: ToolClaim | None = None
        self._model: str | None = None
        self._implied: list[LlmClaim] = []
        """Older versions write no requests, so an unanswered prompt or result stands for one."""
        self._awaited: LlmClaim | None = None
        handlers = {
            "assistant": self._assistant,
            "user": self._user,
            "system": self._system,
            "api-request": self._request,
            "call-started": self._call_started,
            "attachment": self._attachment,
            "cost-state": self._cost_state,
            "ai-title": self._title,
            "summary": self._title,
        }
        lines.dispatch(file, notes, handlers, self._any)
        if self.logs_requests:
            self._answered.update(map(id, self._implied))
        self.talk.finish()
        self.talk.claims[:] = (c for c in self.talk.claims if id(c) not in self._answered)

    def _any(self, _: str, line: Json) -> None:
        self.talk.tick(line)
        self.session_id = capped(string(line, "sessionId")) or self.session_id
        inline = "" if line.get("isSidechain") else None
        self.talk.chain = chain = string(line, "agentId") or inline
        if chain is not None:
            self.agent_ids.add(chain)
        elif "uuid" in line:
            self.is_main = True
        if (folder := string(line, "cwd")) and len(folder) <= arguments.MAX_PATH:
            # A line has the folder of the time of its writing, when its command may have run.
            self._folders = [*{*self._folders[-1:]} - {folder}, folder]
        if line["type"] in ("queue-operation", "api-request"):
            self.goes_on = True
            self._began = self._began or self.talk.time

    def _assistant(self, place: str, line: Json) -> None:
        said = lines.assistant(line)
        reply, asked = self.talk.assistant(place, line, said, self._folders)
        if not reply:
            # That is how a resumed session begins, if the last start of the client was killed.
            self._settle("cut" if line.get("isApiErrorMessage") else "open")
            return
        if awaited := self._awaited:
            self._answered.add(id(awaited))
        self._awaited = None
        self._model = capped(said.message.model)
        self._last_tool = asked[-1][0] if asked else self._last_tool
        self.sub_agents += [(c, None, False) for c, use in asked if use.name in SUB_AGENT_TOOLS]
        # A forked sub-agent's file begins with the one block of its parent's reply that made it.
        reply.is_filtered |= bool(reply.chain) and any(tools.is_fork(use) for _, use in asked)
        if said.request_session_id:
            self.copies[id(reply.claim)] = said.request_session_id
        else:
            self.starts.builds_on(said.request_ref)
        waiting = self.unanswered.get(self.talk.chain)
        if request := self._requests.get(said.request_ref) if said.request_ref else waiting:
            self._answered.add(id(request))
            if request is waiting:
                del self.unanswered[self.talk.chain]

    def _user(self, place: str, line: Json) -> None:
        answered, note = self.talk.user(place, line)
        is_prompt = not (answered or note or line.get("isMeta") or self.logs_requests)
        if is_prompt or (answered and not self._awaited):
            self._awaited = self.talk.started(place, None, "cut")
            self._implied.append(self._awaited)
        if note == "refused":
            self._answer()
        elif note:
            self._settle("open")
        elif not answered:
            self.goes_on = True
            self._began = self._began or self.talk.time
        elif answered[0].name in SUB_AGENT_TOOLS and answered[0].status == "ok":
            is_async = string(line, "toolUseResult", "status") == "async_launched"
            self.sub_agents.append(
                (answered[0], string(line, "toolUseResult", "agentId"), is_async)
            )

    def _system(self, place: str, line: Json) -> None:
        kind = line.get("subtype")
        if kind == "api_error":
            request_id = string(line, "error", "requestId") or string(line, "error", "requestID")
            self.talk.attempt(place, request_id, failed=True)
            if request_id:
                self._answer()
        elif kind == "compact_boundary":
            self._is_compacted = True
            self.talk.end_reply()
            if self.logs_requests:
                self.compactions.append(self._last_tool)
            elif self._model:  # Older versions keep no record of the call.
                self.talk.started(place, self._model)
        elif kind in ("turn_duration", "stop_hook_summary"):
            self.talk.end_reply()

    def _request(self, place: str, line: Json) -> None:
        request = msgspec.convert(line, _Request)
        self._settle("cut")
        claim = self.talk.started(place, string(request.params, "model"))
        self._requests[request.id] = self.unanswered[self.talk.chain] = claim
        # A request builds on the one before, unless the client has started anew or compacted.
        if self.talk.chain is None:
            is_new = not (request.base or self._is_compacted)
            self._began = self.talk.time if is_new else self._began
            self.starts.request(request.id, request.base, is_new)
        self.logs_requests, self._is_compacted = True, False

    def _answer(self) -> None:
        if request := self.unanswered.pop(self.talk.chain, None):
            self._answered.add(id(request))

    def _settle(self, how: Unfinished) -> None:
        if request := self.unanswered.pop(self.talk.chain, None):
            request.unfinished = how

    def _call_started(self, place: str, line: Json) -> None:
        call = msgspec.convert(line, _Started)
        use = lines.ToolUse(call.tool_use_id, call.name, call.input)
        self.talk.tools.start(place, self.talk.time, use, self._folders)

    def _attachment(self, place: str, line: Json) -> None:
        if string(line, "attachment", "type") != "model_call":
            return
        call = line["attachment"]
        waiting = self._sent.setdefault(string(call, "source"), [])
        if "came" not in call:
            waiting.append(self.talk.started(place, string(call, "sent", "model")))
            return
        came = msgspec.convert(call["came"], _Came)
        if not came.request_id and not came.usage:
            del waiting[-1:]
            return
        claim = waiting.pop() if waiting else self.talk.started(place, None)
        claim.places = [*dict.fromkeys([*claim.places, place])]
        claim.request_id = capped(came.request_id)
        if came.is_answered and came.usage:
            claim.unfinished, claim.stop_reason = None, capped(came.stop_reason)
            for name, count in replies.counts(came.usage).items():
                setattr(claim, name, count)

    def _cost_state(self, place: str, line: Json) -> None:
        by_model = lines.by_model(line.get("modelUsage"))
        epoch = canonical.digest(line.get("startTime"))
        self.statements.append(Statement(place, epoch, by_model, self._began, self.talk.time))
        self.starts.totals(by_model)
        self._began, self._is_compacted, self.goes_on = None, False, False
        self.talk.end_reply()
        if request := self.unanswered.get(None):
            request.unfinished = "cut"

    def _title(self, _: str, line: Json) -> None:
        if title := string(line, "aiTitle") or string(line, "summary"):
            inner = json.dumps(title, ensure_ascii=False)
            spellings = title, f'{{"title":{inner}}}', f'{{"title": {inner}}}'
            self.texts.update(dict.fromkeys(map(canonical.digest, spellings)))
