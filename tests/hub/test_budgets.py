"""Budgets that sidecars share."""

import random
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal

import httpx2
import pytest

from guards.live import beside, held, order
from harness import cli, jsonl, wait_for
from hub.kit import Balancer, Hub
from replies import ASK, message, tool_use
from seamwitness.errors import SeamwitnessError
from seamwitness.fleet import protocol
from seamwitness.guards import policy
from seamwitness.guards.leases import Draw
from seamwitness.log import rows
from seamwitness.sink.leasing import IDLE_SECONDS
from world import World

MODEL = "https://api.anthropic.com/v1/messages"
PRICED = "claude-sonnet-4-5"
CALLS = '[[spend]]\nname = "calls"\nper = "group"\nshared = true\ncalls = {}\n'
WEIGHT = (
    '[[effect]]\nname = "delete"\nmethod = "DELETE"\nweight = 2\n'
    '[[effect]]\nname = "shell"\ntool = "bash"\nweight = 3\n'
    '[[irreversibility]]\nname = "harm"\nshared = true\nlimit = {}\n'
)


@pytest.fixture
def sharing(serve, team, tmp_path, upstream):
    upstream.respond = lambda peer: peer.answer(
        message(f"msg_{len(upstream.seen)}") | {"model": PRICED}
    )

    def start(rules, url=team.url):
        (path := tmp_path / "policy.toml").write_text(rules)
        joining = ["--hub", url, "--hub-token", team.token, "--hub-seconds=0.1"] if url else []
        own = serve("--policy", path, *joining)
        wait_for(lambda: not url or "the hub has" in own.output)
        return own

    return start


def call(own, run=None, method="POST"):
    with own.client(run) as client:
        return client.request(method, MODEL, json=ASK)


def standing(team):
    [account] = team.items("/v1/budgets")
    return int(account["used"]), int(account["leased"])


def test_it_is_never_overdrawn_whatever_is_cut_or_killed(
    postgres, hub, team, sharing, upstream, tmp_path
):
    limit, chance = 150, random.Random(1)

    def keep_calling(own):
        with own.client() as client:
            while time.monotonic() < until:
                client.post(MODEL, json=ASK)
                time.sleep(0.2)

    with (
        Hub(tmp_path, hub.database) as other,
        Balancer(hub, other) as near,
        Balancer(hub, other) as far,
        ThreadPoolExecutor(6) as pool,
    ):
        sidecars = [sharing(CALLS.format(limit), one.url) for one in (near, near, far)]
        until, near.loses, far.loses = time.monotonic() + 20, 0.2, 0.2
        calling = [pool.submit(keep_calling, own) for own in sidecars * 2]
        for victim in other, postgres, other:
            far.is_cut = not far.is_cut
            time.sleep(1 + chance.random())
            victim.kill()
            victim.start()
        far.is_cut = False
        for one in calling:
            one.result()
        assert len(upstream.seen) <= limit

        near.loses = far.loses = 0
        for own in sidecars[:2]:  # A clean stop gives back what is left.
            own.stop()
        with sidecars[2].client() as client:
            wait_for(lambda: client.post(MODEL, json=ASK) and len(upstream.seen) >= limit, 60)
            assert "has no more" in client.post(MODEL, json=ASK).text
        assert len(upstream.seen) == limit == standing(team)[0]


def test_cut_off_it_spends_its_lease_and_then_refuses_across_a_crash(hub, team, sharing, upstream):
    with Balancer(hub) as balancer:
        own = sharing(CALLS.format(1000), balancer.url)
        assert call(own).status_code == 200
        balancer.is_cut = True
        granted = own.rows("lease")[-1]["granted"]["calls"]
        assert [call(own).status_code for _ in range(2)] == [200, 200]
        own.children("sink")[0].kill()
        wait_for(lambda: len(own.rows("start")) == 4 and own.healthy())
        answers = [call(own) for _ in range(granted)]
        assert Counter(answer.status_code for answer in answers) == {200: granted - 3, 403: 3}
        assert "the hub cannot be reached" in answers[-1].text
        assert len(upstream.seen) == granted == standing(team)[0]
        balancer.is_cut = False
        wait_for(lambda: call(own).status_code == 200)
    assert own.verify().returncode == 0


