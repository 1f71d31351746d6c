"""Retries, loops and idempotency keys."""

import json

import pytest

from replies import ASK, mcp_call, mcp_result, message, tool_use, with_result

RETRY = '[[retry]]\nname = "r"\nattempts = 3\ndeadline = "1m"\nrest = "5m"'
LOOP = '[[loop]]\nname = "l"\nrepeats = 3\n[[effect]]\nname = "e"\nmcp = "send"'
KEYS = '[[idempotency]]\nname = "i"\nwindow = "1h"'
MCP, JOB = "tools.example/mcp", {"url": "ci.example/jobs/1", "method": "GET"}


def passed(refusals):
    return [refusal is None for refusal in refusals]


def test_attempts_are_known_by_the_wire_whatever_their_spelling(guarded):
    guards = guarded(RETRY)
    spellings = [
        ASK,
        json.dumps(ASK, indent=1, sort_keys=True).encode(),
        ASK | {"stream": True, "metadata": {"user_id": "2"}},
        ASK,
    ]
    tries = (
        guards.call(ask, b"", 529, headers={"x-stainless-retry-count": "0", "x-id": str(n)})
        for n, ask in enumerate(spellings)
    )
    assert passed(tries) == [True, True, True, False]
    assert guards.call(ASK | {"max_tokens": 65}) is None


@pytest.mark.parametrize(
    "attempt",
    [
        lambda n: {"ask": mcp_call("pay", n, sum=1), "url": MCP},
        lambda n: {
            "ask": None,
            "url": f"a.example/?{'a=1&b=2' if n % 2 else 'b=2&a=1'}",
            "method": "GET",
        },
        lambda n: {
            "ask": b"--x%d\r\nfile\r\n--x%d--" % (n, n),
            "url": "a.example/upload",
            "headers": {"content-type": f"multipart/form-data; boundary=x{n}"},
        },
    ],
)
def test_what_differs_between_attempts_does_not_count(guarded, attempt):
    guards = guarded(RETRY)
    assert passed(guards.call(reply=b"", status=503, **attempt(n)) for n in range(4))[2:] == [1, 0]


def test_retries_side_by_side_share_the_budget_and_first_tries_do_not(guarded):
    guards = guarded(RETRY)
    samples = [guards.send() for _ in range(10)]
    assert not any(sent.refusal for sent in samples)
    other = ASK | {"max_tokens": 1}
    guards.call(other, b"", 500)
    assert passed(guards.send(other).refusal for _ in range(4)) == [True, True, False, False]


def test_a_success_ends_an_operation(guarded):
    guards = guarded(RETRY)
    assert all(passed(guards.call(reply=b"", status=status) for status in (500, 429, 200) * 3))


def test_the_deadline_and_the_rest(guarded, wait):
    guards = guarded(RETRY)
    guards.call(reply=b"", status=500)
    wait(61)
    assert "failing for over 1m" in guards.call()
    wait(299)
    assert guards.call()
    wait(301)
    assert guards.call() is None


@pytest.mark.parametrize(
    ("pause", "answers", "status", "stopped"),
    [
        (0.01, lambda n: {"state": "running"}, 200, True),
        (0.01, lambda n: {"percent": n}, 200, False),
        (1, lambda n: {"state": "running"}, 200, False),
        (1, lambda n: {}, 404, False),
    ],
)
def test_polling_is_no_loop(guarded, wait, pause, answers, status, stopped):
    guards, found = guarded(LOOP + "\n" + RETRY), []
    for n in range(12):
        found.append(guards.call(None, answers(n), status, **JOB))
        wait(pause)
    assert passed(found) == [True] * 3 + [not stopped] * 9
    wait(1)
    assert guards.call(None, {}, **JOB) is None


@pytest.mark.parametrize(("tool", "allowed"), [("status", 6), ("send", 3)])
def test_an_effect_is_never_polling(guarded, wait, tool, allowed):
    guards, found = guarded(LOOP), []
    for n in range(6):
        found.append(guards.call(mcp_call(tool, n), mcp_result("ok", n), url=MCP))
        wait(10)
    assert found.count(None) == allowed


def test_the_same_model_call_is_a_loop_within_the_window(guarded, wait):
    guards = guarded(LOOP)
    assert passed(guards.call(reply=message(f"msg_{n}")) for n in range(4)) == [1, 1, 1, 0]
    wait(301)
    assert guards.call() is None


