"""Amounts are checked by hand against the operator's prices, and by ratio against the table."""

import random
import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import genai_prices
import pytest
from genai_prices.data import providers

from recordings import exchanges, needs_recordings
from seamwitness.errors import SeamwitnessError
from seamwitness.log import rows
from seamwitness.prices import Prices, plain, rates
from seamwitness.prices.entries import UnknownPriceError
from wire.kit import answer, ask

OPENAI, ANTHROPIC = "api.openai.com", "api.anthropic.com"
BEDROCK = "bedrock-runtime.us-east-1.amazonaws.com"
VERTEX = "us-central1-aiplatform.googleapis.com"
NOVA = "amazon.nova-pro-v1:0"
SONNET = "claude-sonnet-4-5-20250929"
OWN = """
[[price]]
model = "house-*"
input_mtok = { base = 3, 200000 = 6 }
output_mtok = 15
cache_read_mtok = 0.3
cache_write_mtok = 3.75
cache_write_1h_mtok = 6
web_searches_kcount = 10

[[price]]
model = "house-*"
tier = "flex"
factor = 0.5

[[price]]
model = "house-*"
tier = "priority"
input_mtok = 10
output_mtok = 20

[[price]]
model = "voice[1]"
input_mtok = 4
output_mtok = 16
cache_read_mtok = 0.4
input_audio_mtok = 32
output_audio_mtok = 64
cache_audio_read_mtok = 0.5

[[price]]
model = "scribe"
audio_hours = 0.36

[[price]]
host = "*.lab.test"
input_mtok = 0
output_mtok = 0

[[price]]
host = "gateway.test"
provider = "openai"
factor = 2

[[price]]
model = "my-deployment"
listed_as = "gpt-4o"
"""


def call(model="house-1", input_tokens=1000, output_tokens=100, api="openai.chat", **members):
    counts = {"input_tokens": input_tokens, "output_tokens": output_tokens}
    return rows.Call(api=api, model=model, **counts, **members)


def listed(provider, model, context=None, **counts):
    usage = genai_prices.Usage(**{"input_tokens": 1000, "output_tokens": 100} | counts)
    price = genai_prices.calc_price(usage, model, provider_id=provider, price_context=context)
    return price.total_price


@pytest.fixture
def load(tmp_path):
    def load(text):
        path = tmp_path / "prices.toml"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return Prices.load(path)

    return load


@pytest.fixture
def own(load):
    return load(OWN)


ADVISOR = rows.Usage(kind="advisor", model="voice[1]", input_tokens=500, output_tokens=0)
VOICE_UNITS = {"input_audio_tokens": 300, "output_audio_tokens": 60, "cache_audio_read_tokens": 200}


@pytest.mark.parametrize(
    ("made", "millionths"),
    [
        (call(), 1000 * 3 + 100 * 15),
        (call("HOUSE-2", reasoning_tokens=40), 1000 * 3 + 100 * 15),
        (call(input_tokens=200_000), 200_000 * 3 + 100 * 15),
        (call(input_tokens=200_001), 200_001 * 6 + 100 * 15),
        (
            call(
                cache_read_tokens=500,
                cache_write_tokens=300,
                units={"cache_write_1h_tokens": 100, "cache_write_5m_tokens": 200},
            ),
            200 * 3 + 150 + 750 + 100 * 6 + 100 * 15,
        ),
        (call(units={"web_searches": 2, "input_image_tokens": 9}), 4500 + 2 * 10_000),
        (call(units={"input_tokens": 10, "output_tokens": 0}), 10 * 3),
        (call(extra_usage=[ADVISOR]), 4500 + 500 * 4),
        (call(extra_usage=[rows.Usage(kind="own", input_tokens=1, output_tokens=1)]), 4500 + 18),
        (call(service_tier="default"), 4500),
        (call(service_tier="ON_DEMAND_FLEX"), 2250),
        (call(service_tier="priority"), 1000 * 10 + 100 * 20),
        (call(output_tokens=None, api="openai.embeddings"), 3000),
        (call(output_tokens=None, api="gemini.generate_content"), 3000),
        (
            call("voice[1]", cache_read_tokens=400, units=VOICE_UNITS),
            500 * 4 + 100 * 32 + 80 + 100 + 40 * 16 + 60 * 64,
        ),
        (
            call(
                "voice[1]",
                cache_read_tokens=400,
                units={"input_audio_tokens": 300, "cache_text_read_tokens": 400},
            ),
            300 * 4 + 300 * 32 + 160 + 100 * 16,
        ),
        (call("scribe", None, None, units={"input_audio_seconds": 30}), 3000),
    ],
)
def test_the_operators_prices_add_up(own, made, millionths):
    usd = Decimal(millionths) / 10**6
    assert own.cost(made, OPENAI) == rows.Cost(usd=str(usd), source="operator")


