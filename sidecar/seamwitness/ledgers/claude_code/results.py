"""A stream's `result` lines: the totals of a session, and the answer that the user is given."""

from bisect import bisect_left, bisect_right
from datetime import datetime

from seamwitness.ledgers.claims import LlmClaim, Session, Tokens, Totals
from seamwitness.ledgers.claude_code import lines
from seamwitness.ledgers.claude_code.lines import ByModel, string
from seamwitness.ledgers.claude_code.replies import Reply
from seamwitness.ledgers.claude_code.sessions import time_of
from seamwitness.ledgers.objects import Json
from seamwitness.wire import canonical

_SINCE = "model_usage_since_last_result"
_MAX_BORROWED = 1_000


class Results:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._replies: dict[Reply, None] = {}
        self._waiting: list[Reply] = []
        """Those since the last result."""
        self._sums: ByModel = {}
        self._totals: Totals | None = None
        self._answers: set[str] = set()
        self._made_up: set[str] = set()
        self._began: datetime | None = None
        self._ended: datetime | None = None

    @property
    def is_open(self) -> bool:
        return self._session.is_open

    @property
    def is_itemised(self) -> bool:
        return self._session.itemised

    def begin(self, time: datetime | None = None) -> None:
        self._began = self._began or time
        self._session.itemised = self._session.is_open = True

    def add(self, reply: Reply) -> None:
        if reply not in self._replies:
            self._replies[reply] = None
            self._waiting.append(reply)
            self.add_claim(reply.claim)

    def add_claim(self, claim: LlmClaim) -> None:
        self.begin()
        self._session.claims.append(claim)

    def made_up(self, texts: list[str]) -> None:
        """A message of the client's own, which a result may repeat."""
        self._made_up.update(_as_answers(texts))

    def state(self, place: str, line: Json, time: datetime | None) -> None:
        whole = lines.by_model(line.get("modelUsage", {}))
        since = lines.by_model(line[_SINCE]) if _SINCE in line else None
        waiting, self._waiting = self._waiting, []
        self._compare_answer(place, line, [reply for reply in waiting if not reply.chain])
        # A sub-agent in the background may be in the middle of a reply.
        covers = [reply.claim for reply in waiting if reply.has_ended]
        if not whole:  # Older versions have none, nor has a start that failed.
            return
        if since is None or not self._totals:
            self._totals = Totals(places=[], by_model={}, covers=[])
        self._totals.places, self._ended = [place], None if since is None else time
        self._totals.covers += covers
        self._totals.by_model = whole if since is None else self._add(since, whole)
        self._session.is_open = len(covers) < len(waiting)

    def _add(self, since: ByModel, whole: ByModel) -> ByModel:
        """`whole` includes what came before a resume, so it can only be too small."""
        lines.add(self._sums, since)
        return {
            model: Tokens(min(ours.input, all.input), min(ours.output, all.output))
            for model, all in whole.items()
            if (ours := self._sums.get(model))
        }

    def _compare_answer(self, place: str, line: Json, replies: list[Reply]) -> None:
        self._answers.update(text for reply in replies for text in _as_answers(reply.texts))
        answer = string(line, "result")
        if not (replies and answer) or line.get("is_error") or answer.strip() in self._answers:
            return
        if replies[-1].is_broken:
            return
        is_structured = "structured_output" in line
        if is_structured and any(t.name == "StructuredOutput" for r in replies for t in r.tools):
            return
        told = LlmClaim(places=[place], text=canonical.digest(answer))
        if is_structured or answer.strip() in self._made_up:
            told.partial = ("text",)
        replies[-1].claim.echoes.append(told)

    def finished(self, transcribed: Session | None) -> Session:
        """The totals also hold the calls of that time that only the transcripts have."""
        if transcribed and self._totals and self._began and self._ended and not self.is_open:
            calls = transcribed.claims
            first = bisect_left(calls, self._began, key=time_of)
            during = calls[first : bisect_right(calls, self._ended, key=time_of)][:_MAX_BORROWED]
            self._totals.covers += (c for c in during if isinstance(c, LlmClaim))
        self._session.totals = [self._totals] if self._totals else []
        return self._session


def _as_answers(texts: list[str]) -> list[str]:
    """A result repeats a message's last block."""
    return [text.strip() for text in ("".join(texts), *texts[-1:])]
