"""A fact, and the search for the calls that it may be about."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from msgspec import UNSET, Struct

from seamwitness.diff.gaps import has_unproven_host, is_trusted
from seamwitness.diff.gathering import Wire
from seamwitness.diff.observed import McpUse, ModelCall, ToolUse
from seamwitness.errors import SeamwitnessError
from seamwitness.hosts import HostRule, normal
from seamwitness.log import rows
from seamwitness.log.history import History
from seamwitness.log.report import Terms
from seamwitness.wire import canonical, tool_results

type Basis = Literal["server", "provider", "agent", "workspace"]

_MAX_PATH = 4096


class Fact(Struct, kw_only=True):
    """About a tool, a model's reply or a file. All that it gives must hold of one call."""

    tool: str | None = None
    server: str | None = None
    arguments: Any = UNSET
    some_arguments: dict[str, Any] = {}
    result: Any = UNSET
    status: Literal["ok", "error", "any"] = "ok"
    reply: str | None = None
    response_id: str | None = None
    response_sha256: str | None = None
    written: str | None = None
    deleted: str | None = None

    @property
    def path(self) -> str | None:
        return self.written or self.deleted

    def check(self) -> None:
        of_tool = self.arguments is not UNSET or self.result is not UNSET or self.status != "ok"
        of_tool = of_tool or self.server is not None or bool(self.some_arguments)
        of_reply = (self.reply, self.response_id, self.response_sha256) != (None, None, None)
        subjects = sum(name is not None for name in (self.tool, self.written, self.deleted))
        if subjects + of_reply != 1 or (of_tool and self.tool is None):
            raise SeamwitnessError(
                "a fact is about a `tool`, a model's reply, or a file that was `written` or"
                " `deleted`: give one"
            )
        # As from a variable that a script forgot to set.
        if "" in (self.tool, self.server, self.reply, self.response_id, self.response_sha256):
            raise SeamwitnessError("a name, an id, a digest or a reply cannot be empty")
        if self.tool is None and not of_reply and not 0 < len(self.path or "") <= _MAX_PATH:
            raise SeamwitnessError(f"a path cannot be empty, or over {_MAX_PATH:,} characters")
        try:
            canonical.check_depth([self.arguments, self.some_arguments, self.result])
        except ValueError as error:
            raise SeamwitnessError(f"the fact is {error}") from None


@dataclass
class Found:
    basis: Basis
    rows: list[int]
    doubt: str = ""
    """Why it does not back the fact, though it may be that call."""
    summary: str = ""
    """Of a file's change."""


