"""The output of `codex exec --json`. It has no provider's ids, and a thread's usage so far."""

from seamwitness.ledgers import objects
from seamwitness.ledgers.claims import Account, Hint, Session, Tokens, Totals
from seamwitness.ledgers.codex import results
from seamwitness.ledgers.codex.lines import McpAction, Usage
from seamwitness.ledgers.codex.rollout import Rollout
from seamwitness.ledgers.notes import Notes
from seamwitness.ledgers.shapes import shaped
from seamwitness.ledgers.sources import Source

_CAUSE = "the totals of `codex exec --json` leave out sub-agents and compaction; add the rollouts"


def is_one(file: Source) -> bool:
    lines = objects.head(file)
    return any(line.get("type") == "thread.started" and "thread_id" in line for line in lines)


def read(files: list[Source], notes: Notes, threads: dict[str, list[Rollout]]) -> Account:
    account = Account(kind="codex-exec", must_report=("llm",))
    sessions: dict[str, Session] = {}
    stated: dict[str, list[tuple[str, Usage]]] = {}
    unended: set[str] = set()
    for file in files:
        thread, is_running = file.name, False
        for place, line in objects.each(file, notes):
            kind, item = line.get("type"), line.get("item")
            if kind == "thread.started":
                unended.update([thread] if is_running else ())
                thread, is_running = str(line.get("thread_id")), True
                sessions.setdefault(thread, Session(client="codex", id=thread, itemised=False))
            elif kind == "turn.started":
                is_running = True
            elif kind == "turn.completed":
                if usage := shaped(line.get("usage"), Usage, place, notes, "a turn's usage"):
                    stated.setdefault(thread, []).append((place, usage))
                    is_running = False
            # A rollout has the same actions, and knows which call each belongs to.
            elif kind == "item.completed" and _is_mcp(item) and thread not in threads:
                if action := shaped(item, McpAction, place, notes, "an MCP call"):
                    action.result = None  # A model is sent it with a heading that is not here.
                    account.claims.append(results.mcp(action, place))
        unended.update([thread] if is_running else ())
    for thread, session in sessions.items():
        if thread in stated:
            place, usage = max(stated[thread], key=lambda one: one[1].input_tokens)
            _add_totals(session, place, usage, threads.get(thread, []))
        session.is_open |= thread in unended and thread not in threads
    account.sessions = list(sessions.values())
    account.hints = [Hint(cause=_CAUSE)] if sessions.keys() - threads.keys() else []
    return account


def _is_mcp(item: object) -> bool:
    return isinstance(item, dict) and item.get("type") == "mcp_tool_call"


def _add_totals(session: Session, place: str, usage: Usage, rollouts: list[Rollout]) -> None:
    totals = Totals(places=[place], by_model={}, covers=[])
    given, made, session.is_open = usage.input_tokens, usage.output_tokens, False
    for rollout in rollouts[-1:]:
        counted = rollout.replies.counted
        ends = [end for end in (*rollout.turns, len(counted)) if end]
        running = {counted[end - 1][1].total_token_usage.input_tokens: end for end in ends}
        if len(rollouts) > 1 and given not in running:
            return  # They may be from before a revert.
        # The output does not say which turn it is of. If none fits, it is held to the last.
        end = running.get(given, len(counted))
        totals.covers = [claim for claim, _ in counted[:end]]
        session.is_open = end < len(counted)
        if counted:  # A fork goes on from its parent's total.
            total, first = counted[0][1].total_token_usage, counted[0][1].last_token_usage
            given -= max(total.input_tokens - first.input_tokens, 0)
            made -= max(total.output_tokens - first.output_tokens, 0)
    totals.by_model[None] = Tokens(max(given, 0), max(made, 0))
    session.totals = [totals]
