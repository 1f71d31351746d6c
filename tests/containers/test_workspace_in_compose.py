"""examples/workspace.yml, as the page sets it up."""

import json

import pytest

from containers.deployment import Deployment, blocks
from harness import wait_for

pytestmark = pytest.mark.timeout(900)

COMPOSE = "docker compose -f docker-compose.yml -f examples/workspace.yml"
SEAMWITNESS = "docker compose exec -T api seamwitness"


def test_what_another_container_does_in_the_volume_is_recorded(tmp_path):
    with Deployment(tmp_path) as site:
        site.sh(*blocks("In compose", "workspace.md"))
        wait_for(lambda: "Watching" in site.sh(f"{COMPOSE} logs workspace"))
        run = json.loads(site.sh(f"{SEAMWITNESS} runs open default"))["id"]
        agent = f"docker run --rm --network=none --user=0 -v {site.name}_work:/work seamwitness"
        site.sh(f"{agent} sh -c 'touch /work/kept /work/gone; rm /work/gone'")
        site.sh(f"{SEAMWITNESS} runs close {run}")
        listing = f"{SEAMWITNESS} workspace changes {run}"
        wait_for(lambda: "kept" in site.attempt(listing).stdout)
        assert site.sh(listing) == "created and deleted\t/work/gone\ncreated\t/work/kept\n"
        site.sh(f"{COMPOSE} rm --stop --force workspace")
