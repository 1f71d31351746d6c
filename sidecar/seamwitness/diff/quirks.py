"""Whether a finding or a gap is what an operator's rule describes, and may be excused at all."""

from collections.abc import Container

from seamwitness.diff.observed import McpUse, ModelCall, Observed, Salts, ToolUse, name_of
from seamwitness.diff.outcomes import Case, Gap
from seamwitness.ledgers import counts
from seamwitness.log.report import Finding
from seamwitness.log.rows import Quirk
from seamwitness.wire import canonical

_NO_TEXT, _NO_ARGUMENTS = canonical.digest(""), canonical.digest({})


class Quirks:
    def __init__(self, salts: Salts, reported: Container[int]) -> None:
        """`reported` has the rows that a claim was matched with."""
        self._salts, self._reported = salts, reported

    def fits(self, quirk: Quirk, case: Case) -> bool:
        found = case.outcome
        if isinstance(found, Gap):
            seen = case.seen
            if not seen or (quirk.gap == "unrecognised" and seen.exchange.outcome != "complete"):
                return False
            return quirk.gap == found.note.rule and _is_named(quirk, name_of(seen))
        same = (quirk.kind, quirk.subject, quirk.field) == (
            found.kind,
            found.subject,
            found.field,
        )
        if not (same and _is_named(quirk, found.name)):
            return False
        if found.kind == "unreported":
            return case.seen is not None and self._may_be_left_out(quirk, case.seen)
        if quirk.arguments:
            return {*found.arguments} <= {*quirk.arguments} and self._are_itemised(found, case)
        if quirk.max_difference is not None:
            claimed, observed = found.claimed, found.observed
            if not (isinstance(claimed, int) and isinstance(observed, int)):
                return False
            return abs(claimed - observed) <= quirk.max_difference
        return True

    def _may_be_left_out(self, quirk: Quirk, seen: Observed) -> bool:
        """Never what was cut, and never a reply that asked for an action."""
        if isinstance(seen, ToolUse):
            return seen.issuer.row in self._reported and not seen.call.partial
        if isinstance(seen, McpUse):
            return seen.is_final and not seen.round.was_cancelled
        if not isinstance(seen, ModelCall):
            return seen.exchange.outcome == "complete"
        call = seen.call
        acted = seen.tools or call.provider_tools or seen.exchange.is_batch
        if acted or seen.is_unread or not seen.succeeded:
            return False
        if output := counts.spellings(call, "output_tokens"):
            return max(output) <= (quirk.max_output_tokens or 0)
        # Embeddings have no count. A text without one, or a reply still to come, has no bound.
        silent = call.text in (None, self._salts.key(seen.best.request.run, _NO_TEXT))
        return silent and call.input_tokens is not None

    def _are_itemised(self, found: Finding, case: Case) -> bool:
        """Else more may differ than the names say: a side is no object, or too large a one."""
        claimed, seen = getattr(case.claim, "arguments", None), case.seen
        if not (found.arguments and claimed and isinstance(seen, (ToolUse, McpUse))):
            return False
        on_wire, none = seen.call.arguments, self._salts.key(seen.run, _NO_ARGUMENTS)
        return bool(claimed.each or claimed.digest == _NO_ARGUMENTS) and bool(
            on_wire.each or on_wire.digest == none
        )


def _is_named(quirk: Quirk, name: str | None) -> bool:
    if quirk.name and quirk.name.endswith("*"):
        return (name or "").startswith(quirk.name[:-1])
    return quirk.name in (None, name)
