"""Every observer's work reaches the frame, its views and the run's bundle."""

import json

import msgspec
import pytest

from billing.test_reports import bill
from evidence.bundling import bundle_of, check, judge, rows_in, serving, unpacked
from replies import mcp_call, mcp_result, message
from review import kit
from review.kit import ONE_CALL
from review.observing import CGROUP, read_by_the_kernel, traced, watched
from seamwitness.audit import report_rows
from seamwitness.cli.frame_display import show_run
from seamwitness.log import rows
from seamwitness.review import feed, model_view, person_view, receipts
from seamwitness.runs import frames
from seamwitness.sink import messages as m
from seamwitness.web import printable


@pytest.fixture
def root(tmp_path):
    (made := tmp_path / "<i>work\x1b[2J").mkdir()
    return made


@pytest.fixture
def observed(world, root):
    """A judged run with an observer of each kind, and a finding of each that has its own."""
    world.call(message())
    wrapper = world.wrapper()
    wrapper.client(mcp_call("read_file"))
    wrapper.server(mcp_result("done"))
    traced(world, rows.Tracing(agent_side=True), rows.Dropped(events=3, cause="buffer"))
    traced(world, rows.Connection(protocol="tcp", address="192.0.2.9", port=22, program="ssh"))
    traced(world, rows.Traced())
    bill(world, 2)
    watched(world, root, "echo > new")
    judge(world, ONE_CALL | {"output_tokens": 1})
    return world


def views(world):
    with kit.desk(world) as desk:
        run = desk.standing(world.run)
        return person_view.of(desk, run, desk.frame(run)), model_view.of(desk, run)


def test_a_frame_names_its_reports_observers_in_a_form_that_is_fixed(observed, root):
    signed = json.loads(kit.frame(observed).canonical())["evidence"]["report"]
    fields = ("kind", "name", "agent_side", "exchanges", "dropped", "pending")
    assert signed["observers"] == [
        dict(zip(fields, values, strict=True))
        for values in (
            ("proxy", "proxy", False, 1, 0, 0),
            ("agent", "agent", True, 1, 0, 0),
            ("provider", "anthropic key key_1", False, 1, 0, 0),
            ("workspace", f"workspace {rows.cap(str(root))}", False, 0, 0, 0),
            ("kernel", f"kernel {CGROUP}", True, 0, 3, 0),
        )
    ]


def test_a_signed_frame_is_assembled_again_from_the_log_and_from_a_bundle(observed):
    kit.attest(observed, kit.granted(observed))
    bundle, frame = bundle_of(observed), kit.frame(observed)
    for result in (kit.verified(observed), check(observed, bundle)):
        assert (result.problems, result.runs.states) == ([], {"attested": 1})
    [last] = [row["seq"] for row in rows_in(unpacked(bundle)) if row["kind"] == "watched"]
    assert frame.evidence.last_row < last < frame.evidence.report.log_size


def test_each_view_shows_them_as_text(observed, capsys):
    person, model = views(observed)
    assert person.observers == model.observers
    assert person.observers[-1] == (
        f"The kernel's observer (within the agent's reach, 3 events dropped): “{CGROUP}”."
    )
    show_run(kit.frame(observed), person)
    shown = capsys.readouterr().out
    assert person.observers[-1] in shown and "<i>work" in shown and "\x1b" not in shown
    row = kit.attest(observed, kit.granted(observed))
    with kit.desk(observed) as desk:
        page = printable.page(desk, receipts.read(desk, row))
    assert "3 events dropped" in page and "&lt;i&gt;work" in page and "<i>" not in page


def test_what_is_pending_and_what_the_kernel_read_are_told(world, monkeypatch):
    traced(world, rows.Tracing(alone=True))
    with read_by_the_kernel(world):
        world.call(message())
    bill(world, 0, until=-5)
    world.report(ONE_CALL, record=True)
    monkeypatch.setattr(model_view, "_OBSERVERS", 1)
    person, model = views(world)
    provider, kernel = person.observers
    assert "1 pending" in provider
    assert "1 exchange read inside the agent's own processes" in kernel
    assert (model.observers, model.left_out.observers) == ([provider], 1)


def test_only_a_finding_about_an_exchange_links_to_one(observed):
    differences = {one.title: one for one in views(observed)[0].differences}
    unlinked = {title for title, one in differences.items() if one.exchange is None}
    assert unlinked == {
        "Its traffic with “192.0.2.9” avoided the proxy",
        "Its key was used where nobody watched",
        "No tool call accounts for “new”",
    }
    assert len(differences) > len(unlinked)
    seen = differences["Its traffic with “192.0.2.9” avoided the proxy"].seen
    assert seen.text.startswith("A connection of ssh to 192.0.2.9:22")


def test_a_long_list_of_matches_is_not_read(world):
    world.call(message())
    report = world.report(ONE_CALL)
    report.matches *= 5000
    made = report_rows.split(report, [])
    world.operator.handle(m.AddReport("default", [*map(rows.Entry, made)]))
    with kit.desk(world) as desk:
        read = []
        frame = frames.assemble(desk.standing(world.run), lambda n: read.append(n) or desk.row(n))
    assert len(read) < made[0].parts
    assert [msgspec.structs.astuple(one)[:2] for one in frame.observers] == [("proxy", "proxy")]


def test_a_folders_rows_after_the_last_report_are_in_the_runs_bundle_and_feed(world, root):
    watcher, last = watched(world, root, "echo > new", ends=False)
    judge(world)
    bundle_of(world)  # It leaves a tally, at which the next could end.
    with serving(world):
        watcher.send(last)
    with kit.desk(world) as desk:
        fed = [json.loads(body) for _, body in feed.Feed(0, run=world.run).take(desk)]
    for found in (rows_in(unpacked(bundle_of(world))), fed):
        assert {"watching", "file_changes", "watched"} <= {row["kind"] for row in found}
