import pytest

from seamwitness.errors import SeamwitnessError
from seamwitness.sink import client
from seamwitness.sink import messages as m


@pytest.fixture
def direct(world, monkeypatch):
    """What would go through the sink's socket goes to the world's sink."""

    def ask(_, message, timeout=None):
        answer = world.operator.handle(m.DECODERS["api"](m.frame(1, message)[4:])[1])
        world.writer.commit()
        if isinstance(answer, m.Denied):
            raise SeamwitnessError(answer.reason)
        return answer

    monkeypatch.setattr(client, "ask", ask)
