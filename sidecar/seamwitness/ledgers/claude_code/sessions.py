"""Puts a session's transcripts together: its totals, and which of its files are missing."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime

from seamwitness.ledgers.claims import Account, Claim, Hint, LlmClaim, Session, Tokens, Totals
from seamwitness.ledgers.claude_code.transcript import Statement, Transcript

CLIENT = "claude-code"
MUST_REPORT = ("llm", "tool", "mcp")
SUMMARIES = (
    "while a sub-agent runs in the background, Claude Code asks a model for summaries of its"
    " progress and writes no line for them; one that calls a tool is not excused"
)
_MISSING = "the session's subagents/ folder, or a file in it, was not given; it holds the {}"
_RECORD = "model-calls"
"""The sub-agent in whose name `calls.jsonl.record` is written."""
_EARLIEST = datetime.min.replace(tzinfo=UTC)

type _Statements = dict[tuple[str, str], list[Statement]]
"""By session and epoch."""


def accounts(transcripts: list[Transcript]) -> Iterator[Account]:
    """One for each file, since a fork's file repeats the replies in its parent's."""
    by_session: dict[str, list[Transcript]] = defaultdict(list)
    stated: _Statements = defaultdict(list)
    for transcript in sorted(transcripts, key=lambda t: (not t.is_main, _beginning(t))):
        by_session[transcript.session_id].append(transcript)
        for statement in transcript.statements:
            stated[transcript.session_id, statement.epoch].append(statement)
    for id, files in by_session.items():
        first, *others = (
            Account(kind="claude-code transcript", must_report=MUST_REPORT, claims=file.talk.claims)
            for file in files
        )
        first.sessions, first.hints = [_session(id, files, stated)], list(_hints(files))
        yield first
        yield from others


def _beginning(transcript: Transcript) -> datetime:
    own = (c for c in transcript.talk.claims if isinstance(c, LlmClaim))
    return next((time_of(c) for c in own if id(c) not in transcript.copies), _EARLIEST)


def time_of(dated: Claim | Statement) -> datetime:
    return dated.time or _EARLIEST


def _session(name: str, files: list[Transcript], stated: _Statements) -> Session:
    main = max(files, key=lambda file: len(file.statements))
    calls = [
        claim
        for file in files
        for claim in file.talk.claims
        if isinstance(claim, LlmClaim) and id(claim) not in file.copies
    ]
    calls.sort(key=time_of)
    inherited = _inherited(main, calls, stated)
    totals = [] if main.starts.overlap else _totals(main, calls, inherited)
    session = Session(client=CLIENT, id=name, totals=totals)
    # Without the parent's file, the copies are all that is known of its share.
    copies = [] if inherited else [c for c in main.talk.claims if id(c) in main.copies]
    session.claims = sorted([*copies, *calls], key=time_of)
    session.texts = [text for file in files for text in file.texts]
    ended = time_of(main.statements[-1]) if main.statements else _EARLIEST
    later = (c for c in calls if time_of(c) > ended and not c.unfinished)
    session.is_open = not main.statements or main.goes_on or any(later)
    for file in () if session.is_open else files:
        for request in file.unanswered.values():
            request.unfinished = "cut"
    # The housekeeping of a start that was killed is in no totals either.
    session.is_open |= sum(len(one.covers) for one in totals) < len(calls)
    return session


def _totals(main: Transcript, calls: list[LlmClaim], inherited: Statement | None) -> list[Totals]:
    """A start of the client that was killed wrote none, and is in none that came later."""
    by_epoch: dict[str, Totals] = {}
    at = 0
    for statement in main.statements:
        totals = by_epoch.setdefault(statement.epoch, Totals(places=[], by_model={}, covers=[]))
        totals.places, totals.by_model = [statement.place], statement.by_model
        while at < len(calls) and time_of(calls[at]) <= time_of(statement):
            if time_of(calls[at]) >= (statement.began or _EARLIEST):
                totals.covers.append(calls[at])
            at += 1
    if inherited:
        totals = by_epoch[inherited.epoch]
        totals.by_model = {
            model: Tokens(own.input - old.input, own.output - old.output)
            for model, own in totals.by_model.items()
            for old in [inherited.by_model.get(model, Tokens(0, 0))]
        }
    return list(by_epoch.values())


def _inherited(main: Transcript, calls: list[LlmClaim], stated: _Statements) -> Statement | None:
    """A fork's totals go on from the last that its parent had written."""
    parent = next(reversed(main.copies.values()), None)
    if not (parent and parent != main.session_id and main.statements and calls):
        return None
    before = stated.get((parent, main.statements[0].epoch), [])
    found = bisect_right(before, time_of(calls[0]), key=time_of)
    return before[found - 1] if found else None


def _hints(files: list[Transcript]) -> Iterator[Hint]:
    present = {agent for file in files for agent in file.agent_ids}
    started = [agent for file in files for agent in file.sub_agents]
    has_none = present <= {_RECORD}
    for call, agent, _ in started:
        if agent not in present and (agent or has_none):
            yield Hint(cause=_MISSING.format("calls of sub-agents"), after=call)
    if _RECORD not in present:
        for last in (last for file in files for last in file.compactions):
            yield Hint(cause=_MISSING.format("call that compacted the conversation"), after=last)
    for call, agent, is_async in started:
        if is_async and agent in present:
            yield Hint(cause=SUMMARIES, after=call)
