"""Model calls that a client makes for itself: titles, checks, the reading of a fetched page.

A call passes only if the wire gives it a rule's shape, the rule's cap has room, and the ledger
accounts for its text or its tokens. No header is read, since the agent sets those.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Container

from seamwitness.diff.matching import Matching
from seamwitness.diff.observed import ModelCall, Salts, ToolUse
from seamwitness.diff.outcomes import Explained, Gap, NotCompared, Outcomes, described
from seamwitness.diff.rules import HOUSEKEEPING, Chore
from seamwitness.diff.sessions import Conversation, Conversations
from seamwitness.diff.totals import Balance
from seamwitness.log.report import Finding, Note
from seamwitness.log.rows import cap

_MAX_WAITING = 64


class Housekeeping:
    def __init__(
        self, out: Outcomes, matching: Matching, conversations: Conversations, salts: Salts
    ) -> None:
        self._out, self._conversations, self._salts = out, conversations, salts
        self._results = {use: claim.result for claim, use, _ in matching.tools.pairs}
        self._tools = sorted(matching.wire.tool_uses, key=lambda use: use.row)
        self._used: Counter[tuple[str, object]] = Counter()
        self._texts: dict[str | None, Counter[str | None]] = {}
        unclaimed = matching.llm.observed
        self._broken = {c.run for c in matching.wire.model_calls if _was_broken(c)}
        self._told_of = {call.run for _, call, _ in matching.llm.pairs}
        self._in_totals = self._by_totals_alone(unclaimed)

    def judge(self, call: ModelCall) -> Explained | Gap | None:
        """None if nothing excuses it."""
        if call in self._in_totals:
            summary = f"The ledger has totals, but no line for the {described(call)}."
            return Gap(_note(call, "totals_only", summary))
        near = self._conversations.during(call.run)
        for client in dict.fromkeys(conversation.client for conversation in near):
            for chore in HOUSEKEEPING.get(client, ()):
                if _has_shape(call, chore) and (occasion := self._occasion(call, chore)):
                    self._used[chore.rule, occasion] += 1
                    own = [conversation for conversation in near if conversation.client == client]
                    return self._account_for(call, chore, occasion, own)
        return None

    def may_be(self, call: ModelCall) -> bool:
        """By its shape alone."""
        clients = {conversation.client for conversation in self._conversations.during(call.run)}
        return any(_has_shape(call, chore) for c in clients for chore in HOUSEKEEPING.get(c, ()))

    def close(self, unreported: list[ModelCall], pruned_runs: Container[str | None]) -> None:
        """Judges the totals. Calls that are findings already do not make them a second one."""
        for call in unreported:
            _draw(call, self._conversations.during(call.run))
        for conversation in self._conversations.all:
            for balance in conversation.balances if conversation.is_itemised else ():
                self._judge_totals(conversation, balance)
                if balance.last and balance.last.run not in pruned_runs:
                    self._judge_surplus(conversation, balance, balance.last)

    def _occasion(self, call: ModelCall, chore: Chore) -> ToolUse | str | None:
        """What the cap is counted for, if it has room."""
        occasions: list[ToolUse | str | None] = [call.run]
        if chore.during is not None:
            end = bisect_left(self._tools, call.row, key=lambda use: use.row)
            occasions = [
                use
                for use in reversed(self._tools[max(end - _MAX_WAITING, 0) : end])
                if (not chore.during or use.call.name in chore.during)
                and (not use.results or use.results[0].carrier.seq > call.row)
            ]
        free = [one for one in occasions if self._used[chore.rule, one] < chore.cap]
        return next((one for one in free if self._is_result(call, one)), next(iter(free), None))

    def _account_for(
        self, call: ModelCall, chore: Chore, occasion: ToolUse | str, own: list[Conversation]
    ) -> Explained | Gap | None:
        rule, what = chore.rule, f"The {described(call)} has the shape of {chore.rule}"
        by_tokens = _draw(call, own)
        if call.succeeded and (self._is_result(call, occasion) or self._take_text(call)):
            return Explained(_note(call, rule, f"{what}, and the ledger has its text."))
        if by_tokens:
            return Explained(_note(call, rule, f"{what}, and its tokens are in the totals."))
        if not call.succeeded:
            return Gap(_note(call, "cut", f"{what}, and the client cut it, as when it exits."))
        if not chore.in_totals or any(conversation.is_open for conversation in own):
            summary = f"{what}, but the client has not written totals that hold it."
            return Gap(_note(call, "housekeeping", summary))
        return None

    def _is_result(self, call: ModelCall, occasion: ToolUse | str | None) -> bool:
        result = self._results.get(occasion) if isinstance(occasion, ToolUse) else None
        return self._salts.key(call.run, result) == call.call.text is not None

    def _take_text(self, call: ModelCall) -> bool:
        if call.run not in self._texts:
            near = self._conversations.during(call.run)
            told = (text for c in near for session in c.accounts for text in session.texts)
            self._texts[call.run] = Counter(self._salts.key(call.run, text) for text in told)
        texts = self._texts[call.run]
        texts[call.call.text] -= 1
        return bool(call.call.text) and texts[call.call.text] >= 0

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
            used = (call.call.input_tokens or 0, call.call.output_tokens or 0)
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
            outcome = Gap(Note(rule="totals_exceed", summary=summary))
        outcome.note.claims = balance.totals.places[:1]
        self._out.about(last, outcome)


def _note(call: ModelCall, rule: str, summary: str) -> Note:
    return Note(rule=rule, summary=summary, rows=call.row_numbers)


def _has_shape(call: ModelCall, chore: Chore) -> bool:
    said = call.call
    return (
        (call.exchange.request.tool_count or 0) <= chore.offers
        and (chore.searches or not said.provider_tools)
        and (call.exchange.request.aside or not chore.aside)
        and not (chore.silent and (said.text or not call.succeeded))
        and (said.output_tokens or 0) <= chore.output_tokens
        and not (call.tools or (call.is_unread and call.best.cause != "client"))
    )


def _was_broken(call: ModelCall) -> bool:
    return not call.succeeded and not call.was_rejected


def _draw(call: ModelCall, conversations: list[Conversation]) -> bool:
    """From each statement of the first session that has room."""
    if not call.succeeded or call.call.output_tokens is None:
        return False
    return any(sum(balance.draw(call) for balance in c.balances) for c in conversations)
