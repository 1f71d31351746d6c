"""One rollout: a thread, or the part of it since a fork or a revert."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import groupby
from typing import Any

from seamwitness.ledgers import objects
from seamwitness.ledgers.claims import Account, Claim, Hint, Session
from seamwitness.ledgers.codex.lines import Counts, Message, Meta, UsageRecord
from seamwitness.ledgers.codex.replies import Replies
from seamwitness.ledgers.codex.tools import Tools
from seamwitness.ledgers.native import times
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.objects import Json
from seamwitness.ledgers.shapes import shaped
from seamwitness.ledgers.sources import Source
from seamwitness.log.rows import cap
from seamwitness.wire.apis import response_items

_WITH_PAYLOAD = (
    "session_meta",
    "turn_context",
    "response_item",
    "event_msg",
    "token_usage_record",
    "compacted",
)
_FROM_THE_MODEL = ("reasoning", "web_search_call", "image_generation_call")
_NO_CHILD = "a sub-agent's calls are in a rollout of its own, which may be missing"


type Lines = Iterable[tuple[str, Json]]


def split(file: Source, notes: Notes) -> Iterator[Lines]:
    """The lines of each rollout in it, since several may have been joined."""
    headers = 0

    def number(found: tuple[str, Json]) -> int:
        nonlocal headers
        headers += found[1].get("ordinal") == 0 and found[1].get("type") == "session_meta"
        return headers

    return (lines for _, lines in groupby(objects.each(file, notes, "codex rollout"), number))


class Rollout:
    def __init__(
        self, name: str, lines: Lines, notes: Notes, threads: dict[str, list["Rollout"]]
    ) -> None:
        """`threads` has the rollouts that were read before."""
        self.session = Session(client="codex", id=name)
        self.account = Account(kind="codex", must_report=("llm", "tool", "mcp"))
        self.meta: Meta | None = None
        claims: list[Claim] = []
        self.replies, self.tools = Replies(claims, notes), Tools(claims, notes)
        self._notes, self._threads = notes, threads
        self._place, self._time = "", times.read(None)
        for place, line in lines:
            self._read(place, line)
        self.replies.end_turn(self._place, self._time, interrupted=True)
        self.tools.close()
        self.session.totals = self.replies.totals()
        self.account.tools_when_done = self.replies.lacks_items
        self.session.claims = [claim for claim in claims if id(claim) not in self.replies.void]
        self.account.claims, self.account.sessions = self.session.claims, [self.session]

    def _read(self, place: str, line: Json) -> None:
        kind, payload = line.get("type"), line.get("payload")
        if kind not in _WITH_PAYLOAD or self._is_inherited(line.get("ordinal")):
            return
        if not isinstance(payload, dict):
            self._notes.unreadable(place, "the line has no payload")
            return
        time = times.read(line.get("timestamp"))
        if kind == "session_meta":
            self._meta(place, payload)
        elif kind == "turn_context":
            model = payload.get("model")
            self.replies.model = cap(model) if isinstance(model, str) else None
        elif kind == "response_item":
            metadata = line.get("metadata")
            self._item(place, time, payload, metadata if isinstance(metadata, dict) else {})
        elif kind == "event_msg":
            self._event(place, time, payload)
        elif kind == "compacted":
            response_id = payload.get("compaction_response_id")
            self.replies.compacted(place, time, response_id, remote=not payload.get("message"))
        elif record := shaped(payload, UsageRecord, place, self._notes, "a usage record"):
            self.replies.record(place, time, record)
        self._place, self._time = place, time

    def _is_inherited(self, ordinal: Any) -> bool:
        """A sub-agent begins with a copy of its parent's history, without the usage."""
        start = self.meta and self.meta.subagent_history_start_ordinal
        return bool(start and type(ordinal) is int and ordinal < start)

    def _meta(self, place: str, payload: Json) -> None:
        if not (meta := shaped(payload, Meta, place, self._notes, "the session's header")):
            return
        if not self.meta:
            self.meta, self.session.id = meta, meta.id
        # An older fork names its parent only by copying that header too.
        for relative in self._threads.get(meta.forked_from_id or meta.id, ())[:1]:
            self.replies.seen, self.tools.served = relative.replies.seen, relative.tools.served

    def _item(self, place: str, time: datetime | None, item: Json, metadata: Json) -> None:
        kind, history = item.get("type"), metadata.get("sampled_through_sequence")
        if not isinstance(kind, str):
            self._notes.unreadable(place, "an item has no type")
        elif response_items.is_client_call(item):
            if claim := self.tools.call(place, time, item):
                self.replies.item(place, time, history).tools.append(claim)
                if claim.name == "spawn_agent":
                    self.account.hints.append(Hint(cause=_NO_CHILD, after=claim))
        elif kind in _FROM_THE_MODEL or response_items.is_hosted(item):
            self.replies.item(place, time, history)
        elif kind in response_items.OUTPUTS:
            self.tools.output(place, item, metadata.get("fallback_token_limit_override"))
            self.replies.expect()
        elif kind == "message" and item.get("role") == "assistant":
            if message := shaped(item, Message, place, self._notes, "a reply's text"):
                texts = (part.text for part in message.content if part.type == "output_text")
                text = "".join(text for text in texts if isinstance(text, str))
                self.replies.item(place, time, history).texts.append(text)
        elif kind == "agent_message" or (kind == "message" and item.get("role") == "user"):
            self.replies.expect()

    def _event(self, place: str, time: datetime | None, event: Json) -> None:
        kind = event.get("type")
        if kind == "token_count" and event.get("info") is not None:
            if counts := shaped(event["info"], Counts, place, self._notes, "a token count"):
                self.replies.count(place, time, counts)
        elif kind == "item_completed" and isinstance(event.get("item"), dict):
            self.tools.action(place, time, event["item"])
        elif kind == "mcp_tool_call_end":
            self.tools.mcp_end(place, time, event)
        elif kind in ("task_complete", "turn_complete"):
            self.replies.end_turn(place, time, interrupted=False)
        elif kind == "turn_aborted":
            self.replies.end_turn(place, time, interrupted=True)
        elif kind in ("task_started", "turn_started"):
            # If the last turn has no end, the client was killed in it.
            self.replies.end_turn(self._place, self._time, interrupted=True)
            self.replies.expect()
