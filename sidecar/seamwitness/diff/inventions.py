"""Judges what is in the ledger and not on the wire: `unwitnessed`, if it should have been."""

from collections import Counter
from collections.abc import Iterator
from itertools import takewhile

from seamwitness.diff.matching import Matching
from seamwitness.diff.memory import Memory
from seamwitness.diff.observed import ModelCall, Observed, Salts
from seamwitness.diff.outcomes import (
    Explained,
    Gap,
    NotCompared,
    Outcome,
    Outcomes,
    described,
    places,
    subject_of,
)
from seamwitness.diff.placing import Placing
from seamwitness.diff.provider_tools import ProviderTools
from seamwitness.diff.rules import MAX_NESTED
from seamwitness.ledgers.claims import Claim, HttpClaim, LlmClaim, McpClaim, ToolClaim
from seamwitness.log.report import Finding, Note, Terms
from seamwitness.refusals import REASONS

_PROXY_STATUSES = {reason.status for reason in REASONS.values()}


def judge(
    out: Outcomes,
    claims: list[Claim],
    matching: Matching,
    memory: Memory,
    placing: Placing,
    salts: Salts,
    terms: Terms,
) -> None:
    # A server's name is covered if the operator maps it, or its other calls were seen.
    covered = {*terms.mcp_servers}
    covered.update(
        c.server for c, _, _ in matching.mcp.pairs if isinstance(c, McpClaim) and c.server
    )
    doubtful = [claim for claim in claims if not matching.llm.partner(claim)]
    if not (covered or any(not matching.partner(claim) for claim in doubtful)):
        return
    told_of = {thing.run for claim in claims if (thing := matching.partner(claim))}
    pruned_runs = {*takewhile(lambda run: run not in told_of, placing.runs if told_of else ())}
    pruned_runs -= {placing.focus}
    later_runs = {*takewhile(lambda run: run != placing.focus, reversed(placing.runs))}
    witnessed_ids = {call.call.response_id for _, call, _ in matching.llm.pairs}
    witnessed_ids.update(id for _, use, _ in matching.tools.pairs for id in use.ids)
    witnessed_ids.discard(None)
    provider_tools = ProviderTools(matching, placing)
    nested: Counter[Observed] = Counter()

    for claim in doubtful:
        if id(claim) in matching.relisted or matching.first(claim) is not claim:
            continue
        if partner := matching.partner(claim):
            told = (c for c in (claim, *claim.echoes) if isinstance(c, McpClaim))
            on_covered_server = any(c.server in covered for c in told)
            if on_covered_server and _says_it_ran(claim) and not matching.server_call(claim):
                finding = _unwitnessed(claim, "a model asked for it, but no server got it")
                finding.rows = partner.row_numbers
                out.about(partner, finding, claim=claim)
            continue
        if isinstance(claim, LlmClaim) and claim.unfinished and not _id(claim):
            continue  # It may never have left, and claims no reply.
        if isinstance(claim, ToolClaim) and claim.within:
            is_covered = isinstance(claim, McpClaim) and claim.server in covered
            if not is_covered and (script := matching.partner(matching.first(claim.within))):
                nested[script] += 1
                out.about(script, _nested(claim, script, nested[script]))
                continue
        if _id(claim) not in witnessed_ids and (ran_it := provider_tools.take(claim)):
            is_own = getattr(claim, "server", None) in covered or provider_tools.is_clients(claim)
            for said in _ran_by_provider(claim, ran_it, is_own):
                out.about(ran_it, said)
            continue
        wrapped = matching.wrapped_call(claim)
        # With an id or a time it is the old claim, whose run was a bypass and is not pruned.
        gone = () if claim.time or _id(claim) else pruned_runs
        place = memory.place(claim, placing.home(claim), gone, placing.skew(claim))
        outcome: Outcome
        if place.early and memory.restored:
            outcome = Gap(_note(claim, "before_recording", "may be from before a restore"))
        elif place.early:
            outcome = Gap(_note(claim, "before_recording", "is dated before recording began"))
        elif claim.earlier:
            outcome = Gap(_note(claim, "before_recording", "was written before the run began"))
        elif wrapped and isinstance(claim, McpClaim) and claim.server not in covered:
            why = "is backed only by rows from the agent's own side, which witness nothing"
            outcome = Gap(_note(claim, "agent_side", why))
            outcome.note.rows = wrapped.row_numbers
        elif _never_left(claim):
            outcome = Explained(_note(claim, "claimed_failure", "failed, and may never have left"))
        elif isinstance(claim, McpClaim) and claim.server not in covered:
            why = "is backed by no model call, and its server is not mapped with --mcp-server"
            outcome = Gap(_note(claim, "uncovered_server", why))
        elif isinstance(claim, McpClaim) and claim.status == "error":
            outcome = Gap(_note(claim, "unconfirmed", "failed with a result that no server gave"))
        elif (
            issuer := matching.llm.partner(getattr(claim, "issued_by", None))
        ) and issuer.is_unread:
            outcome = Gap(_note(claim, "unconfirmed", "is from a reply that was not read"))
        elif (own_id := _id(claim)) and own_id in witnessed_ids:
            outcome = _unwitnessed(claim, "another claim already accounts for that id")
        elif not own_id and place.run and place.run not in salts.runs:
            outcome = Gap(_note(claim, "no_salt", "cannot be compared without its run's salt"))
        elif subject_of(claim) == "tool":
            outcome = _unwitnessed(claim, "no model asked for it")
        else:
            outcome = _unwitnessed(claim, "it was made up, or sent around the proxy")
        out.add(place.run, outcome, claim=claim)
        if isinstance(outcome, Finding) and not terms.watched and place.run in later_runs:
            why = f"matches nothing, and stands among the lines of {place.run}; judge that run"
            out.add(placing.focus, Explained(_note(claim, "later_run", why)))


