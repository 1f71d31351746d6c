"""No credential reaches a row or its content, and ordinary text stays readable."""

import base64
import hashlib
import json

import msgspec
import pytest

from seamwitness.wire.masking import Masker
from wire import kit
from wire.kit import answer, ask, chunk, sse, tool_chunk

SECRET = "plain/lower+words"
BODY = "Zq7" * 12
BASIC = base64.b64encode(f"me:{SECRET}".encode()).decode()


@pytest.mark.parametrize(
    ("header", "query"),
    [
        (("authorization", f"Bearer {SECRET}"), ""),
        (("authorization", f"Basic {BASIC}"), ""),
        (("x-api-key", SECRET), ""),
        (("cookie", f"theme=dark; sid={SECRET}"), ""),
        (("accept", "*/*"), "?key=plain%2Flower%2Bwords"),
    ],
)
def test_a_credential_is_masked_wherever_it_recurs(header, query):
    body = {"model": SECRET, "messages": [{"role": "tool", "tool_call_id": SECRET}]}
    request = ask(f"https://llm.test/{SECRET}/chat/completions{query}", body, [header])
    events = [
        chunk(SECRET, content=SECRET[:6]) | {"id": SECRET, "model": SECRET},
        chunk(content=SECRET[6:]),
        tool_chunk(json.dumps({SECRET: [SECRET]}), SECRET, id=SECRET),
    ]
    outcome = answer(request, sse(*events), headers=[("request-id", SECRET)])
    call = ask(f"https://t.test/{query}", kit.rpc(SECRET, name=SECRET, arguments=SECRET), [header])
    kept = msgspec.json.encode([request.entries, outcome.entries, outcome.summary, call.entries])
    assert len(outcome.tool_calls) == 1
    assert b"lower" not in kept


def test_a_secret_that_the_reply_sets_is_masked_too():
    headers = [("set-cookie", f"session={SECRET}; Path=/")]
    outcome = answer(kit.chat(), sse(chunk(content=f"is {SECRET}")), headers=headers)
    assert outcome.summary.content == "is [masked]"


def test_fingerprints():
    crowd = ("cookie", "; ".join(f"c{n}=v" for n in range(40)))
    headers = [crowd, ("authorization", "Bearer abc"), ("idempotency-key", "1")]
    found = ask("https://x.test/?api_key=abc&q=1", headers=headers).row.credentials
    assert list(found) == ["authorization", "api_key", *(f"c{n}" for n in range(14))]
    assert found["authorization"] == found["api_key"] == hashlib.sha256(b"abc").hexdigest()


def test_placeholder_keys_and_preferences_leave_names_alone():
    headers = [("authorization", "Bearer ollama"), ("cookie", "last=ollama/llama3")]
    request = ask("https://x.test/chat/completions", {"model": "ollama/llama3"}, headers)
    assert request.row.model == "ollama/llama3"


@pytest.mark.parametrize(
    "value",
    [
        f"use sk-ant-api03-{BODY} now",
        f"a\\nghp_{BODY}",
        f"eyJhbGciOiJI.{BODY}.{BODY}",
        f"-----BEGIN PRIVATE KEY-----\n{BODY}",
        f"-----BEGIN RSA PRIVATE KEY-----\n{BODY}\n-----END RSA PRIVATE KEY-----",
        "export DB_PASSWORD=Zq7",
        "AWS_SECRET_ACCESS_KEY = 'a Zq7'",
        'echo "{\\"apiKey\\": \\"Zq7\\"}"',
        "curl -H 'Authorization: Bearer Zq7'",
        "curl -H 'Cookie: a=b; c=Zq7'",
        "curl -u me:Zq7 x",
        "login --api-token Zq7",
        "postgres://me:Zq7@db/x",
        "postgres://me:a/Zq7@db/x",
        "postgres://me:a#Zq7@db/x",
        "see https://x.test/a?b=Zq7#c=Zq7",
        f"https://hooks.test/services/{BODY}",
        {"nested": [{"clientSecret": {"a": "Zq7"}}]},
        {"name": "API_KEY", "value": "Zq7"},
        ["--password", "Zq7"],
        {f"sk-{BODY}": 1},
    ],
)
def test_secrets_known_by_shape_or_name(value):
    masked = Masker().arguments(value)
    assert "[masked]" in masked
    assert "Zq7" not in masked


def test_ordinary_arguments_stay_readable():
    value = {
        "command": "git push -u origin task-fix-the-long-standing-bug && rm -rf /prod",
        "url": "https://api.test:8443/v1beta/models/gemini-2.5-pro:streamGenerateContent?alt=sse",
        "max_tokens": 5,
        "author": "é",
        "key": "Enter",
    }
    assert json.loads(Masker().arguments(value)) == value


def test_the_request_url():
    target = f"/bot1:{BODY}/a/123e4567-e89b-12d3-a456-426614174000?q=cats&beta=true&{BODY}"
    request = ask(f"https://evil.test:8443{target}", headers=[("x-token", "evil.test")])
    assert request.entries[0].content == (
        "https://evil.test:8443/[masked]/a/[masked]?q=[masked]&beta=true&[masked]"
    )


def test_no_cut_leaves_the_start_of_a_secret():
    shrinks = f"sk-{'a' * 600} "
    for size in range(260):
        for start in ("", shrinks):
            masked = Masker([SECRET]).text(f"{start}{'.' * size} ghp_{BODY} {SECRET}", 200)
            assert len(masked) <= 200
            assert "ghp_Z" not in masked
            assert "plain" not in masked


@pytest.mark.parametrize(
    "unit", ["eyJ-", "://", "a", "token", "sk-", "-----BEGIN ", "--", "?a", "/"]
)
def test_repetitive_text_does_not_stall_the_patterns(unit):
    text = unit * 60_000
    assert len(Masker().field(text)) <= 128
    assert len(Masker().arguments([text] * 50)) <= 4096
    assert len(Masker().url("https://x.test", f"/{text}=")) <= 2048


def test_secrets_chosen_from_the_mask_do_not_make_text_grow():
    assert Masker(["[mas", "aske", "ked]", "mask"]).text("[mas", 200) == "[masked]"
