"""A report as CommonMark.

Whatever may hold an agent's text is a code span. Backslashes would not do: sites turn mentions,
addresses and issue numbers into links after they have parsed the page.
"""

import re
from collections.abc import Iterable, Iterator

from seamwitness.audit import phrases
from seamwitness.log.report import Finding, Note, Report
from seamwitness.text import printable


def render(report: Report) -> str:
    return "\n\n".join(_blocks(report)) + "\n"


def _blocks(report: Report) -> Iterator[str]:
    yield f"# Seamwitness: {report.verdict}"
    yield f"{code(phrases.scope(report))}: {phrases.tally(report)}."
    yield phrases.isolation(report)
    yield from _section("Findings", map(_finding, report.findings))
    yield from _section(
        "Acknowledged",
        (_finding(item.finding, phrases.acknowledgement(item)) for item in report.acknowledged),
    )
    yield from _section("Not known", map(_note, report.unknown))
    yield from _section("Explained", map(_note, report.explained))
    yield from _section("Other traffic", (code(phrases.host(t)) for t in report.other_traffic))
    if report.usage.calls or report.usage.failed_attempts:
        yield from _section("Usage", [phrases.spent(report.usage)])
    *about, limits = phrases.footer(report)
    yield from _section("About this report", [*map(code, about), limits])


def _section(heading: str, items: Iterable[str]) -> Iterator[str]:
    if listed := "\n".join(f"- {item}" for item in items):
        yield f"## {heading}"
        yield listed


def _finding(finding: Finding, *more: str) -> str:
    lines = filter(None, (*phrases.account(finding), phrases.where(finding), *more))
    head = f"**{phrases.title(finding)}** {code(finding.id)}"
    return "\n  - ".join([head, *map(code, lines)])


def _note(note: Note) -> str:
    return f"**{note.rule}** {code(phrases.placed(note))}"


def code(text: str) -> str:
    # Some parsers know no fence of more than 80 backticks.
    text = re.sub("`{9,}", lambda run: r"\x60" * len(run[0]), printable(text))
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
