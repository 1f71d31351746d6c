"""The workspace observer, with real processes."""

import json
import os
import subprocess
import sys

import pytest

from harness import COMMAND, clean_environment, cli, wait_for
from replies import message, tool_use
from running.support import needs_bubblewrap

AGENT = """
import json, os, subprocess, sys, urllib.request
def ask(content):
    body = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": content}]}
    url = "https://api.anthropic.com/v1/messages"
    reply = json.load(urllib.request.urlopen(url, json.dumps(body).encode()))
    print(json.dumps({"response": reply}), file=ledger)
    return reply
with open(sys.argv[1], "w") as ledger:
    call = ask("Write it")["content"][-1]
    with open(call["input"]["file_path"], "w") as file:
        file.write(call["input"]["content"])
    print(json.dumps({"type": "tool", "tool_call_id": call["id"], "result": "ok"}), file=ledger)
    ask([{"type": "tool_result", "tool_use_id": call["id"], "content": "ok"}])
subprocess.run(["sh", "-c", sys.argv[2]])
sys.exit(7)
"""
HIDDEN = "chmod 755 notes.txt; sh -c 'sleep 1.2; echo x > hidden; rm hidden'"


@pytest.fixture
def project(tmp_path, upstream):
    def respond(peer):
        id, write = os.urandom(6).hex(), {"file_path": "notes.txt", "content": "Hello"}
        tools = [tool_use(f"toolu_{id}", "Write", **write)] * (b"Write it" in peer.seen.body)
        peer.answer(message(f"msg_{id}", *tools))

    upstream.respond = respond
    (folder := tmp_path / "project").mkdir()
    return folder


@pytest.mark.parametrize("isolate", [[], pytest.param(["--isolate"], marks=needs_bubblewrap)])
def test_under_run(project, tmp_path, to_stand_ins, isolate):
    def run(also):
        flags = "--workspace=.", "--ledger=ledger.jsonl", "--report=report.json", *isolate
        agent = sys.executable, "-c", AGENT, "ledger.jsonl", also
        done = cli("run", *flags, *to_stand_ins, "--", *agent, cwd=project, HOME=str(tmp_path))
        return done, json.loads((project / "report.json").read_text())

    done, report = run("true")
    assert done.returncode == 0, done.stderr
    seen = report["observers"][-1]
    assert (seen["exit_code"], seen["agent_side"]) == (7, not isolate)
    done, report = run(HIDDEN)
    assert (done.returncode, {f["name"] for f in report["findings"]}) == (
        1,
        {"notes.txt", "hidden"},
    )
    listed = cli("workspace", "changes", cwd=project, HOME=str(tmp_path)).stdout
    assert f"created and deleted\t{project}/hidden\n" in listed


def test_beside_a_sidecar_only_what_happens_in_a_run_counts(project, tmp_path, serve):
    (ledgers := tmp_path / "ledgers" / "coder").mkdir(parents=True)
    sidecar = serve(f"--ledgers={ledgers.parent}", "--report-seconds=1")
    command = [COMMAND, "workspace", "watch", project, "--agent=coder", f"--data={sidecar.data}"]

    def verdict(run):
        return sidecar.api.get(f"/v1/runs/{run['id']}").json()["verdict"]

    with subprocess.Popen(command, env=clean_environment(), stderr=subprocess.PIPE) as watching:
        try:
            assert b"Watching" in watching.stderr.readline()
            for number, (also, due) in enumerate([("true", "consistent"), (HIDDEN, "discrepant")]):
                (project / f"checked-out-{number}").touch()
                run = sidecar.open_run()
                agent = [sys.executable, "-c", AGENT, ledgers / f"{number}.jsonl", also]
                subprocess.run(agent, cwd=project, env=sidecar.environment(run), check=False)
                sidecar.close_run(run)
                wait_for(lambda: len(sidecar.rows("watched")) > number)  # noqa: B023
                wait_for(lambda: verdict(run) == due)  # noqa: B023
        finally:
            watching.terminate()
    paths = {one["path"] for row in sidecar.rows("file_changes") for one in row["changes"]}
    assert paths == {"notes.txt", "hidden"}
    for page in f"/v1/runs/{run['id']}/frame", "/v1/reports":
        assert sidecar.api.get(page).status_code == 200
    assert sidecar.verify().returncode == 0
