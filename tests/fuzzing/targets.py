"""What must hold for any bytes at all. Each target takes one input, whose parts `BREAK` divides."""

import random
from contextlib import suppress

from wsproto.frame_protocol import ParseFailed

from seamwitness.errors import TooLargeError
from seamwitness.log import rows
from seamwitness.prices import Prices
from seamwitness.sink import messages as m
from seamwitness.wire import ReplyReader, limits, read_request, stdio
from seamwitness.wire.sockets import open_socket
from seamwitness_addons.internals.frames import Frames

BREAK = b"\n~~\n"
PRICES = Prices.load(None)


def exchange(data):
    """`METHOD HOST TARGET STATUS [ENCODING]`, the request's body, the reply's body."""
    head, asked, reply, *_ = *data.split(BREAK, 2), b"", b""
    method, host, target, status, encoding, *_ = *head.decode("latin-1").split(), *[""] * 5
    status = int(status) if status.isascii() and status.isdecimal() and len(status) == 3 else 200
    headers = [("content-encoding", encoding)] if encoding else []
    try:
        request = read_request(method, "https", host, 443, target, [], asked)
    except TooLargeError:
        return
    check_rows(request.entries)
    results = []
    for chunks in ([reply], pieces(reply)):
        reader = ReplyReader(request, status, headers)
        for chunk in chunks:
            reader.feed(chunk)
        complete, summary = reader.end(clean=True), reader.summary()
        facts = {"body": summary.body, "call": summary.call, "unparsed": summary.unparsed}
        if summary.call:
            summary.call.cost = PRICES.cost(summary.call, host)
        entries = [*reader.entries, rows.Entry(rows.Reply(**facts), summary.content)]
        check_rows(entries)
        results.append((complete, entries))
    # Where a compressed stream is damaged, the facts just before may be lost with it.
    assert encoding or results[0] == results[1], "the facts depend on how the bytes were split"


def socket(data):
    """The target, then messages. Those of the client begin with `>`."""
    target, *messages = data.split(BREAK)
    target = target.decode("latin-1")
    handshake = read_request("GET", "https", "api.openai.com", 443, target, [], b"")
    converse(open_socket(handshake, target), messages, has_carrier=True)


def mcp_stdio(data):
    converse(stdio.open_session("files", "0"), data.split(BREAK)[1:], has_carrier=False)


def frames(data):
    """Frames from a server, and what a client makes of our copy of them."""
    results = []
    for chunks in ([data], pieces(data)):
        side, messages = Frames(is_client=False, deflate=True), []
        with suppress(ParseFailed):
            for chunk in chunks:
                messages.extend(side.read(chunk))
        results.append(messages)
    assert results[0] == results[1]
    copy = b"".join(Frames(is_client=True, deflate=False).write(*one) for one in results[0])
    assert list(Frames(is_client=False, deflate=False).read(copy)) == results[0]


def converse(conversation, messages, has_carrier):
    open_calls = {None} if has_carrier else set()

    def check_steps():
        for call, entries in conversation.steps:
            check_rows(entries)
            assert isinstance(entries[0].row, rows.Request) == (call not in open_calls)
            assert all(isinstance(entry.row, rows.Detail) for entry in entries[1:])
            assert not any(isinstance(entry.row, rows.Response) for entry in entries[:-1])
            open_calls.add(call)
            if isinstance(entries[-1].row, rows.Response):
                assert call is not None
                open_calls.remove(call)
        conversation.steps.clear()

    for message in messages:
        from_client = message.startswith(b">")
        conversation.message("client" if from_client else "server", "text", message[from_client:])
        assert conversation.steps or not from_client, "a client's message would pass with no row"
        check_steps()
    conversation.end("client")
    check_steps()
    assert open_calls <= {None}


def check_rows(entries):
    """The sink must take them, and the log must give them back."""
    m.DECODERS["proxy"](m.frame(1, m.Append(0, entries))[4:])
    for entry in entries:
        encoded = rows.encode(entry.row)
        assert len(encoded) < rows.MAX_BODY_BYTES - 1000
        assert rows.decode(encoded) == entry.row
        assert getattr(entry.row, "unparsed", None) != limits.PARSER_FAILED


def pieces(data):
    rng = random.Random(len(data))
    cuts = sorted(rng.randrange(len(data) + 1) for _ in range(rng.choice([1, 5, 30])))
    return [data[start:end] for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True)]


TARGETS = {target.__name__: target for target in (exchange, socket, mcp_stdio, frames)}
