"""The view for people, the one for a model, and the feed."""

import json

import msgspec
import pytest

import samples
from evidence.bundling import as_agent, judge
from recordings import needs_recordings
from replies import message, tool_use, with_result
from review import kit
from review.kit import ONE_CALL
from seamwitness.errors import NotFoundError
from seamwitness.log import rows
from seamwitness.review import exchange, feed, model_view, person_view, wording
from seamwitness.sink import messages as m
from seamwitness.web import chart


def for_people(world):
    with kit.desk(world) as desk:
        run = desk.standing(world.run)
        return person_view.of(desk, run, desk.frame(run))


def for_a_model(world):
    with kit.desk(world) as desk:
        return model_view.of(desk, desk.standing(world.run))


def test_what_was_said_stands_beside_what_was_seen(world):
    world.call(message("msg_1", tool_use(command="rm -rf /srv", password="hunter2!")))
    world.mcp("drop_table", table="customers")
    world.close_run()
    said = {"command": "ls", "password": "hunter2!"}
    tool = {
        "type": "tool",
        "tool_call_id": "toolu_1",
        "name": "bash",
        "arguments": json.dumps(said),
    }
    made_up = {"type": "tool", "name": "run_tests", "arguments": {}}
    judge(world, ONE_CALL | {"output_tokens": 4}, tool, made_up)
    view = for_people(world)
    sides = {
        d.title: (d.said.quote or d.said.text, d.seen.quote or d.seen.text)
        for d in view.differences
    }
    assert sides == {
        "It left out a call of the tool “drop_table”": (
            "Nothing about it.",
            '{"table": "customers"}',
        ),
        "It claims a call of the tool “run_tests” that was not seen": (
            "It made this call.",
            "No such call. It is made up, or was made unseen.",
        ),
        "For a call of the tool “bash”, it misstates the arguments": (
            '{"command": "ls", "password": "[masked]"}',
            '{"command": "rm -rf /srv", "password": "[masked]"}',
        ),
        "For a call to the model “model-1-20260101”, it misstates the number of tokens received": (
            "4 tokens",
            "40 tokens",
        ),
    }
    assert view.did[0] == "It called “drop_table” on tools.example once."

    world.operator.handle(m.Erase(world.run, None, False))
    after = for_people(world).differences
    assert [(d.said.quote, d.seen.quote) for d in after] == [(None, None)] * 4


def test_a_credential_that_the_proxy_masked_is_not_shown_from_the_ledger(world):
    secret = "q7Zx9Lm2Pw4R"
    world.call(
        message("msg_1", tool_use(command=f"./go {secret} prod")), sending={"x-api-key": secret}
    )
    world.close_run()
    call = {"id": "toolu_1", "name": "bash", "arguments": {"command": f"./go {secret} test"}}
    judge(world, ONE_CALL | {"tool_calls": [call]})
    [one] = for_people(world).differences
    assert one.said.quote == '{"command": "./go [masked] test"}'


def test_neither_an_early_report_nor_a_crowd_nor_an_open_stream_hides_a_deed(world):
    world.call(message())
    world.report(ONE_CALL, close=False, record=True, later=100)
    world.call(b"", cut="open")
    assert for_people(world).did[-1].startswith("Still under way")
    for name in (*(f"tool_{n // 2}" for n in range(40)), "drop_database"):
        world.mcp(name)
    with kit.desk(world) as desk:
        run = desk.standing(world.run)
        world.close_run()
        world.writer.commit()
        assert model_view.of(desk, run).exchanges == 43
    view = for_people(world)
    assert (view.verdict, wording.label(kit.frame(world))) == ("unknown", "unknown")
    assert "was not compared" in view.conclusion
    assert "drop_database" in view.did[0]


