"""Whatever honest people do, in whatever order, the log verifies and each run can be shown."""

import os
import random
import time
from contextlib import suppress
from datetime import timedelta

import pytest

from evidence.bundling import bundle_of, check, judge
from replies import message, tool_use
from review import kit
from seamwitness import times
from seamwitness.errors import SeamwitnessError
from seamwitness.log import rows
from seamwitness.review import model_view, person_view, steps
from seamwitness.runs.receipts import WORDS
from seamwitness.sink import messages as m
from seamwitness.sink.lifecycle import Lifecycle
from seamwitness.sink.sessions import ApiSession
from seamwitness.sink.writer import Writer
from seamwitness.web import chart, rendering
from seamwitness.web.backend import Holder
from world import World

SEEDS = range(*map(int, os.environ.get("SEEDS", "22:27").split(":")))
SAID = {"by": "the operator", "why": "looked at it"}
QUIRK = rows.Quirk(kind="contradicted", subject="llm", field="output_tokens", max_difference=5)


def act(world, rng, people, calls):
    """One step, which may be refused. Gives the seconds that then pass."""
    state, ask = world.writer.state, world.operator.handle
    for cut in world.proxy.exchanges.keys() - state.exchanges.keys():
        del world.proxy.exchanges[cut]  # As the sink's server does.
    run = state.signoffs.runs[id := rng.choice(list(state.signoffs.runs)[-3:])]
    items, person = [item.id for item in kit.frame(world, id).unresolved], rng.choice(people)
    match rng.choice([*range(17), 1, 2, 2, 2, 3, 5, 5, 5, 9, 9]):
        case 0:
            terms = {"owner": person.name, "parent": id, "assumptions": ["A"], "promise": "P"}
            terms |= {"deadline": times.now() + timedelta(hours=1), "sign_off_seconds": 60}
            world.next_run(**dict(rng.sample([*terms.items(), ("receipts_required", 2)], 3)))
        case 1 | 2 if rng.random() < 0.7:
            calls.append(name := f"msg_{len(calls)}")
            tools = [tool_use(f"toolu_{name}", command="ls")] * (rng.random() < 0.2)
            world.call(message(name, *tools), cut=rng.choice([None] * 8 + ["open", "client"]))
        case 3:
            ask(m.CloseRun(id))
        case 4:
            world.proxy.end(clean=False)
            if rng.random() < 0.5:
                world.lifecycle.stop()
                world.writer = Writer(world.folder)
                world.lifecycle = Lifecycle(world.writer, world.settings)
                world.operator = ApiSession(world.writer, world.lifecycle)
            world.start_worker()
        case 5:
            lines = [{"response_id": c, "output_tokens": rng.choice([40, 40, 39])} for c in calls]
            judge(world, *(line for line in lines if rng.random() < 0.9), run=id)
        case 6 if run.findings:
            finding = rng.choice(list(run.findings))
            ask(m.AddRuling(rows.Acknowledgement(agent="default", finding=finding, **SAID)))
        case 7:
            agent = rng.choice([None, "default"])
            ask(m.AddRuling(rows.Rule(agent=agent, name="r", cap=2, match=QUIRK, **SAID)))
        case 8 if found := [
            *state.rulings.rules.values(),
            *state.rulings.acknowledgements.values(),
        ]:
            ruling = rng.choice(found)
            ask(m.AddRuling(rows.Withdrawal(agent=ruling.agent, ruling=ruling.seq, **SAID)))
        case 9 | 10:
            period = {"agent": "default", "since": run.opened, "until": times.now()}
            stance = rng.choice(["attest", "attest", "repudiate"])
            kit.attest(
                world, person, stance=stance, note="N", **rng.choice([period, {"runs": [id]}])
            )
        case 11 if items:
            kit.write(world, rows.Resolution(of=id, item=rng.choice(items), **SAID))
        case 12 if rng.random() < 0.3:
            kit.write(world, rows.GrantRevoked(grant=person.grant))
        case 12:
            kit.granted(world, person, agent=rng.choice([None, "default"]))
        case 13:
            ask(m.Erase(id, None, True))
        case 14:
            ask(m.RotateKey(rng.choice([0, 1])))
        case 15:
            kit.write(world, rows.SpotCheck(of=id, agrees=rng.random() < 0.5, **SAID))
        case 16:
            return rng.choice([61, 901, 3600, 86400, 7 * 86400])
    return 1


def check_run(desk, run):
    frame = desk.frame(run)
    assert run.unaddressed.keys() == {item.id for item in frame.open("finding")}
    assert not run.is_overdue(times.now())
    for signed in run.receipts:
        [name] = [name for name in desk.row(signed.row).frames if name.run == run.id]
        assert desk.frame(run, signed.as_of).name() == name
    model_view.of(desk, run)
    shown = [(step, step.detail(desk.content)) for step in steps.of(desk.all_rows(run))]
    page = {"run": run, "frame": frame, "view": person_view.of(desk, run, frame), "steps": shown}
    page |= {"holder": Holder("admin", "admin"), "csrf": "", "words": WORDS, "disputed": set()}
    rendering.render("run", **page, is_start=True, following=None, chart=chart.of(frame.diff))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_history(tmp_path, set_clock, seed):
    rng, calls = random.Random(seed), []
    set_clock(now := round(time.time()) - 100 * 86400)
    world = World(tmp_path, spot_percent=100)
    people = [kit.granted(world, kit.Passkey(name)) for name in ("First", "Second")]
    try:
        for _ in range(60):
            passed = 1
            with suppress(SeamwitnessError):
                passed = act(world, rng, people, calls)
            set_clock(now := now + passed)
            world.lifecycle.tick()
        with kit.desk(world) as desk:
            runs = [desk.standing(id) for id in world.writer.state.signoffs.runs]
            everything = list(map(desk.row, range(desk.size)))
            for run in runs:
                check_run(desk, run)
        period = {"agent": "default", "since": rng.choice(runs).opened, "until": times.now()}
        bundles = [bundle_of(world, **period), *(bundle_of(world, run=run.id) for run in runs)]
        ended = [row.of for row in everything if isinstance(row, rows.RunEnded)]
        assert sorted(ended) == sorted(run.id for run in runs if run.ending)
        for result in (kit.verified(world), *(check(world, bundle) for bundle in bundles)):
            assert (result.status, result.problems) == ("valid", []), result.not_checked
            assert result.runs.overdue == []
    finally:
        world.stop()
