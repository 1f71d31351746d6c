"""One tool call, from the lines that tell of its start, its arguments and its result."""

from contextlib import suppress
from datetime import datetime
from typing import Any

import jiter

from seamwitness.ledgers import limits
from seamwitness.ledgers.claims import Claim, LlmClaim, McpClaim, Status, ToolClaim
from seamwitness.ledgers.claude_code import arguments
from seamwitness.ledgers.claude_code.lines import ToolResult, ToolUse, capped, string
from seamwitness.log.rows import cap
from seamwitness.wire import canonical, tool_results

_UNPARSED = "__unparsedToolInput"
_REFUSED = "<tool_use_error>InputValidationError"

_EMPTY = canonical.digest({})
_LOST = canonical.result(
    "[Tool call interrupted: the session ended before this call's result was recorded, so its"
    " outcome is unknown. Check whether it took effect before relying on it or running it again.]"
)


class Tools:
    def __init__(self, claims: list[Claim]) -> None:
        self._claims = claims
        self._by_id: dict[str, ToolClaim] = {}
        self._results: set[tuple[str, str, Status]] = set()
        self._started: list[tuple[ToolClaim, ToolClaim]] = []
        self._strays: list[ToolClaim] = []
        self._forks: set[str] = set()
        self._lost: dict[str, Any] = {}
        """What stands in the ledger for arguments that the client says it could not parse."""

    def ask(
        self,
        place: str,
        time: datetime | None,
        use: ToolUse,
        by: LlmClaim | None,
        folders: list[str],
    ) -> ToolClaim:
        known = self._by_id.get(use.id)
        claim = self._at(place, time, use.id, anew=bool(known and known.issued_by))
        claim.name, claim.issued_by = cap(use.name), by
        claim.arguments = canonical.arguments(given := _recovered(use.input))
        claim.rewrites = arguments.rewrites(use.name, given, folders)
        if isinstance(given, dict) and _UNPARSED in given:
            claim.arguments, self._lost[use.id] = None, given
        if by and is_fork(use):  # The line of its start is not always compared.
            self._forks.add(use.id)
        elif by:
            claim.owes = ("arguments", "result")
        if use.name.startswith("mcp__"):
            claim.echoes = [_to_server(place, use.name, claim, given)]
        return claim

    def start(self, place: str, time: datetime | None, use: ToolUse, folders: list[str]) -> None:
        """It stands for the call until the reply's own line comes, and is then an echo."""
        if use.id not in self._by_id:
            self.ask(place, time, use, None, folders)
        echo = ToolClaim(places=[place], name=cap(use.name))
        if arguments.is_known(use.name):
            echo.arguments = canonical.arguments(use.input)
            echo.rewrites = arguments.rewrites(use.name, use.input, folders)
        self._started.append((self._by_id[use.id], echo))

    def finish(self) -> None:
        for claim, echo in self._started:
            if echo.name != claim.name or echo.arguments not in (None, claim.arguments):
                claim.echoes.append(echo)
        # A result does not report a call whose block was taken from its reply.
        for claim in self._strays:
            if not claim.name:
                claim.tool_call_id = None

    def answer(
        self, place: str, time: datetime | None, result: ToolResult, is_first: bool
    ) -> ToolClaim:
        """One that `is_first`, before any reply, may answer a call in an earlier file."""
        digest, failed = tool_results.read(result.content)
        status: Status = "error" if result.is_error or failed else "ok"
        claim = told = self._at(place, time, result.tool_use_id)
        if not (claim.name or is_first):
            self._strays.append(claim)
        if result.tool_use_id in self._forks:
            # The fork and its parent each send a result of their own, in either order.
            claim.status = status
            return claim
        if (said := (result.tool_use_id, digest, status)) in self._results:
            return claim
        self._results.add(said)
        if claim.result:
            claim.echoes.append(told := ToolClaim(places=[place]))
        told.result, told.status = digest, status
        told.bare_result = tool_results.bare(result.content)
        was_refused = status == "error" and (string(result.content) or "").startswith(_REFUSED)
        if was_refused:
            claim.owes = ()
        if result.tool_use_id in self._lost and not was_refused:
            claim.arguments = canonical.arguments(self._lost.pop(result.tool_use_id))
        elif was_refused and claim.arguments and claim.arguments.digest == _EMPTY:
            claim.arguments = None  # That is how older versions write what they could not parse.
        return claim

    def by_provider(self, place: str, time: datetime | None, use: ToolUse, by: LlmClaim) -> None:
        server = capped(use.server_name)
        claim = McpClaim(places=[place], server=server) if server else ToolClaim(places=[place])
        claim.time, claim.issued_by = time, by
        claim.tool_call_id, claim.name = cap(use.id), cap(use.name)
        self._claims.append(claim)

    def _at(self, place: str, time: datetime | None, id: str, anew: bool = False) -> ToolClaim:
        if anew or id not in self._by_id:
            self._by_id[id] = ToolClaim(places=[], time=time, tool_call_id=cap(id))
            self._claims.append(self._by_id[id])
        claim = self._by_id[id]
        if len(claim.places) < limits.MAX_PLACES:
            claim.places.append(place)
        return claim


def is_fork(use: ToolUse) -> bool:
    return use.name == "Agent" and string(use.input, "subagent_type") == "fork"


def may_be_lost(claim: ToolClaim) -> None:
    """If the client is killed before its transcript has a result, a resume sends this instead."""
    claim.status, claim.result_as_sent = None, (_LOST,)


def _recovered(given: Any) -> Any:
    """Arguments that are not JSON are kept as text, unless they are long."""
    raw = string(given, _UNPARSED, "raw")
    # The length is JavaScript's.
    if not raw or given[_UNPARSED].get("len") != len(raw.encode("utf-16-le", "surrogatepass")) // 2:
        return given
    with suppress(ValueError):  # As the wire's reader takes a block that `max_tokens` cut.
        return jiter.from_json(raw.encode(), partial_mode=True)
    return raw


def _to_server(place: str, name: str, claim: ToolClaim, given: Any) -> McpClaim:
    """Only the arguments reach the server as they are. The client respells names and results."""
    return McpClaim(
        places=[place],
        server=capped(name.split("__", 2)[1]),
        arguments=claim.arguments,
        rewrites=arguments.as_parsed(given),
    )
