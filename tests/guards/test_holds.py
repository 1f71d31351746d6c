"""Holds and the stop switch."""

import gzip

import pytest

from evidence.bundling import bundle_of, unpacked
from replies import message, message_events, tool_use
from seamwitness.log import rows
from seamwitness.review import guards as shown
from seamwitness.sink import messages as m
from world import says

HOLD = (
    '[[hold]]\nname = "h"\nmethod = "*"\nhost = "bank.example"\ntimeout = "1m"\nvalid_for = "10s"\n'
)
PAY = {
    "ask": b'{"sum": 100}',
    "url": "bank.example/pay?to=a&key=secret-1",
    "headers": {"authorization": "Bearer secret-2", "x-account": "1"},
}


def answer(guards, outcome="approved"):
    return guards.order(rows.HoldAnswer(hold=max(guards.state.holds.open), outcome=outcome))


def test_a_person_sees_what_will_be_sent_and_no_credential(guarded):
    guards = guarded(HOLD)
    headers = PAY["headers"] | {"content-encoding": "gzip"}
    guards.send(
        gzip.compress(b'{"password": "rm -rf"}'), f"{PAY['url']}&token={'a1' * 10}", headers=headers
    )
    with guards.desk() as desk:
        assert shown.hold(desk, shown.holds(desk)[0].id).shown == (
            "POST https://bank.example/pay?to=a&key=secret-1"
            "&token=[hidden as a credential, length 20]\n"
            "authorization: [hidden as a credential, length 15]\n"
            "x-account: 1\ncontent-encoding: gzip\n"
            '\n{"password": "rm -rf"}'
        )


def test_a_bundle_says_who_approved_and_who_stopped(guarded, world):
    guards = guarded(HOLD)
    hold = guards.send(**PAY)
    id = max(guards.state.holds.open)
    answer(guards)
    guards.answer(guards.resume(hold)._replace(answer=hold.answer), b"{}")
    guards.order(rows.Switch(stopped=True, why="a drill"))
    summary = unpacked(bundle_of(world))["summary.txt"].decode()
    assert f"hold {id} approved by On Call" in summary
    assert "every agent stopped by On Call: a drill" in summary


def test_an_approval_is_used_once(guarded):
    guards = guarded(HOLD)
    first, twin = guards.send(**PAY), guards.send(**PAY)
    assert guards.resume(first).is_held
    assert len(guards.state.holds.open) == 1
    answer(guards)
    assert type(guards.resume(first).answer) is m.Done
    assert guards.resume(twin).is_held


@pytest.mark.parametrize(
    "changed",
    [
        {"ask": b'{"sum": 101}'},
        {"ask": b'{"sum":\t100}'},
        {"url": "bank.example/pay?to=b&key=secret-1"},
        {"url": "bank.example/pay?to=a&key=secret-3"},
        {"headers": PAY["headers"] | {"x-account": "2"}},
        {"headers": PAY["headers"] | {"authorization": "Bearer secret-3"}},
        {"method": "PUT"},
    ],
)
def test_one_changed_byte_voids_an_approval(guarded, changed):
    guards = guarded(HOLD)
    guards.answer(guards.send(**PAY), cut="client", left=False)
    answer(guards)
    assert guards.send(**PAY | changed).is_held
    assert type(guards.send(**PAY).answer) is m.Done


def test_an_approval_is_for_one_run_and_expires(guarded, wait):
    guards = guarded(HOLD)
    guards.answer(guards.send(**PAY), cut="client", left=False)
    answer(guards)
    guards.become("another")
    assert guards.send(**PAY).is_held
    guards.credentials = None
    guards.become("default")
    answer(guards)
    guards.answer(guards.send(**PAY), cut="client", left=False)
    answer(guards)
    wait(11)
    assert guards.send(**PAY).is_held


def test_a_time_out_and_a_denial_refuse(guarded, wait):
    guards = guarded(HOLD)
    sent = guards.send(**PAY)
    wait(61)
    assert "not open" in answer(guards).reason
    assert "nobody approved POST on bank.example within 1m" in guards.resume(sent).refusal
    sent = guards.send(**PAY)
    answer(guards, "denied")
    assert "a person denied" in guards.resume(sent).refusal


def test_limits_are_weighed_again_after_the_wait(guarded):
    limit = '[[effect]]\nname = "e"\nmethod = "*"\n[[irreversibility]]\nname = "i"\nlimit = 1'
    guards = guarded(HOLD + limit)
    sent = guards.send(**PAY)
    guards.call({}, {}, url="other.example/")
    answer(guards)
    assert "'i'" in guards.resume(sent).refusal


def test_what_cannot_be_shown_or_piles_up_is_refused(guarded):
    guards = guarded(HOLD)
    assert "too large" in guards.send(bytes(2**20 + 1), "bank.example/").refusal
    held = [guards.send({"n": n}, "bank.example/").is_held for n in range(101)]
    assert held == [True] * 100 + [False]


def test_what_was_held_at_a_crash_never_left(guarded, world):
    guards = guarded(HOLD + '[[effect]]\nname = "e"\nmethod = "*"')
    exchange = guards.send(**PAY).answer.row
    world.proxy.end()
    with world.view() as view:
        assert not view.exchange(exchange).sent
    assert not guards.state.doubts.open


def test_the_stop_switch_for_one_and_for_all(guarded, world):
    guards = guarded("# No rules.")
    guards.become("other")
    guards.order(rows.Switch(stopped=True, agent="default"))
    assert guards.call() is None
    guards.order(rows.Switch(stopped=True))
    assert "stopped all agents" in guards.call(None, url="a.example/", method="GET")
    guards.order(rows.Switch(stopped=False))
    assert guards.call() is None
    assert "stopped are: default" in guards.order(rows.Switch(stopped=False)).reason
    assert "no agent is named" in guards.order(rows.Switch(stopped=True, agent="typo")).reason


def test_what_a_stop_cuts_is_a_gap_and_no_finding(guarded, world):
    world.call(message_events(message("msg_1", tool_use()))[:-2], cut="open")
    guarded("# No rules.").order(rows.Switch(stopped=True))
    assert says(world.report()) == ["gap cut"] * 2


@pytest.mark.parametrize("name", ["x-vault-token", "x-auth-key", "x-session-token"])
@pytest.mark.parametrize("secret", ["hvs.KqLmKqLmKqLm", "123456:AAHaah-a/b|c"])
def test_a_token_of_any_alphabet_is_hidden(guarded, name, secret):
    guards = guarded(HOLD)
    guards.send(None, f"bank.example/?token={secret}", "GET", {name: secret})
    with guards.desk() as desk:
        text = shown.hold(desk, shown.holds(desk)[0].id).shown
    assert (secret in text, text.count("[hidden")) == (False, 2)
