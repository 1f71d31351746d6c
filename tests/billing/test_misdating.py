"""What a jump of the clock explains, and what it does not."""

from datetime import timedelta

import pytest

from replies import message, message_events
from seamwitness import times
from seamwitness.diff.billing.book import books
from seamwitness.diff.billing.judging import Audit
from seamwitness.log import rows
from seamwitness.observers.billing.pages import snapped
from seamwitness.sink import messages as m

DAY = 1440


class Story:
    """All times are minutes by the machine's clock, but those of bills, which are true."""

    def __init__(self, world, set_clock):
        self.world, self._set_clock, self._calls = world, set_clock, 0
        self._start = snapped(times.now(), 60) + timedelta(minutes=1)

    def at(self, minute):
        self._set_clock((self._start + timedelta(minutes=minute, seconds=30)).timestamp())

    def call(self, *minutes):
        for minute in minutes:
            self.at(minute)
            self._calls += 1
            self.world.call(message(f"msg_{self._calls}"))

    def jump(self, minute, by):
        self.at(minute)
        due = self.world.writer.clock.now()
        self.at(minute + by)
        row = rows.Clock(time=max(due, times.now()), machine=times.now(), jump=by * 60, step=0)
        self.world.writer.add(row, "sink")

    def pull(self, minute, *bills, from_file=False, since=-DAY):
        """The minutes of the findings, and those of `usage_unsure`."""
        self.at(minute)
        since, until = (self._start + timedelta(minutes=at) for at in (since, minute - 15))
        row = rows.Billed(source="anthropic", key_id="k", since=since, until=until, width=60)
        row.from_file = from_file
        for at in bills:
            bucket = rows.Bucket(start=self._start + timedelta(minutes=at), model="model-1")
            bucket.input_tokens, bucket.output_tokens = 12, 40
            row.buckets.append(bucket)
        assert self.world.operator.handle(m.AddObserved("default", [row])) == m.Done()
        with self.world.view() as view:
            history = view.history("default")
        found = Audit(history, books(history.billed)["anthropic", "k"]).differences
        return tuple(
            [(d.until - self._start) // timedelta(minutes=1) - 1 for d in found if d.rule == rule]
            for rule in ("usage_unseen", "usage_unsure")
        )


@pytest.fixture
def story(world, set_clock):
    return Story(world, set_clock)


@pytest.mark.parametrize("by", [-60, -9, 9, 60])
def test_a_mended_clock_explains_its_whole_stretch_and_no_bypass_within_it(story, by):
    story.call(0, 200, 3 * DAY)
    story.jump(3 * DAY + 5, by)
    misdated = [by, 200 + by, 3 * DAY + by]
    assert story.pull(4 * DAY, *misdated, 230) == ([230], misdated)


@pytest.mark.parametrize("billed", [40, 130, 220, 900])
def test_an_unbilled_call_explains_nothing_in_another_direction_or_at_another_distance(
    story, billed
):
    story.call(100)
    story.jump(110, 60)
    assert story.pull(DAY, billed) == ([billed], [])


def test_a_misdated_call_has_its_tokens_to_give_once(story):
    story.call(0)
    story.jump(10, 60)
    assert story.pull(DAY, 60, 60) == ([60], [])


def test_sleep_hides_no_bypass_even_where_it_would_move_a_call_to(story):
    story.call(0)
    story.jump(10, 480)
    story.call(500, 2000)  # The last is not billed.
    assert story.pull(2 * DAY, 0, 480, 500) == ([480], [])


@pytest.mark.parametrize("by", [-20, 20])
def test_misdated_calls_that_stand_in_for_each_other(story, by):
    story.call(*range(0, 100, 2))
    story.jump(100, by)
    findings, gaps = story.pull(DAY, *range(by, 100 + by, 2), 600)
    assert (findings, bool(gaps)) == ([600], True)


def test_a_clock_that_was_so_far_ahead_that_its_calls_are_still_pending(story):
    story.call(DAY)
    story.jump(DAY + 1, -DAY)
    assert story.pull(60, 0) == ([], [0])


@pytest.mark.parametrize(
    ("jumps", "billed"),
    [((480, 480, -30), -30), ((20, 30), 50), ((480, 20, 30), 50), ((20, 480, 30), 50)],
)
def test_sleep_before_the_mending_and_a_mending_in_steps(story, jumps, billed):
    story.call(0)
    for number, by in enumerate(jumps):
        story.jump(10 + 500 * number, by)
    assert story.pull(2 * DAY, billed) == ([], [billed])


@pytest.mark.parametrize(("billed", "found"), [(3, ([], [3])), (6, ([6], [])), (-3, ([-3], []))])
def test_small_jumps_add_up(story, billed, found):
    story.call(0)
    for number in range(8):
        story.jump(10 + number, 0.4)
    assert story.pull(DAY, billed) == found


def test_many_sleeps_hide_no_mending_and_explain_nothing_beyond_their_sum(story):
    story.call(0)
    for number in range(40):
        story.jump(10 + 500 * number, 100 + 7 * number)
    story.jump(15 * DAY, -30)
    assert story.pull(16 * DAY, -300, -30) == ([-300], [-30])


def test_a_pull_after_a_sleep_shows_that_it_spoilt_nothing(story):
    story.call(0)
    story.jump(30, 480)
    story.call(515)  # It is not billed.
    assert story.pull(DAY, 0, 35) == ([35], [])


@pytest.mark.parametrize("mending", [-60, 480 - 60])
def test_a_spoilt_clock_was_mended_before_the_pull_perhaps_during_a_sleep(story, mending):
    story.jump(0, 60)
    story.call(70)
    story.jump(80, mending)
    assert story.pull(DAY, 10) == ([], [10])


def test_a_pull_of_no_time_shows_nothing_of_the_clock(story):
    story.call(0)
    story.pull(2, since=2 - 15)
    story.jump(20, 60)
    assert story.pull(DAY, 60) == ([], [60])


def test_a_clock_that_drifted_was_less_wrong_before(story):
    story.call(0)
    story.jump(20 * DAY, 10)
    assert story.pull(21 * DAY, 5) == ([], [5])


def test_a_jump_may_have_spoilt_the_clock(story):
    story.jump(0, 60)
    story.call(70)
    assert story.pull(DAY, 10, from_file=True) == ([], [10])


@pytest.mark.parametrize("from_file", [False, True])
def test_a_pull_shows_that_the_clock_was_right(story, from_file):
    story.call(0)
    story.pull(30, from_file=from_file)
    story.jump(40, 60)
    assert story.pull(DAY, 60) == (([], [60]) if from_file else ([60], []))


def test_a_cut_call_is_misdated_too(story):
    story.at(0)
    story.world.call(message_events(message(input_tokens=0))[:2], cut="client")
    story.jump(10, 300)
    assert story.pull(DAY, 300, 600) == ([600], [300])


def test_a_cut_call_may_be_moved_though_its_neighbour_was_billed_on_time(story):
    story.at(2)
    story.world.call(message_events(message(input_tokens=0))[:2], cut="client")
    story.call(5)
    story.jump(10, 480)
    assert story.pull(DAY, 5, 500) == ([], [500])


def test_a_call_during_which_the_clock_went_back(story):
    story.at(100)
    exchange = story.world.call(message_events(message()), cut="open")
    story.jump(100, -90)
    story.world.add(exchange, rows.Response(status=200, outcome="incomplete", cause="client"))
    assert story.pull(DAY, 10)[0] == []
