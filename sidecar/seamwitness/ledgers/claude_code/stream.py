"""What `claude -p` prints with `--output-format stream-json` or `json`."""

from collections.abc import Container

import msgspec

from seamwitness.ledgers.claims import Account, Hint, Session, ToolClaim
from seamwitness.ledgers.claude_code import lines, replies
from seamwitness.ledgers.claude_code.arguments import Shell
from seamwitness.ledgers.claude_code.conversation import SUB_AGENT_TOOLS, Conversation
from seamwitness.ledgers.claude_code.lines import capped, string
from seamwitness.ledgers.claude_code.replies import Reply
from seamwitness.ledgers.claude_code.results import Results
from seamwitness.ledgers.claude_code.sessions import CLIENT, MUST_REPORT, SUMMARIES
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.objects import Json
from seamwitness.ledgers.sources import Source, label


class _Delta(msgspec.Struct):
    usage: lines.Usage
    delta: Json


class Stream:
    def __init__(self, file: Source, notes: Notes, transcribed: Container[str]) -> None:
        """Sessions that are `transcribed` have a fuller account, which is not to be eased."""
        self._talk, self._shell, self._transcribed = Conversation(), Shell(), transcribed
        self._sessions: dict[str, Results] = {}
        self._id = label(file.name)
        self._home: list[str] = []
        self._model: str | None = None
        self._sub_agents: dict[str | None, ToolClaim] = {}
        self._in_background: set[str | None] = set()
        self._hints: list[Hint] = []
        self._streaming: dict[str | None, tuple[Reply, list[str]]] = {}
        self._has_events = False
        handlers = {
            "assistant": self._assistant,
            "user": self._user,
            "system": self._system,
            "stream_event": self._event,
            "result": self._result,
        }
        lines.dispatch(file, notes, handlers, self._any)

    def account(self) -> Account:
        for reply, _ in self._streaming.values():
            reply.is_broken = True
        self._talk.finish()
        return Account(
            kind="claude-code stream",
            must_report=MUST_REPORT,
            claims=self._talk.claims,
            sessions=[results.finished() for results in self._sessions.values()],
            hints=self._hints,
        )

    @property
    def _results(self) -> Results:
        if self._id not in self._sessions:
            self._sessions[self._id] = Results(Session(client=CLIENT, id=self._id, itemised=False))
        return self._sessions[self._id]

    def _any(self, _: str, line: Json) -> None:
        self._talk.tick(line)
        self._id = capped(string(line, "session_id")) or self._id
        self._talk.chain = string(line, "parent_tool_use_id")

    def _assistant(self, place: str, line: Json) -> None:
        said = lines.assistant(line)
        folders = [*dict.fromkeys([*self._home, *self._shell.folders])]
        reply, asked = self._talk.assistant(place, line, said, folders)
        if not reply:
            self._results.heard([string(block, "text") or "" for block in said.message.content])
            return
        self._results.add(reply)
        if reply.chain:
            reply.is_filtered = not (reply.texts or reply.chain in self._in_background)
        else:
            self._model = said.message.model
        for claim, use in asked:
            if use.name == "Bash":
                self._shell.run(string(use.input, "command") or "")
            elif use.name in SUB_AGENT_TOOLS:
                self._sub_agents[use.id] = claim

    def _user(self, place: str, line: Json) -> None:
        was_replying = self._talk.chain in self._talk.current
        answered, note = self._talk.user(place, line)
        if not self._has_events and (note == "empty" or (note and not was_replying)):
            self._unwritten(place, self._model)
        for claim in answered:
            if claim.name in SUB_AGENT_TOOLS and claim.tool_call_id not in self._in_background:
                self._end_sub_agent(place, claim.tool_call_id)

    def _end_sub_agent(self, place: str, chain: str | None) -> None:
        """The reply that ends a sub-agent in the foreground has no tool call, and so no line."""
        if (call := self._sub_agents.pop(chain, None)) is None:
            return
        if last := self._talk.current.pop(chain, None):
            last.has_ended = True
        is_unwritten = not last or (last.is_filtered and chain not in self._in_background)
        if is_unwritten and (last or call.status != "error"):
            self._unwritten(place, None)

    def _unwritten(self, place: str, model: str | None) -> None:
        if self._id not in self._transcribed:
            self._results.add_claim(self._talk.started(place, model))

    def _system(self, place: str, line: Json) -> None:
        kind, chain = line.get("subtype"), string(line, "tool_use_id")
        if kind == "init":
            self._results.begin()
            self._model = string(line, "model")
            self._home = [folder] if (folder := string(line, "cwd")) else []
            self._shell.enter(folder)
        elif kind == "compact_boundary":
            self._talk.end_reply()
            self._unwritten(place, self._model)
        elif kind == "task_started" and line.get("is_backgrounded") and chain in self._sub_agents:
            self._in_background.add(chain)
            self._hints.append(Hint(cause=SUMMARIES, after=self._sub_agents[chain]))
        elif kind == "task_notification" and chain in self._in_background:
            self._end_sub_agent(place, chain)

    def _event(self, place: str, line: Json) -> None:
        """With `--include-partial-messages`, the provider's events are passed on as they are."""
        kind, chain = string(line, "event", "type"), self._talk.chain
        if kind == "message_start":
            message = msgspec.convert(line["event"].get("message"), lines.Message)
            if chain in self._streaming:
                self._streaming[chain][0].is_broken = True
            reply = self._talk.reply(place, message.id, None)
            reply.add(place, message)
            self._results.add(reply)
            self._streaming[chain], self._has_events = (reply, []), True
        elif chain not in self._streaming:
            return
        reply, texts = self._streaming[chain]
        if kind == "content_block_delta":
            texts.append(string(line, "event", "delta", "text") or "")
        elif kind == "content_block_start":
            texts.append(string(line, "event", "content_block", "text") or "")
        elif kind == "message_delta":
            end = msgspec.convert(line["event"], _Delta)
            reason = capped(string(end.delta, "stop_reason"))
            reply.say(place, stop_reason=reason, **replies.counts(end.usage))
            reply.has_stopped = True
        elif kind == "message_stop":
            reply.streamed(place, "".join(texts))
            del self._streaming[chain]

    def _result(self, place: str, line: Json) -> None:
        self._talk.end_reply()
        self._results.state(place, line)
