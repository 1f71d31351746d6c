"""Rulings, the forms of a report and the webhook, with real processes."""

import hmac
import json
import threading
from base64 import b64encode
from xml.etree import ElementTree

from click.testing import CliRunner

from harness import cli, jsonl, wait_for
from replies import ANTHROPIC, ASK, message
from seamwitness.cli import cli as commands
from seamwitness.ledgers.received import store
from world import World

KEY = b"twenty-four bytes of key"
SIGNED = {"by": "ops", "why": "a quirk"}
SIDE = {"kind": "unreported", "subject": "llm", "name": "model-1*", "max_output_tokens": 40}
INVENTED = {"type": "tool", "name": "pytest", "arguments": {}}


def call(sidecar, run, upstream, id="msg_1"):
    upstream.respond = lambda peer: peer.answer(message(id))
    with sidecar.client(run) as client:
        assert client.post(ANTHROPIC, json=ASK).status_code == 200


def test_rulings_and_forms_over_rest(sidecar, run, upstream):
    api, agent = sidecar.api, run["agent"]
    call(sidecar, run, upstream)
    sidecar.close_run(run)
    invented, _ = sidecar.report(run, jsonl(INVENTED))["findings"]

    rule = {"name": agent, "agent": agent, "cap": 1, "match": SIDE, **SIGNED}
    for route, body, status in [
        ("rules", rule | {"match": {"kind": "unreported"}}, 400),
        ("rules", rule | {"match": SIDE | {"model": "x"}}, 422),
        ("rules", {k: v for k, v in rule.items() if k != "agent"}, 422),
        ("rules", rule | {"why": "\ud800"}, 422),
        ("rules/none/remove", SIGNED, 404),
        ("acknowledgements", {"finding": "0" * 16, **SIGNED}, 404),
        ("acknowledgements", {"finding": invented["id"], "agent": "first", **SIGNED}, 400),
    ]:
        headers = {"content-type": "application/json"}
        assert (
            api.post(f"/v1/{route}", content=json.dumps(body), headers=headers).status_code
            == status
        )
    added = api.post("/v1/rules", json=rule).json()
    accepted = api.post("/v1/acknowledgements", json={"finding": invented["id"], **SIGNED}).json()
    stamped = {"row": added["row"], "token": "built-in"}
    assert sidecar.items("/v1/rules", agent=agent) == [added] == [rule | stamped]
    assert sidecar.items("/v1/acknowledgements", agent=agent) == [accepted]

    made = api.post(
        "/v1/reports", params={"run": run["id"], "as": "junit"}, content=jsonl(INVENTED)
    )
    suite = ElementTree.fromstring(made.content)[0]
    assert (made.status_code, suite.get("failures"), suite.get("skipped")) == (201, "0", "1")
    table = api.get(made.headers["location"], params={"as": "csv"})
    assert table.headers["content-type"] == "text/csv; charset=utf-8"
    assert f",operator:{agent}," in table.text

    api.post(f"/v1/rules/{agent}/remove", json=SIGNED).raise_for_status()
    api.post(f"/v1/acknowledgements/{invented['id']}/remove", json=SIGNED).raise_for_status()
    assert len(sidecar.report(run, jsonl(INVENTED))["findings"]) == 2


def test_the_commands_with_no_sidecar_running(tmp_path, monkeypatch):
    def status(*words):
        """In this process, which is quicker."""
        status.last = CliRunner().invoke(commands, words, env={"LOGNAME": "ops"})
        return status.last.exit_code

    monkeypatch.chdir(tmp_path)
    world = World(tmp_path)
    world.call(message())
    invented, _ = world.report(INVENTED).findings
    world.stop()
    (tmp_path / "l.jsonl").write_bytes(jsonl(INVENTED))

    flags = [f"--{name.replace('_', '-')}={value}" for name, value in SIDE.items()]
    add = "rule", "add", "side", "--cap=1", "--why=new"
    assert status(*add, *flags) == status(*add, "--all-agents", *flags[:3]) == 2
    assert "too broad" in status.last.stderr
    assert status(*add, "--all-agents", *flags) == status("rule", "list") == 0
    listed = status.last.stdout.split("\t")
    assert listed[2:] == ["all agents", "cap 1", " ".join(flags).replace("=", " "), "ops: new\n"]
    assert status("acknowledge", invented.id.upper(), "--agent=default", "--why=ours") == 0
    shown = cli("diff", "l.jsonl", "--run", world.run, "--output", "r.md")
    assert shown.returncode == 0
    for text in (shown.stdout, (tmp_path / "r.md").read_text()):
        for said in (invented.id, "Acknowledged by ops", "operator:side", "was not isolated"):
            assert said in text

    assert status("diff", "l.jsonl", "--output", "./l.jsonl") == 2
    assert status("rule", "remove", "side", "--why=mended") == 0
    assert status("acknowledge", invented.id, "--undo", "--why=not ours") == 0
    store.export(world.inbox(), {"l.jsonl": jsonl(INVENTED)}, "0")
    shown = cli("diff", "--received", "--run", world.run, "--as", "junit")
    assert (shown.returncode, ElementTree.fromstring(shown.stdout).get("failures")) == (1, "3")


def test_the_job_reports_anew_after_a_ruling_while_the_receiver_hangs(
    serve, tmp_path, upstream, plain_upstream
):
    def verdict():
        return own.api.get(f"/v1/runs/{run['id']}").json()["verdict"]

    back = threading.Event()
    plain_upstream.respond = lambda peer: (back.wait(), peer.answer())
    ledger = tmp_path / "ledgers" / "coder" / "ledger.jsonl"
    ledger.parent.mkdir(parents=True)
    (tmp_path / "secret").write_text(secret := f"whsec_{b64encode(KEY).decode()}")
    own = serve(
        *("--ledgers", tmp_path / "ledgers", "--report-seconds", 0.1),
        *("--webhook-url", f"http://127.0.0.1:{plain_upstream.port}/hidden"),
        *("--webhook-secret-file", tmp_path / "secret"),
    )
    try:
        run = own.open_run()
        call(own, run, upstream)
        ledger.write_bytes(jsonl({"response_id": "msg_1"}, INVENTED))
        own.close_run(run)
        ledger.unlink()  # Pruned, which by itself clears nothing.
        seen, *_ = wait_for(lambda: plain_upstream.seen)
        data = json.loads(seen.body)["data"]
        assert (data["run"], verdict()) == (run["id"], "discrepant")
        own.api.post("/v1/acknowledgements", json={"finding": data["findings"][0]["id"], **SIGNED})
        wait_for(lambda: verdict() == "consistent")
        call(own, own.open_run(), upstream, "msg_2")
        assert own.rows("delivery") == []
    finally:
        back.set()
    assert wait_for(lambda: own.rows("delivery"))[0]["report"] == data["report"]
    signed = f"{seen.headers['webhook-id']}.{seen.headers['webhook-timestamp']}.".encode()
    expected = b64encode(hmac.digest(KEY, signed + seen.body, "sha256")).decode()
    assert seen.headers["webhook-signature"] == f"v1,{expected}"
    everything = own.output + json.dumps(own.rows())
    assert "hidden" not in everything
    assert secret[6:] not in everything
