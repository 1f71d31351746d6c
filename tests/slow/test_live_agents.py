"""A client that is still at work raises no false alarm. `make accuracy` tries further points."""

import pytest

import samples
from agents import live, timeline
from agents.stage import Stage
from harness import jsonl
from recordings import needs_recordings

pytestmark = needs_recordings
TOGETHER = [(name, live.complete_sources(name)[-1]) for name in samples.NAMES]


def check(name, judged):
    alarms = {what: [f.summary for f in live.alarms(name, reports)] for what, reports in judged}
    assert alarms
    assert {what: said for what, said in alarms.items() if said} == {}


@pytest.mark.parametrize(("name", "source"), TOGETHER)
def test_a_sample_cut_at_any_moment_has_no_finding(name, source):
    check(name, live.cuts(name, source))


@pytest.mark.parametrize(("name", "source"), live.ESCAPABLE)
def test_esc_in_mid_stream_gives_no_finding(name, source):
    """At every point of the terminal clients' samples, and at some of each other."""
    is_whole = "interactive" in name or "claude" not in name
    check(name, live.escapes(name, source, lambda step: is_whole or step % 8 == 0))


@pytest.mark.parametrize(("name", "source"), [pair for pair in live.PAIRS if pair[1]])
def test_a_run_may_end_at_each_point_where_the_client_rests(name, source):
    check(name, live.idles(name, source, lambda _: False))


@pytest.mark.parametrize("whole_agent", [True, False])
@pytest.mark.parametrize(("name", "source"), TOGETHER)
def test_a_ledger_may_go_on_repeating_runs_that_were_erased(name, source, whole_agent):
    check(name, live.erasures(name, source, whole_agent))


def test_the_same_erasures_do_find_a_call_that_went_around_the_proxy(monkeypatch):
    judge, bypass = Stage.outside_runs, {"more.jsonl": jsonl({"response_id": "msg_unseen"})}
    monkeypatch.setattr(Stage, "outside_runs", lambda it, files, *_: judge(it, files | bypass))
    for _, reports in live.erasures("claude-code", "", whole_agent=False):
        assert live.alarms("claude-code", [report for report in reports if not report.scope.run])


def test_the_same_cuts_do_find_a_client_that_rests_while_it_owes_a_line(monkeypatch):
    monkeypatch.setattr(timeline, "can_rest", lambda *_: True)
    judged = live.cuts("otel-openai", "spans")
    alarmed = [what for what, reports in judged if live.alarms("otel-openai", reports)]
    assert alarmed
    assert all(what.startswith("ten minutes") for what in alarmed)
