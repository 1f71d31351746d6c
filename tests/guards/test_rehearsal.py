"""`policy test` gives what the policy would have given live."""

import random

import pytest

from guards.kit import PRICED, Guarded, parsed
from replies import mcp_call, mcp_result, message, tool_use
from seamwitness.prices import Prices
from seamwitness.review.rehearsal import rehearse
from world import World

POLICY = """
[[spend]]
name = "money"
per = "run"
usd = 0.006
[[effect]]
name = "drops"
mcp = "drop"
arguments = { table = "prod*" }
weight = 3
[[effect]]
name = "deletes"
method = "DELETE"
path = "/repos/*"
weight = 2
[[effect]]
name = "pushes"
tool = "bash"
arguments = { command = "*push*" }
weight = 4
[[irreversibility]]
name = "harm"
limit = 25
[[retry]]
name = "tries"
attempts = 2
"""


def play(guards, seed):
    dice, refused = random.Random(seed), []
    for step in range(60):
        table, command = dice.choice(["prod", "test"]), dice.choice(["ls", "git push"])
        reply = message(f"msg_{step}", tool_use(command=command)) | {"model": PRICED["model"]}
        ask, reply, status, where = dice.choice(
            [
                (PRICED, reply, 200, {}),
                (mcp_call("drop", table=table), mcp_result("ok"), 200, {"url": "t.example/mcp"}),
                (None, {}, 200, {"url": f"git.example/repos/{step}", "method": "DELETE"}),
                ({"n": table}, b"", 503, {"url": "down.example/"}),
            ]
        )
        if refusal := guards.call(ask, reply, status, **where):
            refused.append(refusal.split("'")[1])
    return refused


def replayed(guards, text):
    with guards.desk() as desk:
        return rehearse(desk, [guards.world.run], parsed(text), Prices(), lambda _: None)


@pytest.mark.parametrize("seed", range(4))
def test_a_replay_equals_the_live_run(guarded, tmp_path, seed):
    live = play(Guarded(other := World(tmp_path / "live"), POLICY), seed)
    other.stop()
    assert {"money", "harm", "tries"} <= set(live)
    guards = guarded("# No rules.")
    assert play(guards, seed) == []
    size = guards.world.writer.size
    found = replayed(guards, POLICY)
    assert [one.rule for one in found.decisions] == live
    assert (found.exchanges, found.not_checked, guards.world.writer.size) == (60, [], size)


def test_it_says_what_rows_cannot_show(guarded):
    guards = guarded("# No rules.")
    guards.call(reply=message("msg_1", tool_use(command="TOKEN=abc git push")))
    found = replayed(guards, POLICY + '[[pin]]\nname = "p"')
    assert found.not_checked[0] == "p: rows hold no tool definitions"