class Search:
    def __init__(
        self, fact: Fact, key: Callable[[str], str | None], history: History, terms: Terms
    ) -> None:
        self._fact, self._name, self._history = fact, rows.cap(fact.tool or ""), history
        self._providers = [HostRule.parse(text) for text in terms.providers]
        self._servers = {name: normal(host) for name, host in terms.mcp_servers.items()}
        self.near: tuple[str, int] | None = None
        given = fact.result is not UNSET
        self._results = {key(tool_results.read(one)[0]) for one in _spellings(fact.result) if given}
        self._replies = {key(canonical.digest(text)) for text in _spellings(fact.reply)}
        self._some = {
            rows.cap(n, 64): key(canonical.digest(v)) for n, v in fact.some_arguments.items()
        }
        whole = None if fact.arguments is UNSET else canonical.arguments(fact.arguments).digest
        self._whole, self._empty = whole and (key(whole) or "erased"), key(canonical.digest({}))

    def among(self, wire: Wire) -> list[Found]:
        found = map(self._reply, wire.model_calls) if self._fact.tool is None else self._tools(wire)
        return list(filter(None, found))

    def _tools(self, wire: Wire) -> Iterator[Found | None]:
        issued = [use for use in wire.tool_uses if use.call.name == self._name]
        served = [
            use
            for use in (*wire.mcp_uses, *wire.wrapped_uses)
            # Clients put the server's name before the tool's, for a model.
            if use.call.name == self._name or self._name.endswith(f"__{use.call.name}")
        ]
        asked = {use.call.arguments.digest for use in issued if not self._fact.server}
        for call in served:
            if call.call.name == self._name or call.call.arguments.digest in asked:
                yield self._with_arguments(call, self._mcp)
        if self._fact.server:
            return
        # What a server was sent outranks what the agent then told a model.
        seen = [use for use in served if not use.exchange.by_agent]
        sent = {use.call.arguments.digest for use in seen}
        for use in (use for use in issued if use.call.arguments.digest not in sent):
            found = self._with_arguments(use, self._local)
            if found and not all(call.was_rejected for call in seen):
                found.doubt = "A model asked for it, but a server got other arguments."
            yield found
        yield from map(self._at_provider, wire.model_calls)

    def _with_arguments[U: (ToolUse, McpUse)](
        self, use: U, judge: Callable[[U], Found | None]
    ) -> Found | None:
        own = use.call.arguments
        is_unlisted = not own.each and own.digest != self._empty
        differs = any(not digest or own.each.get(n) != digest for n, digest in self._some.items())
        if self._whole not in (None, own.digest) or (differs and not is_unlisted):
            self.near = self.near or ("it has other arguments", use.row)
            return None
        if (found := judge(use)) and differs:
            found.doubt = "Its arguments were not recorded one by one; give them all."
        return found

    def _mcp(self, use: McpUse) -> Found | None:
        request, server = use.exchange.request, self._fact.server
        names = {request.host, f"{request.host}:{request.port}"}
        if server and normal(server) not in names:
            self.near = self.near or (f"it went to {request.host}", use.row)
            return None
        if use.was_rejected or use.round.outcome == "input_required":
            self.near = "the server did not run it", use.row
            return None
        found = Found("server", use.row_numbers)
        if not use.is_final:
            found.doubt = f"It was called, but no answer was seen ({use.outcome})."
        elif not self._ended_so(use.row, use.status == "error", use.digests):
            return None
        else:
            found.doubt = self._doubt_of_server(use, names)
        return found

    def _doubt_of_server(self, use: McpUse, names: set[str]) -> str:
        host, answer = use.exchange.request.host, use.exchange.answer
        if use.exchange.by_agent:
            return "It was recorded only on the agent's own side."
        if has_unproven_host(use.exchange):
            return f"The observer could not confirm that it went to {host}."
        if use.call.name != self._name:
            prefix = self._name.removesuffix(f"__{use.call.name}").removeprefix("mcp__")
            is_meant = self._servers.get(prefix) in names
            return "" if is_meant else f"It went to {host}, which --mcp-server does not name so."
        is_named = bool(answer and answer.peer and answer.peer.named)
        if self._fact.server or is_named or names & {*self._servers.values()}:
            return ""
        return f"It went to {host}, which the agent may own; name the `server`."

    def _local(self, use: ToolUse) -> Found | None:
        if use.call.partial:
            return None
        if not use.results:
            doubt = "A model asked for it, but no result was seen to be sent back."
            return Found("agent", [use.row], doubt)
        # The first is what the tool gave; a later request could carry anything under that id.
        sent = use.results[0]
        found = Found("agent", [use.row, sent.carrier.seq])
        digests = [sent.result.digest, sent.result.bare or ""]
        if use.maybe_swapped or use.maybe_unsent:
            found.doubt = "Its result has no id, and cannot be told from another call's."
        elif not self._ended_so(use.row, bool(sent.result.error), digests):
            return None
        return self._vouched(found, use.issuer)

    def _at_provider(self, seen: ModelCall) -> Found | None:
        if self._name not in seen.call.provider_tools:
            return None
        found = Found("provider", seen.row_numbers)
        if self._whole or self._some or self._results or self._fact.status != "any":
            found.doubt = "The provider ran it, but the rows do not say with what, or how it ended."
        return self._vouched(found, seen)

    def _ended_so(self, row: int, failed: bool, digests: list[str]) -> bool:
        if self._fact.status not in ("any", "error" if failed else "ok"):
            self.near = f"it {'failed' if failed else 'did not fail'}", row
        elif self._results and self._results.isdisjoint(digests):
            self.near = "it has another result", row
        else:
            return True
        return False

    def _reply(self, seen: ModelCall) -> Found | None:
        fact, call, found = self._fact, seen.call, Found("provider", seen.row_numbers)
        if seen.was_rejected or fact.response_id not in (None, call.response_id):
            return None
        if seen.best.outcome != "complete":
            found.doubt = "A reply is not whole, so it cannot be compared."
            return found
        if fact.response_sha256 and fact.response_sha256.lower() not in seen.body_digests():
            return None
        if fact.reply and self._replies.isdisjoint(filter(None, (call.text, call.shown))):
            self.near = ("it has another text", seen.row) if fact.response_id else None
            return None
        return None if call.error else self._vouched(found, seen)

    def _vouched(self, found: Found, seen: ModelCall) -> Found:
        if not all(self._is_a_providers(exchange.request) for exchange in seen.exchanges):
            found.doubt = (
                "The reply is not known to come from a provider, or a host that you named."
            )
        return found

    def _is_a_providers(self, request: rows.Request) -> bool:
        exchange = self._history.exchanges[request.seq]
        if exchange.items and not self._history.fetches.is_named(exchange):
            return False  # A file that the agent may have written.
        if has_unproven_host(exchange):
            return False
        if any(rule.matches(request.host, request.port) for rule in self._providers):
            return True
        peer = exchange.answer.peer if exchange.answer else None
        return bool(peer and is_trusted(request.host, peer))


def _spellings(value: Any) -> list[Any]:
    """A file or a shell adds a last newline or takes it away, and may change the others."""
    if not isinstance(value, str):
        return [value]
    texts = (value, value.replace("\r\n", "\n"))
    return [spelled for text in texts for spelled in (text, text.removesuffix("\n"), f"{text}\n")]
