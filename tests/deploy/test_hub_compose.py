"""deploy/hub/compose.yml, as the real Compose reads it. No container starts."""

import json
import os
import subprocess

import pytest

from deploy.manifests import ROOT, tool
from harness import clean_environment

SECRETS = {"HUB_ADMIN_TOKEN": "a-token", "HUB_DATABASE_PASSWORD": "p@ss/word"}


def read(given):
    file = ROOT / "deploy" / "hub" / "compose.yml"
    return subprocess.run(
        [tool("docker-compose"), "--env-file", os.devnull, "-f", file, "config", "--format=json"],
        capture_output=True,
        text=True,
        env=clean_environment(**given),
    )


@pytest.mark.parametrize("name", SECRETS)
def test_no_secret_has_a_default(name):
    refused = read(SECRETS | {name: ""})
    assert refused.returncode != 0
    assert name in refused.stderr


def test_only_the_hub_is_published_and_only_on_loopback():
    project = json.loads(read(SECRETS).stdout)
    hub, database = (project["services"][name] for name in ("hub", "database"))
    assert [port["host_ip"] for port in hub["ports"]] == ["127.0.0.1"]
    assert "ports" not in database
    assert all(project["networks"][name].get("internal") for name in database["networks"])
    assert hub["environment"]["PGPASSWORD"] == database["environment"]["POSTGRES_PASSWORD"]
    assert hub["build"]["context"] == str(ROOT)
    for service in (hub, database):
        assert service["read_only"]
        assert service["cap_drop"] == ["ALL"]
        assert service["security_opt"] == ["no-new-privileges:true"]
