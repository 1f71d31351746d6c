"""Stores a hub's database and one of its sidecars, as this version writes them, in hub/VERSION.zip.

    .venv/bin/python tests/stored/make_hub.py

tests/hub/test_upgrade.py holds every later version to that file.
"""

import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from harness import Sidecar, jsonl, wait_for  # noqa: E402
from hub.kit import Hub  # noqa: E402
from postgres import Postgres, program  # noqa: E402
from replies import ANTHROPIC, ASK, message  # noqa: E402
from seamwitness import __version__  # noqa: E402
from stored.kit import LEFT_OUT, store  # noqa: E402
from upstream import Pki, Upstream  # noqa: E402

POLICY = '[[spend]]\nname = "cap"\nper = "group"\nshared = true\ncalls = 2\n'
LISTS = "sidecars", "alarms", "budgets", "tokens", "exchanges", "runs", "reports"


def make(scratch, target):
    (kept := scratch / "kept").mkdir()
    (kept / "policy.toml").write_text(POLICY)
    pki = Pki(scratch)
    with Postgres() as db, Hub(scratch, db.new_database()) as hub, Upstream(pki) as upstream:
        team = hub.given("admin", "payments")
        flags = ["--upstream-ca", pki.ca_file, "--connect-to", f":443:127.0.0.1:{upstream.port}"]
        flags += ["--hub", hub.url, "--hub-token", team.token, "--policy", kept / "policy.toml"]
        upstream.respond = lambda peer: peer.answer(message("msg_1"))
        with Sidecar(scratch / "sidecar", "--origin=example.com/stored", *flags) as sidecar:
            with sidecar.client(run := sidecar.open_run()) as http:
                http.post(ANTHROPIC, json=ASK).raise_for_status()
            sidecar.close_run(run)
            sidecar.report(run, jsonl({"response_id": "msg_1"}))
        with Sidecar(scratch / "namesake", "--origin=example.com/stored", *flags):
            wait_for(lambda: team.items("/v1/alarms"))
        answers = {f"/v1/{name}": team.items(f"/v1/{name}") for name in LISTS}
        expected = {"answers": answers, "token": team.token, "run": run["id"]}
        (kept / "expected.json").write_text(json.dumps(expected, indent=1))
        (kept / "hub.vkey").write_text(hub.get("/v1/witness").text)
        program("pg_dump", "--no-owner", "--file", dump := kept / "hub.sql", hub.database)
    # An older psql does not know these.
    dump.write_text(re.sub(r"(?m)^\\(un)?restrict .*\n", "", dump.read_text()))
    shutil.copytree(sidecar.data, kept / "data", ignore=shutil.ignore_patterns(*LEFT_OUT))
    store(kept, target)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(scratch), target := HERE / "hub" / f"{__version__}.zip")
    print(f"{target.name}: {target.stat().st_size:,} bytes")
