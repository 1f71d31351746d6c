"""The keys that join claims with tool calls, MCP calls and plain exchanges, strongest first.

Their digests are keyed with each run's salt, so such a key is made for one run at a time.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from itertools import product

from seamwitness.diff.memory import Memory
from seamwitness.diff.observed import McpUse, ModelCall, Observed, Plain, Salts, ToolUse
from seamwitness.diff.pairing import Pairing
from seamwitness.diff.placing import Placing
from seamwitness.ledgers import tool_names
from seamwitness.ledgers.claims import Claim, HttpClaim, LlmClaim, McpClaim, ToolClaim

type Keyed = Callable[[str | None], str | None]
type KeyOf[C] = Callable[[C, Keyed], Hashable | None]
type KeysOf[O] = Callable[[O], Iterable[Hashable]]
type Tools = Pairing[ToolClaim, ToolUse]
type Mcp = Pairing[ToolClaim, McpUse]

type _Identity = tuple[str | None, str | None, str | None]
"""A run, a tool's name, and its arguments under that run's salt."""
type Likeness = tuple[KeyOf[ToolClaim], KeysOf[McpUse]]
"""What a claim says of an MCP call's end, and what the wire shows of it."""

type _Sieve[C, O] = tuple[Callable[[C], Hashable], KeysOf[O]]
"""The part of a key that needs no salt."""

_SPARE_TRIES = 20_000
"""How often claims of one name are tried in runs that neither their place nor time points to."""

_SAME_END: list[Likeness] = [
    (lambda c, key: (key(c.result), c.status), lambda o: product(o.digests, [o.status])),
    (lambda c, key: key(c.result), lambda o: o.digests),
    (lambda c, _: c.result and _status(c), lambda o: [o.status] if o.digests else []),
]
_SAME_STATUS: Likeness = lambda c, _: _status(c), lambda o: [] if o.was_rejected else [o.status]
_TURNED_AWAY: Likeness = lambda c, _: _status(c), lambda o: [o.status]
_FINAL: Likeness = lambda c, _: None, lambda o: [None] if o.is_final else []
_SENT: Likeness = lambda c, _: None, lambda o: [] if o.was_rejected else [None]


