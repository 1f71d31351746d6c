"""Which rulings the log takes. A rule must describe a quirk, and cannot switch a check off."""

import difflib
import re
from collections.abc import Iterator

from seamwitness.log import rows
from seamwitness.runs.admission import AGENT_NAME, DEFAULT_AGENT
from seamwitness.runs.state import State

FINDING_ID = re.compile(r"[0-9a-f]{16}")
MAX_RULES = 200
MAX_CAP = 1000
MAX_OUTPUT_TOKENS = 4096
MAX_DIFFERENCE = 10_000
MAX_ARGUMENTS = 8
GAPS = {
    "housekeeping": ("max_output_tokens",),
    "totals_exceed": ("max_output_tokens",),
    "unissued_result": (),
    "unconfirmed": ("name",),
    "unrecognised": ("name",),
}
"""Those that a rule may excuse, and what it must then give."""
_COUNTS = [
    f"{n}_tokens" for n in ("input", "output", "total", "cache_read", "cache_write", "reasoning")
]
_BODIES = ["request_sha256", "response_sha256", "evidence_hash"]
FIELDS = {
    "llm": [
        *_COUNTS,
        *_BODIES,
        "response_id",
        "request_id",
        "model",
        "stop_reason",
        "status",
        "text",
    ],
    "tool": ["name", "arguments", "result", "status", "file"],
    "mcp": ["server", "name", "arguments", "result", "status"],
    "http": [*_BODIES, "method", "host", "target", "status", "status_code"],
}
_NEEDS = {
    "kind": "the kind of finding, or a gap",
    "subject": "a subject",
    "name": "the name of the model, the tool or the host",
    "field": "a field",
    "arguments": "the arguments that may differ",
    "max_output_tokens": "a bound on the output tokens",
    "max_difference": "a bound on the difference",
}


def ruling_problem(row: rows.Ruling, state: State) -> str | None:
    return next(_problems(row, state), None)


def _problems(row: rows.Ruling, state: State) -> Iterator[str]:
    for name, text, most in (("by", row.by, 100), ("why", row.why, 500)):
        if not (text.strip() and len(text) <= most and text.isprintable()):
            yield f"`{name}` must be one line of 1 to {most} characters"
    if row.agent not in (None, DEFAULT_AGENT) and row.agent not in state.named:
        yield f"no agent is named {row.agent!r}; `seamwitness agent list` shows them"
    rulings = state.rulings
    match row:
        case rows.Rule():
            yield from _of_rule(row)
            if earlier := rulings.named(row.name):
                yield f"row {earlier.seq} has a rule named {row.name}; remove it first"
            if len(rulings.rules) >= MAX_RULES:
                yield f"at most {MAX_RULES} rules may be in force; remove some"
        case rows.Acknowledgement() if not FINDING_ID.fullmatch(row.finding):
            yield "a finding's id is 16 hex digits, as a report shows it"
        case rows.Acknowledgement(finding=finding) if finding in rulings.acknowledgements:
            yield f"row {rulings.acknowledgements[finding].seq} acknowledges {finding} already"
        case rows.Withdrawal() if not rulings.in_force(row.ruling):
            yield f"row {row.ruling} is no ruling in force"


def _of_rule(rule: rows.Rule) -> Iterator[str]:
    quirk = rule.match
    if not AGENT_NAME.fullmatch(rule.name):
        yield "a rule's name is 1 to 64 letters, digits, '.', '_' or '-'"
    for what, value, least, most in (
        ("the cap for a run", rule.cap, 1, MAX_CAP),
        ("the bound on the output tokens", quirk.max_output_tokens, 0, MAX_OUTPUT_TOKENS),
        ("the bound on the difference", quirk.max_difference, 1, MAX_DIFFERENCE),
        ("the number of arguments", len(quirk.arguments), 0, MAX_ARGUMENTS),
    ):
        if value is not None and not least <= value <= most:
            yield f"{what} must be from {least} to {most:,}"
    for name in (*quirk.arguments, *([] if quirk.name is None else [quirk.name])):
        if not (0 < len(name) <= 255 and name.isprintable()):
            yield "a name must be one line of 1 to 255 characters"
        is_model = name == quirk.name and (quirk.subject == "llm" or quirk.gap == "housekeeping")
        if "*" in (name.removesuffix("*") if is_model and len(name) > 3 else name):
            yield "too broad: only a model's name may end in *, after at least 3 characters"
    yield from _of_shape(quirk)


def _of_shape(quirk: rows.Quirk) -> Iterator[str]:
    if quirk.gap is not None and quirk.gap not in GAPS:
        yield f"no rule excuses that gap; one may excuse {', '.join(GAPS)}"
    if quirk.kind == "rewritten":
        yield "no rule excuses a rewritten claim; acknowledge each"
    known = FIELDS.get(quirk.subject or "", [])
    if quirk.subject and quirk.field is not None and quirk.field not in known:
        close = difflib.get_close_matches(quirk.field[:64], known, 1)
        hint = f"did you mean {close[0]}?" if close else f"it has {', '.join(known) or 'none'}"
        yield f"{quirk.subject} has no such field; {hint}"
    needed = _needed(quirk)
    given = [name for name in _NEEDS if getattr(quirk, name) not in (None, [])]
    if missing := [_NEEDS[name] for name in needed if name not in given]:
        yield f"too broad: this rule needs {' and '.join(missing)}"
    # A condition that was ignored would make a rule look narrower than it is.
    optional = () if quirk.gap == "totals_exceed" else ("name",)
    for name in given:
        if name not in (*needed, *optional):
            yield f"`{name}` does not apply to such a rule"


def _needed(quirk: rows.Quirk) -> tuple[str, ...]:
    if quirk.gap is not None:
        return GAPS.get(quirk.gap, ())
    if not (quirk.kind and quirk.subject):
        return "kind", "subject"
    own: tuple[str, ...] = ("name",)
    if (quirk.kind, quirk.subject) == ("unreported", "llm"):
        own = "name", "max_output_tokens"
    elif quirk.kind == "contradicted" and quirk.field in _COUNTS:
        own = "field", "max_difference"
    elif quirk.kind == "contradicted" and quirk.field == "arguments":
        own = "field", "name", "arguments"
    elif quirk.kind == "contradicted":
        own = ("field", "name") if quirk.field else ("field",)
    return "kind", "subject", *own
