"""One claim for each call, however many accounts tell of it.

No value is chosen over another. A later claim becomes an echo of the first, and is compared with
the wire like it, so that a lie in one account cannot hide behind the truth in another.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterator

from seamwitness.ledgers.claims import Account, Claim, LlmClaim, McpClaim, ToolClaim

_LLM_KEYS = ("response_id", "request_id", "trace")
_TOOL_KEYS = ("tool_call_id", "trace", "arguments", "issued_by")
"""What the first claim borrows from its echoes, so as to be matched by the strongest key."""


def merge(accounts: list[Account]) -> list[Claim]:
    if len(accounts) == 1:
        return accounts[0].claims
    claims: list[Claim] = []
    by_id: dict[Hashable, list[Claim]] = defaultdict(list)
    by_likeness: dict[str, dict[Hashable, deque[Claim]]] = defaultdict(lambda: defaultdict(deque))
    kinds = list(dict.fromkeys(account.kind for account in accounts))
    told_by: dict[int, set[str]] = {}
    first_of: dict[int, Claim] = {}
    for account in accounts:
        joined: set[int] = set()  # Within one account, a second claim tells of a second call.
        new: list[Claim] = []
        for claim in account.claims:
            candidates = (c for key in _ids(claim) for c in by_id.get(key, ()))
            first = next((c for c in candidates if id(c) not in joined and _fit(c, claim)), None)
            if first:
                _join(first, claim, joined, told_by, first_of, account.kind)
        for claim in account.claims:
            if id(claim) in first_of:
                continue
            first = None
            for key in _likenesses(claim):
                waiting = by_likeness[account.kind][key]
                while waiting and account.kind in told_by[id(waiting[0])]:
                    waiting.popleft()
                if waiting and _fit(waiting[0], claim):
                    first = waiting.popleft()
                    break
            if first:
                _join(first, claim, joined, told_by, first_of, account.kind)
            else:
                new.append(claim)
        for claim in new:
            told_by[id(claim)] = {account.kind}
            for kind in kinds:
                for key in _likenesses(claim) if kind != account.kind else ():
                    by_likeness[kind][key].append(claim)
        for claim in account.claims:
            first = first_of.get(id(claim), claim)
            for key in _ids(claim):
                if len(by_id[key]) < 32 and not any(c is first for c in by_id[key]):
                    by_id[key].append(first)
        claims += new
    for claim in claims:
        if isinstance(claim, ToolClaim) and claim.issued_by:
            issuer = first_of.get(id(claim.issued_by), claim.issued_by)
            assert isinstance(issuer, LlmClaim)
            claim.issued_by = issuer
    return claims


def _join(
    first: Claim,
    echo: Claim,
    joined: set[int],
    told_by: dict[int, set[str]],
    first_of: dict[int, Claim],
    kind: str,
) -> None:
    joined.add(id(first))
    told_by[id(first)].add(kind)
    first_of[id(echo)] = first
    first.echoes.append(echo)
    for name in _LLM_KEYS if isinstance(first, LlmClaim) else _TOOL_KEYS:
        if getattr(first, name) is None:
            setattr(first, name, getattr(echo, name))


def _ids(claim: Claim) -> Iterator[tuple[str, str]]:
    for name in ("response_id", "request_id", "tool_call_id"):
        if value := getattr(claim, name, None):
            yield name, value


def _likenesses(claim: Claim) -> Iterator[Hashable]:
    if isinstance(claim, LlmClaim) and None not in (claim.input_tokens, claim.output_tokens):
        yield claim.input_tokens, claim.output_tokens
    elif isinstance(claim, ToolClaim) and claim.arguments:
        yield isinstance(claim, McpClaim), claim.name, claim.arguments.digest


def _fit(one: Claim, other: Claim) -> bool:
    theirs = dict(_ids(other))
    return all(theirs.get(name, value) == value for name, value in _ids(one))
