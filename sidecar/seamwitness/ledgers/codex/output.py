"""The output of `codex exec --json`. It has no provider's ids, and a thread's usage so far."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from seamwitness.ledgers import objects
from seamwitness.ledgers.claims import Account, Hint, LlmClaim, McpClaim, Session, Tokens, Totals
from seamwitness.ledgers.codex import replies, results
from seamwitness.ledgers.codex.lines import Counts, McpAction, Usage
from seamwitness.ledgers.codex.rollout import Rollout
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.shapes import shaped
from seamwitness.ledgers.sources import Source

_CAUSE = "the totals of `codex exec --json` leave out sub-agents and compaction; add the rollouts"


def is_one(file: Source) -> bool:
    lines = objects.head(file)
    return any(line.get("type") == "thread.started" and "thread_id" in line for line in lines)


@dataclass(slots=True)
class _Start:
    """One start of the client."""

    thread: str
    place: str = ""
    usage: Usage | None = None
    is_running: bool = True


def read(files: list[Source], notes: Notes, threads: dict[str, list[Rollout]]) -> Account:
    account = Account(kind="codex-exec", must_report=("llm",))
    starts: dict[str, list[_Start]] = defaultdict(list)
    for file in {file.data: file for file in files}.values():
        start = _Start(file.name)
        for place, line in objects.each(file, notes, "codex exec"):
            kind, item = line.get("type"), line.get("item")
            if kind == "thread.started":
                start = _Start(str(line.get("thread_id")))
                starts[start.thread].append(start)
            elif kind == "turn.started":
                start.is_running = True
            elif kind == "turn.completed":
                usage = shaped(line.get("usage"), Usage, place, notes, "a turn's usage")
                if usage and usage.input_tokens:  # A review has only a sub-agent's calls.
                    start.place, start.usage, start.is_running = place, usage, False
            # A rollout has the same actions, and knows which call each belongs to.
            elif kind == "item.completed" and start.thread not in threads:
                account.claims += _mcp(place, item, notes)
    for thread, some in starts.items():
        session = Session(client="codex", id=thread, itemised=False)
        stated = [(start.place, start.usage) for start in some if start.usage]
        if thread in threads:
            _beside(session, stated, [c for r in threads[thread] for c in r.replies.counted])
        elif stated:
            # Older versions count afresh after a resume, and the output does not say which it is.
            given = sum(usage.input_tokens for _, usage in stated)
            made = sum(usage.output_tokens for _, usage in stated)
            session.totals = [
                Totals(places=[stated[-1][0]], by_model={None: Tokens(given, made)}, covers=[])
            ]
            session.is_open = any(start.is_running for start in some)
        account.sessions.append(session)
    account.hints = [Hint(cause=_CAUSE)] if starts.keys() - threads.keys() else []
    return account


def _mcp(place: str, item: Any, notes: Notes) -> list[McpClaim]:
    is_mcp = isinstance(item, dict) and item.get("type") == "mcp_tool_call"
    if not (action := is_mcp and shaped(item, McpAction, place, notes, "an MCP call")):
        return []
    action.result = None  # A model is sent it under a heading that is not here.
    return [results.mcp(action, place)]


def _beside(
    session: Session, stated: list[tuple[str, Usage]], counted: list[tuple[LlmClaim, Counts]]
) -> None:
    """Finds each statement in the rollouts' running total. One that is not there is the last."""
    ends: dict[tuple[int, int], int] = {}
    # For each call, the first since the total was last set: by a fork, a revert or a resume.
    firsts: list[int] = []
    before = None
    for at, (_, counts) in enumerate(counted):
        total = counts.total_token_usage
        firsts.append(firsts[-1] if counts.before == before else at)
        before = total.input_tokens, total.output_tokens
        ends[before] = at
    newest: dict[int | None, tuple[int, str, Usage]] = {}
    for place, usage in stated if counted else ():
        end = ends.get((usage.input_tokens, usage.output_tokens))
        key = None if end is None else firsts[end]
        if end is None or key not in newest or newest[key][0] < end:
            newest[key] = len(counted) - 1 if end is None else end, place, usage
    for end, place, usage in newest.values():
        session.totals.append(replies.stated(place, usage, counted[firsts[end] : end + 1]))
        session.is_open &= end < len(counted) - 1