def test_a_local_model_may_be_free_whatever_it_used(own):
    made = call("llama", cache_read_tokens=5, service_tier="odd")
    assert own.cost(made, "GPU.lab.test.") == rows.Cost(usd="0", source="operator")
    assert own.cost(made, "lab.test.example") is None


def test_an_entry_can_borrow_the_tables_prices(own):
    usd = listed("openai", "gpt-4o")
    assert Decimal(own.cost(call("gpt-4o"), "gateway.test").usd) == 2 * usd
    assert Decimal(own.cost(call("my-deployment"), "acme.openai.azure.com").usd) == usd


def test_the_providers_own_cost_wins(own):
    stated = rows.Cost(usd="7", source="provider")
    assert own.cost(call(cost=stated), OPENAI) == stated


@pytest.mark.parametrize(
    ("host", "model", "provider", "listed_as"),
    [
        (OPENAI, "GPT-4o-2024-08-06", "openai", "gpt-4o"),
        ("acme.openai.azure.com", "gpt-4o", "azure", "gpt-4o"),
        ("eastus.api.cognitive.microsoft.com", "gpt-4o", "azure", "gpt-4o"),
        ("bedrock-runtime-fips.us-east-1.amazonaws.com", NOVA, "aws", NOVA),
        ("bedrock-runtime.us-east-1.api.aws", NOVA, "aws", NOVA),
        (ANTHROPIC, SONNET, "anthropic", SONNET),
        ("us-east5-aiplatform.googleapis.com", "claude-sonnet-4-5@20250929", "google", SONNET),
        ("generativelanguage.googleapis.com", "models/gemini-2.5-pro", "google", "gemini-2.5-pro"),
        (
            BEDROCK,
            f"arn:aws:bedrock:us-east-1::foundation-model/anthropic.{SONNET}-v1:0",
            "aws",
            f"anthropic.{SONNET}-v1:0",
        ),
    ],
)
def test_a_providers_host_gets_the_tables_price(host, model, provider, listed_as):
    cost = Prices().cost(call(model), host)
    assert Decimal(cost.usd) == listed(provider, listed_as) > 0
    assert cost.source == f"genai-prices {genai_prices.__version__}"


@pytest.mark.parametrize(
    ("host", "model", "units"),
    [
        (VERTEX, "gemini-3-pro-preview", {"input_audio_tokens": 300}),
        (VERTEX, "gemini-2.5-flash-preview-tts", {"output_audio_tokens": 100}),
        (VERTEX, "gemini-embedding-001", {"input_characters": 4000, "output_tokens": 0}),
        (OPENAI, "gpt-image-1", {"output_image_tokens": 100}),
    ],
)
def test_a_unit_that_the_plain_price_covers_needs_none_of_its_own(host, model, units):
    cost = Prices().cost(call(model, units=units), host)
    assert Decimal(cost.usd) == listed("openai" if host == OPENAI else "google", model) > 0


def test_bedrock_is_priced_by_the_id_that_was_asked_for():
    names = [f"{where}.anthropic.{SONNET}-v1:0" for where in ("global", "us")]
    costs = [Decimal(Prices().cost(call(SONNET), BEDROCK, name).usd) for name in names]
    assert costs == [listed("aws", name) for name in names]
    assert costs[0] < costs[1]


