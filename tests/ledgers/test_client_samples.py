"""Honest runs of Codex, Gemini CLI, OpenAI Agents and the agent loop, whole and in part."""

import json
from datetime import datetime

import pytest

import samples
from world import World, rules, says

pytestmark = pytest.mark.skipif(not samples.NAMES, reason="../shared/agents is not in a clone")


@pytest.mark.parametrize(
    ("name", "matched", "explained"),
    [
        ("codex", 5, {"prewarm", "provider_cut", "nested_action"}),
        ("gemini-cli", 5, {"client_ids"}),
        ("openai-agents", 3, {"failed_attempt"}),
        ("production-safe-agent-loop", 2, set()),
    ],
)
def test_a_sample_is_consistent_and_no_part_gives_a_finding(world, name, matched, explained):
    samples.play(world, samples.wire(name))
    files = samples.files(name)
    report = world.report(files=files)
    assert (says(report), report.matched, set(rules(report))) == ([], matched, explained)
    for part in files.keys() - {"spec.db"}:
        assert world.report(files={part: files[part]}, close=False).findings == [], part


def written(line):
    line = json.loads(line)
    calls = line.get("toolCalls") or [line.get("$set", line)]
    names = ("timestamp", "ended_at", "lastUpdated")
    times = [calls[-1][name] for name in names if name in calls[-1]]
    return datetime.fromisoformat(times[0]).timestamp() if times else 0


def wire_until(records, moment):
    for record in records:
        if record["start"] > moment:
            continue
        if "websocket" in record:
            yield record | {"websocket": [m for m in record["websocket"] if m["time"] <= moment]}
        elif record["end"] <= moment:
            yield record


@pytest.mark.parametrize(
    ("name", "source"),
    [("codex", "rollout"), ("gemini-cli", "session"), ("openai-agents", "trace")],
)
def test_a_client_that_stops_before_or_after_any_request_gives_no_finding(tmp_path, name, source):
    [(file, data)] = samples.files(name, source).items()
    lines = [(written(line), line) for line in data.splitlines(keepends=True)]
    records = [r for r in samples.wire(name) if "responses" in r["url"] or "Content" in r["url"]]
    asked = [m["time"] for r in records for m in r.get("websocket", ()) if m["from_client"]]
    asked += [record["start"] for record in records]
    moments = {time + offset for time in asked for offset in (-0.0001, 0)}
    tried = set()
    for moment in sorted(moments):
        seen = list(wire_until(records, moment))
        ledger = b"".join(line for time, line in lines if time <= moment)
        if seen and ledger and (state := (json.dumps(seen), ledger)) not in tried:
            tried.add(state)
            world = World(tmp_path / str(len(tried)))
            samples.play(world, seen)
            report = world.report(files={file: ledger})
            world.stop()
            assert [finding.summary for finding in report.findings] == [], moment
    assert len(tried) > 1
