"""Our quicker lookups give what mitmproxy's own would."""

import random
from collections.abc import Mapping

from mitmproxy import connection, http, options
from mitmproxy.coretypes.multidict import MultiDict
from mitmproxy.proxy.context import Context

from seamwitness_addons.internals import shortcuts

NAMES = ["Host", "host", "HOST", "x-\udcff", "é", "", "accept"]


def test_headers_are_looked_up_alike_through_any_changes():
    chance, headers = random.Random(1), http.Headers()
    for _ in range(2000):
        name, value = chance.choice(NAMES), chance.choice(["", "a", "b, c", "\udcfe"])
        change = chance.choice([headers.add, headers.__setitem__, headers.pop, headers.pop])
        change(name, value)
        raw = (asked := chance.choice(NAMES)).encode(errors="surrogateescape")
        due = [found.decode(errors="surrogateescape") for found in MultiDict.get_all(headers, raw)]
        for key in asked, raw:
            assert shortcuts._get_all(headers, key) == due
            assert shortcuts._get(headers, key, 7) == Mapping.get(headers, key, 7)
            assert shortcuts._contains(headers, key) == bool(due)


def test_a_forked_context_shares_all_but_its_layers():
    client = connection.Client(peername=("127.0.0.1", 1), sockname=("127.0.0.1", 2))
    (context := Context(client, options.Options())).layers.append("outer")
    (fork := shortcuts._fork(context)).layers.append("inner")
    assert vars(fork) == vars(context.fork()) | {"layers": ["outer", "inner"]}
    assert context.layers == ["outer"]