@pytest.mark.parametrize(
    ("host", "model", "tier", "context"),
    [
        (OPENAI, "gpt-5", "flex", {"service_tier": "flex"}),
        (OPENAI, "gpt-5", "priority", {"service_tier": "priority"}),
        (ANTHROPIC, SONNET, "batch", {"processing": "batch"}),
        (ANTHROPIC, "claude-opus-4-8", "fast", {"speed": "fast"}),
    ],
)
def test_a_tier_has_its_own_price(host, model, tier, context):
    provider = host.split(".")[1]
    usd = Decimal(Prices().cost(call(model, service_tier=tier), host).usd)
    assert usd == listed(provider, model, context) != listed(provider, model)


def test_a_long_prompt_costs_more_a_token():
    short, long = (Prices().cost(call(SONNET, size, 0), ANTHROPIC) for size in (10**5, 10**6))
    assert Decimal(long.usd) > 10 * Decimal(short.usd)


@pytest.mark.parametrize(
    ("host", "made", "reason"),
    [
        (OPENAI, call("no-such-model"), "does not list"),
        (OPENAI, call(None), "does not list"),
        ("other-gateway.test", call("gpt-4o"), "no known provider"),
        ("api.openai.com.example", call("gpt-4o"), "no known provider"),
        ("api.openai.com.example", call("my-deployment"), "no prices for the host"),
        ("chatgpt.com", call("gpt-5"), "no prices for the host"),
        ("cloudcode-pa.googleapis.com", call("gemini-2.5-pro"), "no prices for the host"),
        (BEDROCK, call(SONNET), "global or regional"),
        (OPENAI, call("gpt-4o", None, None), "no usage"),
        (OPENAI, call("gpt-4o", 0, 0), "no usage"),
        (OPENAI, call("gpt-4o", 5, None), "no output_tokens"),
        (
            OPENAI,
            call("gpt-4o-audio-preview", units={"output_audio_tokens": 5}),
            "audio_tokens have",
        ),
        ("bedrock-runtime.example", call("my-deployment"), "no prices for the host"),
        (OPENAI, call("gpt-4o", units={"a_new_unit": 5}), "a_new_unit have no"),
        (OPENAI, call("text-embedding-3-small"), "output_tokens have no"),
        (OPENAI, call("voice[1]", cache_write_tokens=5), "cache_write_tokens have no"),
        (OPENAI, call("voice[1]", units={"web_searches": 1}), "web_searches have no"),
        (OPENAI, call(cache_read_tokens=1001), "conflict"),
        (OPENAI, call("voice[1]", cache_read_tokens=9, units={"input_audio_tokens": 9}), "open"),
        (OPENAI, call(extra_usage=[rows.Usage(kind="k", model="nameless")]), "does not list"),
        (OPENAI, call("gpt-4o", service_tier="scale"), "service tier"),
        ("acme.openai.azure.com", call("gpt-5", service_tier="flex"), "service tier"),
        (OPENAI, call(service_tier="batch"), "service tier"),
        (OPENAI, call(batch=rows.Batch(step="status")), "each of its results"),
    ],
)
def test_an_unknown_price_is_unknown(own, host, made, reason):
    assert own.cost(made, host) is None
    with pytest.raises(UnknownPriceError, match=reason):
        own.reckon(made, host)


def test_the_agents_names_do_not_pile_up():
    prices = Prices()
    for number in range(1500):
        assert prices.cost(call(f"made-up-{number}"), "gateway.test") is None
    assert prices._rate.cache_info().currsize == 1024


