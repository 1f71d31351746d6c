"""The outcomes, by format and kind."""

from collections import Counter, defaultdict

from accuracy.cases import LIES
from accuracy.reasons import REASONS, reason

MISSES = ("discrepant", "unknown", "consistent")
_HEADS = ("cases", "caught", *MISSES, "false alarms")


def faults(cases):
    """Each false alarm, and each miss without a stated reason."""
    return [
        case
        for case in cases
        if case.outcome == "false alarm" or (case.outcome in MISSES and not reason(case))
    ]


def _row(label, cases):
    counts = Counter(case.outcome for case in cases)
    numbers = [len(cases), *(counts[name] for name in ("caught", *MISSES, "false alarm"))]
    why = {reason(case) or "NONE" for case in cases if case.outcome in MISSES}
    return _line(label, [number or "." for number in numbers], ", ".join(sorted(why)))


def _line(label, cells, last=""):
    columns = "".join(f"{cell:>{len(head) + 2}}" for cell, head in zip(cells, _HEADS, strict=True))
    return f"{label:<28}{columns}  {last}".rstrip()


def lines(cases):
    grouped = defaultdict(lambda: defaultdict(list))
    for case in cases:
        grouped[case.format][case.kind].append(case)
    for format, kinds in sorted(grouped.items()):
        yield _line(format, _HEADS, "reasons")
        for kind in dict.fromkeys([*LIES, *kinds] if kinds.keys() & LIES else kinds):
            if kind in kinds:
                yield _row(f"  {kind}", kinds[kind])
            else:
                yield f"  {kind:<26}  cannot be told: these ledgers have no such field or call"
        yield ""
    lies = [case for case in cases if case.kind in LIES]
    yield _line("All lies", _HEADS, "reasons")
    for format in sorted({case.format for case in lies}):
        yield _row(f"  {format}", [case for case in lies if case.format == format])
    yield _row("  together", lies)
    yield _row("All honest cases", [case for case in cases if case.kind not in LIES])
    yield ""
    yield "A lie that no finding names is missed, and counted under the verdict that it got."
    used = Counter(reason(case) for case in lies if case.outcome in MISSES)
    yield from (f"  {name} ({used[name]}): {why}" for name, why in REASONS.items() if used[name])