def _nested(claim: ToolClaim, script: Observed, count: int) -> Outcome:
    why = f"was made by the script of {described(script)}, which is all that the wire shows"
    note = _note(claim, "nested_action" if count <= MAX_NESTED else "over_cap", why)
    note.rows = script.row_numbers
    return Explained(note) if count <= MAX_NESTED else Gap(note)


def _ran_by_provider(claim: Claim, call: ModelCall, is_own: bool) -> Iterator[Outcome]:
    """The rows have only its name, which the agent chooses if it is on an MCP server."""
    if is_own:
        why = "has the name of a tool that the provider ran, and of one that the agent runs"
        note = _note(claim, "unconfirmed", why)
    else:
        note = _note(claim, "provider_tool", "is of a tool that the provider ran itself")
    note.rows = call.row_numbers
    yield Gap(note) if is_own else Explained(note)
    for name in ("arguments", "result", "status"):
        if getattr(claim, name):
            yield NotCompared(f"{subject_of(claim)}.{name}")


def _id(claim: Claim) -> str | None:
    return getattr(claim, "response_id", None) or getattr(claim, "tool_call_id", None)


def _says_it_ran(claim: Claim) -> bool:
    return claim.status != "error" and bool(claim.status or getattr(claim, "result", None))


def _never_left(claim: Claim) -> bool:
    """A failure that claims nothing which only a server could have given."""
    if isinstance(claim, HttpClaim) and claim.status_code:
        return claim.status_code in _PROXY_STATUSES
    if claim.status != "error":
        return False
    if isinstance(claim, LlmClaim):
        return not (claim.response_id or claim.request_id or claim.output_tokens or claim.text)
    if isinstance(claim, HttpClaim):
        return True
    return isinstance(claim, McpClaim) and not claim.result


def _note(claim: Claim, rule: str, why: str) -> Note:
    return Note(rule=rule, summary=f"The ledger's {described(claim)} {why}.", claims=places(claim))


def _unwitnessed(claim: Claim, why: str) -> Finding:
    summary = f"The ledger's {described(claim)} is not on the wire: {why}."
    name = getattr(claim, "model", None) or getattr(claim, "name", None)
    return Finding(
        kind="unwitnessed",
        subject=subject_of(claim),
        summary=summary,
        name=name or getattr(claim, "host", None),
        claims=places(claim),
    )
