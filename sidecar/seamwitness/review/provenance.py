"""Whether a run's rows back a fact. It compares digests, and reads no ledger and no content."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from msgspec import UNSET, Struct

from seamwitness.diff import gaps
from seamwitness.diff.gathering import Wire
from seamwitness.diff.observed import McpUse, ModelCall, Salts, ToolUse
from seamwitness.diff.outcomes import Gap, Outcomes
from seamwitness.errors import SeamwitnessError, TooLargeError
from seamwitness.hosts import normal
from seamwitness.log import rows
from seamwitness.log.history import History
from seamwitness.log.report import Note, Terms
from seamwitness.review.desk import Desk
from seamwitness.runs.standing import Standing
from seamwitness.wire import canonical, tool_results

MAX_ROWS = 250_000
_LISTED = 20

type Basis = Literal["server", "provider", "agent"]
_BACKED: dict[Basis, str] = {
    "server": "The call and the server's answer are on the wire.",
    "provider": "The provider's reply is on the wire.",
    "agent": "A model asked for the call, and the agent sent a result back. That it ran in"
    " between is the agent's word.",
}


class Fact(Struct, kw_only=True):
    """About a tool, or else about a model's reply. All that it gives must hold of one call."""

    tool: str | None = None
    server: str | None = None
    arguments: Any = UNSET
    some_arguments: dict[str, Any] = {}
    result: Any = UNSET
    status: Literal["ok", "error", "any"] = "ok"
    reply: str | None = None
    response_id: str | None = None
    response_sha256: str | None = None

    def check(self) -> None:
        of_tool = self.arguments is not UNSET or self.result is not UNSET or self.status != "ok"
        of_tool = of_tool or self.server is not None or bool(self.some_arguments)
        of_reply = (self.reply, self.response_id, self.response_sha256) != (None, None, None)
        if (self.tool is not None) == of_reply or (of_reply and of_tool):
            raise SeamwitnessError("a fact is about a `tool` or about a model's reply: give one")
        # As from a variable that a script forgot to set.
        if "" in (self.tool, self.server, self.reply, self.response_id, self.response_sha256):
            raise SeamwitnessError("a name, an id, a digest or a reply cannot be empty")
        try:
            canonical.check_depth([self.arguments, self.some_arguments, self.result])
        except ValueError as error:
            raise SeamwitnessError(f"the fact is {error}") from None


class Provenance(Struct, kw_only=True):
    answer: Literal["backed", "absent", "unknown"]
    summary: str
    basis: Basis | None = None
    """Whose word it rests on."""
    rows: list[int] = []
    """Those of the newest call that backs it."""
    gaps: list[Note] = []
    """The first 20."""
    log_size: int


def check(
    desk: Desk,
    run: Standing,
    fact: Fact,
    terms: Terms,
    progress: Callable[[int], None] = lambda _: None,
) -> Provenance:
    fact.check()
    history, salt = _history(desk, run, progress), desk.salt(run)
    salts, wire, out = Salts({run.id: salt} if salt else {}), Wire(history), Outcomes()
    gaps.of_runs(out, history, salts)
    gaps.of_exchanges(out, wire, (), history, terms)
    notes = [one.note for _, one in out.by_run[run.id] if isinstance(one, Gap)]
    search = _Search(fact, lambda digest: salts.key(run.id, digest), notes)
    found = list(search.among(wire))
    if backing := [one for one in found if not one.doubt]:
        best = max(backing, key=lambda one: (one.basis != "agent", one.rows))
        summary, size = _BACKED[best.basis], desk.size
        return Provenance(
            answer="backed", summary=summary, basis=best.basis, rows=best.rows, log_size=size
        )
    notes = [Note(rule="unconfirmed", summary=one.doubt, rows=one.rows) for one in found] + notes
    if not (wire.model_calls or wire.mcp_uses or notes):
        summary = "No model or MCP call was seen in the run, as when an agent avoids the proxy."
        notes.append(Note(rule="no_calls", summary=summary))
    if notes:
        summary = "No row backs it, but the rows have gaps."
        return Provenance(
            answer="unknown", summary=summary, gaps=notes[:_LISTED], log_size=desk.size
        )
    so_far = " so far" * (run.closing_row is None)
    near = f" The nearest is in row {search.near[1]}: {search.near[0]}." if search.near else ""
    return Provenance(
        answer="absent", summary=f"No row backs it{so_far}.{near}", log_size=desk.size
    )


def _history(desk: Desk, run: Standing, progress: Callable[[int], None]) -> History:
    if (desk.last_rows(run, 1)[0].run_seq or 0) >= MAX_ROWS:
        raise TooLargeError(f"provenance is checked in runs of at most {MAX_ROWS:,} rows")
    history = History(run.opened)
    for row in desk.all_rows(run):
        history.extend([row])
        progress(row.run_seq or 0)
    return history


