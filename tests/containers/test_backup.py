"""Backup and restore in compose, as the docs give them."""

import json

import pytest

from containers.deployment import Deployment, blocks

pytestmark = pytest.mark.timeout(900)


def test_after_the_loss_of_every_volume_and_after_an_old_log(tmp_path):
    backup, restore = blocks("In compose", "backup.md")
    with Deployment(tmp_path) as site:

        def command(words):
            return site.sh(f"docker compose exec -T api seamwitness {words}")

        def in_sink(script):
            return site.attempt(f"docker compose run --rm -T --no-deps sink {script}")

        site.sh("docker compose up -d --build --wait")
        command("agent add coder")
        ca = site.sh("docker compose exec -T proxy cat /certs/ca.pem")
        site.sh(backup)
        assert "another sink" in in_sink("seamwitness serve --role sink").stderr
        early = site.attempt("docker compose run --rm -T restore - --set-aside < monday.tar")
        assert "another sink" in early.stderr

        site.sh("docker compose down --volumes")
        site.sh(restore)
        assert command("agent list").startswith("coder\ttokens: 1")
        assert site.sh("docker compose exec -T proxy cat /certs/ca.pem") == ca
        for folder in ("/data", "/data/earlier/1"):
            found = json.loads(command(f"verify {folder} --key {folder}/log.vkey --json"))
            assert found["status"] == "valid"
        command("runs list --data /data/earlier/1")

        site.sh("docker compose stop")
        assert in_sink("cp /data/log.db /data/older.db").returncode == 0
        assert in_sink("seamwitness agent add later").returncode == 0
        assert in_sink("cp /data/older.db /data/log.db").returncode == 0
        assert "is behind its mark" in in_sink("seamwitness serve --role sink").stderr
        assert "Lost: at least" in site.sh("docker compose run --rm -T restore /data")
        site.sh("docker compose up -d --wait")
        assert command("agent list").startswith("coder\ttokens: 1")
