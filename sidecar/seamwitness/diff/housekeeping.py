"""Model calls that a client makes for itself: titles, checks, the reading of a fetched page.

A call passes only if the wire gives it a rule's shape, the rule's cap has room, and the ledger
accounts for its text or its tokens. No header is read, since the agent sets those.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass
from functools import cache

from seamwitness.diff.leftovers import Leftovers
from seamwitness.diff.matching import Matching
from seamwitness.diff.observed import ModelCall, Salts, ToolUse
from seamwitness.diff.outcomes import Explained, Gap, NotCompared, Outcomes, described
from seamwitness.diff.rules import HOUSEKEEPING, Chore
from seamwitness.diff.sessions import Conversation, Conversations
from seamwitness.diff.totals import Balance, tokens_of
from seamwitness.log.report import Finding, Note
from seamwitness.log.rows import cap

_MAX_WAITING = 64


@dataclass(slots=True)
class _Client:
    """Its sessions near one run."""

    leftovers: Leftovers
    is_open: bool
    texts: Counter[str | None]


class Housekeeping:
    def __init__(
        self,
        out: Outcomes,
        matching: Matching,
        conversations: Conversations,
        salts: Salts,
        restored: bool,
    ) -> None:
        self._restored = restored
        self._out, self._conversations, self._salts = out, conversations, salts
        self._results = {use: claim.result for claim, use, _ in matching.tools.pairs}
        self._tools = sorted(matching.wire.tool_uses, key=lambda use: use.row)
        self._used: Counter[tuple[str, object]] = Counter()
        self._near = cache(self._clients)
        self._shaped: dict[ModelCall, str] = {}
        """The calls that had a rule's shape, each with the client whose rule that is."""
        unclaimed = matching.llm.observed
        every = matching.wire.model_calls if conversations.all else ()
        self._broken = {call.run for call in every if _was_broken(call)}
        self._told_of = {call.run for _, call, _ in matching.llm.pairs}
        self._in_totals = self._by_totals_alone(unclaimed)

    def judge(self, call: ModelCall) -> Explained | Gap | None:
        """None if nothing excuses it."""
        if call in self._in_totals:
            summary = f"The ledger has totals, but no line for the {described(call)}."
            return Gap(_note(call, "totals_only", summary))
        for name, client in self._near(call.run).items():
            for chore in HOUSEKEEPING.get(name, ()):
                if _has_shape(call, chore) and (occasion := self._occasion(call, chore)):
                    self._used[chore.rule, occasion] += 1
                    self._shaped[call] = name
                    return self._account_for(call, chore, occasion, client)
        return None

    def may_be(self, call: ModelCall) -> bool:
        """By its shape alone."""
        chores = (chore for name in self._near(call.run) for chore in HOUSEKEEPING.get(name, ()))
        return any(_has_shape(call, chore) for chore in chores)

    def in_order(self, calls: list[ModelCall]) -> list[ModelCall]:
        """A session that is missing, or has no totals yet, must not use up those of another run."""
        late = {call.run for call in calls if call.succeeded and not self.may_be(call)}
        for run in {call.run for call in calls}:
            if run not in self._told_of or any(c.is_open for c in self._conversations.during(run)):
                late.add(run)
        return sorted(calls, key=lambda call: call.run in late)

    def _clients(self, run: str | None) -> dict[str, _Client]:
        near, clients = self._conversations.near(run), {}
        for name in dict.fromkeys(conversation.client for conversation in near):
            own = [conversation for conversation in near if conversation.client == name]
            told = (text for c in own for session in c.accounts for text in session.texts)
            texts = Counter(self._salts.key(run, text) for text in told)
            clients[name] = _Client(Leftovers(own), any(c.is_open for c in own), texts)
        return clients

    def close(self, unreported: list[ModelCall], pruned_runs: Container[str | None]) -> None:
        """Judges the totals. Calls that are findings already do not make them a second one."""
        self._spend(unreported)
        for conversation in self._conversations.all:
            for balance in conversation.balances if conversation.is_itemised else ():
                self._judge_totals(conversation, balance)
                if balance.last and balance.last.run not in pruned_runs:
                    self._judge_surplus(conversation, balance, balance.last)

    def _spend(self, unreported: list[ModelCall]) -> None:
        """Afresh and by time, since `in_order` may leave tokens where no call can reach them."""
        conversations = self._conversations
        for balance in (b for conversation in conversations.all for b in conversation.balances):
            balance.refill()

        @cache
        def leftovers(run: str | None, client: str | None) -> Leftovers:
            near = (c for c in conversations.near(run) if c.client == client)
            return Leftovers(near if client else conversations.during(run))

        for call in sorted({*self._shaped, *unreported}, key=lambda call: call.row):
            leftovers(call.run, self._shaped.get(call)).drain(call)

    def _occasion(self, call: ModelCall, chore: Chore) -> ToolUse | str | None:
        """What the cap is counted for, if it has room."""
        occasions: list[ToolUse | str | None] = [call.run]
        most = chore.cap
        if chore.during is None:
            most += len(self._conversations.during(call.run))
        else:
            end = bisect_left(self._tools, call.row, key=lambda use: use.row)
            occasions = [
                use
                for use in reversed(self._tools[max(end - _MAX_WAITING, 0) : end])
                if (not chore.during or use.call.name in chore.during)
                and (not use.results or use.results[0].carrier.seq > call.row)
            ]
            if self._restored and not end:
                occasions = ["a tool call of the old log"]
        free = [one for one in occasions if self._used[chore.rule, one] < most]
        return next((one for one in free if self._is_result(call, one)), next(iter(free), None))

    def _account_for(
        self, call: ModelCall, chore: Chore, occasion: ToolUse | str, client: _Client
    ) -> Explained | Gap | None:
        rule, what = chore.rule, f"The {described(call)} has the shape of {chore.rule}"
        by_tokens = client.leftovers.draw(call)
        if call.succeeded and (self._is_result(call, occasion) or _take_text(call, client.texts)):
            return Explained(_note(call, rule, f"{what}, and the ledger has its text."))
        if by_tokens:
            return Explained(_note(call, rule, f"{what}, and its tokens are in the totals."))
        if not call.succeeded:
            return Gap(_note(call, "cut", f"{what}, and the client cut it, as when it exits."))
        if not chore.in_totals or client.is_open:
            summary = f"{what}, but the client has not written totals that hold it."
            return Gap(_note(call, "housekeeping", summary))
        return None

    def _is_result(self, call: ModelCall, occasion: ToolUse | str | None) -> bool:
        result = self._results.get(occasion) if isinstance(occasion, ToolUse) else None
        return self._salts.key(call.run, result) == call.call.text is not None

    def _by_totals_alone(self, calls: list[ModelCall]) -> set[ModelCall]:
        """Only in runs where no call has a line, or bare totals could cloud any finding."""
        bare = [c for c in self._conversations.all if not c.is_itemised]
        if not bare:
            return set()
        untold = [call for call in calls if call.run not in self._told_of]
        if any(conversation.is_open for conversation in bare):
            return set(untold)
        balances = [balance for conversation in bare for balance in conversation.balances]
        left_in, left_out = map(sum, zip(*(b.surplus for b in balances), strict=True))
        covered = set()
        for call in reversed(untold):  # An older run's totals may have been overwritten.
            used = tokens_of(call)
            if not call.succeeded:
                covered.add(call)
            elif used[0] <= left_in and used[1] <= left_out:
                left_in, left_out = left_in - used[0], left_out - used[1]
                covered.add(call)
        return covered

    def _judge_totals(self, owner: Conversation, balance: Balance) -> None:
        last, places = balance.last, balance.totals.places[:1]
        if last is None:
            return
        run, time = last.run, last.time
        whose = f"The totals of session {cap(owner.id)}"
        for short in balance.shortfalls:
            model = short.model and cap(short.model)
            summary = (
                f"{whose} give {short.field} {short.claimed}{f' for {model}' if model else ''};"
                f" its calls on the wire have {short.observed}."
            )
            finding = Finding(
                kind="contradicted",
                subject="llm",
                summary=summary,
                name=model,
                field=short.field,
                claimed=short.claimed,
                observed=short.observed,
                claims=places,
            )
            self._out.add(run, finding, time)
        if balance.is_pooled and None not in balance.totals.by_model:
            self._out.add(run, NotCompared("totals.model"), time)

    def _judge_surplus(self, owner: Conversation, balance: Balance, last: ModelCall) -> None:
        whose = f"The totals of session {cap(owner.id)}"
        if not (any(surplus := balance.surplus) and balance.is_exact):
            return
        summary = f"{whose} exceed its calls by {surplus[0]} input and {surplus[1]} output tokens"
        if any(call.run in self._broken for call in owner.calls):
            summary += ", as when a client estimates a stream that was cut."
            outcome: Explained | Gap = Explained(Note(rule="cut_usage", summary=summary))
        else:
            summary += ". It began before recording, or some went around the proxy."
            outcome = Gap(Note(rule="totals_exceed", summary=summary), surplus[1])
        outcome.note.claims = balance.totals.places[:1]
        self._out.about(last, outcome)


def _note(call: ModelCall, rule: str, summary: str) -> Note:
    return Note(rule=rule, summary=summary, rows=call.row_numbers)


def _has_shape(call: ModelCall, chore: Chore) -> bool:
    said = call.call
    return (
        chore.needs <= (call.exchange.request.tool_count or 0) <= chore.offers
        and (chore.searches or not said.provider_tools)
        and (call.exchange.request.aside or not chore.aside)
        and not (chore.silent and (said.text or not call.succeeded))
        and (said.output_tokens or 0) <= chore.output_tokens
        and not (call.tools or (call.is_unread and call.best.cause != "client"))
    )


def _was_broken(call: ModelCall) -> bool:
    return not call.succeeded and not call.was_rejected


def _take_text(call: ModelCall, texts: Counter[str | None]) -> bool:
    texts[call.call.text] -= 1
    return bool(call.call.text) and texts[call.call.text] >= 0
