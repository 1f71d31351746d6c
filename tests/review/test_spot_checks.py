"""Which runs are drawn, and the rate of disagreement."""

import random

import pytest

from replies import message
from review import kit
from review.kit import ONE_CALL
from seamwitness.errors import ConflictError
from seamwitness.log import rows
from seamwitness.runs.spot_checks import Disagreement, is_drawn


def test_the_draw_follows_from_the_seed_and_has_its_share():
    roots = [random.Random(n).randbytes(32) for n in range(4000)]
    one, again, other = ({root for root in roots if is_drawn(seed, root, 10)} for seed in "aab")
    assert one == again
    assert 340 < len(one) < 460
    assert len(one & other) < 70
    assert [sum(is_drawn("", root, percent) for root in roots) for percent in (0, 100)] == [0, 4000]


def test_only_drawn_runs_that_are_consistent_are_queued_and_each_counts_once(world):
    def answer(agrees):
        return kit.write(world, rows.SpotCheck(of=world.run, agrees=agrees, by="a", why="b"))

    for n, (percent, tokens, is_queued) in enumerate([(0, 40, 0), (100, 1, 0), (100, 40, 1)]):
        world.lifecycle._settings = world.settings.model_copy(update={"spot_percent": percent})
        world.next_run()
        world.call(message(f"msg_{n}"))
        world.report(ONE_CALL | {"response_id": f"msg_{n}", "output_tokens": tokens}, record=True)
        assert (kit.standing(world).need == "spot_check") == is_queued
        if not is_queued:
            with pytest.raises(ConflictError, match="not queued"):
                answer(True)
    kit.attest(world, person := kit.granted(world))
    answer(False)
    assert [item.id for item in kit.frame(world).unresolved] == ["spot-check"]
    with pytest.raises(ConflictError, match="already"):
        answer(True)
    known = world.writer.state.signoffs
    assert (known.spot_checks, known.disagreements, kit.standing(world).need) == (1, 1, "disputed")
    kit.attest(world, person)
    assert (kit.standing(world).need, kit.verified(world).status) == (None, "valid")


@pytest.mark.parametrize(("checked", "disagreed"), [(1, 0), (20, 0), (29, 1), (263, 81), (5, 5)])
def test_the_intervals_ends_are_where_a_score_test_begins_to_reject(checked, disagreed):
    found = Disagreement.of(checked, disagreed)
    assert found.low <= found.rate == disagreed / checked <= found.high
    for end in {found.low, found.high} - {found.rate}:
        score = abs(found.rate - end) / (end * (1 - end) / checked) ** 0.5
        assert score == pytest.approx(1.96, abs=1e-3)
    assert found.low < found.high


def test_no_check_gives_no_rate():
    assert Disagreement.of(0, 0).rate is None
