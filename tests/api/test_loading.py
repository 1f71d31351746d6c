"""The history is loaded beside the API's other work, and only up to a limit."""

import threading

import pytest

from harness import wait_for
from replies import message
from seamwitness.audit import loading
from seamwitness.audit.loading import Loader, NotLoadedError
from seamwitness.audit.state_view import StateView
from seamwitness.audit.view import LogView
from seamwitness.errors import TamperedError
from seamwitness.sink import messages as m


@pytest.fixture(autouse=True)
def _every_load_is_long(monkeypatch):
    monkeypatch.setattr(loading, "AT_ONCE", 0)
    monkeypatch.setattr(loading.gc, "freeze", lambda: None)


def test_callers_are_turned_away_while_it_loads_and_past_the_limit(world, monkeypatch):
    go_on, add = threading.Event(), LogView._add
    monkeypatch.setattr(LogView, "_add", lambda *given: go_on.wait() and add(*given))
    monkeypatch.setattr(loading, "WAIT_SECONDS", 0)
    world.call(message())
    world.writer.commit()
    loader = Loader(world.folder, 20)
    assert loader.warning() is None
    with pytest.raises(NotLoadedError, match="still reading"):
        loader.view()
    assert "still reading" in loader.warning()
    assert world.run in StateView(world.folder).current().runs
    go_on.set()
    wait_for(lambda: not loader.warning())
    assert len(loader.view().traffic) == 1

    said = set()
    for _ in range(20):
        world.operator.handle(m.AddAgent("a", "token"))
        world.writer.commit()
        said.add((loader.warning() or "").partition(" than")[0])
    assert said == {"", "the log will soon have more", "the log has more"}
    with pytest.raises(NotLoadedError, match="--history-rows"):
        loader.view()


def test_a_changed_row_reaches_the_caller(world):
    world.writer.checkpoint()
    world.writer._store.db.executescript(
        "DROP TRIGGER rows_no_update; UPDATE rows SET body = body || ' ' WHERE seq = 0"
    )
    loader = Loader(world.folder, 100)
    for _ in range(2):
        with pytest.raises(TamperedError), loader.view().current():
            pass


def test_a_view_of_one_agent_holds_no_others_rows(world):
    world.call(message())
    run = world.operator.handle(m.OpenRun("coder", "token")).run
    world.writer.commit()
    with LogView(world.folder, only="coder").current() as view:
        assert (view.traffic, list(view.runs)) == ([], [run])
        assert sorted(view.histories) == ["coder", "default"]
