"""How bytes divide into values, shown with a reader that only takes notes."""

import hashlib
import random
import tracemalloc

import pytest
from botocore.eventstream import ChecksumMismatch, EventStreamBuffer

from seamwitness.wire import ReplyReader, limits, recognition
from seamwitness.wire.apis.base import Api, Reader
from wire.kit import answer, array, ask, bytewise, encode, frame, lines, split, sse

VALUES = [{"n": 1, "s": 'a"]}\\'}, {"n": 2, "s": "é\n[{"}, {"n": [3, {}]}]
FRAMINGS = {
    "sse": sse,
    "lines": lines,
    "array": array,
    "aws": lambda *values: b"".join(frame(value, event_type="e") for value in values),
}
each_framing = pytest.mark.parametrize("framing", FRAMINGS)
AUDIO = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'


class Notes(Reader):
    def body(self, value):
        self.entries.append(("body", value))

    def event(self, name, value):
        self.entries.append(value)

    def text_event(self, name, data):
        self.entries += [(name, data, self.event_id)] if self.context.noted.get("text") else []
        return name == b"endpoint"

    def expects_lines(self):
        return self.context.noted.get("lines", True)

    def expects_elements(self):
        return True

    def may_end(self, resumable):
        return True

    def lacks_facts(self, status, streamed):
        return False


class Digests(Notes):
    def event(self, name, value):
        self.entries.append((self.event_id, self.event_body().sha256))


@pytest.fixture(autouse=True)
def apis(monkeypatch):
    def api(name, route, reader=Notes, **members):
        return Api(name=name, routes=(route,), reader=reader, note=dict, **members)

    table = [
        api("notes", "POST /notes"),
        api("digests", "POST /digests", Digests),
        api("audio", "POST /audio", form=True, opaque=True),
        api("files", "GET /files/{id}/content", only_by_reply=True, is_event=lambda v: "n" in v),
    ]
    monkeypatch.setattr(recognition, "APIS", table)
    monkeypatch.setattr(recognition, "_ROUTES", recognition._compile_routes())


def notes(**noted):
    return ask("https://llm.test/notes", noted)


@each_framing
def test_a_value_is_given_out_before_its_last_byte_may_pass(framing):
    body, reader = FRAMINGS[framing](*VALUES), ReplyReader(notes(), 200, [])
    first = FRAMINGS[framing](VALUES[0]).removesuffix(b"\n]")
    reader.feed(first)
    assert (reader.entries, reader.may_be_whole) == (VALUES[:1], False)
    outcome = answer(notes(), tuple(bytewise(body)))
    assert (outcome.entries, outcome.complete, outcome.summary.unparsed) == (VALUES, True, None)


@each_framing
@pytest.mark.parametrize("expects_lines", [True, False])
def test_damage_reads_alike_however_it_is_split(framing, expects_lines):
    request, rng = notes(lines=expects_lines), random.Random(framing)
    for _ in range(150):
        body = bytearray(FRAMINGS[framing](*VALUES))
        for _ in range(rng.randrange(4)):
            body.insert(rng.randrange(len(body)), rng.choice(b'\r\n\n"{}[],\\\xff\0 '))
        body = bytes(body[: rng.choice([len(body), rng.randrange(len(body))])])
        outcome = answer(request, body)
        assert outcome == answer(request, tuple(split(body, rng)))
        assert outcome.summary.unparsed != limits.PARSER_FAILED


@pytest.mark.parametrize("end", [b"", b"\n", b"\r\n\n"])
def test_one_line(end):
    body = encode(VALUES[0]) + end
    assert answer(notes(), body).entries == VALUES[:1]
    assert answer(notes(lines=False), body).entries == [("body", VALUES[0])]
    digest = hashlib.sha256(encode(VALUES[0])).hexdigest()
    assert answer(ask("https://llm.test/digests", {}), body).entries == [(None, digest)]


def test_the_bytes_outrank_what_was_expected():
    assert answer(notes(), b'{\n"n": 1\n}\n').entries == [("body", {"n": 1})]
    reader = ReplyReader(notes(lines=False), 200, [])
    reader.feed(lines(VALUES[0]))
    assert (reader.entries, reader.may_be_whole) == ([], True)
    reader.feed(lines(VALUES[1]))
    assert (reader.entries, reader.may_be_whole) == (VALUES[:2], False)
    reader.feed(encode(VALUES[2]))
    assert (reader.entries, reader.may_be_whole) == (VALUES[:2], True)


