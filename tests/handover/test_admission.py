"""Who may hand a ledger over, and for how long."""

from datetime import UTC, datetime, timedelta

import pytest

from replies import mcp_call
from seamwitness import intake
from seamwitness.runs.admission import may_hand_over
from seamwitness.runs.state import State, Token

CLOSED = datetime(2026, 3, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("credentials", "minutes", "admitted"),
    [
        (("bot", "of the run"), 9, True),
        (("bot", "of the run"), 11, False),
        (("bot", "its own"), 11, True),
        (("other", "its own"), 0, False),
        (("bot", "unknown"), 0, False),
        (None, 0, False),
    ],
)
def test_a_closed_runs_token_lasts_ten_minutes(credentials, minutes, admitted):
    tokens = {"of the run": Token("bot", "run_1"), "its own": Token("bot", None)}
    state = State(tokens=tokens, closed={"run_1": CLOSED})
    assert may_hand_over(state, credentials, CLOSED + timedelta(minutes=minutes)) is admitted


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_closed_runs_token_is_good_for_nothing_else(sidecar, run, scheme):
    sidecar.close_run(run)
    url, stdio = f"{scheme}://{intake.HOST}", {"server": "a", "session": "b", "sender": "client"}
    with sidecar.client(run) as client:
        assert client.post(f"{url}/v1/logs", json={}).status_code == 200
        refused = [
            client.get(url + intake.STATUS_PATH),
            client.post(url + intake.STDIO_PATH, params=stdio, json=mcp_call("read")),
            client.post("http://a.example/v1/logs", json={}),
        ]
    assert [answer.status_code for answer in refused] == [407] * 3
    assert len(sidecar.items("/v1/runs", agent=run["agent"])) == 1
