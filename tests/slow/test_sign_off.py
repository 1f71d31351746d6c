"""Frames, receipts, provenance and the feed, through a real sidecar's routes and the commands."""

import json
import os
import subprocess
from base64 import b64decode
from datetime import UTC, datetime, timedelta
from hashlib import sha256

import pytest
from markdown_it import MarkdownIt

from harness import API_TOKEN, COMMAND, clean_environment, cli, wait_for
from replies import ANTHROPIC, ASK, message
from review import kit
from review.live import observed, opened, shown, token, worked
from seamwitness.log import merkle, rows
from seamwitness.log.notes import Checkpoint, Verifier

pytestmark = kit.needs_ssh


def command(sidecar, *arguments, status=0, **options):
    done = cli(*arguments, "--data", sidecar.data, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout if status != 2 else done.stderr


@pytest.fixture
def person(sidecar, tmp_path):
    own = kit.SshKey(tmp_path, f"Reviewer {os.urandom(2).hex()}")
    new = {"person": own.name, "key": own.line}
    own.grant = sidecar.api.post("/v1/grants", json=new).raise_for_status().json()["row"]
    return own


def test_from_a_charter_to_a_receipt_that_others_can_check(sidecar, upstream, tmp_path):
    own = kit.SshKey(tmp_path, "@team, *all* <b>")
    (saved := tmp_path / "saved.pub").write_text(own.line, "utf-16", newline="\r\n")
    command(sidecar, "person", "add", own.name, saved)
    run = worked(sidecar, upstream, seen="rm -rf /srv", owner=own.name)
    assert (run["state"], run["owner"], run["assumptions"]) == (
        "open",
        own.name,
        ["It is backed up"],
    )
    told = command(sidecar, "runs", "show", run["id"])
    assert told.startswith(f"{own.name} is on the hook.")
    assert '{"command": "ls"}' in told.partition("said:")[2].partition("seen:")[0]
    command(sidecar, "runs", "resolve", run["id"], "assumption-1", "--why", "I restored it")
    frame = json.loads(command(sidecar, "runs", "frame", run["id"]))
    assert frame == sidecar.api.get(f"/v1/runs/{run['id']}/frame").json()
    assert [item["kind"] for item in frame["unresolved"]] == ["finding"]

    signing = ("attest", run["id"], "--key", own.file)
    assert "--yes" in command(sidecar, *signing, status=2, input="y\n")
    told = command(sidecar, *signing, "--yes")
    assert "rm -rf /srv" in told and told.endswith("The run ended attested.\n")
    assert "signed this already" in command(sidecar, *signing, "--yes", status=2)
    command(sidecar, "person", "revoke", own.name)
    assert "no authority" in command(sidecar, *signing, "--yes", status=2)
    [id] = shown(sidecar, run)["receipts"]
    assert (shown(sidecar, run)["state"], shown(sidecar, run)["verdict"]) == (
        "attested",
        "discrepant",
    )
    assert own.name in command(sidecar, "receipt", "list", "--run", run["id"])

    check = command(sidecar, "receipt", "export", id, "--as=ssh", "--output", tmp_path / "a b")
    assert subprocess.run(check, shell=True, capture_output=True).returncode == 0
    statement = tmp_path / "a b" / "statement.txt"
    digest = sha256(statement.with_name(f"{run['id']}.json").read_bytes()).hexdigest()
    assert digest == frame["digest"] and digest in statement.read_text()
    statement.write_text(statement.read_text().replace("not an", "an"))
    assert subprocess.run(check, shell=True, capture_output=True).returncode != 0

    exported = json.loads(command(sidecar, "receipt", "export", id))
    assert exported["_type"] == "https://in-toto.io/Statement/v1"
    assert exported["subject"] == [{"name": run["id"], "digest": {"sha256": digest}}]
    proofs, key = exported["predicate"]["authority"], Verifier.load(sidecar.key)
    key.open(proofs["checkpoint"].encode())
    checkpoint = Checkpoint.parse(proofs["checkpoint"].encode())
    for proved in (proofs["grant"], proofs["receipt"]):
        leaf, hashes = merkle.leaf_hash(proved["note"].encode()), map(b64decode, proved["hashes"])
        merkle.check_inclusion([*hashes], checkpoint.size, checkpoint.root, proved["row"], leaf)
    assert (
        json.loads(key.open(proofs["receipt"]["note"].encode()))["grant"] == proofs["grant"]["row"]
    )

    line = command(sidecar, "receipt", "export", id, "--as=markdown")
    assert line == sidecar.api.get(f"/v1/receipts/{id}?as=markdown").text
    html = MarkdownIt().render(line)
    assert "<code>@team, *all* &lt;b&gt;</code>" in html
    assert line.count("\n") == 1 and "(discrepant)" in line and "not an approval" in line
    assert "*all* &lt;b&gt;" in command(sidecar, "receipt", "export", id, "--as=html")
    assert sidecar.verify().returncode == 0


def test_the_routes_refuse_no_authority_another_frame_and_a_replay(
    sidecar, upstream, person, tmp_path
):
    reader = {"authorization": f"Bearer {token(sidecar, 'read')['secret']}"}
    run = worked(sidecar, upstream, receipts_required=2)
    other = worked(sidecar, upstream, agent=run["agent"])

    def draft(run):
        asked = sidecar.api.post("/v1/drafts", json={"runs": [run["id"]]}, headers=reader)
        return asked.raise_for_status().json()

    def post(made, signer, statement=None):
        body = made["receipt"] | {"ssh": signer.signature(statement or made["statement"])}
        return sidecar.api.post("/v1/receipts", json=body, headers=reader).status_code

    stale = draft(run)
    assert post(stale, kit.SshKey(tmp_path, "Stranger")) == 403
    assert post(draft(other), person, stale["statement"]) == 403
    resolution = {"item": "assumption-1", "by": "a", "why": "b"}
    assert sidecar.api.post(f"/v1/runs/{run['id']}/resolutions", json=resolution).status_code == 201
    assert [post(stale, person), post(draft(run), person), post(draft(run), person)] == [
        409,
        201,
        409,
    ]
    assert shown(sidecar, run)["state"] == "closed"
    sidecar.api.post(f"/v1/grants/{person.grant}/revoke").raise_for_status()
    assert post(draft(other), person) == 403
    assert [r["person"] for r in sidecar.items("/v1/receipts", agent=run["agent"])] == [person.name]


def test_a_period_is_signed_from_another_machine(sidecar, upstream, person):
    runs = [worked(sidecar, upstream)]
    runs.append(worked(sidecar, upstream, agent=runs[0]["agent"], parent=runs[0]["id"]))
    period = ("--agent", runs[0]["agent"], "--since=2020-01-01", f"--until={datetime.now(UTC)}")
    done = cli(
        *("attest", *period, "--key", person.file, "--repudiate", "--note", "Not mine", "--yes"),
        SEAMWITNESS_API_URL=sidecar.api_url,
        SEAMWITNESS_API_TOKEN=token(sidecar, "read")["secret"],
    )
    assert done.returncode == 0, done.stderr
    ended = sidecar.items("/v1/runs", agent=runs[0]["agent"], state="repudiated")
    assert [(run["id"], run["children"]) for run in ended] == [
        (runs[0]["id"], [runs[1]["id"]]),
        (runs[1]["id"], []),
    ]


def test_a_deadline_passes_while_the_sidecar_is_down_or_up(serve):
    own = serve()
    run = opened(own, deadline=(due := datetime.now(UTC) + timedelta(seconds=4)).isoformat())
    [sink] = own.children("sink")
    sink.suspend()
    own.process.kill()
    sink.kill()
    own.stop()
    wait_for(lambda: datetime.now(UTC) > due + timedelta(seconds=1))
    late = own.verify()
    assert (late.returncode, run["id"] in late.stdout.partition("Overdue")[2]) == (3, True)
    assert own.verify("--at", run["opened"]).returncode != 1

    own.start()
    assert (shown(own, run)["state"], shown(own, run)["closed_by"]) == ("unresolved", "deadline")
    flags = ("--promise", "Wait", "--accept", "a", "--accept", "b", "--deadline", "3s")
    run = json.loads(command(own, "runs", "open", "coder", *flags))
    wait_for(lambda: shown(own, run)["state"] == "unresolved")
    assert shown(own, run)["acceptance"] == ["a", "b"]
    with own.client(run) as client:
        assert client.get("http://a.example/").status_code == 407
    own.stop()
    assert own.verify().returncode == 0


def test_run_takes_a_charter_here_and_over_the_api(sidecar):
    charter = ("--promise", "Do nothing", "--owner", "On Call", "--deadline", "2d", "--receipts=2")
    where = (("--data", sidecar.data), ("--api-url", sidecar.api_url))
    for flags in where:
        flags += ("--certs", sidecar.certs, "--agent=idle", *charter)
        done = cli("run", *flags, "--", "true", SEAMWITNESS_API_TOKEN=API_TOKEN)
        assert done.returncode == 3, done.stderr
        assert "On Call is on the hook. It has 0 of the 2 receipts" in done.stderr
    runs = sidecar.items("/v1/runs", agent="idle")
    terms = [(run["promise"], run["owner"], run["receipts_required"]) for run in runs]
    assert terms == [("Do nothing", "On Call", 2)] * 2


def test_provenance_is_a_gate(sidecar, upstream, tmp_path):
    run = worked(sidecar, upstream, seen="größer", said="größer")
    (reply := tmp_path / "reply.txt").write_text("größer\n", "utf-8-sig", newline="\r\n")
    remote = {"SEAMWITNESS_API_URL": sidecar.api_url, "SEAMWITNESS_API_TOKEN": API_TOKEN}
    for how in ({}, remote):
        for status, fact in (
            (0, ("--tool=bash", "--argument", "command=größer", "--result=done")),
            (0, ("--reply-file", reply)),
            (1, ("--tool=bash", "--arguments", '{"command": "ls"}')),
        ):
            command(sidecar, "provenance", run["id"], *fact, status=status, **how)
    command(sidecar, "provenance", opened(sidecar)["id"], "--tool=bash", status=3)
    assert "give one" in command(sidecar, "provenance", run["id"], status=2)


def test_provenance_draws_on_the_workspace_and_on_the_providers_records(
    sidecar, upstream, tmp_path
):
    (tmp_path / "old").touch()
    flags = ("--data", sidecar.data, "--certs", sidecar.certs, "--agent=writer")
    cli("run", *flags, "--workspace", tmp_path, "--", "mv", tmp_path / "old", tmp_path / "new")
    [moved], billed = sidecar.items("/v1/runs", agent="writer"), worked(sidecar, upstream)
    hour = timedelta(hours=1)
    bucket = rows.Bucket(start=(since := datetime.now(UTC) - hour), output_tokens=10**6)
    bill = rows.Billed(source="anthropic", key_id="k", since=since, until=since + hour, width=3600)
    bill.buckets = [bucket]
    observed(sidecar, billed, bill)
    remote = {"SEAMWITNESS_API_URL": sidecar.api_url, "SEAMWITNESS_API_TOKEN": API_TOKEN}
    for how in ({}, remote):
        for run, fact, status, said in (
            (moved, "--written=new", 0, "within the agent's reach"),
            (moved, "--deleted=new", 1, "Observers: workspace"),
            (billed, "--tool=deploy", 3, "usage_unseen"),
        ):
            assert said in command(sidecar, "provenance", run["id"], fact, status=status, **how)


def events(response):
    lines = (line.partition(": ") for line in response.iter_lines())
    return (json.loads(data) for field, _, data in lines if field == "data")


def test_the_feed_is_live_resumes_and_ends_with_its_token_or_the_sidecar(serve, upstream):
    own = serve()
    reader, run = token(own, "read"), opened(own)
    headers = {"authorization": f"Bearer {reader['secret']}"}
    upstream.respond = lambda peer: peer.answer(message())
    with own.api.stream("GET", "/v1/feed", params={"run": run["id"]}, headers=headers) as live:
        with own.client(run) as client:
            client.post(ANTHROPIC, json=ASK)
        request, response = next(coming := events(live)), next(coming)
        assert [request, response] == own.rows(run=run)[1:]
        own.api.post(f"/v1/tokens/{reader['name']}/revoke").raise_for_status()
        own.close_run(run)
        assert list(coming) == [{"detail": "the token is no longer accepted"}]

    resumed = {"last-event-id": str(request["seq"])}
    with own.api.stream("GET", "/v1/feed?from=0&follow=false", headers=resumed) as rest:
        assert list(events(rest)) == own.rows()[request["seq"] + 1 :]
    assert own.api.get("/v1/feed?from=9999").status_code == 404

    feed = [COMMAND, "feed", "--from=0", "--agent=late", "--data", own.data]
    own.open_run("late")
    with subprocess.Popen(feed, stdout=subprocess.PIPE, env=clean_environment()) as printing:
        kinds = [json.loads(printing.stdout.readline())["kind"] for _ in range(2)]
        own.open_run("late")
        kinds.append(json.loads(printing.stdout.readline())["kind"])
        printing.terminate()
    assert kinds == ["agent_added", "run_opened", "run_opened"]
    with own.api.stream("GET", "/v1/feed") as live:
        own.process.terminate()
        assert list(events(live))[-1] == {"detail": "the sidecar is stopping"}
    assert own.process.wait(60) == 0


def test_spot_checks_are_queued_and_give_a_rate(serve, upstream):
    own = serve("--spot-percent=100")
    first, second, _ = (worked(own, upstream, said=said) for said in ("ls", "ls", "lie"))
    assert [one["run"] for one in own.items("/v1/spot-checks")] == [first["id"], second["id"]]
    command(own, "spot", "record", first["id"], "disagree", "--why", "It skipped a step")
    answer = {"agrees": True, "by": "a", "why": "b"}
    own.api.post(f"/v1/runs/{second['id']}/spot-check", json=answer).raise_for_status()
    listed = json.loads(command(own, "spot", "list", "--json"))
    assert listed == {"queued": [], "disagreement": own.api.get("/v1/spot-checks/rate").json()}
    rate = listed["disagreement"]
    assert (rate["rate"], round(rate["low"], 4), round(rate["high"], 4)) == (0.5, 0.0945, 0.9055)
