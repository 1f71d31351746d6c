"""When records that only agree make the diff job report again."""

import pytest

from billing.test_reports import TOLD, bill
from evidence.bundling import serving
from harness import jsonl
from replies import message
from review.kit import attest, granted
from seamwitness.audit.job import DiffJob
from seamwitness.audit.view import LogView

SECOND, INVENTED = {"response_id": "msg_2"}, {"type": "tool", "name": "pytest", "arguments": {}}
EARLY, COVERED = ("consistent", []), ("consistent", [2])


@pytest.fixture
def judged(world, tmp_path):
    """Each of the closed run's reports, with the calls that records cover, after a new job ran."""
    (ledger := tmp_path / "ledgers" / "default" / "ledger.jsonl").parent.mkdir(parents=True)
    world.call(message())
    world.call(message("msg_2"))
    world.close_run()

    def judged(*lines):
        ledger.write_bytes(jsonl(*lines))
        world.lifecycle.flush()
        view = LogView(world.folder)
        with serving(world):
            DiffJob(world.settings, ledger.parents[1], lambda: view).judge_now("default")
        with view.current():
            reports = [head.report for head in view.runs[world.run].reports]
        return [
            (r.verdict, [one.exchanges for one in r.observers if one.kind == "provider"])
            for r in reports
        ]

    return judged


def test_once_when_they_have_settled_all_calls(world, judged):
    assert judged(TOLD, SECOND) == [EARLY]
    bill(world, 0, until=-5)
    assert judged(TOLD, SECOND) == [EARLY]
    for until in 5, 9:
        bill(world, 2, until=until)
        assert judged(TOLD, SECOND) == [EARLY, COVERED]


@pytest.mark.parametrize("left", [[], [SECOND]])
@pytest.mark.parametrize(("more", "verdict"), [([], "consistent"), ([INVENTED], "discrepant")])
def test_not_from_a_ledger_that_was_pruned(world, judged, left, more, verdict):
    judged(TOLD, SECOND, *more)
    bill(world, 2)
    assert judged(*left) == [(verdict, [])]
    assert judged(TOLD, SECOND, *more) == [(verdict, []), (verdict, [2])]


@pytest.mark.parametrize("required", [1, 2])
def test_not_at_the_cost_of_a_signature(world, judged, required):
    world.open_run(receipts_required=required)
    world.call(message("msg_3"))
    world.close_run()
    lines = TOLD, SECOND, {"response_id": "msg_3"}
    judged(*lines)
    attest(world, granted(world))
    bill(world, 3)
    assert judged(*lines) == [EARLY]
