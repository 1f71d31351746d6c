"""The `assistant` and `user` lines, which transcripts and streams have in common."""

from datetime import datetime
from typing import Literal

import msgspec

from seamwitness.ledgers.claims import Claim, LlmClaim, ToolClaim
from seamwitness.ledgers.claude_code import lines
from seamwitness.ledgers.claude_code.lines import Assistant, capped, of_type, string
from seamwitness.ledgers.claude_code.replies import Reply
from seamwitness.ledgers.claude_code.tools import Tools
from seamwitness.ledgers.native import times
from seamwitness.ledgers.objects import Json
from seamwitness.wire import canonical

type Note = Literal["stopped", "interrupted", "cut", "refused"]
type Unfinished = Literal["cut", "open"]

SUB_AGENT_TOOLS = ("Agent", "Task")
SYNTHETIC = "<synthetic>"
_BY_PROVIDER = ("server_tool_use", "mcp_tool_use")
_NOTES: dict[str, Note] = {
    "[Request interrupted by user for tool use]": "stopped",
    "[Request interrupted by user]": "interrupted",
    "Your response above was cut off mid-stream": "cut",
}
"""What the client writes in a user's name, by how it begins."""


class Conversation:
    def __init__(self) -> None:
        self.claims: list[Claim] = []
        self.time: datetime | None = None
        """Of the last line that had one."""
        self.chain: str | None = None
        """The sub-agent whose line is being read."""
        self.replies: dict[str, Reply] = {}
        """By id. Where an id is used again, the newest."""
        self.all_replies: list[Reply] = []
        self.current: dict[str | None, Reply] = {}
        """By chain."""
        self.tools = Tools(self.claims)
        self._request_ids: set[str] = set()
        self._written: set[tuple[str, str]] = set()
        self._blocks: dict[tuple[str, int, str], str | None] = {}

    def tick(self, line: Json) -> None:
        self.time = times.read(line.get("timestamp") or line.get("written_at")) or self.time

    def reply(self, place: str, id: str, request_id: str | None) -> Reply:
        reply, request_id = self.replies.get(id), capped(request_id)
        if not reply or (request_id and reply.claim.request_id not in (None, request_id)):
            self.end_reply()
            claim = LlmClaim(places=[place], time=self.time, response_id=capped(id))
            reply = self.replies[id] = self.current[self.chain] = Reply(claim, self.chain)
            self.claims.append(claim)
            self.all_replies.append(reply)
        if request_id:
            reply.claim.request_id = request_id
            self._request_ids.add(request_id)
        return reply

    def end_reply(self) -> Reply | None:
        if reply := self.current.pop(self.chain, None):
            reply.has_ended = True
        return reply

    def assistant(
        self, place: str, line: Json, said: Assistant, folders: list[str]
    ) -> tuple[Reply | None, list[tuple[ToolClaim, lines.ToolUse]]]:
        """None for a line that the client made up, such as an error message."""
        message = said.message
        texts = [msgspec.convert(b, lines.Text).text for b in of_type(message.content, "text")]
        uses = [msgspec.convert(b, lines.ToolUse) for b in of_type(message.content, "tool_use")]
        blocks = (block for block in message.content if block.get("type") in _BY_PROVIDER)
        served = [msgspec.convert(block, lines.ToolUse) for block in blocks]
        if message.model == SYNTHETIC and not (uses or message.usage.output_tokens):
            self._synthetic(place, line, said)
            return None, []
        content = canonical.fingerprint(message.content)
        if said.api_block_index is not None:
            block = message.id, said.api_block_index, content
            if self._blocks.setdefault(block, said.uuid) != said.uuid:
                self.replies.pop(message.id, None)  # No reply has a block twice.
        reply = self.reply(place, message.id, said.request_id)
        reply.add(place, message)
        reply.is_broken |= line.get("aborted") is True
        reply.has_ended |= message.stop_reason == "end_turn" and bool(texts)
        if said.uuid:  # A resumed session may write its history again.
            if (written := (said.uuid, content)) in self._written:
                return reply, []
            self._written.add(written)
        reply.texts += texts
        for use in served:
            reply.ran_server_tool = True
            self.tools.by_provider(place, self.time, use, reply.claim)
        return reply, [(self._ask(place, said, use, reply, folders), use) for use in uses]

    def _ask(
        self, place: str, said: Assistant, use: lines.ToolUse, reply: Reply, folders: list[str]
    ) -> ToolClaim:
        stated = string(said.wire_ingest_context, use.id, "cwd")
        claim = self.tools.ask(place, self.time, use, reply.claim, [stated] if stated else folders)
        reply.tools.append(claim)
        if said.wire_tool_inputs and use.id in said.wire_tool_inputs:
            as_given = canonical.arguments(said.wire_tool_inputs.pop(use.id))
            claim.echoes.append(ToolClaim(places=[place], arguments=as_given))
        return claim

    def _synthetic(self, place: str, line: Json, said: Assistant) -> None:
        was_cut = "streamCutCause" in line or string(line, "api_error_params", "stream_cut_line")
        if was_cut and (reply := self.current.get(self.chain)):
            reply.is_broken = True
        self.attempt(place, said.request_id, failed=bool(said.api_error_status))

    def attempt(self, place: str, request_id: str | None, failed: bool) -> None:
        """A call that gave the client no reply to keep."""
        if (request_id := capped(request_id)) and request_id not in self._request_ids:
            self._request_ids.add(request_id)
            claim = LlmClaim(places=[place], time=self.time, request_id=request_id)
            claim.status, claim.unfinished = ("error", None) if failed else (None, "open")
            self.claims.append(claim)

    def started(self, place: str, model: str | None, how: Unfinished = "open") -> LlmClaim:
        """A call of which the ledger says only that it was made."""
        model = lines.model_name(model) if model else None
        claim = LlmClaim(places=[place], time=self.time, model=model, unfinished=how)
        self.claims.append(claim)
        return claim

    def user(self, place: str, line: Json) -> tuple[list[ToolClaim], Note | None]:
        """The calls that it answers, or else the client's note."""
        content = msgspec.convert(line, lines.User).message.content
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        results = [msgspec.convert(b, lines.ToolResult) for b in of_type(blocks, "tool_result")]
        if results:
            is_first = not self.all_replies
            return [self.tools.answer(place, self.time, r, is_first) for r in results], None
        text = string(next(of_type(blocks, "text"), None), "text") or ""
        note = next((note for start, note in _NOTES.items() if text.startswith(start)), None)
        if refused := string(line, "refusedMessageId") or string(line, "refused_message_id"):
            self.reply(place, refused, None).say(place, stop_reason="refusal")
            note = "refused"
        if reply := self.current.get(self.chain):
            may_be_whole = reply.has_stopped or reply.tools
            reply.is_broken |= note == "cut" or (note == "interrupted" and not may_be_whole)
        # The text of a skill follows its tool's result, which may come while the reply streams.
        if note or not (line.get("isMeta") or line.get("isSynthetic")):
            self.end_reply()
        return [], note

    def finish(self) -> None:
        self.tools.finish()
        for reply in self.all_replies:
            reply.finish()
