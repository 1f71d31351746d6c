"""A TLS session's plaintext, however it is cut into reads and writes."""

import json
import random
import ssl
from contextlib import suppress
from hashlib import sha256

import pytest

from replies import ASK, message, message_events, tool_use
from seamwitness import times
from seamwitness.log import rows
from seamwitness.observers.kernel import hello
from seamwitness.observers.kernel.http1 import Conversation, UnreadError
from seamwitness.prices import Prices

BODY, REPLY = json.dumps(ASK).encode(), json.dumps(message()).encode()
EVENTS = message_events(message("msg_2", tool_use()))
START = b"POST /v1/messages HTTP/1.1\r\nHost: API.anthropic.com\r\n"
POST = START + b"Content-Length: %d\r\n\r\n%s" % (len(BODY), BODY)
OK = b"HTTP/1.1 200 OK\r\n"
ANSWER = OK + b"Content-Length: %d\r\n\r\n%s" % (len(REPLY), REPLY)


def chunked(*parts):
    chunks = (b"%x\r\n%s\r\n" % (len(part), part) for part in (*parts, b""))
    return b"Transfer-Encoding: chunked\r\n\r\n" + b"".join(chunks)


class Talk:
    def __init__(self):
        self._stretches = []
        self.own = Conversation(self._stretches, Prices(), lambda _: rows.Peer(address="here"))

    def say(self, wrote=b"", read=b"", chance=None):
        for data, take in (wrote, lambda d: self.own.wrote(d, times.now())), (read, self.own.read):
            while data:
                size = chance.choice([1, 2, 7, 100, 10_000]) if chance else len(data)
                take(data[:size])
                data = data[size:]
        return self

    def rows(self, kind):
        return [e.row for one in self._stretches for e in one.entries if type(e.row) is kind]


@pytest.mark.parametrize("seed", range(20))
def test_the_rows_do_not_depend_on_the_cuts(seed):
    talk, chance = Talk(), random.Random(seed)
    pipelined = POST + START + chunked(BODY[:9], BODY[9:]) + b"HEAD / HTTP/1.1\r\nHost: a:1\r\n\r\n"
    answers = b"HTTP/1.1 100 Continue\r\n\r\n" + ANSWER + OK + chunked(*EVENTS)
    talk.say(pipelined, answers + OK + b"Content-Length: 5\r\n\r\n", chance)
    talk.say(POST, OK + b"\r\n" + REPLY, chance)
    assert talk.own.end("upstream")

    def digests(kind):
        return [row.body.sha256 for row in talk.rows(kind)]

    assert digests(rows.Request) == [sha256(b).hexdigest() for b in (BODY, BODY, b"", BODY)]
    bodies = REPLY, b"".join(EVENTS), b"", REPLY
    assert digests(rows.Response) == [sha256(body).hexdigest() for body in bodies]
    assert {row.outcome for row in talk.rows(rows.Response)} == {"complete"}
    assert [(r.host, r.port) for r in talk.rows(rows.Request)][1:3] == [
        ("api.anthropic.com", 443),
        ("a", 1),
    ]
    assert [row.name for row in talk.rows(rows.ToolCall)] == ["bash"]


def test_a_client_that_leaves_after_the_last_event_had_the_whole_reply():
    talk = Talk().say(POST, (OK + chunked(*EVENTS))[:-5])
    assert [row.call.output_tokens for row in talk.rows(rows.Reply)] == [40]
    assert talk.own.end("client")
    assert [(row.outcome, row.cause) for row in talk.rows(rows.Response)] == [("complete", None)]


def test_a_refusal_may_come_before_the_body_has_ended():
    talk = Talk().say(POST[:-9], b"HTTP/1.1 413 No\r\nContent-Length: 0\r\n\r\n")
    talk.say(POST[-9:]).say(POST, ANSWER)
    assert [row.status for row in talk.rows(rows.Response)] == [413, 200]


@pytest.mark.parametrize("sent", [POST[:10], POST[:-1]])
def test_a_request_that_broke_off_is_not_passed_over(sent):
    assert not Talk().say(sent).own.end("client")


@pytest.mark.parametrize(
    ("wrote", "read", "why"),
    [
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b"", "http2"),
        (b"\x00\x00\x00\x08\x04\xd2\x16/", b"", "not_http"),
        (b"", b"220 mail.example ESMTP\r\n", "not_http"),
        (b"CONNECT a:443 HTTP/1.1\r\nHost: a\r\n\r\n", b"", "not_http"),
        (b"GET / HTTP/1.1\r\nHost: a:x\r\n\r\n", b"", "not_http"),
        (POST, b"HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\n\r\n", "not_http"),
        (POST, ANSWER * 2, "not_http"),
        (POST[:-1], ANSWER, "not_http"),
    ],
)
def test_what_cannot_be_read_says_why(wrote, read, why):
    with pytest.raises(UnreadError) as raised:
        Talk().say(wrote, read)
    assert raised.value.why == why


def test_damaged_plaintext_raises_nothing_else_and_each_request_gets_its_end():
    for seed in range(300):
        chance, sides = random.Random(seed), [bytearray(POST), bytearray(OK + chunked(*EVENTS))]
        side = chance.choice(sides)
        side[chance.randrange(120)] = chance.choice(b"\0\r\n :\xff9[")
        talk = Talk()
        with suppress(UnreadError):
            talk.say(*map(bytes, sides))
        talk.own.end("sidecar")
        assert len(talk.rows(rows.Request)) == len(talk.rows(rows.Response))


@pytest.mark.parametrize("name", ["api.anthropic.com", None])
def test_a_real_hello_gives_its_name_or_none_wherever_it_is_cut(name):
    context, sent = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.MemoryBIO()
    context.check_hostname = False
    with pytest.raises(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname=name).do_handshake()
    whole = sent.read()
    assert (hello.server_name(whole), len(hello.random_of(whole))) == (name, 32)
    assert {hello.server_name(whole[:size]) for size in range(len(whole))} == {name, None}
    assert hello.random_of(POST) is None
