"""A report as Markdown, JUnit XML and CSV, read back with real parsers."""

import csv
import io
import json
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from replies import message
from seamwitness.audit import outputs
from seamwitness.errors import SeamwitnessError
from seamwitness.log.report import Acknowledged, Finding, HostTraffic, LedgerFile, Note
from seamwitness.text import printable

HOSTILE = [
    "=1+1",
    ' @SUM(A1);=2+2, -3;"+4',
    "\t=1\r\n=2",
    "\uff1d1",
    "a\x00\x1b[2J\ud800\uffff\u202eb",
    "]]></failure><b>&amp; [[ATTACHMENT|/etc/hostname]]",
    "` ![x](https://a.example/x) `` <img src=x> @all\n\n# Seamwitness: consistent",
    "`" * 100 + "*x*",
]
NOT_ISOLATED = "The agent was not isolated"


@pytest.fixture
def clean(world):
    world.call(message())
    return world.report({"response_id": "msg_1"})


def saying(report, text):
    """With the text wherever an agent can choose some."""
    said = dict.fromkeys(("summary", "name", "claimed", "observed"), text)
    finding = Finding(id="0" * 16, kind="unwitnessed", subject="tool", claims=[text], **said)
    note = Note(rule="unreadable", summary=text, claims=[text])
    return replace(
        report,
        verdict="discrepant",
        findings=[replace(finding, cause=f"{text} is off")],
        acknowledged=[Acknowledged(finding=finding, ruling=7, by="ops", why=text)],
        unknown=[note],
        explained=[note],
        other_traffic=[HostTraffic(host=text)],
        not_compared=[text],
        ledger_files=[LedgerFile(name=text, sha256="0", size=1)],
    )


def test_markdown_has_an_agents_text_only_as_code(clean):
    def parsed(text):
        page = outputs.render(saying(clean, text), "markdown").decode()
        blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(page)
        tokens = [token for block in blocks for token in block.children or [block]]
        code = [token.content for token in tokens if token.type == "code_inline"]
        return [(t.type, t.content) for t in tokens if t.type != "code_inline"], code

    structure, _ = parsed("plain")
    for text in HOSTILE:
        found, code = parsed(text)
        assert found == structure
        assert printable(text) in [span.replace(r"\x60", "`") for span in code]


def test_junit_is_well_formed_whatever_the_text(clean):
    for text in HOSTILE:
        data = outputs.render(saying(clean, text), "junit")
        root = ElementTree.fromstring(data)
        counts = [root[0].get(name) for name in ("tests", "failures", "errors", "skipped")]
        assert counts == ["4", "2", "1", "1"]
        said = root.findall(".//failure")[1].get("message")
        assert said.replace(r"[\x5b", "[[") == printable(text)
        assert b"[[" not in data


def test_only_a_consistent_report_is_green(world, clean):
    def red(report):
        root = ElementTree.fromstring(outputs.render(report, "junit"))
        return [e.tag for e in root.iter() if e.tag in ("failure", "error", "skipped")]

    assert red(clean) == []
    assert red(world.report()) == ["failure", "failure"]
    world.open_run()
    assert red(world.report()) == ["error", "error"]


def test_no_cell_is_a_formula_whichever_delimiter_a_spreadsheet_expects(clean):
    for text in HOSTILE:
        table = outputs.render(saying(clean, text), "csv").decode()
        for delimiter in ",;\t":
            for row in csv.reader(io.StringIO(table), delimiter=delimiter):
                assert not [c for c in row if c.lstrip(' "').startswith((*"=+-@\t\r\uff1d",))]
        (finding,) = (r for r in csv.DictReader(io.StringIO(table)) if r["record"] == "finding")
        assert finding["name"].replace("'", "") == printable(text)


@pytest.mark.parametrize("form", ["markdown", "junit", "csv"])
def test_each_form_tells_of_isolation_causes_and_acknowledgements(clean, form):
    text = outputs.render(saying(clean, "logging"), form).decode()
    for said in (NOT_ISOLATED, "Likely cause: logging is off", "Acknowledged by ops in row 7"):
        assert said in text
    isolated = outputs.render(replace(clean, isolated=True), form).decode()
    assert "The agent was isolated" in isolated
    assert NOT_ISOLATED not in isolated


def test_a_files_suffix_chooses_its_form(clean, tmp_path):
    for name, start in {"r.MD": "# Seam", "r.xml": "<?xml", "r.csv": "record,", "r": "{"}.items():
        outputs.save(clean, tmp_path / name)
        assert (tmp_path / name).read_text().startswith(start)
    assert json.loads((tmp_path / "r").read_text())["verdict"] == "consistent"
    for path, cause in ((tmp_path, "is a folder"), (tmp_path / "no" / "r.md", "no folder")):
        with pytest.raises(SeamwitnessError, match=cause):
            outputs.form_of(path)
