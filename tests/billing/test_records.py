"""Getting a key's records: from the API, and from a file."""

import json
import os
import time
from datetime import UTC, datetime, timedelta
from email.utils import formatdate

import pytest
from anthropic.types.beta.organization.analytics import BetaAnalyticsUsageItem
from openai.types.admin.organization import UsageCompletionsResponse

from billing.provider import ADMIN, KEY, SOURCES, Provider
from seamwitness.errors import SeamwitnessError
from seamwitness.observers.billing import exports
from seamwitness.observers.billing.pulling import Puller
from seamwitness.settings import Settings

T = time.time() // 86400 * 86400 - 5 * 86400
BILLED = [(0, "a", 112, 41), (0, "b", 12, 40), (300, "a", 12, 40)]
each_source = pytest.mark.parametrize("source", SOURCES.values())


def at(seconds):
    return datetime.fromtimestamp(T + seconds, UTC)


def listed(records):
    return [
        (b.start.timestamp() - T, b.model, b.input_tokens, b.output_tokens) for b in records.buckets
    ]


@pytest.fixture
def provider():
    made = Provider()
    for seconds, model in (1, "a"), (2, "b"), (301, "a"):
        made.bill(T + seconds, model=model)
    made.bill(T + 59, 100, 1, "a")
    made.bill(T + 5, key="key_2")
    return made


@pytest.fixture
def pull(provider, upstream, pki):
    upstream.respond = provider.respond

    def pull(source, until=400, width="1m", key=ADMIN, trust=pki.ca_file):
        url = f"https://localhost:{upstream.port}"
        puller = Puller(Settings(upstream_ca=trust), source, KEY, width, url, key)
        return puller.pull(at(30), at(until))

    return pull


def test_the_sdks_accept_what_the_stand_in_answers(provider):
    openai, analytics = (
        provider.pages(s, T, T + 360)[0] for s in ("openai", "anthropic-analytics")
    )
    assert UsageCompletionsResponse.model_validate(openai).data[0].results[0].input_tokens == 112
    assert BetaAnalyticsUsageItem.model_validate(analytics["data"][0]).usage.output_tokens == 41


@each_source
def test_all_pages_of_whole_buckets_are_pulled(pull, source, upstream):
    records = pull(source)
    assert (listed(records), records.since, records.until) == (BILLED, at(0), at(360))
    assert len(upstream.seen) > 1


def test_a_long_period_is_asked_for_in_parts_that_the_report_allows(pull, provider, upstream):
    provider.bill(T + 86400)
    provider.refreshed = T + 90000
    assert len(pull("anthropic-analytics", 86460).buckets) == 4
    assert len({seen.path.partition("starting_at=")[2][:25] for seen in upstream.seen}) == 2


def test_nothing_after_the_last_refresh_is_settled(pull, provider):
    provider.refreshed = T + 330
    records = pull("anthropic-analytics")
    assert (listed(records), records.until) == (BILLED[:2], at(300))


def test_a_rate_limit_is_waited_out_but_not_for_ever(pull, provider):
    provider.refusals = [(b"{}", status, {"retry-after": "0"}) for status in (429, 529)]
    assert listed(pull("openai")) == BILLED
    provider.refusals = [(b"slow down", 429, {"retry-after": "0"})] * 5
    with pytest.raises(SeamwitnessError, match=r"429 \(slow down"):
        pull("openai")


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((b"<html>", 200), "not answer in JSON"),
        ((b'{"data": [{}]}', 200), "lacks its times"),
        ((b'{"data": [], "has_more": true}', 200), "do not end"),
        ((b"", 302, {"location": "/elsewhere"}), "answered 302"),
        ((b"{}", 200, {"date": formatdate(T, usegmt=True)}), "set the clock"),
        ((b"{}", 200, {"date": "Sun Nov  6 08:49:37 1994"}), "set the clock"),
        ((b'{"data": []}', 200, {}), "no Date"),
        ((b'{"data": []}', 200, {"date": "today"}), "no Date"),
    ],
)
def test_an_answer_that_cannot_be_relied_on(pull, provider, upstream, answer, cause):
    provider.refusals = [answer]
    with pytest.raises(SeamwitnessError, match=cause):
        pull("openai")
    assert len(upstream.seen) == 1


def test_the_admin_key_is_not_quoted_and_goes_through_no_proxy_of_the_environment(
    pull, monkeypatch, plain_upstream
):
    monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{plain_upstream.port}")
    with pytest.raises(SeamwitnessError, match=r"no such key: \[the admin key\]"):
        pull("anthropic", key="sk-wrong")
    with pytest.raises(SeamwitnessError, match="CERTIFICATE"):
        pull("anthropic", trust=None)


def read(tmp_path, text, source="openai", key=KEY, saved=86400):
    (file := tmp_path / "usage.json").write_bytes(text if type(text) is bytes else text.encode())
    os.utime(file, (T + saved, T + saved))
    return exports.read(file, source, key, None, None, timedelta(minutes=1))


@each_source
@pytest.mark.parametrize(
    "saved",
    [
        json.dumps,
        lambda pages: "".join(map(json.dumps, pages)),
        lambda pages: "\r\n".join(json.dumps(page, indent=1) for page in pages).encode("utf-16"),
        lambda pages: json.dumps(pages[::-1] + pages).encode("utf-8-sig"),
    ],
)
def test_a_file_as_people_save_it(tmp_path, provider, source, saved):
    assert listed(read(tmp_path, saved(provider.pages(source, T, T + 360)), source)) == BILLED


def test_what_was_not_settled_when_a_file_was_saved_is_left_out(tmp_path, provider):
    records = read(tmp_path, json.dumps(provider.pages("openai", T, T + 360)), saved=400)
    assert (listed(records), records.until) == (BILLED[:2], at(300))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: "", "no time buckets"),
        (lambda text: json.dumps(json.loads(text)[::2]), "pages are missing"),
        (lambda text: json.dumps(json.loads(text)[:2]), "pages are missing"),
        (lambda text: "date,tokens\n", "as JSON"),
        (lambda text: text[:-9], "as JSON"),
        (lambda text: text.replace(KEY, "key_3"), "only of key_2, key_3"),
        (lambda text: text.replace("api_key_id", "project_id"), "group_by"),
        (lambda text: text.replace(": 112", ": -1"), ">= 0"),
        (lambda text: text.replace("start_time", "starting_at"), "no usage report of openai"),
        (
            lambda text: text.replace(f'"end_time": {T + 120:.0f}', f'"end_time": {T + 150:.0f}'),
            "width",
        ),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, provider, change, cause):
    with pytest.raises(SeamwitnessError, match=cause):
        read(tmp_path, change(json.dumps(provider.pages("openai", T, T + 360))))


def test_a_first_bucket_that_was_cut_short_is_left_out(tmp_path, provider):
    pages = provider.pages("openai", T, T + 360)
    pages[0]["data"][0]["start_time"] += 20
    records = read(tmp_path, json.dumps(pages))
    assert (listed(records), records.since) == (BILLED[2:], at(60))
