"""`export`, its route and `verify`, as an operator and an auditor use them."""

import json
import subprocess

from harness import COMMAND, clean_environment, cli, jsonl
from replies import ANTHROPIC, ASK, message


def test_an_auditor_needs_only_the_file_and_the_key(sidecar, upstream, tmp_path):
    run = sidecar.open_run("audited")
    upstream.respond = lambda peer: peer.answer(message("msg_audited"))
    with sidecar.client(run) as client:
        client.post(ANTHROPIC, json=ASK)
    sidecar.close_run(run)
    report = sidecar.report(run, jsonl({"response_id": "msg_audited", "output_tokens": 4}))

    file, key = tmp_path / "run.zip", ("--key", sidecar.key)
    made = cli("export", "--run", run["id"], "--ledger", "--data", sidecar.data, "--output", file)
    assert (made.returncode, made.stdout, [*tmp_path.iterdir()]) == (0, "", [file])
    assert "any prompt or secret" in made.stderr
    assert file.stat().st_mode & 0o077 == 0
    (kept := tmp_path / "kept").write_text(sidecar.api.get("/v1/checkpoint").text)
    piped = subprocess.run(
        [COMMAND, "export", "--run", run["id"], "--ledger", "--data", sidecar.data, "--output=-"],
        capture_output=True,
        env=clean_environment(),
    )
    file.write_bytes(piped.stdout)
    shown = cli("verify", file, *key, "--checkpoint", kept)
    assert shown.returncode == 0
    assert shown.stdout.startswith("VALID") and "1 of 1 report derived again" in shown.stdout
    assert report["findings"][0]["summary"] in shown.stdout

    period = {"agent": "audited", "since": "2020-01-01T00:00:00Z", "until": "2200-01-01T00:00:00Z"}
    answer = sidecar.api.get("/v1/bundle", params=period)
    assert answer.headers["content-type"] == "application/zip"
    file.write_bytes(answer.content)
    result = json.loads(cli("verify", file, *key, "--json").stdout)
    assert (result["status"], result["derivations"][0]["outcome"]) == ("valid", "not_derived")
    assert [(r["id"], r["verdict"]) for r in result["summary"]["runs"]] == [
        (run["id"], "discrepant")
    ]

    file.write_bytes(answer.content[:-30])
    assert cli("verify", file, *key).returncode == 1
    for query, status in [({}, 400), ({"run": "run_0"}, 404), ({"since": "soon"}, 422)]:
        assert sidecar.api.get("/v1/bundle", params=query).status_code == status