@pytest.mark.parametrize(
    ("command", "result", "took", "turns"),
    [
        (lambda n: "ls", lambda n: "a", 1, 4),
        (lambda n: ("ls", "pwd")[n % 2], lambda n: "a", 1, 8),
        (lambda n: "ls", lambda n: f"{n}", 1, 20),
        (lambda n: "sleep 30; status", lambda n: "running", 30, 20),
        (lambda n: "test" if n % 2 else f"edit {n}", lambda n: "ok", 1, 20),
    ],
)
def test_a_model_that_keeps_calling_the_same_tools(guarded, wait, command, result, took, turns):
    guards, ask, made = guarded(LOOP), ASK, 0
    while made < 20:
        reply = message(f"msg_{made}", tool_use(f"toolu_{made}", command=command(made)))
        if refusal := guards.call(ask, reply):
            assert "the same tool calls gave the same results over 3 times" in refusal
            assert guards.call(ask, reply) == refusal
            break
        wait(took)
        ask, made = with_result(f"toolu_{made}", result(made)), made + 1
    assert made == turns


def test_an_idempotency_key_is_bound_to_its_parameters(guarded, wait):
    guards = guarded(KEYS)

    def pay(body, key="k", url="pay.example/charges"):
        form = {"content-type": "application/x-www-form-urlencoded"}
        return guards.call(body, {}, url=url, headers=form | {"idempotency-key": key})

    assert passed([pay(b"a=1&b=2"), pay(b"b=2&a=1"), pay(b"a=2", key="other")]) == [1, 1, 1]
    assert "with other parameters" in pay(b"a=9&b=2")
    assert pay(b"a=1&b=2", url="pay.example/refunds")
    assert pay(b"a=9", url="other.example/charges") is None
    wait(3601)
    assert pay(b"a=9&b=2") is None


def test_a_key_among_an_mcp_calls_arguments(guarded):
    guards = guarded(KEYS)
    calls = [mcp_call("pay", n, idempotency_key="k", sum=sum) for n, sum in enumerate((1, 1.0, 2))]
    assert passed(guards.call(call, {}, url=MCP) for call in calls) == [True, True, False]
    both = [mcp_call("pay", n, idempotency_key="new", sum=n) for n in range(2)]
    assert guards.call(both, url=MCP)


def test_a_key_that_never_left_is_free_again(guarded):
    guards, key = guarded(KEYS), {"idempotency-key": "k"}
    guards.answer(guards.send({"a": 1}, "pay.example/", headers=key), cut="connect", left=False)
    assert guards.call({"a": 2}, {}, url="pay.example/", headers=key) is None


def test_failures_are_a_loop_unless_a_retry_rule_counts_them(guarded):
    guards = guarded(LOOP)
    assert passed(guards.call(reply=b"", status=500) for _ in range(5)) == [1, 1, 1, 0, 0]
    guards.use(LOOP + "\n" + RETRY.replace("3", "4"))
    other = ASK | {"max_tokens": 1}
    assert passed(guards.call(other, b"", 500) for _ in range(5)) == [1, 1, 1, 1, 0]


def test_the_ranges_of_a_download_are_no_loop(guarded):
    guards = guarded(LOOP)
    parts = (guards.send(None, **JOB, headers={"range": f"bytes={n}-"}) for n in range(8))
    assert not any(sent.refusal for sent in parts)


def test_an_observed_rest_does_not_shorten_an_enforced_budget(guarded, wait):
    guards = guarded(RETRY + '\n[[retry]]\nname = "o"\nattempts = 9\nrest = "1h"\nobserve = true')
    for _ in range(2):
        assert passed(guards.call(reply=b"", status=500) for _ in range(4)) == [1, 1, 1, 0]
        wait(301)


def test_one_key_in_both_places_is_one_use(guarded):
    call = mcp_call("pay", idempotency_key="k")
    assert guarded(KEYS).call(call, {}, url=MCP, headers={"idempotency-key": "k"}) is None


def test_a_retry_rule_that_observes_does_not_weaken_a_loop_rule(guarded):
    guards = guarded(f"{LOOP}\n{RETRY}\nobserve = true")
    assert passed(guards.call(reply=b"", status=500) for _ in range(4)) == [1, 1, 1, 0]


@pytest.mark.parametrize("odd", [2**70, "\ud800"])
def test_a_value_that_few_formats_hold_still_tells_operations_apart(guarded, odd):
    guards = guarded(LOOP)
    asks = [json.dumps(ASK | {"seed": seed}).encode() for seed in (*[odd] * 4, odd * 2)]
    assert passed(map(guards.call, asks)) == [1, 1, 1, 0, 1]
