"""Recorded runs of the real Claude Code."""

import json
from datetime import datetime
from urllib.parse import urlsplit

import pytest

import samples
from world import says

NAMES = [name for name in samples.NAMES if name.startswith("claude-code")]
pytestmark = pytest.mark.skipif(not NAMES, reason="the samples of real agents are not here")


def sources(name):
    """Each alone, and together."""
    found = [files for start in ("transcript", "stream") if (files := samples.files(name, start))]
    return [*found, found[0] | found[1]] if found[1:] else found


def model_calls(name):
    return [r for r in samples.wire(name) if urlsplit(r["url"]).path == "/v1/messages"]


@pytest.mark.parametrize("name", NAMES)
def test_each_source_is_honest(world, name):
    samples.play(world, samples.wire(name))
    world.close_run()
    for files in sources(name):
        report = world.report(files=files, close=False)
        assert says(report) == (["gap cut"] if name.endswith("killed") else [])


@pytest.mark.parametrize("name", ["claude-code", "claude-code-side-calls"])
def test_a_transcript_without_its_sub_agents_names_the_cause(world, name):
    samples.play(world, model_calls(name))
    files = {
        n: data for n, data in samples.files(name, "transcript").items() if "subagents" not in n
    }
    findings = world.report(files=files).findings
    assert findings
    assert all(f.kind == "unreported" and "subagents/" in f.cause for f in findings)


def dated(data):
    """A line without a time was written with the one before it."""
    time = 0
    for line in data.splitlines(keepends=True):
        fields = json.loads(line)
        if stamp := fields.get("timestamp") or fields.get("written_at"):
            time = max(time, datetime.fromisoformat(stamp).timestamp())
        yield time, line


@pytest.mark.parametrize("name", NAMES)
def test_a_live_client_raises_no_alarm(world, name):
    """Each ledger as it grows, against the calls that had begun by then."""
    calls = model_calls(name)
    ledgers = [{n: list(dated(data)) for n, data in files.items()} for files in sources(name)[:2]]
    times = {time for files in ledgers for lines in files.values() for time, _ in lines}
    for now in sorted(times | {call["start"] for call in calls}):
        while calls and calls[0]["start"] <= now:
            samples.play(world, [calls.pop(0)])
        for files in ledgers:
            cut = {n: b"".join(x for time, x in lines if time <= now) for n, lines in files.items()}
            assert world.report(files=cut, close=False).findings == []
