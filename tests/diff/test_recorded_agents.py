"""Real clients' traffic, which is honest, raises no gap about results or sockets."""

from collections import defaultdict

import pytest

import samples
from recordings import exchanges, needs_recordings
from samples import replay
from world import rules, says

pytestmark = needs_recordings


def conversations():
    found = defaultdict(list)
    for exchange in exchanges():
        name, _, turn = exchange.name.rpartition(".")
        if turn.isdigit():
            found[name].append(exchange)
    return found


@pytest.mark.parametrize("name", conversations())
def test_each_result_in_a_conversation_was_asked_for(world, name):
    for e in conversations()[name]:
        asked = (e.method, e.url, e.request_headers, e.request_body)
        replay(world, *asked, e.status, e.response_headers, e.response_body)
    report = world.report()
    assert report.findings
    assert "gap unissued_result" not in says(report)


@pytest.mark.parametrize("name", samples.NAMES)
def test_an_agents_wire_has_no_gap_of_its_own(world, name):
    samples.play(world, samples.wire(name))
    report = world.report()
    assert report.findings
    assert report.unknown == []
    assert ("prewarm" in rules(report)) == (name == "codex")


def test_a_line_of_another_format_in_a_transcript_is_not_passed_over(world):
    samples.play(world, samples.wire("claude-code-interactive"))
    [(name, data)] = samples.files("claude-code-interactive").items()
    report = world.report(files={name: data + b'{"type": "llm", "response_id": "msg_x"}\n'})
    assert says(report) == ["gap unreadable"]
