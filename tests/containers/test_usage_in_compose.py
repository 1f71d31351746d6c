"""examples/usage.yml, as the page sets it up. The agent has had no run, so nothing is pulled."""

import json
import time

import pytest

from billing.provider import KEY, Provider
from containers.deployment import Deployment, blocks
from harness import wait_for

pytestmark = pytest.mark.timeout(900)

COMPOSE = f"USAGE_KEY_ID={KEY} docker compose -f docker-compose.yml -f examples/usage.yml"


def test_the_watcher_can_write_to_the_log_and_alone_has_the_admin_key(tmp_path):
    provider, then = Provider(), time.time() // 60 * 60 - 7200
    provider.bill(then)
    with Deployment(tmp_path) as site:
        site.sh("echo secret > admin.key; chmod 644 admin.key")
        site.sh(*blocks("In compose", "usage.md"))
        wait_for(lambda: "no run yet" in site.sh(f"{COMPOSE} logs usage"))
        check = f"seamwitness usage check anthropic {KEY} --since=1d --file=/tmp/usage.json"
        said = site.sh(
            f"{COMPOSE} exec -T usage sh -c 'cat > /tmp/usage.json; {check}; echo exit $?'",
            json.dumps(provider.pages("anthropic", then, then + 60)),
        )
        assert "usage_unseen" in said
        assert "exit 1" in said
        for role in "sink", "api", "proxy":
            site.sh(f"docker compose exec -T {role} test ! -e /run/secrets/admin_key")
        site.sh(f"{COMPOSE} rm --stop --force usage")
