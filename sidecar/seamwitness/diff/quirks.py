"""Whether a finding or a gap is what an operator's rule describes, and may be excused at all."""

from collections.abc import Container
from functools import partial

from seamwitness.diff.observed import McpUse, ModelCall, Observed, Salts, ToolUse, name_of
from seamwitness.diff.outcomes import Case, Gap
from seamwitness.ledgers import counts
from seamwitness.log.report import Finding
from seamwitness.log.rows import Quirk
from seamwitness.wire import canonical

_NO_TEXT, _NO_ARGUMENTS = canonical.digest(""), canonical.digest({})


class Quirks:
    def __init__(self, salts: Salts, unreported: Container[Observed | None]) -> None:
        self._salts, self._unreported = salts, unreported

    def fits(self, quirk: Quirk, case: Case) -> bool:
        found = case.outcome
        if isinstance(found, Gap):
            return quirk.gap == found.note.rule and self._may_be_known(quirk, found, case.seen)
        shape = found.kind, found.subject, found.field
        if shape != (quirk.kind, quirk.subject, quirk.field) or not _is_named(quirk, found.name):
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

    def _may_be_known(self, quirk: Quirk, gap: Gap, seen: Observed | None) -> bool:
        if not (seen and _is_named(quirk, name_of(seen))):
            return False
        match quirk.gap:
            case "unrecognised":
                return seen.exchange.outcome == "complete"
            case "housekeeping":
                return self._is_small(quirk, seen)
            case "totals_exceed":
                excess = gap.output_tokens
                return excess is not None and excess <= (quirk.max_output_tokens or 0)
        return True

    def _may_be_left_out(self, quirk: Quirk, seen: Observed) -> bool:
        """Never what was cut, and never a reply that asked for an action."""
        if isinstance(seen, ToolUse):
            return seen.issuer not in self._unreported and not seen.call.partial
        if isinstance(seen, McpUse):
            return seen.is_final and not seen.round.was_cancelled
        if not isinstance(seen, ModelCall):
            return seen.exchange.outcome == "complete"
        acted = seen.tools or seen.call.provider_tools or seen.exchange.is_batch
        return not (acted or seen.is_unread) and seen.succeeded and self._is_small(quirk, seen)

    def _is_small(self, quirk: Quirk, seen: Observed) -> bool:
        assert isinstance(seen, ModelCall)
        call = seen.call
        if output := counts.spellings(call, "output_tokens"):
            return max(output) <= (quirk.max_output_tokens or 0)
        # Embeddings have no count. A text without one, or a reply still to come, has no bound.
        silent = call.text in (None, self._salts.key(seen.best.request.run, _NO_TEXT))
        return silent and call.input_tokens is not None

    def _are_itemised(self, found: Finding, case: Case) -> bool:
        """Else more may differ than the names say: a side is no object, or too large a one."""
        claim, seen = case.claim, case.seen
        if not (found.arguments and claim and isinstance(seen, (ToolUse, McpUse))):
            return False
        key = partial(self._salts.key, seen.run)
        # The finding is about whichever account gave those arguments.
        told = (getattr(account, "arguments", None) for account in (claim, *claim.echoes))
        has_members = any(one and one.each and key(one.digest) == found.claimed for one in told)
        none = key(_NO_ARGUMENTS)
        return (has_members or found.claimed == none) and bool(
            seen.call.arguments.each or found.observed == none
        )


def _is_named(quirk: Quirk, name: str | None) -> bool:
    if quirk.name and quirk.name.endswith("*"):
        return (name or "").startswith(quirk.name[:-1])
    return quirk.name in (None, name)
