"""The keys that join claims with the wire, strongest first."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import product

from seamwitness.diff.observed import McpUse, ModelCall, Observed, Plain, Salts, ToolUse, Wire
from seamwitness.diff.pairing import Pairing
from seamwitness.diff.placing import Placing
from seamwitness.ledgers.claims import Claim, HttpClaim, LlmClaim, McpClaim, ToolClaim

type Keyed = Callable[[str | None], str | None]


class Matching:
    def __init__(self, claims: list[Claim], wire: Wire, salts: Salts, placing: Placing) -> None:
        self._salts, self._placing = salts, placing
        self._tool_claims = [c for c in claims if isinstance(c, ToolClaim)]
        self.llm = Pairing(
            (c for c in claims if isinstance(c, LlmClaim)), wire.model_calls, placing
        )
        # An `mcp` line without an id may tell of a call that a `tool` line tells of too.
        loose = [c for c in self._tool_claims if isinstance(c, McpClaim) and not c.tool_call_id]
        others = [c for c in self._tool_claims if not isinstance(c, McpClaim) or c.tool_call_id]
        self.tools = Pairing(others, wire.tool_uses, placing)
        self.backing = Pairing[ToolClaim, ToolUse](loose, wire.tool_uses, placing)
        self.mcp = Pairing(self._tool_claims, wire.mcp_uses, placing)
        self.http = Pairing((c for c in claims if isinstance(c, HttpClaim)), wire.plain, placing)
        self._match_model_calls_by_id()
        placing.anchor(claims, self.partner)
        self._match_model_calls_weakly()
        self._match_tools_by_id()
        placing.anchor(claims, self.partner)
        self._match_tools_weakly(self.tools)
        self._match_mcp()
        self._match_tools_weakly(self.backing)
        backed = {use for _, use, _ in self.backing.pairs}
        self.tools.observed = [use for use in self.tools.observed if use not in backed]
        self._match_http()
        self._pair_by_name_alone()
        placing.anchor(claims, self.partner)

    def partner(self, claim: Claim) -> Observed | None:
        pairings = (self.llm, self.tools, self.mcp, self.backing, self.http)
        return next((thing for p in pairings if (thing := p.partner(claim))), None)

    def _match_model_calls_by_id(self) -> None:
        pair = self.llm.pair
        # Some hosts repeat an id, so equal counts get the first pick.
        pair(
            "response_id",
            lambda c: c.response_id and (c.response_id, c.output_tokens),
            lambda o: [(o.call.response_id, o.call.output_tokens)],
        )
        pair("response_id", lambda c: c.response_id, lambda o: [o.call.response_id])
        # A response id that matched nothing goes no further, except to the very bytes of a
        # reply whose id could not be read.
        pair(
            "response_digest",
            lambda c: (
                (digest := c.response_sha256 or c.evidence_hash) and (digest, bool(c.response_id))
            ),
            lambda o: product(o.body_digests(), {False, not o.call.response_id}),
        )
        pair("request_id", _without_id(lambda c: c.request_id), lambda o: [o.call.request_id])
        listed = {id(t.issued_by): t.tool_call_id for t in self._tool_claims if t.tool_call_id}
        pair(
            "tool_call_id",
            _without_id(lambda c: listed.get(id(c))),
            lambda o: [id for tool in o.tools for id in tool.ids],
        )

    def _match_model_calls_weakly(self) -> None:
        pair, home = self.llm.pair, self._placing.home
        # Retries share a request, so an attempt that ended as the claim says comes first.
        pair(
            "request_digest",
            _without_id(lambda c: (d := c.request_sha256 or c.evidence_hash) and (d, _is_ok(c))),
            lambda o: [(o.exchange.request.body.sha256, o.succeeded)],
        )
        pair(
            "request_digest",
            _without_id(lambda c: c.request_sha256 or c.evidence_hash),
            lambda o: [o.exchange.request.body.sha256],
        )
        pair(
            "trace",
            _without_id(lambda c: c.trace and (c.trace, _is_ok(c))),
            lambda o: [(o.exchange.request.trace, o.succeeded)],
        )
        pair("tokens", _without_id(lambda c: (*_counts(c), c.model)), _counts_and_models)
        pair("tokens", _without_id(lambda c: (*_counts(c), None)), _counts_and_models)
        pair(
            "order",
            _without_id(lambda c: (home(c), _is_ok(c))),
            lambda o: [(o.run, o.succeeded)] if o.best.outcome != "open" else [],
        )
        pair(
            "order",
            _without_id(home),
            lambda o: [o.run] if o.best.outcome == "incomplete" and not o.was_rejected else [],
        )
        # The agent may have seen an id that no row holds yet, or that a crash lost.
        pair("unfinished", home, lambda o: [o.run] if _is_unread(o) else [])

    def _match_tools_by_id(self) -> None:
        pair, issuer = self.tools.pair, self._issuer
        # Some hosts number the calls of each reply from "0".
        pair(
            "tool_call_id",
            lambda c: c.tool_call_id and (issuer(c), c.tool_call_id),
            lambda o: product([o.issuer], o.ids),
        )
        self._pair_keyed(
            self.tools,
            "tool_call_id",
            lambda c, key: c.tool_call_id and (c.tool_call_id, key(_arguments(c))),
            lambda o: product(o.ids, [o.call.arguments.digest]),
            everywhere=False,
        )
        pair("tool_call_id", lambda c: c.tool_call_id, lambda o: o.ids)

    def _match_tools_weakly(self, pairing: Pairing[ToolClaim, ToolUse]) -> None:
        def offers(o: ToolUse) -> Iterator[tuple[bool, str, str]]:
            # An id that matched nothing may only be one that the client made up for lack of one.
            return product({False, not o.ids}, _names(o.call.name), [o.call.arguments.digest])

        def asks(c: ToolClaim, key: Keyed) -> tuple[bool, str | None, str | None]:
            return bool(c.tool_call_id), c.name, key(_arguments(c))

        self._pair_keyed(
            pairing,
            "arguments",
            lambda c, key: (self._issuer(c), asks(c, key)),
            lambda o: product([o.issuer], offers(o)),
            everywhere=False,
        )
        self._pair_keyed(
            pairing,
            "arguments",
            lambda c, key: c.result and (key(c.result), asks(c, key)),
            lambda o: product([s.result.digest for s in o.results[:1]], offers(o)),
            everywhere=False,
        )
        self._pair_keyed(pairing, "arguments", asks, offers)

    def _match_mcp(self) -> None:
        self.mcp.pair("tool_call_id", lambda c: c.tool_call_id, lambda o: [o.call.tool_call_id])
        self.mcp.pair(
            "trace",
            lambda c: c.trace and (c.trace, c.name),
            lambda o: [(o.call.trace, o.call.name)],
        )

        def asks(c: ToolClaim, key: Keyed) -> Hashable:
            return isinstance(c, McpClaim) and (c.name, key(_arguments(c)))

        def offers(o: McpUse) -> list[Hashable]:
            return [(o.call.name, o.call.arguments.digest)]

        def results(o: McpUse) -> list[str | None]:
            return [o.result.digest, o.result.structured] if o.result else []

        # Equal calls may run side by side, so equal results and outcomes get the first pick.
        self._pair_keyed(
            self.mcp,
            "arguments",
            lambda c, key: c.result and (key(c.result), asks(c, key)),
            lambda o: product(results(o), offers(o)),
            everywhere=False,
        )
        self._pair_keyed(
            self.mcp,
            "arguments",
            lambda c, key: (_is_ok(c), asks(c, key)),
            lambda o: product([o.result.outcome == "ok"] if o.result else [], offers(o)),
            everywhere=False,
        )
        self._pair_keyed(self.mcp, "arguments", lambda c, key: asks(c, key) or None, offers)
        # A model's tool call that the agent passed on to a server is reported by its `tool` line.
        for final in (True, False):
            for part in range(3):
                self.mcp.pair(
                    "arguments",
                    lambda c, part=part: self._as_passed_on(c, part),  # type: ignore[misc]
                    lambda o, final=final: [(o.run, *offers(o))] if o.is_final == final else [],  # type: ignore[misc]
                )

    def _as_passed_on(self, claim: ToolClaim, part: int) -> Hashable | None:
        use = self.tools.partner(claim)
        if use and not isinstance(claim, McpClaim) and (names := _names(use.call.name)[part:]):
            return use.run, (names[0], self._salts.key(use.run, _arguments(claim)))
        return None

    def _match_http(self) -> None:
        self.http.pair("response_digest", lambda c: c.response_sha256, Plain.body_digests)

        def asks(c: HttpClaim, key: Keyed) -> Hashable:
            return c.method, c.host, key(c.target)

        def offers(o: Plain) -> list[Hashable]:
            request = o.exchange.request
            return [*product({request.method, None}, [request.host], [request.target, None])]

        self._pair_keyed(
            self.http,
            "url",
            lambda c, key: (c.status_code, asks(c, key)),
            lambda o: product([o.exchange.status, None], offers(o)),
            everywhere=False,
        )
        self._pair_keyed(self.http, "url", asks, offers)

    def _pair_by_name_alone(self) -> None:
        """So that changed arguments are one finding, not an invention beside an omission."""
        home = self._placing.home
        self.tools.pair(
            "name",
            lambda c: None if self.partner(c) else (bool(c.tool_call_id), home(c), c.name),
            lambda o: product({False, not o.ids}, [o.run], [o.call.name]),
        )
        self.mcp.pair(
            "name",
            lambda c: (home(c), c.name) if isinstance(c, McpClaim) else None,
            lambda o: [] if o.was_rejected else [(o.run, o.call.name)],
        )

    def _issuer(self, claim: ToolClaim) -> ModelCall | None:
        return self.llm.partner(claim.issued_by)

    def _pair_keyed[C: Claim, O: Observed](
        self,
        pairing: Pairing[C, O],
        by: str,
        key_of: Callable[[C, Keyed], Hashable | None],
        keys_of: Callable[[O], Iterable[Hashable]],
        everywhere: bool = True,
    ) -> None:
        """Each run has its own salt, so a claim is tried in its likely run before all others."""

        def in_run(run_of: Callable[[C], str | None]) -> None:
            def key(claim: C) -> Hashable | None:
                run = run_of(claim)
                found = key_of(claim, lambda digest: self._salts.key(run, digest))
                return None if found is None else (run, found)

            pairing.pair(by, key, lambda thing: product([thing.run], keys_of(thing)))

        in_run(self._placing.likely_run)
        if everywhere and pairing.claims:
            # Against the runs that are left, only claims that have no partner at all.
            others = [claim for claim in pairing.claims if self.partner(claim)]
            pairing.claims = [claim for claim in pairing.claims if not self.partner(claim)]
            by_run: dict[str | None, list[O]] = {}
            for thing in pairing.observed:
                by_run.setdefault(thing.run, []).append(thing)
            for run in reversed(sorted(by_run, key=lambda run: run == self._placing.focus)):  # noqa: C413
                pairing.observed = by_run[run]
                in_run(lambda _, run=run: run)  # type: ignore[misc]
                by_run[run] = pairing.observed
            pairing.claims += others
            pairing.observed = sorted(
                (t for ts in by_run.values() for t in ts), key=lambda t: t.row
            )


def _without_id(key_of: Callable[[LlmClaim], Hashable]) -> Callable[[LlmClaim], Hashable | None]:
    return lambda claim: None if claim.response_id else key_of(claim)


def _is_ok(claim: Claim) -> bool:
    return claim.status != "error"


def _is_unread(call: ModelCall) -> bool:
    lost = call.best.outcome == "open" or call.best.cause in ("sidecar", "run_closed")
    return lost and not call.call.response_id


def _counts(claim: LlmClaim) -> tuple[int | None, int | None]:
    return claim.input_tokens, claim.output_tokens


def _counts_and_models(observed: ModelCall) -> list[Hashable]:
    call = observed.call
    keys = product(
        {call.input_tokens, call.stated_input_tokens, None},
        {call.output_tokens, call.stated_output_tokens, None},
        {call.model, observed.exchange.request.model, None},
    )
    return [key for key in keys if key[:2] != (None, None)]


def _arguments(claim: ToolClaim) -> str | None:
    return claim.arguments.digest if claim.arguments else None


def _names(name: str) -> list[str]:
    """A tool's name, then without the prefixes that clients give to an MCP server's tools."""
    shorter = (name.rpartition("__")[2], name.partition("_")[2], name.rpartition(".")[2])
    return list(dict.fromkeys((name, *filter(None, shorter))))
