"""A report as CSV: one record for each thing that it says, and no cell that is a formula."""

import csv
import io
import re
from collections.abc import Iterator

from seamwitness.audit import phrases
from seamwitness.log.report import Finding, Note, Report
from seamwitness.text import printable

COLUMNS = (
    *("record", "verdict", "agent", "run", "report", "id", "kind", "subject", "name", "field"),
    *("claimed", "observed", "summary", "cause", "rows", "claims", "ruling"),
)
_FORMULA = re.compile(r"""(?:^|(?<=[;,]))(?=[ "]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")
"""Where one could begin. A spreadsheet that expects semicolons splits inside our quotes."""

type Record = dict[str, object]


def render(report: Report) -> str:
    scope = report.scope
    shared = {
        "verdict": report.verdict,
        "agent": scope.agent,
        "run": scope.run,
        "report": report.id,
    }
    writer = csv.DictWriter(text := io.StringIO(), COLUMNS)
    writer.writeheader()
    for record in _records(report):
        writer.writerow({name: _cell(value) for name, value in (shared | record).items()})
    return text.getvalue()


def _records(report: Report) -> Iterator[Record]:
    yield {"record": "verdict", "summary": f"{phrases.scope(report)}: {phrases.tally(report)}."}
    yield {"record": "isolation", "summary": phrases.isolation(report)}
    for finding in report.findings:
        yield _finding("finding", finding)
    for item in report.acknowledged:
        record = _finding("acknowledged", item.finding, phrases.acknowledgement(item))
        yield record | {"ruling": item.ruling}
    yield from (_note("gap", note) for note in report.unknown)
    yield from (_note("explained", note) for note in report.explained)
    for traffic in report.other_traffic:
        yield {"record": "traffic", "name": traffic.host, "summary": phrases.host(traffic)}
    yield {"record": "usage", "summary": phrases.spent(report.usage)}
    for line in phrases.footer(report):
        yield {"record": "about", "summary": line}


def _finding(record: str, finding: Finding, *more: str) -> Record:
    own = {name: getattr(finding, name) for name in finding.__struct_fields__ if name in COLUMNS}
    return own | {"record": record, "summary": " ".join([*phrases.account(finding), *more])}


def _note(record: str, note: Note) -> Record:
    own = {name: getattr(note, name) for name in ("summary", "rows", "claims", "ruling")}
    return own | {"record": record, "kind": note.rule, "id": note.finding}


def _cell(value: object) -> str:
    if isinstance(value, list):
        value = " ".join(map(str, value))
    return "" if value is None else _FORMULA.sub("'", printable(str(value)))
