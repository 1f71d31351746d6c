"""Claims that point to no run, and ties among many equals."""

import random
from datetime import UTC, datetime, timedelta

from replies import message, tool_use
from seamwitness.diff import pairing, tool_keys
from seamwitness.log import rows
from seamwitness.log.report import Scope
from world import says

RUNS = 40


def bash(command):
    return {"type": "tool", "name": "bash", "arguments": {"command": command}}


def one_tool_a_run(world):
    for n in range(RUNS):
        world.next_run()
        world.call(message(f"msg_{n}", tool_use(f"toolu_{n}", command=f"step {n}")))
    return {"scope": Scope(agent="default"), "must_report": ["tool"]}


def test_claims_without_id_time_or_neighbour_are_found_in_any_run(world, monkeypatch):
    terms = one_tool_a_run(world)
    lines = [bash(f"step {n}") for n in range(RUNS)]
    assert says(world.report(*random.Random(1).sample(lines, RUNS), **terms)) == []
    # However many there are, if they are in order.
    monkeypatch.setattr(tool_keys, "_SPARE_TRIES", 0)
    assert says(world.report(*lines, **terms)) == []


def test_made_up_claims_are_not_each_tried_in_each_run(world, monkeypatch):
    terms, digests, keyed = one_tool_a_run(world), [], rows.keyed
    monkeypatch.setattr(tool_keys, "_SPARE_TRIES", 100)
    monkeypatch.setattr(rows, "keyed", lambda *given: digests.append(given) or keyed(*given))
    report = world.report(*(bash(f"lie {n}") for n in range(100)), **terms)
    assert sum(bool(finding.claims) for finding in report.findings) == 100
    assert 100 < len(digests) < 100 * RUNS / 4


def test_each_target_takes_the_nearest_time_that_is_free():
    rng, start = random.Random(1), datetime(2026, 3, 1, tzinfo=UTC)
    for _ in range(200):
        times = [start + timedelta(seconds=n) for n in rng.sample(range(0, 90, 3), 12)]
        targets = [start + timedelta(seconds=rng.randrange(-9, 99)) for _ in range(11)]
        free = set(times)
        for target in targets:
            free.remove(min((abs(time - target), time) for time in free)[1])
        assert pairing._nearest(times, times, targets) == [t for t in times if t not in free]
