import time
from functools import partial

import pytest

from guards.kit import Guarded


@pytest.fixture
def guarded(world):
    return partial(Guarded, world)


@pytest.fixture
def wait(set_clock):
    """Moves the sink's clock on by so many seconds."""
    now = [time.time() + 1]
    set_clock(now[0])

    def move(seconds):
        now[0] += seconds
        set_clock(now[0])

    return move
