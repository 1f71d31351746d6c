"""A key's book against calls, wherever a provider may date them."""

import random
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from seamwitness.diff.billing.book import books
from seamwitness.diff.billing.reconciling import UNSEEN, reconcile
from seamwitness.diff.billing.uses import Use
from seamwitness.errors import SeamwitnessError
from seamwitness.log import rows
from seamwitness.log.history import History
from seamwitness.observers.billing import recording


def at(seconds):
    return datetime.fromtimestamp(seconds, UTC)


def billed(since, until, *calls):
    buckets = [
        rows.Bucket(
            start=at(time // 60 * 60), model=model, input_tokens=input, output_tokens=output
        )
        for time, model, input, output in sorted(calls)
        if since <= time < until
    ]
    return rows.Billed(
        source="openai", key_id="k", since=at(since), until=at(until), width=60, buckets=buckets
    )


def book(*billed_rows):
    return books(billed_rows)["openai", "k"]


def history(seed):
    chance, uses, calls = random.Random(seed), [], []
    for _ in range(chance.randrange(1, 80)):
        start, model = chance.uniform(0, 3000), chance.choice("ab")
        end, tokens = (
            start + chance.expovariate(1 / 90),
            (chance.randrange(9000), chance.randrange(1, 900)),
        )
        uses.append(
            Use(
                start=start,
                end=end,
                model=model,
                input_tokens=tokens[0],
                output_tokens=tokens[1],
                is_due=True,
            )
        )
        calls.append((chance.choice([start, end, chance.uniform(start, end)]), model, *tokens))
    return chance, uses, calls


def test_honest_calls_agree_over_any_part_of_their_time():
    for seed in range(300):
        chance, uses, calls = history(seed)
        cuts = sorted(chance.sample(range(0, 4000, 60), 4))
        pulled = book(billed(*cuts[:2], *calls), billed(*cuts[2:], *calls))
        assert reconcile(pulled, uses, "") == [], seed


def test_one_hidden_call_is_found_whole_and_its_time_is_named():
    for seed in range(300):
        chance, uses, calls = history(seed)
        time = chance.uniform(0, 3000)
        found = reconcile(book(billed(0, 9000, *calls, (time, "a", 0, 1))), uses, "")
        [finding] = [one for one in found if one.rule == UNSEEN]
        assert finding.amount.startswith("0 input and 1 output tokens"), seed
        assert finding.since <= at(time) < finding.until, seed


CALL = Use(start=10, end=70, model="a", input_tokens=5, output_tokens=7, is_due=True)
CUT = Use(start=0, end=100, doubt="a cut", most=(1000, 50))
LATER_CUT = Use(start=90, end=190, doubt="a cut", most=(1000, 50))


@pytest.mark.parametrize(
    ("calls", "uses", "rules"),
    [
        ([(65, "a-2026-01-01", 5, 7)], [CALL], []),
        ([(65, "renamed", 5, 7)], [CALL], ["usage_model"]),
        ([(65, "a", 5, 7), (65, "b", 1, 1)], [CALL], [UNSEEN]),
        ([(125, "a", 5, 7)], [CALL], [UNSEEN, "usage_unbilled"]),
        ([], [CALL], ["usage_unbilled"]),
        ([(5, "a", 900, 50)], [CUT], ["usage_unsure"]),
        ([(5, "a", 900, 51)], [CUT], [UNSEEN]),
        ([(5, "a", 900, 30), (65, "a", 9, 30)], [CUT], ["usage_unsure", UNSEEN]),
        ([(125, "a", 9, 5)], [CUT], [UNSEEN]),
        ([(65, "a", 9, 50), (185, "a", 9, 50)], [CUT, LATER_CUT], ["usage_unsure"] * 2),
        ([(65, "a", 9, 100), (185, "a", 9, 1)], [CUT, LATER_CUT], ["usage_unsure", UNSEEN]),
    ],
)
def test_what_is_a_finding_and_what_a_gap(calls, uses, rules):
    assert [one.rule for one in reconcile(book(billed(0, 600, *calls)), uses, "")] == rules


def test_rows_hold_only_the_news_and_add_up_to_the_last_pull():
    for seed in range(100):
        chance, _, calls = history(seed)
        calls, written = calls * 3, []
        for until in range(600, 4000, 600):
            pulled = billed(0, until, *(call for call in calls if chance.random() < 0.99))
            since = recording._first_news(book(*written) if written else None, pulled)
            written += recording._split(pulled, since)
            assert book(*written).periods == book(pulled).periods, seed
            assert book(*written).settled == [(0, until)], seed
            assert recording._first_news(book(*written), pulled) == pulled.until


def test_the_first_bucket_is_in_doubt_until_a_pull_begins_before_it():
    calls, history = [(65, "a", 1, 1), (125, "a", 1, 1)], History(at(0))
    keeper = recording.Bookkeeper(billed(0, 0))

    def pull(since, began=None):
        pulled = replace(billed(since, 600, *calls), began=began)
        news = recording.news("default", keeper.book(history), pulled, True)
        history.billed += news.seen
        return [one.rule for one in reconcile(book(*history.billed), [], "")]

    assert pull(60, at(70)) == pull(60) == pull(120, at(130)) == ["usage_unsure", UNSEEN]
    assert pull(0) == [UNSEEN, UNSEEN]


def test_narrower_buckets_do_not_wipe_out_part_of_a_wide_one():
    wide = book(replace(billed(0, 3600, (0, "a", 1, 1)), width=3600))
    with pytest.raises(SeamwitnessError, match="keep --width"):
        recording.news("default", wide, billed(3000, 7200), True)
