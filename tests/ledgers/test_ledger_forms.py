import csv
import hashlib
import json
import random
from datetime import UTC, datetime

import pytest

from ledgers.ledger_samples import DIGEST, FORMS, LINES, LS, array, as_csv, gaps, jsonl, read, said
from seamwitness.errors import SeamwitnessError, TooLargeError
from seamwitness.ledgers import limits
from seamwitness.ledgers.claims import HttpClaim, LlmClaim, McpClaim, ToolClaim
from seamwitness.wire import canonical

REPLY = LlmClaim(
    places=[],
    time=datetime(2026, 3, 1, 12, tzinfo=UTC),
    response_id="msg_1",
    model="m",
    input_tokens=1234,
    output_tokens=40,
    request_sha256=DIGEST,
)
EXPECTED = [
    REPLY,
    ToolClaim(
        places=[],
        status="ok",
        tool_call_id="toolu_1",
        name="bash",
        arguments=canonical.arguments(LS),
        result=canonical.result("  naïve, 日本語"),
        issued_by=REPLY,
    ),
    McpClaim(
        places=[],
        status="error",
        server="files",
        name="read",
        arguments=canonical.arguments({"n": 1}),
    ),
    HttpClaim(
        places=[],
        method="POST",
        host="example.com",
        target=canonical.digest("/a?b=1"),
        status_code=201,
    ),
]
GOOD = b'{"response_id": "a"}\n'


@pytest.mark.parametrize(
    ("form", "places"),
    [
        ("jsonl", ["a:1", "a:2"]),
        ("array", ["a[0]", "a[1]"]),
        ("csv", ["a:2", "a:3"]),
        ("db", ["a:calls:1", "a:calls:2"]),
    ],
)
def test_the_four_forms_give_equal_claims(form, places):
    data = FORMS[form](LINES)
    ledger = read(data, strict=True)
    assert said(ledger) == EXPECTED
    assert ledger.claims[1].places == places
    assert ledger.ignored_fields == []
    [file] = ledger.files
    assert (file.name, file.sha256, file.size) == ("a", hashlib.sha256(data).hexdigest(), len(data))


@pytest.mark.parametrize("form", ["jsonl", "array", "csv"])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: ("\ufeff" + text).encode("utf-16-be"),
        lambda text: text.encode("utf-32"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.rstrip().encode(),
        lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
    ],
)
def test_text_as_people_save_it(form, save):
    assert said(read(save(FORMS[form](LINES).decode()), strict=True)) == EXPECTED


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_a_spreadsheet_export(delimiter, quoting):
    header, rows = as_csv(LINES, delimiter=delimiter, quoting=quoting).split(b"\n", 1)
    empty = delimiter.encode() * 5 + b"\n"
    header = header.title().replace(b"_", b" ")
    ledger = read(b"Usage\nRun 5, by Sam's agent\n" + empty + header + b"\n" + empty + rows)
    assert said(ledger) == EXPECTED
    assert ledger.claims[0].places == ["a:6"]


def test_csv_typed_with_spaces_and_joined_with_cat():
    data = b'type, name, arguments, result\ntool, t, "{""a"": 1, ""b"": 2}", fine\n'
    first, second = said(read(data + b"\xef\xbb\xbf" + data))
    assert first == second
    assert first.arguments == canonical.arguments({"a": 1, "b": 2})
    assert first.result == canonical.result("fine")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "result",
    [
        "é",
        "# coding: cp1252 é",
        "Ã©Ã¨â€™" * 30,
        "\x1b$B$3\x1b(B",
        "a\u2028b\x85c\x0cd\ufffd",
        'one\r\n{"type": "x"}\n"two"\\',
        pytest.param("😀" * 300_000, id="large"),
    ],
)
def test_no_result_is_misread(form, result):
    line = {"type": "tool", "name": "t", "arguments": {}, "result": result}
    assert said(read(FORMS[form]([line])))[0].result == canonical.result(result)


def test_pretty_printed_and_concatenated_json():
    pretty = "\n".join(json.dumps(line, indent=1) for line in LINES)
    ledger = read(pretty.encode())
    assert said(ledger) == EXPECTED
    assert ledger.claims[3].places == [f"a:{pretty.splitlines().index(' "type": "http",')}"]
    assert said(read(jsonl(LINES).replace(b"\n", b""))) == EXPECTED


def test_a_broken_pretty_printed_object_gives_no_claim_from_its_inside():
    ledger = read(b'{\n "x": [\n  {"response_id": "inner"}\n' + GOOD)
    assert [claim.places for claim in ledger.claims] == [["a:4"]]
    assert list(gaps(ledger)) == ["a:1"]


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b'{"response_id": "SECRET', "not valid JSON"),
        (b'SECRET", "name", "arguments", 1]}', "not valid JSON"),
        (b'"SECRET"', "not a JSON object"),
        (b'{"response_id": "SECRET\xe9"}', "UTF-8"),
        (b'{"type": "SECRET"}', "type is none of"),
        (b'{"SECRET": 1}', "no recognised field"),
        (b'{"a":' * 300 + b"1" + b"}" * 300, "nests deeper than 200"),
    ],
)
def test_a_bad_line_spoils_only_itself(strict, bad, cause):
    ledger = read(bad + b"\n" + GOOD + bad + b"\n" + GOOD, strict=strict)
    assert ledger.claims[0].places == ["a:2", "a:4"]
    assert list(gaps(ledger)) == ["a:1", "a:3"]
    assert all(cause in reason and "SECRET" not in reason for reason in gaps(ledger).values())