def test_ids_and_text_events():
    body = b"id: 1\ndata: {}\n\ndata: {}\n\n"
    assert [id for id, _ in answer(ask("https://llm.test/digests", {}), body).entries] == [
        b"1",
        None,
    ]
    outcome = answer(notes(text=True), b"id: 0\ndata:\n\nevent: endpoint\ndata: /a?b\n\n")
    assert outcome.entries == [(b"", b"", b"0"), (b"endpoint", b"/a?b", None)]
    assert outcome.summary.unparsed is None
    assert answer(notes(), b"data: /a?b\n\n").summary.unparsed == limits.NOT_JSON


def test_frames_are_checked_as_botocore_checks_them():
    good = frame(VALUES[0], event_type="e")
    for at in (11, 20, len(good) - 1):
        bad = good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :]
        theirs = EventStreamBuffer()
        theirs.add_data(good + bad)
        assert theirs.next().payload == encode(VALUES[0])
        with pytest.raises(ChecksumMismatch):
            theirs.next()
        outcome = answer(notes(), good + bad + good)
        assert (outcome.entries, outcome.summary.unparsed) == (VALUES[:1], limits.DAMAGED)


def peak_memory(request, chunks):
    tracemalloc.start()
    try:
        reader = ReplyReader(request, 200, [])
        for chunk in chunks:
            reader.feed(chunk)
            reader.entries.clear()
        return tracemalloc.get_traced_memory()[1], reader
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("start", "unit", "fault"),
    [
        (b"", lines({"s": "x" * 9999}), None),
        (b"[", encode({"s": "x" * 9999}) + b",", None),
        (b"", frame({"s": "x" * 9999}), None),
        (b'{}\n{"s": "', b"x" * 9999, limits.TOO_LARGE),
        (b'[{"s": "', b"x" * 9999, limits.TOO_LARGE),
        (b"[", b"[" * 9999, limits.TOO_LARGE),
        (b"\1" * 12, b"x" * 9999, limits.DAMAGED),
    ],
    ids=["lines", "elements", "frames", "line", "element", "nesting", "frame"],
)
def test_memory_is_bounded_by_the_value_and_not_the_body(monkeypatch, start, unit, fault):
    monkeypatch.setattr(limits, "MAX_VALUE_BYTES", 100_000)
    peak, reader = peak_memory(notes(), [start, *[unit] * 200])
    assert (peak < 400_000, reader.summary().unparsed) == (True, fault)


@pytest.mark.parametrize("host", ["api.openai.com", "other.test"])
def test_a_file_is_a_model_matter_only_if_its_first_line_shows_it(host):
    request = ask(f"https://{host}/v1/files/f/content", method="GET")
    assert (request.row.api, request.row.unparsed) == (None, None)
    outcome = answer(request, lines(*VALUES))
    assert (outcome.call.api, outcome.entries, outcome.complete) == ("files", VALUES, True)
    for start in (lines({"choices": [{"message": {}}]}, *VALUES), b"{\n", b"[", b"data: ", b"\0"):
        peak, reader = peak_memory(request, [start, *[b"x" * 9999 + b"}"] * 100])
        assert (peak < 50_000, reader.may_be_whole, reader.end(True)) == (True, False, True)
        assert (reader.summary().call, reader.summary().unparsed) == (None, None)


def test_forms_and_opaque_replies():
    field = b'\r\nContent-Disposition: form-data; name="model"\r\n\r\n'
    form = AUDIO + field + b"decoy\r\n--b" + field + b"whisper\r\n--b--\r\n"
    request = ask("https://llm.test/audio", form)
    assert (request.row.model, request.row.unparsed) == ("whisper", None)
    assert ask("https://llm.test/audio", b"RIFF\0").row.unparsed is None
    assert ask("https://llm.test/audio", b'{"model":').row.unparsed == limits.NOT_JSON
    for body in (b"", b"{\xff\n:", b"[Music] dear all", b"d\n: hello\ndata: x\n\n"):
        outcome = answer(request, tuple(bytewise(body)))
        assert (outcome.entries, outcome.complete, outcome.summary.unparsed) == ([], True, None)
    assert answer(request, tuple(bytewise(sse({}, *VALUES)))).entries == [{}, *VALUES]
    assert answer(request, b'{"n":1}').entries == [{"n": 1}]
