"""What `claude -p` prints with `--output-format stream-json` or `json`."""

from collections.abc import Mapping

import msgspec

from seamwitness.ledgers.claims import Account, Hint, Session, ToolClaim
from seamwitness.ledgers.claude_code import lines, replies, tools
from seamwitness.ledgers.claude_code.arguments import Shell
from seamwitness.ledgers.claude_code.conversation import SUB_AGENT_TOOLS, Conversation, Unfinished
from seamwitness.ledgers.claude_code.lines import capped, string
from seamwitness.ledgers.claude_code.replies import Reply
from seamwitness.ledgers.claude_code.results import Results
from seamwitness.ledgers.claude_code.sessions import CLIENT, MUST_REPORT, SUMMARIES
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.objects import Json
from seamwitness.ledgers.sources import Source, label
from seamwitness.wire import canonical

_NESTED = "a stream has no lines of a sub-agent that another one started; give the transcripts"


class _Delta(msgspec.Struct):
    usage: lines.Usage
    delta: Json


class Stream:
    def __init__(self, file: Source, notes: Notes, transcribed: Mapping[str, Session]) -> None:
        """Sessions that are `transcribed` have a fuller account, which is not to be eased."""
        self._talk, self._shell, self._transcribed = Conversation(), Shell(), transcribed
        self._sessions: dict[str, Results] = {}
        self._id = label(file.name)
        self._home: list[str] = []
        self._model: str | None = None
        self._sub_agents: dict[str | None, ToolClaim] = {}
        self._in_background: set[str | None] = set()
        self._hints: list[Hint] = []
        self._nested: list[Hint] = []
        self._streaming: dict[str | None, tuple[Reply, list[str]]] = {}
        self._place = ""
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
        for reply in self._talk.current.values():
            for call in reply.tools:
                tools.may_be_lost(call)
        # Nothing is printed of a reply until its first block is whole.
        if self._sessions and self._results.is_open:
            for _ in (None, *self._sub_agents):
                self._unwritten(self._place, None, "cut")
        self._talk.finish()
        is_bare = (
            self._sessions
            and not self._talk.claims
            and not any(r.is_itemised for r in self._sessions.values())
        )
        return Account(
            kind="claude-code stream",
            must_report=("llm",) if is_bare else MUST_REPORT,
            claims=self._talk.claims,
            sessions=[
                results.finished(self._transcribed.get(id))
                for id, results in self._sessions.items()
            ],
            hints=[*self._nested, *self._hints],
        )

    @property
    def _results(self) -> Results:
        if self._id not in self._sessions:
            self._sessions[self._id] = Results(Session(client=CLIENT, id=self._id, itemised=False))
        return self._sessions[self._id]

    def _any(self, place: str, line: Json) -> None:
        self._place = place
        self._talk.tick(line)
        self._id = capped(string(line, "session_id")) or self._id
        self._talk.chain = string(line, "parent_tool_use_id")

    def _assistant(self, place: str, line: Json) -> None:
        said = lines.assistant(line)
        folders = [*dict.fromkeys([*self._home, *self._shell.folders])]
        reply, asked = self._talk.assistant(place, line, said, folders)
        if not reply:
            self._results.made_up([string(block, "text") or "" for block in said.message.content])
            return
        self._results.add(reply)
        if reply.chain:
            reply.is_filtered = not (reply.texts or reply.chain in self._in_background)
        else:
            self._model = capped(said.message.model)
        for claim, use in asked:
            if use.name == "Bash":
                self._shell.run(string(use.input, "command") or "")
            elif use.name in SUB_AGENT_TOOLS:
                self._sub_agents[use.id] = claim
                if reply.chain:
                    self._nested.append(Hint(cause=_NESTED, after=claim))

    def _user(self, place: str, line: Json) -> None:
        answered, note = self._talk.user(place, line)
        if note == "interrupted":
            self._unwritten(place, None, "cut")
        elif note == "refused":
            self._results.add(self._talk.all_replies[-1])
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

    def _unwritten(self, place: str, model: str | None, how: Unfinished = "open") -> None:
        if self._id not in self._transcribed:
            self._results.add_claim(self._talk.started(place, model, how))

    def _system(self, place: str, line: Json) -> None:
        kind, chain = line.get("subtype"), string(line, "tool_use_id")
        if kind == "init":
            self._results.begin(self._talk.time)
            self._model = capped(string(line, "model"))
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
            self._streaming[chain] = reply, []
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
            reply.has_ended = True
            reply.say(place, text=canonical.digest("".join(texts)))
            del self._streaming[chain]

    def _result(self, place: str, line: Json) -> None:
        self._talk.end_reply()
        self._results.state(place, line, self._talk.time)
