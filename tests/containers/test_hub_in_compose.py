"""The hub's compose file, started as the docs say, and a sidecar that joins it."""

import os
import subprocess
from pathlib import Path

import pytest

from containers.deployment import Deployment, blocks
from harness import free_port, wait_for
from hub.kit import Client

pytestmark = pytest.mark.timeout(900)

STAND_IN = """
FROM python:3.13-slim
COPY *.deb entry /stand-in/
RUN for deb in /stand-in/*.deb; do dpkg-deb --fsys-tarfile $deb \\
        | tar -x --skip-old-files --keep-directory-symlink -C /; done \\
    && ln -sf /usr/lib/postgresql/*/bin/* /usr/bin/ && useradd --system postgres \\
    && install -d -o postgres -m 700 /var/lib/postgresql/data
ENV PGDATA=/var/lib/postgresql/data
ENTRYPOINT ["sh", "/stand-in/entry"]
"""
ENTRY = """set -e
if [ ! -s $PGDATA/PG_VERSION ]; then
    echo "$POSTGRES_PASSWORD" > /tmp/password
    initdb -U $POSTGRES_USER --pwfile /tmp/password -A scram-sha-256 $POSTGRES_INITDB_ARGS
    echo "CREATE DATABASE $POSTGRES_USER" | postgres --single postgres
    echo "host all all all scram-sha-256" >> $PGDATA/pg_hba.conf
fi
exec postgres -h '*'
"""


@pytest.fixture
def _postgres_without_a_registry():
    """Debian's server, set up from the same variables as the official image."""
    if debs := os.environ.get("SEAMWITNESS_TEST_POSTGRES"):
        Path(debs, "Dockerfile").write_text(STAND_IN)
        Path(debs, "entry").write_text(ENTRY)
        subprocess.run(["docker", "build", "-t", "postgres:17", debs], check=True)


@pytest.mark.usefixtures("_postgres_without_a_registry")
def test_a_sidecar_joins_and_its_rows_outlast_the_containers(tmp_path, serve):
    with Deployment(tmp_path / "site") as site:
        site.variables["HUB_PORT"] = str(port := free_port())
        try:
            site.sh(blocks("In compose", "hub.md")[0])
            token = site.sh(". deploy/hub/.env; printf $HUB_ADMIN_TOKEN")
            hub = Client(f"http://127.0.0.1:{port}", token)
            own = serve("--hub", hub.url, "--hub-token", hub.given("enrol", "payments").token)
            run = own.open_run()
            wait_for(lambda: hub.items("/v1/runs"))
            own.stop()
            site.sh("cd deploy/hub; docker compose down; docker compose up --detach --wait")
            assert hub.get(f"/v1/runs/{run['id']}").json()["agent"] == "coder"
        finally:
            print(site.attempt("cd deploy/hub; docker compose logs --tail 30").stdout)
            site.sh("cd deploy/hub; docker compose down --volumes")
