"""Changes to the JSON inside an input that keep it JSON, with the words that the parsers know."""

import json
import re
from pathlib import Path

from seamwitness import wire

WORDS = sorted(
    {
        word
        for path in Path(wire.__file__).parent.rglob("*.py")
        for word in re.findall(r'"([A-Za-z_][\w./-]{0,50})"', path.read_text())
    }
)
ODD = [None, True, -1, 0, 1, 1.5, 2**70, 1e308, float("nan"), "", "\ud800", "\0" * 300, "{", [], {}]
_DECODER = json.JSONDecoder()


def mutate(data, rng):
    text = data.decode("latin-1")
    starts = [found.end() for found in re.finditer(r"(?:^>?|data: ?)(?=[{\[])", text, re.MULTILINE)]
    if not starts:
        return data
    start = rng.choice(starts)
    try:
        value, end = _DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        return data
    holder = [value]
    places = list(_places(holder))
    parent, key = rng.choice(places)
    other_parent, other_key = rng.choice(places)
    copied = json.loads(json.dumps(other_parent[other_key]))
    new = rng.choice(
        [rng.choice(ODD), rng.choice(WORDS), copied, [copied], {rng.choice(WORDS): copied}]
    )
    action = rng.randrange(4)
    if action == 0 and parent is not holder:
        del parent[key]
    elif action == 1 and isinstance(parent, dict):
        parent[rng.choice(WORDS)] = new
    else:
        parent[key] = new
    return (text[:start] + json.dumps(holder[0]) + text[end:]).encode("latin-1")


def _places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, (dict, list)):
            yield from _places(child)
