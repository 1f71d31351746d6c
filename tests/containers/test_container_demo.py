import pytest

from containers.deployment import Deployment, blocks

pytestmark = pytest.mark.timeout(900)


def test_the_demo_plays_twice_and_is_removed(tmp_path):
    (commands,) = blocks("See the demo")
    play, remove = commands.splitlines()
    with Deployment(tmp_path) as site:
        for _ in range(2):
            output = site.sh(play)
            for expected in ("CONSISTENT  agent honest", "DISCREPANT  agent liar", "TAMPERED"):
                assert expected in output
        own = f"--quiet --filter label=com.docker.compose.project={site.name}"
        leftovers = f"docker ps --all {own}; docker volume ls {own}"
        assert site.sh(leftovers)
        site.sh(remove)
        assert not site.sh(leftovers)

        # Left to itself, it takes another name than a real deployment, and so other volumes.
        config = "env -u COMPOSE_PROJECT_NAME docker compose {} config"
        real, demo = (site.sh(config.format(f)) for f in ("", "-f examples/demo/compose.yml"))
        assert real.startswith("name: seamwitness\n") and "stand-in" not in real
        assert demo.startswith("name: seamwitness-demo\n") and "name: seamwitness_" not in demo