class ToolKeys:
    def __init__(
        self,
        calls: Pairing[LlmClaim, ModelCall],
        salts: Salts,
        placing: Placing,
        foreign_runs: Mapping[str | None, int],
        partner: Callable[[Claim], Observed | None],
        memory: Memory,
    ) -> None:
        self._memory = memory
        self._calls, self._salts, self._placing = calls, salts, placing
        self._foreign_runs, self._partner = foreign_runs, partner

    def tools_by_id(self, tools: Tools) -> None:
        # Some hosts number the calls of each reply from "0".
        tools.pair(
            "tool_call_id",
            lambda c: (issuer := self._calls.partner(c.issued_by)) and (issuer, c.tool_call_id),
            lambda o: product([o.issuer], o.ids),
        )
        if not _are_unique(tools):
            self._nearby(
                tools,
                "tool_call_id",
                lambda c, key: c.tool_call_id and (c.tool_call_id, key(_arguments(c))),
                lambda o: product(o.ids, [o.call.arguments.digest]),
            )
        tools.pair("tool_call_id", lambda c: c.tool_call_id, lambda o: o.ids)

    def tools_by_arguments(self, tools: Tools) -> None:
        def name(c: ToolClaim) -> Hashable:
            return bool(c.tool_call_id), tool_names.plain(c.name or "")

        def names(o: ToolUse) -> Iterable[Hashable]:
            # An id that matched nothing may only be one that the client made up for lack of one.
            return product({False, not o.ids}, tool_names.parts(o.call.name))

        def asks(c: ToolClaim, key: Keyed) -> Hashable:
            return name(c), key(_arguments(c))

        def offers(o: ToolUse) -> Iterable[Hashable]:
            return product(names(o), [o.call.arguments.digest])

        self._nearby(
            tools,
            "arguments",
            lambda c, key: (issuer := self._calls.partner(c.issued_by)) and (issuer, asks(c, key)),
            lambda o: product([o.issuer], offers(o)),
        )

        def asks_result(c: ToolClaim, key: Keyed, marked: bool, later: bool) -> Hashable | None:
            next_run = self._placing.run_after(self._placing.likely_run(c)) if later else None
            result = self._salts.key(next_run, c.result) if later else key(c.result)
            return result and ((result, c.status == "error" if marked else None), asks(c, key))

        def offers_result(o: ToolUse) -> Iterable[Hashable]:
            results = [sent.result for sent in o.results[:1]]
            ends = [(r.digest, failed) for r in results for failed in (bool(r.error), None)]
            return product(ends, offers(o))

        for marked, later in product((True, False), (False, True)):
            asks_so = partial(asks_result, marked=marked, later=later)
            self._nearby(tools, "arguments", asks_so, offers_result)
        self._anywhere(tools, "arguments", asks, offers, (name, names))

    def mcp(self, mcp: Mcp, tools: Tools) -> None:
        def asks(c: ToolClaim, key: Keyed) -> Hashable | None:
            return (c.name, key(_arguments(c))) if isinstance(c, McpClaim) else None

        def offers(o: McpUse) -> list[Hashable]:
            return [(o.call.name, o.call.arguments.digest)]

        if not mcp.observed:
            return
        mcp.pair("tool_call_id", lambda c: c.tool_call_id, lambda o: [o.call.tool_call_id])
        mcp.pair(
            "trace",
            lambda c: c.trace and (c.trace, c.name),
            lambda o: [(o.call.trace, o.call.name)],
        )

        def keys(likeness: Likeness) -> Likeness:
            says, shows = likeness
            return (
                lambda c, key: (rest := asks(c, key)) and (says(c, key), rest),
                lambda o: product(shows(o), offers(o)),
            )

        by_name: _Sieve[ToolClaim, McpUse] = lambda c: c.name, lambda o: [o.call.name]
        # Equal calls may run side by side, so equal results and outcomes get the first pick.
        for likeness, later in product((*_SAME_END, _SAME_STATUS), (False, True)):
            self._nearby(mcp, "arguments", *keys(likeness), later=later)
        self._anywhere(mcp, "arguments", *keys(_SAME_STATUS), by_name)
        for likeness, later in product((_TURNED_AWAY, _SENT), (False, True)):
            self._nearby(mcp, "arguments", *keys(likeness), later=later)
        self._anywhere(mcp, "arguments", asks, offers, by_name)
        self._passed_on(mcp, tools)

    def earlier_rounds(self, rounds: Mcp, mcp: Mcp, tools: Tools) -> None:
        rounds.claims = mcp.claims
        self.mcp(rounds, tools)
        # One line for the whole call is about its end, whichever round it was found by.
        for by in dict.fromkeys(by for _, _, by in rounds.pairs):
            lasts = {id(claim): use.last for claim, use, key in rounds.pairs if key == by}
            mcp.pair(by, partial(_look_up, lasts), lambda o: [o])
        mcp.claims = [claim for claim in mcp.claims if not rounds.partner(claim)]

    def _passed_on(self, mcp: Mcp, tools: Tools) -> None:
        """A model's tool call that the agent sent on to a server is reported by its `tool` line."""
        served = {tool_names.plain(use.call.name) for use in mcp.observed}
        last_rows = {use.run: use.row for use in mcp.observed}

        def asks(c: ToolClaim, later: bool) -> _Identity | None:
            if isinstance(c, McpClaim) or not (use := tools.partner(c)):
                return None
            if not later and last_rows.get(use.run, 0) < use.exchange.id:
                return None
            # While a person is asked for approval, the run may be cut by idle time.
            run = self._placing.run_after(use.run) if later else use.run
            name = next((n for n in tool_names.parts(use.call.name) if n in served), None)
            return run, name, self._salts.key(run, _arguments(c))

        def identity(o: McpUse) -> _Identity:
            return o.run, tool_names.plain(o.call.name), o.call.arguments.digest

        def pair(likeness: Likeness, later: bool) -> None:
            def key(c: ToolClaim) -> Hashable | None:
                call = asks(c, later)
                return call and (likeness[0](c, partial(self._salts.key, call[0])), call)

            mcp.pair("arguments", key, lambda o: product(likeness[1](o), [identity(o)]))

        for later, likeness in product((False, True), (*_SAME_END, _SAME_STATUS, _FINAL, _SENT)):
            pair(likeness, later)

        # A line whose call an `mcp` line tells of is not about an attempt that was turned away.
        told: Counter[Hashable] = Counter(
            identity(use) for claim, use, _ in mcp.pairs if not tools.partner(claim)
        )

        def asks_untold(c: ToolClaim, later: bool) -> Hashable | None:
            told[key := asks(c, later)] -= 1
            return key if told[key] < 0 else None

        for later in False, True:
            mcp.pair("arguments", partial(asks_untold, later=later), lambda o: [identity(o)])

    def http(self, http: Pairing[HttpClaim, Plain]) -> None:
        def asks(c: HttpClaim, key: Keyed) -> Hashable:
            return c.method, c.host, key(c.target)

        def offers(o: Plain) -> Iterable[Hashable]:
            request = o.exchange.request
            return product({request.method, None}, [request.host], [request.target, None])

        self._nearby(
            http,
            "url",
            lambda c, key: (c.status_code, c.response_sha256, asks(c, key)),
            lambda o: product([o.exchange.status, None], [*o.body_digests(), None], offers(o)),
        )
        self._anywhere(
            http, "url", asks, offers, (lambda c: c.host, lambda o: [o.exchange.request.host])
        )
        http.pair("response_digest", lambda c: c.response_sha256, Plain.body_digests)

    def never_agreed(self, tools: Tools, mcp: Mcp, http: Pairing[HttpClaim, Plain]) -> None:
        """An erased call that no ledger agreed with can be told by its name alone: a gap."""

        def pair[C: Claim, O: Observed](
            pairing: Pairing[C, O], name: Callable[[C], Hashable], names: KeysOf[O]
        ) -> None:
            def offers(o: O) -> Iterable[Hashable]:
                is_lost = o.run in self._memory.erased and not self._memory.agreed_with(o)
                return names(o) if is_lost and self._counts(o) else ()

            pairing.pair("name", lambda c: None if self._partner(c) else name(c), offers)

        if self._memory.erased:
            pair(
                tools,
                lambda c: (bool(c.tool_call_id), tool_names.plain(c.name or "")),
                lambda o: product({False, not o.ids}, tool_names.parts(o.call.name)),
            )
            pair(
                mcp, lambda c: c.name if isinstance(c, McpClaim) else None, lambda o: [o.call.name]
            )
            pair(http, lambda c: c.host, lambda o: [o.exchange.request.host])

    def tools_by_name(self, tools: Tools) -> None:
        """So that changed arguments are one finding, not an invention beside an omission."""
        home, issuer = self._placing.home, self._calls.partner
        tools.pair(
            "name",
            lambda c: (
                None if self._partner(c) else (bool(c.tool_call_id), issuer(c.issued_by), c.name)
            ),
            lambda o: product({False, not o.ids}, [o.issuer], [o.call.name]),
        )
        tools.pair(
            "name",
            lambda c: None if self._partner(c) else (bool(c.tool_call_id), home(c), c.name),
            lambda o: product({False, not o.ids}, [o.run], [o.call.name]),
        )
        # A handoff's span says only which reply asked for it.
        tools.pair(
            "order",
            lambda c: None if c.name or c.arguments or c.tool_call_id else issuer(c.issued_by),
            lambda o: [o.issuer],
        )

    def mcp_by_name(self, mcp: Mcp) -> None:
        home = self._placing.home
        mcp.pair(
            "name",
            # Two traces that differ are of two calls.
            lambda c: (home(c), c.name, bool(c.trace)) if isinstance(c, McpClaim) else None,
            lambda o: product(
                [] if o.was_rejected else [o.run], [o.call.name], {False, not o.call.trace}
            ),
        )

    def _nearby[C: Claim, O: Observed](
        self,
        pairing: Pairing[C, O],
        by: str,
        key_of: KeyOf[C],
        keys_of: KeysOf[O],
        only_run: str | None = None,
        later: bool = False,
    ) -> None:
        """Tries each claim in its likely run, or `later` in the next: idle time may cut a turn."""
        memory = self._memory

        def key(claim: C) -> Hashable | None:
            run = only_run or self._placing.likely_run(claim)
            run = self._placing.run_after(run) if later else run
            if run in self._foreign_runs and not self._placing.comes_first(claim):
                return None
            if run in memory.erased:
                return run, memory.whole(claim)
            found = key_of(claim, partial(self._salts.key, run))
            return None if found is None else (run, found)

        def keys(thing: O) -> Iterable[Hashable]:
            own = memory.agreed_with(thing) if thing.run in memory.erased else keys_of(thing)
            return product([thing.run], own) if self._counts(thing) else ()

        pairing.pair(by, key, keys)

    def _counts(self, thing: Observed) -> bool:
        """An equal call in a run that the ledger is not about witnesses nothing.

        Only that run's last turn does, which pruning may leave at the ledger's top.
        """
        return thing.row >= self._foreign_runs.get(thing.run, 0)

    def _anywhere[C: Claim, O: Observed](
        self,
        pairing: Pairing[C, O],
        by: str,
        key_of: KeyOf[C],
        keys_of: KeysOf[O],
        sieve: _Sieve[C, O],
    ) -> None:
        """Then tries those that have no partner at all in each run, the newest first.

        Each try costs a digest under that run's salt. So where many claims meet many runs, a run
        is offered only the last that are left, which in a ledger that keeps order are its own.
        """
        self._nearby(pairing, by, key_of, keys_of)
        claims, things = pairing.claims, pairing.observed
        name_of, names_of = sieve
        left: dict[Hashable, list[int]] = defaultdict(list)
        for at, claim in enumerate(claims if things else ()):
            if not self._partner(claim):
                left[name_of(claim)].append(at)
        by_run: dict[str | None, list[O]] = defaultdict(list)
        for thing in filter(self._counts, things if left else ()):
            if not left.keys().isdisjoint(names_of(thing)):
                by_run[thing.run].append(thing)
        focus = [self._placing.focus] if self._placing.focus in by_run else []
        for run in dict.fromkeys([*focus, *reversed(by_run)]):
            spare = len(claims) if run in focus else _SPARE_TRIES // len(by_run)
            tried: list[int] = []
            for name, count in Counter(n for o in by_run[run] for n in names_of(o)).items():
                tried += left[name][-(most := spare + 4 * count) :]
                del left[name][-most:]
            tried.sort()
            pairing.claims, pairing.observed = [claims[at] for at in tried], by_run[run]
            self._nearby(pairing, by, key_of, keys_of, run)
            for at in tried:
                if not pairing.partner(claims[at]):
                    left[name_of(claims[at])].append(at)
        taken = set(pairing.partners.values())
        pairing.claims = [claim for claim in claims if not pairing.partner(claim)]
        pairing.observed = sorted((t for t in things if t not in taken), key=lambda t: t.row)


def _are_unique(tools: Tools) -> bool:
    """Whether the ids leave no choice, which the arguments would have to make."""
    claimed = [claim.tool_call_id for claim in tools.claims if claim.tool_call_id]
    seen = [id for use in tools.observed for id in use.ids]
    one_each = len(seen) == sum(bool(use.call.id or use.call.item_id) for use in tools.observed)
    return one_each and len(set(seen)) == len(seen) and len(set(claimed)) == len(claimed)


def _status(claim: ToolClaim) -> str:
    return claim.status or "ok"


def _look_up(table: Mapping[int, Hashable], claim: Claim) -> Hashable | None:
    return table.get(id(claim))


def _arguments(claim: ToolClaim) -> str | None:
    return claim.arguments.digest if claim.arguments else None
