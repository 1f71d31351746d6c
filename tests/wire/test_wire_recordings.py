"""Real traffic gives the facts that the providers' own SDKs read from it."""

import gzip
import hashlib
import json
import random

import pytest

from recordings import exchanges, needs_recordings
from seamwitness.log import rows
from seamwitness.wire import GENERATING_APIS, canonical, read_dumped_response
from wire.kit import COMPRESSORS, answer, ask, split

pytestmark = needs_recordings
each_exchange = pytest.mark.parametrize("exchange", exchanges(), ids=repr)


def plain(headers, body):
    if ("content-encoding", "gzip") in headers:
        body = gzip.decompress(body)
    return [pair for pair in headers if pair[0] != "content-encoding"], body


def request_of(exchange):
    return ask(exchange.url, exchange.request_body, exchange.request_headers, exchange.method)


def outcome_of(exchange, body=None, headers=None):
    body, headers = body or exchange.response_body, headers or exchange.response_headers
    return answer(request_of(exchange), body, exchange.status, headers)


@each_exchange
def test_gives_the_expected_facts(exchange):
    request, outcome = request_of(exchange), outcome_of(exchange)
    expect = dict(exchange.expect)
    tool_calls = [
        (call["id"], call["name"], canonical.arguments(call["arguments"]), False)
        for call in expect.pop("tool_calls")
    ]
    assert {name: getattr(outcome.call, name) for name in expect} == expect
    assert [(c.id, c.name, c.arguments, c.partial) for c in outcome.tool_calls] == tool_calls
    assert (request.row.api, request.row.unparsed) == (expect["api"], None)
    assert (outcome.complete, outcome.summary.unparsed) == (True, None)
    assert bool(outcome.call.error) == ("error" in exchange.name)
    _, body = plain(exchange.response_headers, exchange.response_body)
    assert outcome.summary.body == rows.Body(
        sha256=hashlib.sha256(body).hexdigest(), size=len(body)
    )


@each_exchange
def test_splits_and_compression_change_nothing(exchange):
    rng = random.Random(exchange.name)
    request, outcome = request_of(exchange), outcome_of(exchange)
    for _ in range(4):
        assert outcome_of(exchange, tuple(split(exchange.response_body, rng))) == outcome
    headers, body = plain(exchange.response_headers, exchange.response_body)
    for name, compress in COMPRESSORS:
        label = [("content-encoding", name)]
        assert outcome_of(exchange, tuple(split(compress(body), rng)), headers + label) == outcome
        sent = compress(exchange.request_body)
        again = ask(exchange.url, sent, exchange.request_headers + label, exchange.method)
        assert again.entries == request.entries


def test_a_dumped_response_reads_as_it_did_on_the_wire():
    compared = 0
    for exchange in exchanges():
        _, body = plain(exchange.response_headers, exchange.response_body)
        generated = exchange.expect["api"] in GENERATING_APIS and exchange.status == 200
        # An invocation's body is in its maker's format, and some of its facts are in the headers.
        is_plain = body.lstrip().startswith(b"{") and b"}\n{" not in body
        if generated and is_plain and "invoke" not in exchange.name:
            outcome = outcome_of(exchange)
            call, tool_calls = read_dumped_response(json.loads(body))
            call.request_id, call.model = outcome.call.request_id, call.model or outcome.call.model
            assert (call, tool_calls) == (outcome.call, outcome.tool_calls), exchange
            compared += 1
    assert compared > 60


def test_an_mcp_result_meets_the_result_sent_to_the_model():
    named = {exchange.name: exchange for exchange in exchanges()}
    [issued] = outcome_of(named["mcp-agent-loop.4"]).tool_calls
    made = request_of(named["mcp-agent-loop.5"]).entries[1].row
    [answered] = outcome_of(named["mcp-agent-loop.5"]).rows
    [sent_back] = request_of(named["mcp-agent-loop.6"]).entries[1].row.results
    assert (made.name, made.arguments) == (issued.name, issued.arguments)
    assert (answered.rpc_id, answered.digest) == (made.rpc_id, sent_back.digest)
    assert sent_back.id in (issued.id, issued.item_id)