def test_only_the_first_request_waits_and_no_report_minds(sharing):
    own = sharing(CALLS.format(10_000))
    run = own.open_run()
    for _ in range(30):
        assert call(own, run).status_code == 200
        time.sleep(0.1)
    assert [row["outcome"] for row in own.rows("decision")] == ["held", "allowed"]
    own.close_run(run)
    report = own.report(run, jsonl(*({"response_id": f"msg_{n}"} for n in range(1, 31))))
    assert (report["verdict"], report["explained"]) == ("consistent", [])


def test_weights_of_requests_and_of_tool_calls_add_up_across_sidecars(sharing, team, upstream):
    first, second = sharing(WEIGHT.format(7)), sharing(WEIGHT.format(7))
    assert [call(own, method="DELETE").status_code for own in (first, second)] == [200, 200]
    upstream.respond = lambda peer: peer.answer(message("msg_1", tool_use(command="rm")))
    assert [call(own).status_code for own in (first, second)] == [200, 403]
    assert call(second, method="DELETE").status_code == 403
    assert standing(team)[0] == 7


def test_a_person_may_hold_what_a_lease_has_covered(sharing):
    own = sharing(WEIGHT.format(2) + '[[hold]]\nname = "ask"\nmethod = "DELETE"\n')
    run = own.open_run()
    answer = beside(call, own, run, "DELETE")
    order(own, f"holds/{held(own, run)}/approve", by="Ada")
    assert answer.result().status_code == 200
    assert call(own, run, "DELETE").status_code == 403


def test_without_a_hub_a_shared_budget_refuses_and_warns(sharing):
    own = sharing(CALLS.format(5), None)
    assert "it has no hub" in call(own).text
    wait_for(lambda: "no lease of shared budgets: it has no hub" in own.output, 30)
    assert [one["about"] for one in own.api.get("/readyz").json()["warnings"]] == ["lease"]


def test_an_alarm_that_stops_leases_is_named_until_it_is_cleared(hub, team, sharing):
    own = sharing(CALLS.format(5))
    [sidecar] = team.items("/v1/sidecars")
    [(alarm,)] = hub.sql(
        "INSERT INTO alarms (log, kind, detail) SELECT id, 'rollback', 'it is <b>shorter'"
        " FROM logs WHERE team = %s RETURNING id",
        team.name,
    )
    cause = f"until alarm {alarm} is cleared"
    assert cause in call(own).text
    wait_for(lambda: cause in own.api.get("/readyz").text)
    with closing(httpx2.Client(base_url=hub.url, trust_env=False)) as browser:
        browser.post("/review/login", data={"token": team.token})
        fleet = browser.get("/review").text
        of_the_log = browser.get(re.search(r"/review/logs/\d+", fleet)[0]).text
    for page in fleet, of_the_log:
        assert "it is &lt;b&gt;shorter" in page and f"/v1/alarms/{alarm}/clear" in page
        assert sidecar["log"] in page
    team.api.post(f"/v1/alarms/{alarm}/clear").raise_for_status()
    wait_for(lambda: own.api.get("/readyz").json()["warnings"] == [])
    assert call(own).status_code == 200


def test_the_commands_say_that_a_budget_is_shared(sharing, tmp_path):
    call(own := sharing(CALLS.format(5))).raise_for_status()
    assert "enforced, shared" in cli("policy", "check", tmp_path / "policy.toml").stdout
    status, decisions = (
        cli("policy", one, "--data", own.data).stdout for one in ("status", "decisions")
    )
    assert "1 of 5 calls; this sidecar's part" in status
    assert "allowed" in decisions and "None" not in decisions


