"""Limits on money, tokens and calls."""

import json
import random
from contextlib import nullcontext

import pytest

from guards.kit import PRICED, Guarded
from replies import ASK, mcp_call, mcp_result, message, message_events
from seamwitness.backups import succession
from seamwitness.log import rows
from seamwitness.prices import Prices
from seamwitness.settings import Settings
from seamwitness.sink import messages as m
from seamwitness.sink.writer import Writer
from seamwitness.wire.output_limits import output_limit
from world import World, rules, says

RESERVED = len(json.dumps(ASK)) + ASK["max_tokens"]
USED = 12 + 40


def spend(limit, per="run", more=""):
    return f'{more}\n[[spend]]\nname = "cap"\nper = "{per}"\n{limit}'


def drawn(guards, place=1):
    return [account.total[place] for account in guards.state.accounts.by_name.values()]


def test_a_reservation_counts_until_the_usage_takes_its_place(guarded):
    guards = guarded(spend(f"tokens = {2 * RESERVED}"))
    first, second = guards.send(), guards.send()
    assert f"reserved {2 * RESERVED} of" in guards.send().refusal
    guards.answer(first, message())
    guards.answer(second, message())
    assert drawn(guards) == [2 * USED]
    assert guards.call() is None


@pytest.mark.parametrize(
    ("ending", "tokens", "calls"),
    [
        ({"cut": "timeout"}, RESERVED, 1),
        ({"reply": message_events(message())[:2], "cut": "client"}, RESERVED, 1),
        ({"reply": message() | {"usage": {}}}, RESERVED, 1),
        ({"reply": b"", "status": 504}, RESERVED, 1),
        ({"reply": message(output_tokens=900)}, 912, 1),
        ({"reply": {"error": {"type": "rate_limit_error"}}, "status": 429}, 0, 1),
        ({"cut": "connect", "left": False}, 0, 0),
    ],
)
def test_what_stays_charged(guarded, ending, tokens, calls):
    guards = guarded(spend("tokens = 10000"))
    guards.answer(guards.send(), **ending)
    assert (drawn(guards), drawn(guards, 0)) == ([tokens], [calls])


@pytest.mark.parametrize(
    ("per", "passed"), [("run", 4), ("agent", 3), ("principal", 2), ("group", 1)]
)
def test_who_shares_a_budget(guarded, per, passed):
    guards = guarded(spend('calls = 1\nagents = "a*"', per, '[principals]\nshop = "a2"'))
    refusals = []
    for agent, owner in ("a1", "shop"), ("a1", "shop"), ("a2", None), ("a3", None), ("b", None):
        guards.become(agent, owner=owner)
        refusals.append(guards.call())
    assert refusals.count(None) == passed + 1
    assert refusals[-1] is None


def test_a_window_slides_and_a_step_of_the_clock_does_not_move_it(guarded, world, wait):
    guards = guarded(spend('calls = 2\nwindow = "1h"', "agent"))
    guards.call()
    wait(1800)
    guards.call()
    wait(1799)
    assert "in 1h" in guards.call()
    wait(2)
    assert [guards.call() is None for _ in range(2)] == [True, False]
    wait(86400)
    now = world.writer.clock.now()
    world.writer.add(rows.Clock(time=now, machine=now, jump=86400, step=86400), "sink")
    assert guards.call()


def test_a_child_draws_on_all_that_its_parent_does(guarded):
    guards = guarded(spend('calls = 3\nagents = "boss"', "agent"))
    parent = guards.become("boss", budget=rows.Budget(calls=2))
    child = guards.become("helper", parent=parent, budget=rows.Budget(calls=9))
    guards.become("helper2", parent=child)
    assert [guards.call(), guards.call()] == [None, None]
    assert f"'run-budget': run {parent} has used or reserved 2 of 2 calls" in guards.call()
    guards.become("boss")
    assert [guards.call() is None for _ in range(2)] == [True, False]


def test_an_edit_keeps_what_was_used(guarded):
    guards = guarded(spend("calls = 2"))
    guards.call(), guards.call()
    guards.use(spend('calls = 3\nwindow = "1d"'))
    assert [guards.call() is None for _ in range(2)] == [True, False]


def test_the_policy_says_what_becomes_of_a_model_without_a_price(guarded):
    guards = guarded(spend("usd = 1"))
    assert "no known price" in guards.call()
    batch = {"requests": [{"custom_id": "1", "params": PRICED}]}
    assert "a batch" in guards.call(batch, url="api.anthropic.com/v1/messages/batches")
    assert guards.call(PRICED, message() | {"model": PRICED["model"]}) is None
    assert drawn(guards, 2) == [12 * 3000 + 40 * 15000]
    guards.use(spend("usd = 1", more='[reserve]\nunpriced = "allow"'))
    assert guards.call() is None
    guards.use(spend("usd = 0.000636", more='[reserve]\nunpriced = "allow"'))
    assert guards.call()