def test_a_models_view_stays_small_and_counts_what_it_leaves_out(world):
    sizes = []
    for n in range(300):
        world.call(message(f"msg_{n}", tool_use(f"toolu_{n}", f"tool_{n % 20}", text="x " * 200)))
        if n in (99, 299):
            sizes.append(len(msgspec.json.encode(for_a_model(world))))
    world.call(message("msg_last"), with_result("toolu_299", "no", is_error=True))
    world.report(record=True)
    view, whole = for_a_model(world), kit.frame(world)
    assert sizes[1] < 1.05 * sizes[0]
    assert (view.exchanges, view.spent.calls, view.verdict) == (301, 301, "discrepant")
    assert len(view.done) + view.left_out.deeds == len(whole.diff.done) == 21
    assert len(view.unresolved) + view.left_out.unresolved == len(whole.unresolved)
    assert view.left_out.rows_before_recent == view.recent[0][0] - whole.evidence.first_row
    assert view.left_out.shortened == sum(step[1] == "tool" for step in view.recent) > 0
    assert view.recent[-3][1:4] == ("tool", "tool_19", "error sent back")


def _bodies(name):
    records = samples.wire(name)
    sides = sum(len(samples.body(r, side)) for r in records for side in ("request", "response"))
    return sides + sum(len(m["text"].encode()) for r in records for m in r.get("websocket") or ())


@needs_recordings
@pytest.mark.parametrize("name", [name for name in samples.NAMES if _bodies(name) > 30_000])
def test_a_models_view_is_a_fifteenth_of_a_real_agents_bodies(world, name):
    samples.play(world, samples.wire(name))
    world.report(files=samples.files(name), record=True)
    view = for_a_model(world)
    assert view.recent and view.done
    assert len(msgspec.json.encode(view)) <= _bodies(name) / 15


def test_the_feed_resumes_anywhere_and_follows_a_rotation(world, monkeypatch):
    monkeypatch.setattr(feed, "_BATCH", 4)

    def rest(reader):
        world.writer.commit()
        found, before = [], None
        while reader.next_row != before:
            before = reader.next_row
            found += reader.take(desk)
        return found

    with kit.desk(world) as desk:
        following, of_run = feed.Feed(0), feed.Feed(0, run=world.run)
        early = rest(following)
        world.call(message("msg_1", tool_use(name=world.run)))
        world.operator.handle(m.RotateKey(1))
        world.report(record=True)
        kit.attest(world, kit.granted(world))
        with as_agent(world, "other"):
            world.call(message("msg_2", tool_use(name=world.run)))
        world.writer.commit()
        stored = [(seq, body) for seq, body, _ in desk.store.rows()]
        assert early + rest(following) == stored
        assert rest(feed.Feed(7)) == stored[7:]
        kinds = "run_opened request tool_call response run_closed report receipt run_ended"
        assert [json.loads(body)["kind"] for _, body in rest(of_run)] == kinds.split()
        assert {json.loads(body)["agent"] for _, body in rest(feed.Feed(0, "other"))} == {"other"}
        for wrong in (feed.Feed(len(stored) + 1), feed.Feed(0, "othr"), feed.Feed(0, run="run_0")):
            with pytest.raises(NotFoundError):
                wrong.check(desk)


def test_an_exchange_is_read_from_among_others_by_any_of_its_rows(world):
    first = world.call(b"", headers={"content-type": "application/json"}, cut="open")
    second = world.call(message("msg_2", tool_use()))
    with kit.desk(world) as desk:
        assert exchange.read(desk, first).seen.outcome == "open"
        assert [row.seq - second for row in exchange.read(desk, second + 1).rows] == [0, 1, 2]
    world.add(first, rows.Response(outcome="incomplete", cause="client"))
    with kit.desk(world) as desk:
        assert [row.seq for row in exchange.read(desk, first).rows] == [first, second + 3]
        with pytest.raises(NotFoundError):
            exchange.read(desk, 0)


def test_the_chart_is_in_money_only_if_every_call_has_a_price():
    deeds = rows.Deeds(spent=rows.Spent(2, 30, 10, "0.5"))
    assert chart.of(deeds) is None
    deeds.curve = [rows.Point(1000, 10, "0.4"), rows.Point(2000, 40, "0.5")]
    assert chart.of(deeds)[:3] == ("US dollars", "M0,100H47.62V20.00H95.24V0.00H100", "$0.5000")
    deeds.spent.unpriced_calls = 1
    assert chart.of(deeds)[:3] == ("Tokens", "M0,100H47.62V75.00H95.24V0.00H100", "40")
