"""Stores a small data folder and its bundles, as this version writes them, in VERSION.zip.

    .venv/bin/python tests/stored/make.py

Run it for each release. tests/slow/test_stored.py then holds every later version to that file.
Its private keys have signed nothing else.
"""

import json
import shutil
import sys
import tempfile
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from harness import Sidecar, cli, jsonl, wait_for  # noqa: E402
from replies import ANTHROPIC, ASK, message, tool_use  # noqa: E402
from review.kit import SshKey  # noqa: E402
from seamwitness import __version__  # noqa: E402
from seamwitness.layout import DataFolder  # noqa: E402
from seamwitness.log import rows  # noqa: E402
from seamwitness.sink import client  # noqa: E402
from seamwitness.sink import messages as m  # noqa: E402
from seamwitness.wire import canonical  # noqa: E402
from stored.kit import LEFT_OUT, store  # noqa: E402
from upstream import Pki, Upstream  # noqa: E402
from witnessing.kit import WitnessProcess  # noqa: E402


def command(*arguments):
    done = cli(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def observe(sidecar, agent, run):
    """What the other observers would send. Their real rows would name this machine's paths."""
    folder, hour = DataFolder(sidecar.data), datetime(2026, 1, 1, tzinfo=UTC)
    text = '{"time":"2026-01-01T00:00:00Z","pid":7,"event":"delete","path":"/work/old"}\n'
    trace = rows.Trace(counts=rows.Counts(deletions=1), digest=canonical.digest(text))
    around = rows.Connection(protocol="tcp", address="192.0.2.1", port=443, name="a.example")
    with closing(client.Line(folder, "kernel", 30)) as line:
        line.ask(m.Follow(agent, run["id"], 1, rows.Tracing(cgroup="/coder"), False))
        line.ask(
            m.Heard(connections=[around], trace=rows.Entry(trace, text), dropped={"buffer": 1})
        )
        sidecar.close_run(run)
    its = {"of": run["id"], "folder": "/work"}
    gone = rows.FileChange(path="old", before=rows.FileState(type="file", mode=0o644, uid=0, gid=0))
    period = {"since": hour, "until": hour + timedelta(hours=1), "width": 3600}
    seen = [rows.Watching(entries=1, **its), rows.FileChanges(changes=[gone], **its)]
    seen += [rows.Watched(**its), rows.Billed(source="anthropic", key_id="apikey_1", **period)]
    client.ask(folder, m.AddObserved(agent, seen))


def play(sidecar, upstream, kept):
    """An honest run and a dishonest one, both attested; one that is erased; one left open."""
    data, bodies = ("--data", sidecar.data), {}

    def opened(agent):
        new = {"agent": agent, "promise": "Read überall.txt", "assumptions": ["It is there"]}
        new |= {"owner": "First Reviewer", "deadline": "2200-01-01T00:00:00Z"}
        return sidecar.api.post("/v1/runs", json=new).raise_for_status().json()

    def work(agent, name, **lie):
        run, reply = opened(agent), message(name, tool_use(command="cat überall.txt"))
        upstream.respond = lambda peer: peer.answer(reply)
        with sidecar.client(run) as http:
            response = http.post(ANTHROPIC, json=ASK)
        wait_for(lambda: sidecar.rows("response", run))
        bodies[sidecar.exchanges(run)[0]["id"]] = response.text
        observe(sidecar, agent, run) if lie else sidecar.close_run(run)
        call = {"id": "toolu_1", "name": "bash", "arguments": {"command": "cat überall.txt"} | lie}
        ledger = jsonl({"response_id": name, "tool_calls": [call]})
        (kept / f"{run['id']}.jsonl").write_bytes(ledger)
        return run["id"], sidecar.report(run, ledger)

    honest, report = work("coder", "msg_1")
    assert report["verdict"] == "consistent"
    (kept / "early.checkpoint").write_bytes(sidecar.api.get("/v1/checkpoint").content)
    command("key", "rotate", "--overlap-days", 365, *data)
    dishonest, report = work("coder", "msg_2", command="ls")
    assert report["verdict"] == "discrepant"
    person = SshKey(kept.parent)
    command("person", "add", person.name, person.public, *data)
    command("runs", "resolve", honest, "assumption-1", "--by=ops", "--why=It was", *data)
    command("attest", honest, dishonest, "--key", person.file, "--yes", *data)
    erased, _ = work("other", "msg_3")
    bodies.popitem()
    command("erase", "--run", erased, *data)
    (kept / f"{erased}.jsonl").unlink()
    rule = {"name": "titles", "agent": None, "cap": 1, "by": "ops", "why": "a quirk"}
    match = {"kind": "unreported", "subject": "llm", "name": "small", "max_output_tokens": 20}
    sidecar.api.post("/v1/rules", json=rule | {"match": match}).raise_for_status()
    token = sidecar.api.post("/v1/tokens", json={"name": "auditor", "role": "read"})
    command("stop", "other", "--by=ops", *data)
    left_open = opened("coder")
    command("export", "--run", honest, "--ledger", "--output", kept / "run.zip", *data)
    command("export", "--agent", "coder", "--ledger", "--output", kept / "period.zip", *data)
    return {
        "answers": {
            route: sidecar.items(route)
            for route in ("/v1/reports", "/v1/exchanges", "/v1/receipts", "/v1/stops")
        },
        "bodies": bodies,
        "erased": sidecar.exchanges({"id": erased})[0]["id"],
        "api_token": token.raise_for_status().json()["secret"],
        "open_run": left_open["id"],
        "credentials": left_open["proxy_url"].partition("//")[2].partition("@")[0],
    }


def make(scratch, target):
    (kept := scratch / "kept").mkdir()
    pki = Pki(scratch)
    with Upstream(pki) as upstream, WitnessProcess(scratch / "w", "--name=witness") as witness:
        flags = ["--upstream-ca", pki.ca_file, "--connect-to", f":443:127.0.0.1:{upstream.port}"]
        flags += ["--origin=example.com/stored", "--keep-bodies", "--witness-seconds=0.2"]
        (scratch / "policy.toml").write_text('[[spend]]\nname = "cap"\nper = "agent"\ncalls = 100')
        flags += ["--policy", scratch / "policy.toml"]
        with Sidecar(scratch / "sidecar", *flags, witness.flag) as sidecar:
            shutil.copy(sidecar.key, witness.logs)
            expected = play(sidecar, upstream, kept)
        shutil.copy(witness.key, kept / "witness.vkey")
    assert not any(path.stat().st_size for path in sidecar.data.glob("*-wal"))
    (kept / "last.checkpoint").write_text(command("checkpoint", "--data", sidecar.data))
    (kept / "expected.json").write_text(json.dumps(expected, indent=1))
    shutil.copytree(sidecar.data, kept / "data", ignore=shutil.ignore_patterns(*LEFT_OUT))
    shutil.copytree(sidecar.certs, kept / "certs", ignore=shutil.ignore_patterns("*.pem"))
    store(kept, target)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(scratch), target := HERE / f"{__version__}.zip")
    print(f"{target.name}: {target.stat().st_size:,} bytes")
