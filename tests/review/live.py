"""Runs for the tests that use a real sidecar."""

import os

from harness import jsonl, wait_for
from replies import ANTHROPIC, ASK, message, tool_use, with_result
from seamwitness.layout import DataFolder
from seamwitness.log import rows
from seamwitness.sink import client
from seamwitness.sink import messages as m

CHARTER = {"promise": "Tidy up", "acceptance": ["Less"], "assumptions": ["It is backed up"]}


def opened(sidecar, **charter):
    new = {"agent": f"agent-{os.urandom(4).hex()}"} | CHARTER | charter
    return sidecar.api.post("/v1/runs", json=new).raise_for_status().json()


def worked(sidecar, upstream, tool="bash", seen="ls", said="ls", more=(), folder=None, **charter):
    """A closed and judged run, in which a model asks for one tool."""
    run = opened(sidecar, **charter)
    first, second, call = (f"{name}_{run['id']}" for name in ("msg", "msg2", "toolu"))
    replies = iter([message(first, tool_use(call, tool, command=seen), text=seen), message(second)])
    upstream.respond = lambda peer: peer.answer(next(replies))
    with sidecar.client(run) as agent:
        agent.post(ANTHROPIC, json=ASK)
        agent.post(ANTHROPIC, json=with_result(call, "done"))
    wait_for(lambda: len(sidecar.rows("response", run)) == 2)
    sidecar.close_run(run)
    if folder:
        where = {"of": run["id"], "folder": folder}
        observed(sidecar, run, rows.Watching(**where, entries=0), rows.Watched(**where))
    claim = {"tool_call_id": call, "name": tool, "arguments": {"command": said}, "result": "done"}
    lines = ({"response_id": first}, {"type": "tool"} | claim, {"response_id": second}, *more)
    return run | {"report": sidecar.report(run, jsonl(*lines))}


def observed(sidecar, run, *made):
    client.ask(DataFolder(sidecar.data), m.AddObserved(run["agent"], [*made]))


def shown(sidecar, run):
    return sidecar.api.get(f"/v1/runs/{run['id']}").json()


def token(sidecar, role):
    new = {"name": f"{role}-{os.urandom(4).hex()}", "role": role}
    return sidecar.api.post("/v1/tokens", json=new).raise_for_status().json()