@pytest.mark.parametrize("change", ['per = "run"', 'per = "group"\nobserve = true'])
def test_what_cannot_be_shared(change):
    with pytest.raises(SeamwitnessError, match="a shared budget"):
        policy.read(CALLS.format(1).replace('per = "group"', change).encode(), "policy.toml")


def asking(world, total, window=None, settled=0, wanted=None, returned=0):
    totals = ([n, 0, 0, 0] for n in (returned, settled, total, total, wanted or total))
    asked = Draw("r", "group", window, [10, None, None, None], *totals)
    return protocol.Asking(world.writer.verifier.vkey, world.writer.size, [asked])


def draw(team, *what, **more):
    return team.ask(asking(*what, **more), protocol.LEASE)[0]["granted"][0]


def tell(team, world, granted, returned, spent):
    granted, returned, spent = (rows.Amount(calls=n) for n in (granted, returned, spent))
    charge = rows.Charge(rule="r", scope="group")
    world.writer.add(
        rows.Lease(charge=charge, granted=granted, returned=returned, spent=spent), "sink"
    )
    team.push(world)


def test_draws_at_one_moment_share_what_there_is(team, worlds):
    some = [worlds() for _ in range(8)]
    for world in some:
        team.push(world)
    with ThreadPoolExecutor(16) as pool:
        grants = list(pool.map(lambda world: draw(team, world, 3), some * 2))
    assert sum(map(max, grants[:8], grants[8:])) == 9 == standing(team)[1]


def test_a_lease_counts_until_it_is_spent_and_then_for_the_window(team, worlds):
    team.push(first := worlds())
    team.push(second := worlds())
    assert (draw(team, first, 8, 2), draw(team, second, 3, 2)) == (8, 0)
    time.sleep(2.1)
    assert draw(team, second, 3, 2) == 0
    tell(team, first, 8, returned=1, spent=7)
    assert (draw(team, second, 4, 2), draw(team, second, 3, 2)) == (0, 3)
    wait_for(lambda: draw(team, second, 10, 2) == 10)


def test_a_retired_sidecars_lease_is_spent_and_another_teams_is_its_own(hub, team, worlds):
    team.push(gone := worlds())
    draw(team, gone, 8)
    team.api.post("/v1/sidecars/retire", params={"log": gone.origin}).raise_for_status()
    assert standing(team) == (8, 0)
    (other := hub.given("admin", "others")).push(world := worlds())
    assert draw(other, world, 10) == 10


def test_a_sidecar_that_has_forgotten_or_has_another_key_gets_nothing(team, worlds):
    team.push(world := worlds())
    draw(team, world, 8)
    tell(team, world, 8, returned=0, spent=8)
    other = asking(world, 9, settled=8)
    other.key = f"{world.origin}+other"
    assert [team.send(one, protocol.LEASE).status_code for one in (asking(world, 1), other)] == [
        409,
        409,
    ]
    assert draw(team, world, 9, settled=8) == 9


def test_asking_again_and_again_gets_no_more_to_spare(team, worlds):
    team.push(world := worlds())
    assert [draw(team, world, 0, wanted=10) for _ in range(5)] == [1] * 5


def test_a_grant_whose_answer_was_lost_goes_back_at_a_clean_stop(team, tmp_path):
    team.push(world := World(tmp_path))
    late = asking(world, 9)
    draw(team, world, 8)
    world.stop()
    world.writer.checkpoint = lambda: None
    team.push(world)
    assert (team.send(late, protocol.LEASE).status_code, standing(team)) == (409, (0, 0))


def test_a_request_outwaits_a_lost_answer_and_an_idle_lease_goes_back(hub, team, sharing):
    with Balancer(hub) as balancer:
        own = sharing(CALLS.format(100), balancer.url)
        balancer.loses = 1
        answer = beside(call, own)
        wait_for(lambda: team.items("/v1/budgets"))
        balancer.loses = 0
        assert answer.result().status_code == 200
        assert standing(team)[1] > 1
        wait_for(lambda: standing(team) == (1, 0), 2 * IDLE_SECONDS)


