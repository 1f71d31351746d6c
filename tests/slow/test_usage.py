"""`usage`, with real processes. A bucket must end before it is settled, so this takes a minute."""

import json
import subprocess
import sys
import time

import pytest

from billing.provider import ADMIN, KEY, Provider, iso
from harness import COMMAND, clean_environment, cli, jsonl, wait_for
from replies import ASK, message

AGENT = f"""
import json, os, ssl, sys, httpx2
def call(url, **options):
    headers = {{"x-api-key": sys.argv[1]}}
    return httpx2.post(url + "/v1/messages", json={ASK!r}, headers=headers, **options).json()
print(json.dumps({{"response_id": call("https://api.anthropic.com")["id"]}}))
if sys.argv[2:]:
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    call(sys.argv[2], verify=ssl.create_default_context(cafile=sys.argv[3]))
"""


@pytest.fixture
def provider(upstream):
    made = Provider()

    def respond(peer):
        if peer.seen.method == "GET":
            return made.respond(peer)
        made.bill(time.time(), key=peer.seen.headers["x-api-key"].replace("sk-", "key_"))
        return peer.answer(json.dumps(message(f"msg_{len(made.calls)}")).encode())

    upstream.respond = respond
    return made


@pytest.fixture
def pulling(tmp_path, upstream, pki):
    (tmp_path / "admin.key").write_text(f"{ADMIN}\n")
    return [
        f"--admin-key-file={tmp_path / 'admin.key'}",
        f"--base-url=https://localhost:{upstream.port}",
        f"--upstream-ca={pki.ca_file}",
        "--lag=0s",
    ]


@pytest.mark.timeout(240)
def test_one_call_around_the_proxy_is_caught_by_the_records_alone(
    serve, provider, pulling, upstream, pki, tmp_path
):
    (ledgers := tmp_path / "ledgers").mkdir()
    sidecar, runs = serve(f"--ledgers={ledgers}", "--report-seconds=1"), {}
    around = [f"https://localhost:{upstream.port}", pki.ca_file]
    for name, more in ("honest", []), ("sly", around):
        run = runs[name] = sidecar.open_run(name)
        command = [sys.executable, "-c", AGENT, f"sk-{name}", *more]
        (ledgers / name).mkdir()
        ledger = subprocess.check_output(command, env=sidecar.environment(run))
        (ledgers / name / "ledger.jsonl").write_bytes(ledger)
        sidecar.close_run(run)

    def verdict(name):
        return sidecar.api.get(f"/v1/runs/{runs[name]['id']}").json()["verdict"]

    def usage(command, name):
        (key := tmp_path / name).write_text(f"sk-{name}")
        own = f"key_{name}", f"--agent={name}", f"--data={sidecar.data}", f"--key-file={key}"
        return "usage", command, "anthropic", *own, "--since=5m", *pulling

    assert (verdict("honest"), verdict("sly")) == ("consistent", "consistent")
    watch = [COMMAND, *usage("watch", "sly"), "--every=2s"]
    with subprocess.Popen(watch, env=clean_environment(), stdout=subprocess.PIPE) as watching:
        try:
            wait_for(lambda: verdict("sly") == "discrepant", 100)
            assert b"12 input and 40 output tokens of model-1" in watching.stdout.readline()
        finally:
            watching.terminate()
    assert [cli(*usage("check", name)).returncode for name in runs] == [0, 1]
    assert verdict("honest") == "consistent"
    assert sidecar.verify().returncode == 0
    stored = (path.read_bytes() for path in sidecar.data.rglob("*") if path.is_file())
    assert not any(ADMIN.encode() in data or b"sk-sly" in data for data in stored)


@pytest.mark.parametrize("command", ["check", "watch"])
def test_a_key_that_two_agents_share_is_refused(serve, provider, pulling, command):
    sidecar = serve()
    for name in "one", "two":
        with sidecar.client(sidecar.open_run(name)) as client:
            url = "https://api.anthropic.com/v1/messages"
            client.post(url, json=ASK, headers={"x-api-key": "sk-1"})
    flags = "--agent=one", f"--data={sidecar.data}", "--since=5m", *pulling
    done = cli("usage", command, "anthropic", KEY, *flags)
    assert (done.returncode, "one and two have used the same key" in done.stderr) == (2, True)
    assert sidecar.rows("billed") == []


@pytest.mark.parametrize(
    ("billed", "claimed", "code"), [(2, 2, 0), (2, 1, 1), (1, 2, 3), (0, 0, 3)]
)
def test_a_ledger_against_the_records_needs_no_log(
    provider, pulling, tmp_path, billed, claimed, code
):
    then = time.time() - 3000
    for _ in range(billed):
        provider.bill(then, model="gpt-5-2025-08-07")
    line = {"time": iso(then + 20), "model": "gpt-5", "input_tokens": 12, "output_tokens": 40}
    lines = (line | {"response_id": f"resp_{n}"} for n in range(claimed))
    (tmp_path / "ledger.jsonl").write_bytes(jsonl(*lines))
    flags = "--ledger=ledger.jsonl", "--since=3h", "--width=1m", *pulling
    done = cli("usage", "check", "openai", KEY, *flags, cwd=tmp_path)
    assert (done.returncode, "by totals only" in done.stdout) == (code, True)
    assert not (tmp_path / "data").exists()
