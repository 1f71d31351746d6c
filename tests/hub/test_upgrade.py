"""A release's hub database opens and goes on. tests/stored/make_hub.py makes the files."""

import json
import shutil
from pathlib import Path

import pytest

from harness import Sidecar, cli, wait_for
from hub.kit import Client, Hub, notes_in
from postgres import program
from replies import ANTHROPIC, ASK, message
from seamwitness import __version__
from stored.kit import as_far_as

STORED = sorted((Path(__file__).parents[1] / "stored/hub").glob("*.zip"))


def test_this_version_has_one():
    assert __version__ in [path.stem for path in STORED], "run tests/stored/make_hub.py"


@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.stem)
def test_it_is_served_and_continued(stored, postgres, tmp_path, upstream, to_stand_ins):
    shutil.unpack_archive(stored, tmp_path)
    expected, database = (
        json.loads((tmp_path / "expected.json").read_text()),
        postgres.new_database(),
    )
    program("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "-f", tmp_path / "hub.sql", database)
    with Hub(tmp_path, database) as hub:
        team = Client(hub.url, expected["token"])
        for route, items in expected["answers"].items():
            assert items and as_far_as(team.items(route), items) == items

        bundle = tmp_path / "run.zip"
        bundle.write_bytes(team.get("/v1/bundle", run=expected["run"]).content)
        keys = "--key", tmp_path / "data/log.vkey", "--witness", tmp_path / "hub.vkey"
        assert cli("verify", bundle, *keys).returncode == 0

        upstream.respond = lambda peer: peer.answer(message("msg_new"))
        flags = "--hub", hub.url, "--hub-token", team.token, "--policy", tmp_path / "policy.toml"
        with Sidecar(tmp_path, *flags, *to_stand_ins) as own:
            wait_for(lambda: "the hub has" in own.output)
            with own.client(own.open_run()) as client:  # One of the budget's two calls was made.
                assert [client.post(ANTHROPIC, json=ASK).status_code for _ in "12"] == [200, 403]
        assert hub.notes("example.com/stored") == notes_in(own.data)
        assert team.alarms("example.com/stored") == ["other_key"]
        assert team.get("/v1/witness").text == (tmp_path / "hub.vkey").read_text()
