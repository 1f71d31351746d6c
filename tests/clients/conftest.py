import pytest

from clients.agent_shell import AgentShell


@pytest.fixture
def agent(sidecar, tmp_path):
    return AgentShell(sidecar, tmp_path / "home")
