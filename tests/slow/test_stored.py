"""What a release wrote still opens, verifies and goes on. tests/stored/make.py makes the files."""

import json
import shutil
from pathlib import Path

import pytest

import stranger
from harness import Sidecar, cli, wait_for
from replies import ANTHROPIC, ASK, message
from seamwitness import __version__
from seamwitness.diff.comparison import RULES_VERSION
from stored.kit import as_far_as

STORED = sorted((Path(__file__).parents[1] / "stored").glob("*.zip"))


@pytest.fixture(params=STORED, ids=lambda path: path.stem)
def stored(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path


def verified(stored, what, *flags):
    done = cli("verify", stored / what, "--key", stored / "data/log.vkey", "--json", *flags)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


def test_this_version_has_one():
    assert __version__ in [path.stem for path in STORED], "run tests/stored/make.py"


def test_its_log_and_bundles_verify(stored):
    kept = sorted(stored.glob("*.checkpoint"))
    witness = ("--witness", stored / "witness.vkey")
    log = verified(stored, "data", *witness, *(f"--checkpoint={path}" for path in kept))
    assert (len(kept), len(log["keys"]), log["witnessed"]["tail"]) == (2, 2, 0)
    assert log["runs"]["states"] == {"attested": 2, "closed": 1, "open": 1}
    notes = [path.read_bytes() for path in kept]
    assert stranger.verdict(stored / "data/log.db", log["keys"][0], notes) == "valid"

    report = json.loads((stored / "expected.json").read_text())["answers"]["/v1/reports"][0]
    for name, reports in (("run.zip", 1), ("period.zip", 2)):
        outcomes = [done["outcome"] for done in verified(stored, name, *witness)["derivations"]]
        assert len(outcomes) == reports
        assert (set(outcomes) == {"derived"}) == (report["rules_version"] == RULES_VERSION)


def test_it_is_served_and_continued(stored, upstream, to_stand_ins):
    expected = json.loads((stored / "expected.json").read_text())
    with Sidecar(stored, "--keep-bodies", *to_stand_ins) as sidecar:
        for route, items in expected["answers"].items():
            assert items and as_far_as(sidecar.items(route), items) == items
        data = ("--data", sidecar.data)
        for exchange, body in expected["bodies"].items():
            shown = cli("show", exchange, "--body", "response", *data)
            assert (shown.returncode, shown.stdout) == (0, body)
        assert "erased" in cli("show", expected["erased"], *data).stdout
        assert "delete\t/work/old" in cli("kernel", "trace", *data).stdout
        assert "deleted\t/work/old" in cli("workspace", "changes", *data).stdout
        reader = {"authorization": f"Bearer {expected['api_token']}"}
        assert sidecar.api.get("/v1/rules", headers=reader).json()["items"][0]["name"] == "titles"

        # The salts still open, and earlier claims are remembered.
        for old in expected["answers"]["/v1/reports"][:2]:
            run = old["scope"]["run"]
            new = sidecar.report({"id": run}, (stored / f"{run}.jsonl").read_bytes())
            assert (new["verdict"], new["supersedes"]) == (old["verdict"], old["id"])
            assert [f["id"] for f in new["findings"]] == [f["id"] for f in old["findings"]]

        url = sidecar.proxy_url.replace("//", f"//{expected['credentials']}@")
        run = {"id": expected["open_run"], "proxy_url": url}
        upstream.respond = lambda peer: peer.answer(message("msg_new"))
        with sidecar.client(run) as client:
            assert client.post(ANTHROPIC, json=ASK).status_code == 200
        wait_for(lambda: sidecar.rows("response", run))
        sidecar.api.post("/v1/keys/rotate").raise_for_status()
        sidecar.api.post("/v1/keys/retire").raise_for_status()
        states = [key["state"] for key in sidecar.items("/v1/keys")]
        assert states == ["retired", "retired", "current"]
    assert "Traceback" not in sidecar.output
    verified(stored, "data", "--checkpoint", stored / "last.checkpoint")
    assert cli("export", "--agent=coder", "--output", stored / "new.zip", *data).returncode == 0
    verified(stored, "new.zip")
