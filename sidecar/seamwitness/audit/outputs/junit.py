"""A report as JUnit XML. A gap is an error, since CI counts a skipped test as green."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from seamwitness.audit import phrases
from seamwitness.log.report import Finding, Report
from seamwitness.text import printable

_OUTCOMES = {"consistent": None, "discrepant": "failure", "unknown": "error"}


def render(report: Report) -> str:
    root = Element("testsuites", name="seamwitness")
    name, began = _text(phrases.scope(report)), f"{report.time:%FT%T}"
    suite = SubElement(root, "testsuite", name=name, timestamp=began, time="0")
    properties = SubElement(suite, "properties")
    for key, value in (("verdict", report.verdict), ("isolated", str(report.isolated).lower())):
        SubElement(properties, "property", name=key, value=value)

    cases = _Cases(suite, f"seamwitness.{report.scope.agent}")
    headline = f"{report.verdict}: {phrases.tally(report)}. {phrases.isolation(report)}"
    verdict = cases.add("verdict", _OUTCOMES[report.verdict], report.verdict, headline)
    for finding in report.findings:
        cases.add(_name(finding), "failure", finding.kind, *_lines(finding))
    for note in report.unknown:
        cases.add(f"gap {note.rule}", "error", note.rule, note.summary, phrases.where(note))
    for item in report.acknowledged:
        said = phrases.acknowledgement(item)
        cases.add(_name(item.finding), "skipped", None, said, *_lines(item.finding))
    explained = (f"Explained by {note.rule}: {phrases.placed(note)}" for note in report.explained)
    SubElement(verdict, "system-out").text = _text(headline, *explained, *phrases.footer(report))

    for element in (root, suite):
        element.set("tests", str(len(suite.findall("testcase"))))
        element.set("failures", str(len(suite.findall("testcase/failure"))))
        element.set("errors", str(len(suite.findall("testcase/error"))))
    suite.set("skipped", str(len(report.acknowledged)))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


class _Cases:
    def __init__(self, suite: Element, group: str) -> None:
        self._suite, self._group = suite, _text(group)
        self._names: Counter[str] = Counter()

    def add(self, name: str, outcome: str | None, type: str | None, *lines: str) -> Element:
        # Some readers keep only one of the cases that share a name.
        self._names[name] += 1
        name += f" ({self._names[name]})" if self._names[name] > 1 else ""
        case = SubElement(self._suite, "testcase", classname=self._group, name=name, time="0")
        if outcome:
            said = SubElement(
                case, outcome, {"type": type} if type else {}, message=_text(lines[0])
            )
            said.text = _text(*lines)
        return case


def _name(finding: Finding) -> str:
    return f"{phrases.title(finding)} {finding.id}"


def _lines(finding: Finding) -> tuple[str, ...]:
    return *phrases.account(finding), phrases.where(finding)


def _text(*lines: str) -> str:
    """All that XML cannot hold is unprintable. `[[ATTACHMENT|path]]` is an order to some CI."""
    return "\n".join(printable(line) for line in lines if line).replace("[[", r"[\x5b")
