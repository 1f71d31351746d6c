"""One claim for each call, however many accounts tell of it.

No value is chosen over another. A later claim becomes an echo of the first, and is compared with
the wire like it, so that a lie in one account cannot hide behind the truth in another.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator
from itertools import islice, product
from typing import cast

from seamwitness.ledgers.claims import Account, Claim, LlmClaim, McpClaim, ToolClaim

_MAX_NAMESAKES = 32
"""Keeps a ledger of equal ids linear."""
_LLM_KEYS = ("response_id", "request_id", "trace")
_TOOL_KEYS = ("tool_call_id", "trace", "arguments", "issued_by")
"""What the first claim borrows from its echoes, so as to be matched by the strongest key."""


def merge(accounts: list[Account]) -> list[Claim]:
    if len(accounts) == 1:
        return accounts[0].claims
    merger = _Merger({account.kind for account in accounts})
    for account in accounts:
        merger.add(account)
    for claim in merger.claims:
        if isinstance(claim, ToolClaim) and claim.issued_by:
            claim.issued_by = merger.first(claim.issued_by)
    return merger.claims


class _Merger:
    def __init__(self, kinds: set[str]) -> None:
        self.claims: list[Claim] = []
        self._kinds = kinds
        self._by_id: dict[Hashable, list[Claim]] = defaultdict(list)
        self._alike: dict[tuple[str, Hashable], deque[Claim]] = defaultdict(deque)
        """By kind and likeness, the claims that an account of that kind may yet tell of."""
        self._told_by: set[tuple[int, str]] = set()
        self._firsts: dict[int, Claim] = {}

    def first[C: Claim](self, claim: C) -> C:
        return cast("C", self._firsts.get(id(claim), claim))

    def add(self, account: Account) -> None:
        joined: set[int] = set()  # Within one account, a second claim tells of a second call.
        for claim in account.claims:
            namesakes = (c for key in _ids(claim) for c in self._by_id.get(key, ()))
            if first := next(
                (c for c in namesakes if id(c) not in joined and _fit(c, claim)), None
            ):
                joined.add(id(first))
                self._join(first, claim, account.kind)
        # Only now, so that a likeness takes no claim from its id.
        for claim in (c for c in account.claims if id(c) not in self._firsts):
            if first := self._take_alike(claim, account.kind, islice(_likenesses(claim), 1)):
                self._join(first, claim, account.kind)
        for claim in account.claims:
            if id(claim) in self._firsts:
                pass
            elif first := self._take_alike(claim, account.kind, _likenesses(claim)):
                self._join(first, claim, account.kind)
            else:
                self.claims.append(claim)
                for key in product(self._kinds - {account.kind}, _likenesses(claim)):
                    self._alike[key].append(claim)
            self._index(claim)

    def _take_alike(self, claim: Claim, kind: str, likenesses: Iterable[Hashable]) -> Claim | None:
        for likeness in likenesses:
            waiting = self._alike.get((kind, likeness))
            while waiting and (id(waiting[0]), kind) in self._told_by:
                waiting.popleft()
            if waiting and _fit(waiting[0], claim):
                return waiting.popleft()
        return None

    def _join(self, first: Claim, echo: Claim, kind: str) -> None:
        self._told_by.add((id(first), kind))
        self._firsts[id(echo)] = first
        first.echoes += [echo, *echo.echoes]
        for name in _LLM_KEYS if isinstance(first, LlmClaim) else _TOOL_KEYS:
            if getattr(first, name) is None:
                setattr(first, name, getattr(echo, name))

    def _index(self, claim: Claim) -> None:
        first = self.first(claim)
        for key in _ids(claim):
            namesakes = self._by_id[key]
            if len(namesakes) < _MAX_NAMESAKES and not any(c is first for c in namesakes):
                namesakes.append(first)


def _ids(claim: Claim) -> Iterator[tuple[str, str]]:
    for name in ("response_id", "request_id", "tool_call_id"):
        if value := getattr(claim, name, None):
            yield name, value


def _likenesses(claim: Claim) -> Iterator[Hashable]:
    """The closest first."""
    if isinstance(claim, LlmClaim) and None not in (claim.input_tokens, claim.output_tokens):
        yield claim.input_tokens, claim.output_tokens, claim.model
        yield claim.input_tokens, claim.output_tokens
        if claim.reasoning_tokens:  # Writers differ on whether the output includes it.
            yield claim.input_tokens, (claim.output_tokens or 0) + claim.reasoning_tokens
    elif isinstance(claim, ToolClaim) and claim.arguments:
        yield isinstance(claim, McpClaim), claim.name, claim.arguments.digest


def _fit(one: Claim, other: Claim) -> bool:
    theirs = dict(_ids(other))
    return all(theirs.get(name, value) == value for name, value in _ids(one))
