"""Tokens, compose secrets, a sign-off and the CA's rotation, as the docs give them."""

import json

import pytest

from containers.deployment import STAND_INS, Deployment, blocks
from harness import COMMAND, wait_for

pytestmark = pytest.mark.timeout(900)


def test_a_secret_file_a_named_token_a_receipt_and_a_rotation(tmp_path):
    override, make_secret = blocks("Secrets from files", "access.md")
    with Deployment(tmp_path) as site:
        site.write("secrets.yml", override)
        site.write(".env", f"COMPOSE_FILE=docker-compose.yml:{STAND_INS}:secrets.yml\n")
        site.sh(make_secret)
        site.sh("docker compose build -q && docker compose up --wait sink proxy api")

        def run(service, command):
            return site.sh(f"docker compose exec -T {service} seamwitness {command}")

        def get(token, route):
            header = f"-H 'Authorization: Bearer {token.strip()}'"
            return json.loads(site.sh(f"curl -s {header} http://127.0.0.1:8471/v1/{route}"))

        built_in = (tmp_path / "secrets" / "api-token").read_text()
        reader = run("api", "token add board --role read")
        assert [token["name"] for token in get(built_in, "tokens")["items"]] == ["board"]
        assert get(reader, "tokens")["status"] == 403

        def doctor(trusted):
            """From the API's container it could not reach the proxy, so from the proxy's own."""
            variables = 'eval "$(seamwitness env --ca-file /data/ca/agent.pem)"'
            script = f"cat > /data/ca/agent.pem; {variables}; seamwitness doctor --json"
            command = f"docker compose exec -T proxy sh -c '{script} --probe 127.0.0.1:1'"
            checks = json.loads(site.attempt(command, trusted).stdout)["checks"]
            return [check["status"] for check in checks if check["name"] == "ca"]

        old = site.sh("docker compose exec -T proxy cat /certs/ca.pem")
        astray = site.attempt("docker compose exec -T api seamwitness ca rotate")
        assert (astray.returncode, "proxy container" in astray.stderr) == (2, True), astray
        run("proxy", "ca rotate")
        both = site.sh("docker compose exec -T proxy cat /certs/ca.pem")
        assert both.count("BEGIN") == 2
        new = both.removesuffix(old)
        assert (doctor(old), doctor(new)) == (["warning"], ["ok"])
        wait_for(lambda: get(reader, "certificates")["overlap_until"])
        run("proxy", "ca retire")
        assert (doctor(old), doctor(new)) == (["problem"], ["ok"])

        site.sh("ssh-keygen -q -N '' -t ed25519 -f key")
        run("api", "person add 'First Reviewer' - < key.pub")
        id = json.loads(run("api", "runs open coder --owner 'First Reviewer'"))["id"]
        run("api", f"runs close {id}")
        remote = f"SEAMWITNESS_API_TOKEN={reader.strip()} SEAMWITNESS_API_URL=http://127.0.0.1:8471"
        site.sh(f"{remote} {COMMAND} attest {id} --key key --yes")
        login = f"-d token={reader.strip()} -d next=/runs/{id} http://127.0.0.1:8471/review/login"
        assert "First Reviewer attested it" in site.sh(f"curl -sL -b '' {login}")

        run("api", "token revoke board")
        assert get(reader, "certificates")["status"] == 401
