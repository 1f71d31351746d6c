"""A report says whether the agent had another way out."""

from replies import message
from seamwitness.log.report import Scope
from seamwitness.sink import messages as m
from world import rules, says

CLAIM = {"response_id": "msg_1"}


def declare(world, enforced):
    """As a restart with other flags does."""
    world.proxy.end(clean=True)
    world.lifecycle._settings = world.settings.model_copy(update={"egress_enforced": enforced})
    world.start_worker()


def test_a_scope_is_isolated_only_if_each_of_its_runs_is(world):
    assert not world.report().isolated
    world.run = world.operator.handle(m.OpenRun("default", "token", isolated=True)).run
    world.call(message())
    declare(world, False)
    report = world.report(CLAIM)
    assert (report.isolated, says(report), rules(report)) == (True, [], ["egress_enforced"])
    assert not world.report(CLAIM, scope=Scope(agent="default")).isolated


def test_a_run_that_is_opened_as_not_isolated_is_not_whatever_holds_for_others(world):
    declare(world, True)
    world.run = world.operator.handle(m.OpenRun("default", "token", isolated=False)).run
    world.call(message())
    assert not world.report(CLAIM, close=False).isolated
    declare(world, True)
    assert says(world.report(CLAIM)) == ["gap downtime"]


def test_enforced_egress_counts_for_as_long_as_it_is_declared(world):
    declare(world, True)
    assert not world.report().isolated
    world.open_run()
    assert world.report(close=False).isolated
    declare(world, False)
    assert not world.report().isolated
