"""Backup, restore and older copies, with real sidecars."""

import json
import shutil
import subprocess
import threading

import pytest

from harness import COMMAND, Sidecar, clean_environment, cli, free_port, jsonl, wait_for
from witnessing.kit import WitnessProcess

NO_SOCKETS = shutil.ignore_patterns("*.sock")
FREE_PORTS = ["--proxy-port=0", "--api-port=0", "--workers=1"]


def put_back(copy, folder):
    shutil.rmtree(folder)
    shutil.copytree(copy, folder)


def test_agents_keep_working_after_a_restore_of_a_backup_made_under_traffic(
    serve, upstream, tmp_path
):
    old = serve()
    data = ["--data", old.data]
    run, stop, answered = old.open_run(), threading.Event(), []
    token = old.api.post("/v1/tokens", json={"name": "ci", "role": "read"}).json()["secret"]
    (ledger := tmp_path / "ledger.jsonl").write_bytes(jsonl({"response_id": "msg_1"}))
    pushed = cli("ledger", "push", ledger, **old.environment(run))
    assert pushed.returncode == 0, pushed.stderr

    def work():
        with old.client(run) as client:
            while not stop.is_set():
                answered.append(client.get("https://a.example/").status_code)

    (agent := threading.Thread(target=work)).start()
    try:
        before = wait_for(lambda: len(answered))
        backup = subprocess.run([COMMAND, "backup", "-", "--keys", *data], capture_output=True)
        during = len(answered)
        wait_for(lambda: len(answered) > during + 2)
    finally:
        stop.set()
        agent.join()
    assert backup.returncode == 0 and b"ca/ca-with-key.pem" in backup.stderr
    assert set(answered) == {200} and during > before
    size = int(old.api.get("/v1/checkpoint").text.split("\n")[1])
    old.stop()
    trusted = {path: path.read_text() for path in (old.ca, old.key)}
    old_key = shutil.copy(old.key, tmp_path / "old.vkey")
    shutil.rmtree(old.data)

    restore = [COMMAND, "restore", "-", *data, "--certs", old.certs, "--key", old.key]
    assert subprocess.run(restore, input=backup.stdout).returncode == 0
    with Sidecar(old.folder, *old.flags, "--history-rows=60") as new:
        [first] = new.rows("restored")
        assert first["lost"] > 0 and first["size"] + first["lost"] >= size
        assert [path.read_text() == text for path, text in trusted.items()] == [True, False]
        reader = {"authorization": f"Bearer {token}"}
        assert new.api.get("/v1/runs", headers=reader).json()["items"][0]["id"] == run["id"]
        judged = cli("diff", "--received", "--agent=coder", *data, "--json")
        report = json.loads(judged.stdout)
        assert (report["ledger"]["claims"], report["findings"]) == (1, [])

        # Past its limit the API has no history, and all else goes on.
        with new.client(run) as client:
            assert {client.get("https://a.example/").status_code for _ in range(30)} == {200}
        assert "--history-rows" in new.api.get("/v1/exchanges").json()["detail"]
        assert new.api.get("/readyz?strict=true").status_code == 503
        assert new.api.post(f"/v1/runs/{new.open_run()['id']}/close").status_code == 503
        assert new.rows("run_closed") and new.healthy()
        assert new.api.get("/v1/checkpoint", headers=reader).status_code == 200
        shutil.copytree(new.data, tmp_path / "older", ignore=NO_SOCKETS)
    assert new.verify().returncode == 0
    assert cli("verify", new.data / "earlier" / "1", "--key", old_key).returncode == 0

    put_back(tmp_path / "older", new.data)
    rows = new.rows()
    for command in (["serve", *FREE_PORTS], ["agent", "add", "late"]):
        refused = cli(*command, *data, cwd=tmp_path)
        assert refused.returncode and "is behind its mark" in refused.stderr
    assert new.rows() == rows


@pytest.mark.parametrize("apart", [False, True])
def test_witnesses_are_asked_before_the_first_signature(serve, tmp_path, apart):
    with WitnessProcess(tmp_path / "witness") as witness:
        sidecar = serve(witness.flag)
        shutil.copy(sidecar.key, witness.logs)
        sidecar.stop()
        # With its marks, so that only the witness knows better.
        shutil.copytree(sidecar.folder, tmp_path / "older", ignore=NO_SOCKETS)
        sidecar.start()
        sidecar.stop()
        put_back(tmp_path / "older", sidecar.folder)
        rows = sidecar.rows()

        if not apart:
            refused = cli("serve", *FREE_PORTS, witness.flag, cwd=sidecar.folder)
        else:
            port = f"--api-port={free_port()}"
            command = [COMMAND, "serve", "--role=api", port, witness.flag]
            options = {"cwd": sidecar.folder, "env": clean_environment(), "text": True}
            with subprocess.Popen(command, stderr=subprocess.PIPE, **options) as api:
                try:
                    assert any("ready" in line for line in api.stderr)
                    refused = cli("serve", "--role=sink", cwd=sidecar.folder)
                finally:
                    api.terminate()
        assert refused.returncode == 2 and "witness.mark" in refused.stderr
        assert sidecar.rows() == rows
