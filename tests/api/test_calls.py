"""What the API shows of calls beyond their token counts."""

from decimal import Decimal

from harness import jsonl
from replies import ANTHROPIC, ASK, message, tool_use, with_result


def test_a_call_shows_its_tools_results_and_cost(sidecar, run, upstream):
    reply = message() | {"model": "claude-sonnet-4-5"}
    upstream.respond = lambda peer: peer.answer(reply)
    ask = with_result("toolu_1", "no", is_error=True) | {"tools": [{"name": "a"}, {"name": "b"}]}
    with sidecar.client(run) as client:
        client.post(ANTHROPIC, json=ask)
        reply = message("msg_2")
        client.post(ANTHROPIC, json=ASK)
    first, second = sidecar.items("/v1/exchanges", run=run["id"])
    call = first["call"]
    assert (first["observer"], first["repeats"], first["socket"]) == ("proxy", None, None)
    assert (call["tool_count"], second["call"]["tools_digest"]) == (2, None)
    assert [(result["id"], result["error"]) for result in first["tool_results"]] == [
        ("toolu_1", True)
    ]
    usage = sidecar.api.get(f"/v1/runs/{run['id']}").json()["usage"]
    assert Decimal(usage["cost_usd"]) == Decimal(call["cost"]["usd"]) > 0
    assert (usage["calls"], usage["unpriced_calls"], usage["output_tokens"]) == (2, 1, 80)
    assert sidecar.report(run, b"")["usage"] == usage


def test_a_batchs_results_come_in_pages(sidecar, run, upstream):
    replies = [message(f"msg_{n}", tool_use(f"toolu_{n}")) for n in range(3)]
    lines = [{"custom_id": "a", "result": {"type": "succeeded", "message": m}} for m in replies]
    upstream.respond = lambda peer: peer.answer(jsonl(*lines))
    with sidecar.client(run) as client:
        for _ in range(2):
            client.get(f"{ANTHROPIC}/batches/batch_1/results")
    fetches = sidecar.items("/v1/exchanges", run=run["id"])
    assert [(one["results"], one["call"]["tool_calls"]) for one in fetches] == [(3, [])] * 2
    assert fetches[0]["call"]["batch"]["ids"] == ["batch_1"]
    first, again = (sidecar.items(f"/v1/exchanges/{one['id']}/results", limit=2) for one in fetches)
    assert [result["call"]["tool_calls"][0]["id"] for result in first] == [
        f"toolu_{n}" for n in range(3)
    ]
    assert [result["repeats"] for result in again] == [result["id"] for result in first]
    assert sidecar.api.get(f"/v1/runs/{run['id']}").json()["usage"]["calls"] == 3
    assert sidecar.api.get("/v1/exchanges/0/results").status_code == 404