def test_the_table_is_not_loaded_until_a_provider_answers():
    script = """
import sys
from seamwitness.log.rows import Call
from seamwitness.prices import Prices
Prices.load(None).cost(Call(api="a", model="gpt-4o", input_tokens=1), "llm.test")
sys.exit("genai_prices" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + OWN.replace("\n", "\r\n").encode(),
        OWN.replace("_mtok", "-mtok").replace('"house-*"', "' \uff28ouse-* '"),
    ],
    ids=["windows", "typed"],
)
def test_a_file_as_people_save_it_gives_the_same_cost(load, saved):
    assert load(saved).cost(call(), OPENAI).usd == "0.0045"


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("input_mtk = 1", "unknown key 'input_mtk'; did you mean input_mtok?"),
        ("input = 1", "did you mean input_mtok?"),
        ("input_mtok = -1", "input_mtok is -1; it must be 0 or more"),
        ("input_mtok = nan", "it must be 0 or more"),
        ("input_mtok = 1e999999999", "under a billion"),
        ('input_mtok = "$1"', "input_mtok is '$1'; write a plain number"),
        ("input_mtok = true", "write a plain number"),
        ("input_mtok = { 200000 = 2 }", "like { base = 3, 200000 = 6 }"),
        ("input_mtok = 1\ninput-mtok = 2", "given twice"),
        ("cache_read_mtok = 1", "also need input_mtok"),
        ("input_mtok = 1\ncache_read_mtok = 1\ninput_audio_mtok = 1", "need cache_audio_read_mtok"),
        ("", "it sets nothing"),
        ('factor = 1\nhost = "http://localhost:11434"', "without scheme, port or path"),
        ('factor = 1\nhost = "localhost:11434"', "without scheme, port or path"),
        ('factor = 1\ntier = ["a"]', "tier must be one name"),
        ('factor = 1\ntier = "flex."', "without the last character"),
        ('provider = "opnai"', "did you mean openai?"),
        ('provider = "openai"\nlisted_as = "nope"', "does not list 'nope'"),
        ('listed_as = "gtp-4o"', "does not list 'gtp-4o' for any provider"),
        ('provider = "openai"\ninput_mtok = 1', "leave out provider"),
    ],
)
def test_a_bad_entry_is_named_with_its_cause(load, lines, message):
    with pytest.raises(SeamwitnessError) as raised:
        load(f'[[price]]\nmodel = "a"\nfactor = 1\n[[price]]\nmodel = "b"\n{lines}\n')
    assert "prices.toml, entry 2 ('b'): " in str(raised.value)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[price]]\ninput_mtok = 1,5", "not valid UTF-8 TOML.*line 2"),
        (OWN.encode("utf-16"), "not valid UTF-8"),
        ("[[prices]]\nfactor = 1", r"'prices' at its top; start each entry with \[\[price\]\]"),
        ("[price]\nfactor = 1", r"start each entry with \[\[price\]\]"),
        ("[[price]]\nfactor = 1", "names no model, host or tier"),
        (OWN + '[[price]]\nmodel = "house-2"\nfactor = 1', "entry 1 already covers it"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_refused_with_its_cause(load, text, message):
    with pytest.raises(SeamwitnessError, match=message):
        load(text)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(SeamwitnessError, match=r"gone\.toml cannot be read"):
        Prices.load(tmp_path / "gone.toml")


@needs_recordings
def test_the_table_prices_real_replies_of_the_large_providers():
    prices, priced = Prices(), 0
    for exchange in exchanges():
        if exchange.host in (OPENAI, ANTHROPIC):
            request = ask(exchange.url, exchange.request_body, method=exchange.method)
            body, headers = exchange.response_body, exchange.response_headers
            made = answer(request, body, exchange.status, headers).call
            cost = prices.cost(made, exchange.host)
            assert (cost is not None) == bool(made.input_tokens), exchange.name
            assert cost is None or 0 < Decimal(cost.usd) < 5, exchange.name
            priced += cost is not None
    assert priced


def test_the_manuals_example_loads(load):
    page = (Path(__file__).parents[1] / "docs" / "cost.md").read_text()
    prices = load(page.split("```toml")[1].split("```")[0])
    assert prices.cost(call(), "llm.test").usd == "0.0045"
    on_azure = prices.cost(call("gpt-4o", service_tier="batch"), "acme.openai.azure.com")
    assert Decimal(on_azure.usd) == listed("azure", "gpt-4o") / 2


def test_the_quick_sum_is_the_librarys_for_every_listed_model():
    chance, now, quick = random.Random(1), datetime.now(UTC), 0
    for model in (model for provider in providers for model in provider.models):
        prices = model.get_prices(now)
        for _ in range(3):
            sizes = [0, 7, 1000, 200_000, 200_001]
            counts = {unit: chance.choice(sizes) for unit in sorted(plain._NAMES)}
            counts["input_tokens"] += chance.choice([0, 500_000])
            counts["cache_write_tokens"] += chance.choice([0, 2000])
            if (usd := plain.total(prices, counts)) is not None:
                assert usd == rates._total(prices, rates._completed(counts)), (model.id, counts)
                quick += 1
    assert quick > 200