def test_bad_csv_rows_have_their_real_line_numbers():
    ledger = read(b'response_id,text\na,"x\ny"\nb,1,2\nc,"x"y\nd,caf\xe9\nTotal\ne,z\n')
    assert [claim.places for claim in ledger.claims] == [["a:2"], ["a:8"]]
    assert list(gaps(ledger)) == ["a:4", "a:5", "a:6", "a:7"]
    assert "save the file as UTF-8" in gaps(ledger)["a:6"]


@pytest.mark.parametrize(
    "data",
    [
        GOOD + b'{"response_id": "b", "input_',
        GOOD + '{"text": "é'.encode()[:-1],
        (GOOD.decode() + '{"text": "é').encode("utf-16")[:-1],
        b"[" + GOOD + b', {"resp',
        b"response_id,model,text\na,m,t\nb,m",
        b'response_id,text\na,t\nb,"some\n',
    ],
)
def test_a_file_still_being_written_gives_what_it_has(data):
    ledger = read(data)
    assert [claim.response_id for claim in ledger.claims] == ["a"]
    [gap] = ledger.unreadable
    assert "still be being written" in gap.reason


@pytest.mark.parametrize("data", [b"", b" \n", b"\xef\xbb\xbf", b"[]", b"response_id,model\n"])
def test_an_empty_file_is_an_empty_ledger(data):
    assert said(read(data, strict=True)) == []


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "a: is binary"),
        (b"Dear operator,\nall went well.\n", "a:1: .*recognised column"),
        (b"id,cost\n1,2\n", "a:1: .*recognised column"),
        (b'{"id": 1}\n{"id": 2}\n', "a:1: has no recognised field"),
        (b"{oops}\n", "a:1: is not valid JSON"),
        (array(LINES)[:-30], r"a:\d+: the JSON array is not closed"),
        (b"[\n" + GOOD + GOOD + b"]", "a:3: the JSON array is broken at item 1"),
        (b"[" + GOOD + b"] x", "a:2: more text follows"),
        (FORMS["db"](LINES)[:5000], "a: the SQLite database is corrupt"),
        (bytes.fromhex("377f0682") + bytes(28), "a: is a SQLite WAL without"),
    ],
    ids=range(10),
)
def test_a_file_that_is_no_ledger(data, message):
    with pytest.raises(SeamwitnessError, match=f"^{message}[^\n]*$"):
        read(data, strict=True)
    assert read(data).unreadable


@pytest.mark.parametrize("form", FORMS)
def test_the_line_limit(form, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINE_BYTES", 1000)
    data = FORMS[form]([{"response_id": "b", "text": "é" * 600}, {"response_id": "a"}])
    ledger = read(data)
    assert ["64 MiB" in gap.reason for gap in ledger.unreadable] == [True]
    assert [claim.response_id for claim in ledger.claims] == ["a"]
    with pytest.raises(TooLargeError, match="64 MiB"):
        read(data, strict=True)


def test_the_limits_on_a_whole_ledger(monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINES", 3)
    assert list(gaps(read(GOOD * 2, GOOD * 5, GOOD))) == ["b:2"]
    with pytest.raises(TooLargeError, match="lines"):
        read(GOOD * 4, strict=True)
    monkeypatch.setattr(limits, "MAX_LEDGER_BYTES", len(GOOD))
    with pytest.raises(TooLargeError, match="1 GiB"):
        read(GOOD, GOOD)


def test_floods_of_bad_lines_and_names_are_bounded_and_lose_no_claim():
    names = [{"response_id": "a", f"\x1b{n}" + "x" * 500: 1} for n in range(300)]
    ledger = read(b'{"a":[\n' * 5000 + jsonl(names))
    assert len(ledger.claims) == 1
    assert len(ledger.claims[0].places) == limits.MAX_PLACES
    assert len(ledger.unreadable) == limits.MAX_UNREADABLE + 1
    assert ledger.unreadable[-1].reason.startswith("4,000 more")
    assert len(ledger.ignored_fields) == limits.MAX_IGNORED_FIELDS
    assert all(len(name) <= 64 and name.isprintable() for name in ledger.ignored_fields)


@pytest.mark.parametrize("form", FORMS)
def test_damage_never_raises(form):
    clean, rng = FORMS[form](LINES), random.Random(1)
    spots = [index for index, byte in enumerate(clean) if byte or index < 100]
    noticed = 0
    for _ in range(200):
        data = bytearray(clean)
        for index in rng.sample(spots, 3):
            data[index] = rng.choice([rng.randrange(256), *b'"{}[],\n\r\\\0'])
        noticed += bool(read(bytes(data)).unreadable)
    assert noticed > 50


def test_the_format_is_named_or_detected():
    assert read(GOOD).format_detected
    assert not read(GOOD, format="native").format_detected
    with pytest.raises(SeamwitnessError, match=r"use one of: .*native"):
        read(GOOD, format="other")
