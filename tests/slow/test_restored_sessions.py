"""A real client's session that spans a restore raises no false alarm."""

import pytest

from agents import entries, live, timeline
from agents.stage import Stage, read
from backups.test_restore import backed_up, restore
from recordings import needs_recordings
from world import World

pytestmark = needs_recordings
PAIRS = [(name, source) for name, source in live.PAIRS if source and "killed" not in name]


@pytest.mark.parametrize("lead", [0, 120, -3600], ids="agent's clock {:+} s".format)
@pytest.mark.parametrize(("name", "source"), PAIRS)
def test_the_calls_before_any_rest_may_be_in_the_old_log(name, source, lead, tmp_path, set_clock):
    steps = timeline.of_source(name, source)
    set_clock(steps[0].time - lead)
    old = World(tmp_path / "old")
    old.close_run()
    old.stop()
    backup, alarms = backed_up(old.folder), {}
    files = entries.dump([step.entry for step in steps if step.entry])
    for done in live.resting_points(steps):
        set_clock(steps[done].time - lead)
        restore(backup, tmp_path / str(done))
        world = Stage(tmp_path / str(done))
        for step in steps[done:]:
            set_clock(step.time - lead)
            if not step.entry:
                if step.does != "ask" and id(step.record) not in world.open:
                    world.take(timeline.Step(step.time, "ask", step.record))  # It reconnects.
                world.take(step)
        world.hang_up()
        world.close_run()
        reports = world.diff(read(files)) + world.job(files)
        if lead <= 0 or reports[0].matched:  # Only a match shows that a clock is ahead.
            alarms[done] = sorted({finding.summary for finding in live.alarms(name, reports)})
        world.stop()
    assert alarms and {done: said for done, said in alarms.items() if said} == {}
