"""Each fast path gives what the general one does."""

import json
import random

from seamwitness.wire import canonical, masking, tool_results

REMINDER = "\n<system-reminder>x</system-reminder>"
# Python takes several of these for equal, and their digests differ.
ATOMS = [None, True, False, 0, 1, 1.0, -0.0, 1.5, 2**64, -(2**70), float("nan"), "", "1", "a"]
ATOMS += ["é", "\ud800", '{"a": 1}', '"a"', "[", f"a{REMINDER}", '{"content": []}']


def some_value(rng, depth=2):
    match rng.randrange(5) if depth else 0:
        case 1:
            return [some_value(rng, depth - 1) for _ in range(rng.randrange(3))]
        case 2:
            return {rng.choice(["output", "content", "error", "a"]): some_value(rng, depth - 1)}
        case 3:
            marker = rng.choice([{}, {"cache_control": {"type": "ephemeral"}}])
            return [{"type": "text", "text": rng.choice(ATOMS), **marker}]
    return rng.choice(ATOMS)


def test_a_text_has_the_same_canonical_bytes_by_either_encoder():
    rng = random.Random(0)
    letters = [*map(chr, range(130)), "\u2028", "\ud800", "\U0001f600"]
    texts = ["".join(rng.choices(letters, k=rng.randrange(80))) for _ in range(3000)]
    for text in [*letters, *texts]:
        assert canonical.canonical(text) == json.dumps(text).encode()


def test_a_remembered_result_has_its_own_digests(monkeypatch):
    monkeypatch.setattr(tool_results, "_known", {})
    monkeypatch.setattr(tool_results, "_REMEMBERED", 500)
    rng = random.Random(0)
    for _ in range(10_000):
        value = some_value(rng)
        bare = tool_results.bare(value) if tool_results.has_reminder(value) else None
        found = tool_results.digests(rng.choice(["", "t1", "\udc00"]), value)
        assert found == (tool_results.read(value)[0], bare)
        assert len(tool_results._known) <= 500
    assert tool_results._known


def test_no_key_is_missed_by_the_search_for_prefixes():
    rng = random.Random(0)
    pieces = [*masking._KEYS, " ", "\\n", ".", " PRIVATE KEY", *["A1" * 13, "word"] * 10]
    masked = 0
    for _ in range(5000):
        text = expected = "".join(rng.choices(pieces, k=rng.randrange(1, 20)))
        for pattern in masking._KEYS.values():
            expected = pattern.sub(masking.MASK, expected)
        assert masking._without_keys(text) == expected
        masked += expected != text
    assert masked > 100
