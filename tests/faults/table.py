"""The two tables, as Markdown."""

SHOWN = 5


def faults(outcomes):
    head = ["Fault", "Injected", "Received", "Completed", "Checkpoints", "Lost", "Wrong"]
    rows = [
        [title, *(f"{number:,}" for number in _numbers(outcome))]
        for title, outcome in outcomes.items()
        if outcome.faults
    ]
    if not rows:
        return
    yield from _table(head, rows, str.rjust)
    yield ""
    for title, outcome in outcomes.items():
        if kinds := sorted(outcome.faults.items()):
            said = [*outcome.notes, *(f"{kind} {count}" for kind, count in kinds)]
            yield f"- {title}: {'; '.join(said)}"


def tampering(outcomes):
    if found := [line for outcome in outcomes.values() for line in outcome.defences]:
        rows = [[name, *said.values()] for name, said in found]
        yield from _table(["Tampering", *found[0][1]], rows, str.ljust)


def _numbers(outcome):
    seen = outcome.received, outcome.completed, outcome.checkpoints
    return outcome.faults.total(), *seen, len(outcome.lost), len(outcome.wrong)


def failures(outcomes):
    for title, outcome in outcomes.items():
        found = {"LOST": outcome.lost, "WRONG": outcome.wrong, "MISSED": outcome.missed}
        for word, lines in found.items():
            yield from (f"{word} {title}: {line}" for line in lines[:SHOWN])
        yield from (f"NOT RUN {title}: {why}" for why in outcome.not_run[:1])


def _table(head, rows, align):
    widths = [max(map(len, column)) for column in zip(head, *rows, strict=True)]
    for first, *rest in [head, ["-" * width for width in widths], *rows]:
        cells = [first.ljust(widths[0]), *map(align, rest, widths[1:])]
        yield f"| {' | '.join(cells)} |"