@dataclass
class _Found:
    basis: Basis
    rows: list[int]
    doubt: str = ""


class _Search:
    def __init__(self, fact: Fact, key: Callable[[str], str | None], notes: list[Note]) -> None:
        self._fact, self._name = fact, rows.cap(fact.tool or "")
        self._untrusted = {n.rows[0] for n in notes if n.rule in ("unknown_host", "batch_unknown")}
        self.near: tuple[str, int] | None = None
        given = fact.result is not UNSET
        self._results = {key(tool_results.read(one)[0]) for one in _spellings(fact.result) if given}
        self._replies = {key(canonical.digest(text)) for text in _spellings(fact.reply)}
        self._some = {
            rows.cap(n, 64): key(canonical.digest(v)) for n, v in fact.some_arguments.items()
        }
        whole = None if fact.arguments is UNSET else canonical.arguments(fact.arguments).digest
        self._whole = whole and (key(whole) or "erased")

    def among(self, wire: Wire) -> Iterator[_Found]:
        if self._fact.tool is None:
            yield from filter(None, map(self._reply, wire.model_calls))
            return
        on_servers = filter(self._is_call, (*wire.mcp_uses, *wire.wrapped_uses))
        yield from filter(None, map(self._mcp, on_servers))
        # What a server was sent outranks what the agent then told a model.
        is_served = any(use.call.name == self._name for use in wire.mcp_uses)
        if self._fact.server is None and not is_served:
            yield from filter(None, map(self._local, filter(self._is_call, wire.tool_uses)))

    def _is_call(self, use: ToolUse | McpUse) -> bool:
        call, request, server = use.call, use.exchange.request, self._fact.server
        if call.name != self._name:
            return False
        if server and normal(server) not in (request.host, f"{request.host}:{request.port}"):
            return False
        each = call.arguments.each
        if self._whole not in (None, call.arguments.digest) or any(
            not digest or each.get(name) != digest for name, digest in self._some.items()
        ):
            self.near = self.near or ("it has other arguments", use.row)
            return False
        return True

    def _mcp(self, use: McpUse) -> _Found | None:
        found = _Found("server", use.row_numbers)
        if use.was_rejected or use.round.outcome == "input_required":
            self.near = "the server did not run it", use.row
            return None
        if not use.is_final:
            found.doubt = f"It was called, but no answer was seen ({use.outcome})."
        elif not self._ended_so(use.row, use.status == "error", use.digests):
            return None
        elif use.exchange.by_agent:
            found.doubt = "It was recorded only on the agent's own side."
        return found

    def _local(self, use: ToolUse) -> _Found | None:
        if use.call.partial:
            return None
        if not use.results:
            doubt = "A model asked for it, but no result was seen to be sent back."
            return _Found("agent", [use.row], doubt)
        # The first is what the tool gave; a later request could carry anything under that id.
        sent = use.results[0]
        found = _Found("agent", [use.row, sent.carrier.seq])
        digests = [sent.result.digest, sent.result.bare or ""]
        if use.maybe_swapped or use.maybe_unsent:
            found.doubt = "Its result has no id, and cannot be told from another call's."
        elif not self._ended_so(use.row, bool(sent.result.error), digests):
            return None
        return self._vouched(found, use.issuer)

    def _ended_so(self, row: int, failed: bool, digests: list[str]) -> bool:
        if self._fact.status not in ("any", "error" if failed else "ok"):
            self.near = f"it {'failed' if failed else 'did not fail'}", row
        elif self._results and self._results.isdisjoint(digests):
            self.near = "it has another result", row
        else:
            return True
        return False

    def _reply(self, seen: ModelCall) -> _Found | None:
        fact, call, found = self._fact, seen.call, _Found("provider", seen.row_numbers)
        if seen.was_rejected or fact.response_id not in (None, call.response_id):
            return None
        if seen.best.outcome != "complete":
            found.doubt = "A reply was cut, so it cannot be compared."
            return found
        if fact.response_sha256 and fact.response_sha256.lower() not in seen.body_digests():
            return None
        if fact.reply and self._replies.isdisjoint(filter(None, (call.text, call.shown))):
            self.near = ("it has another text", seen.row) if fact.response_id else None
            return None
        return None if call.error else self._vouched(found, seen)

    def _vouched(self, found: _Found, seen: ModelCall) -> _Found:
        if any(exchange.request.seq in self._untrusted for exchange in seen.exchanges):
            found.doubt = "It came from a host or a file that the agent may own."
        return found


def _spellings(value: Any) -> list[Any]:
    """A file or a shell adds a last newline or takes it away, and may change the others."""
    if not isinstance(value, str):
        return [value]
    texts = (value, value.replace("\r\n", "\n"))
    return [spelled for text in texts for spelled in (text, text.removesuffix("\n"), f"{text}\n")]
