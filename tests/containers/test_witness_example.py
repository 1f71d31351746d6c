"""The witness of examples/witness.yml, set up as the docs say."""

import json

import pytest

from containers.deployment import Deployment, blocks

pytestmark = pytest.mark.timeout(900)


def test_another_teams_witness_cosigns_the_log_to_its_end(tmp_path):
    start, connect = blocks("Running a witness", "witnesses.md")
    (finish,) = blocks("Stopping", "witnesses.md")
    with Deployment(tmp_path) as site:
        theirs = f"export COMPOSE_PROJECT_NAME={site.name}-witness WITNESS_NAME=w\n"
        try:
            site.sh(theirs + start)
            site.sh("docker compose up --detach --wait")
            site.sh("docker compose exec -T api cat /data/log.vkey > trusted-logs/team.vkey")
            # The witness's published port, as the API's container reaches this host.
            host = site.container("api")["NetworkSettings"]["Networks"].popitem()[1]["Gateway"]
            assert "\n— witness.example.com " in site.sh(
                connect.replace("witness.example.com", host)
            )

            site.sh(f"docker compose stop\n{finish}")
            witness = f'--witness "$(cat witness.vkey)@http://{host}:8472"'
            verify = "docker compose run --rm -T --no-deps api seamwitness verify /data --json"
            verify += f" --key /data/log.vkey {witness}"
            assert json.loads(site.sh(verify))["witnessed"]["tail"] > 0
            for more in ("--ask-witnesses", "--checkpoint /dev/stdin < last.checkpoint"):
                assert json.loads(site.sh(f"{verify} {more}"))["witnessed"]["tail"] == 0
        finally:
            site.sh(f"{theirs}docker compose -f examples/witness.yml down --volumes")
