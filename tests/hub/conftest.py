import secrets

import pytest

from hub.kit import Hub
from postgres import INITDB, Postgres
from world import World


@pytest.fixture(scope="module")
def postgres():
    if not INITDB:
        pytest.skip("needs PostgreSQL's server programs")
    with Postgres() as server:
        yield server


@pytest.fixture(scope="module")
def hub(postgres, tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("hub"), postgres.new_database()) as started:
        yield started


@pytest.fixture
def team(hub):
    """The admin of a new one."""
    made = hub.given("admin", name := f"team-{secrets.token_hex(4)}")
    made.name = name
    return made


@pytest.fixture
def worlds(tmp_path):
    made = []

    def make():
        made.append(World(tmp_path / f"world-{len(made)}"))
        made[-1].origin = made[-1].writer.verifier.name
        return made[-1]

    yield make
    for one in made:
        one.stop()