def test_tokens_and_dollars_settle_to_what_was_used(sharing, team):
    rule = CALLS.replace("calls = {}", "tokens = 1000000\nusd = 10")
    sidecars, runs = [sharing(rule), sharing(rule)], []
    for own in sidecars:
        with own.client(run := own.open_run()) as client:
            for _ in range(3):
                client.post(MODEL, json=ASK | {"model": PRICED}).raise_for_status()
        runs.append(own.api.get(f"/v1/runs/{run['id']}").json()["usage"])
        own.stop()
    used = {one["unit"]: (Decimal(one["used"]), one["leased"]) for one in team.items("/v1/budgets")}
    tokens = sum(run["input_tokens"] + run["output_tokens"] for run in runs)
    assert used == {
        "tokens": (tokens, "0"),
        "usd": (sum(Decimal(run["cost_usd"]) for run in runs), "0"),
    }


def test_what_was_given_back_counts_before_its_row_has_come(team, worlds):
    team.push(world := worlds())
    draw(team, world, 8)
    assert draw(team, world, 16, settled=8, returned=8) == 16
    assert standing(team) == (8, 8)


def test_a_draw_that_was_overtaken_or_whose_sink_is_gone_takes_nothing(team, worlds):
    team.push(world := worlds())
    late = asking(world, 9)
    tell(team, world, 2, returned=0, spent=0)
    draw(team, world, 6)
    assert (team.send(late, protocol.LEASE).status_code, standing(team)) == (409, (6, 6))
    world.writer.add(rows.Start(role="sink", version="", settings_sha256=""), "sink")
    team.push(world)
    assert standing(team) == (2, 2)


def test_what_a_burst_leaves_goes_back_while_small_calls_go_on(sharing, team):
    own = sharing(CALLS.replace("calls = {}", "tokens = 100000"))
    with own.client() as client:
        client.post(MODEL, json=ASK | {"max_tokens": 90_000}).raise_for_status()
        assert standing(team)[1] > 90_000
        wait_for(
            lambda: call(own).raise_for_status() and standing(team)[1] < 10_000, IDLE_SECONDS - 5
        )


def test_many_at_once_get_exactly_what_there_is(sharing, upstream):
    own = sharing(CALLS.format(3))
    with ThreadPoolExecutor(5) as pool:
        statuses = Counter(answer.status_code for answer in pool.map(call, [own] * 5))
    assert statuses == {200: 3, 403: 2}


def test_a_burst_gets_all_that_is_left_in_one_draw(team, worlds):
    team.push(world := worlds())
    (burst := asking(world, 15)).draws[0].least = [1, 0, 0, 0]
    assert team.ask(burst, protocol.LEASE)[0]["granted"][0] == 10


def test_a_reply_that_comes_during_a_stop_gets_its_lease(sharing, upstream):
    def slowly(peer):
        time.sleep(2)
        peer.answer(message("msg_1", tool_use(command="ls")))

    own, upstream.respond = sharing(WEIGHT.format(1000)), slowly
    answer = beside(call, own)
    wait_for(lambda: upstream.seen)
    assert (own.stop(), answer.result().status_code) == (0, 200)


def test_a_pause_of_the_whole_sidecar_is_no_absence_of_its_api(sharing):
    own = sharing(CALLS.format(1000))
    call(own).raise_for_status()
    for child in (children := own.children()):
        child.suspend()
    time.sleep(11)
    for child in sorted(children, key=lambda child: "sink" not in child.cmdline()):
        child.resume()
        time.sleep(1)
    assert call(own).status_code == 200
    assert "gets no lease" not in own.output


def test_a_principals_name_must_fit_a_draw():
    with pytest.raises(SeamwitnessError, match="100"):
        policy.read(f'[principals]\n{"p" * 101} = "coder"'.encode(), "policy.toml")