def test_a_model_is_known_by_its_name_even_if_that_is_masked(guarded):
    guards = guarded(spend('calls = 0\nmodel = "claude-sonnet-*"'))
    assert guards.call() is None
    assert guards.call(PRICED, headers={"x-api-key": PRICED["model"]})


def test_what_runs_no_model_is_free(guarded):
    guards = guarded(spend("calls = 0"))
    assert guards.call(url="api.anthropic.com/v1/messages/count_tokens") is None
    assert guards.call(None, url="api.anthropic.com/v1/models", method="GET") is None
    assert guards.call({"a": 1}, url="shop.example/orders") is None
    assert guards.call({"a": 1}, url="api.anthropic.com/v2/unheard-of")
    assert guards.call(mcp_call("read"), mcp_result("ok"), url="api.githubcopilot.com/mcp/") is None
    grpc = {"ask": bytes(5), "headers": {"content-type": "application/grpc"}}
    assert guards.send(url="db.example/db.Store/Get", **grpc).refusal is None
    assert guards.send(url="api.x.ai/xai_api.Chat/GetCompletion", **grpc).refusal


def test_no_usage_within_a_reservation_costs_more_than_it():
    prices, dice = Prices(), random.Random(1)
    for _ in range(60):
        sent, made = dice.randrange(1, 600_000), dice.randrange(1, 64_000)
        cached = dice.choice([0, sent])
        call = rows.Call(api="", model=PRICED["model"], input_tokens=sent, output_tokens=made)
        call.cache_write_tokens, call.units = cached, {"cache_write_1h_tokens": cached}
        most = prices.ceiling(PRICED["model"], "api.anthropic.com", None, sent, made)
        cost = float(prices.cost(call, "api.anthropic.com").usd) * 1e9
        assert cost - 1 <= most <= 4.1 * cost


@pytest.mark.parametrize(
    ("request_", "limit"),
    [
        ({"max_tokens": 5, "max_completion_tokens": 70, "n": 3}, 210),
        ({"generationConfig": {"maxOutputTokens": "9", "candidateCount": 2.0}}, 18),
        ({"options": {"num_predict": -1}, "max_tokens": 4}, None),
        ({"max_tokens": None, "metadata": {"max_tokens": 1}}, None),
        ({"max_tokens": float("inf")}, None),
    ],
)
def test_a_requests_limit_on_output(request_, limit):
    assert output_limit(request_) == limit


def test_a_rule_that_observes_counts_and_refuses_nothing(guarded):
    guards = guarded(spend("calls = 1\nobserve = true"))
    assert [guards.call(), guards.call()] == [None, None]
    assert (guards.decisions(), drawn(guards, 0)) == ([("observed", "cap")], [2])


@pytest.mark.parametrize("failure", [[], [{"status": "error", "model": "model-1"}]])
def test_refusals_are_no_findings(guarded, world, failure):
    guards = guarded(spend("calls = 1"))
    guards.call()
    assert all(guards.call() for _ in range(150))
    report = world.report({"response_id": "msg_1"}, *failure)
    assert says(report) == []
    assert "guard_refused" in rules(report)


def test_claiming_the_reply_to_a_refused_call_is_one(guarded, world):
    guards = guarded(spend("calls = 1"))
    guards.call(), guards.call()
    report = world.report({"response_id": "msg_1"}, {"response_id": "msg_2"})
    assert says(report) == ["unwitnessed llm"]


def test_a_flood_of_refusals_is_counted(guarded, world):
    guards, before = guarded(spend("calls = 0")), world.writer.size
    assert all("'cap'" in guards.call() for _ in range(1000))
    with world.view() as view:
        floods = view.history("default").refusals
        assert len(view.decisions) + sum(row.count for row in floods) == 1000
    assert {row.rule for row in floods} == {"cap"}
    assert world.writer.size - before < 950


def test_a_restore_keeps_what_a_closed_parent_had_left(tmp_path):
    guards = Guarded(old := World(tmp_path / "old"), spend('calls = 9\nagents = "boss"', "agent"))
    guards.become("helper", parent=(parent := guards.become("boss", budget=rows.Budget(calls=2))))
    old.operator.handle(m.CloseRun(parent))
    guards.call()
    old.stop()
    quiet = lambda *_: nullcontext(lambda _: None)  # noqa: E731
    copy = succession.read(old.folder, old.writer.verifier, quiet)
    settings = Settings(data=tmp_path / "new" / "data", certs=tmp_path / "certs")
    succession.begin(Writer(settings.folder), copy, settings)
    again = Guarded(new := World(tmp_path / "new"), guards.policy.text)
    again.credentials = guards.credentials
    assert [again.call() is None for _ in range(2)] == [True, False]
    assert again.state.accounts.by_name["cap agent boss"].total[0] == 2
    new.stop()
