"""Proofs from the stored log are those of the whole tree, and the API serves them."""

from base64 import b64decode

import pytest

from seamwitness.errors import TamperedError
from seamwitness.log import merkle
from seamwitness.log.notes import Checkpoint, Verifier, row_note
from seamwitness.log.proofs import Proofs
from seamwitness.log.store import Store
from seamwitness.sink import messages as m


class Counting(Store):
    read = 0

    def rows(self, start, limit):
        self.read += limit
        return super().rows(start, limit)


def test_stored_proofs_are_right_and_read_few_rows(world):
    for number in range(600):
        world.operator.handle(m.AddAgent("a", str(number)))
    world.writer.checkpoint()
    stored = Store.for_reading(world.folder.log).rows()
    roots = merkle.roots_of([merkle.leaf_hash(row_note(body, sig)) for _, body, sig in stored])
    store = Counting.for_reading(world.folder.log)
    proofs = Proofs(store)
    for size in (1, 31, 32, 33, 64, 97, 256, 511, 512, 513, 600):
        assert proofs.root(0, size) == roots(0, size)
        for index in {*range(0, size, 31), size - 1}:
            store.read = 0
            assert proofs.inclusion(index, size) == merkle.prove_inclusion(roots, size, index)
            assert store.read < 64
            old = index + 1
            assert proofs.consistency(old, size) == merkle.prove_consistency(roots, size, old)
    with pytest.raises(TamperedError, match="lacks rows"):
        proofs.root(0, 700)


def test_the_api_proves_inclusion_and_consistency(sidecar):
    key = Verifier.load(sidecar.key)
    old = Checkpoint.open(sidecar.api.get("/v1/checkpoint").content, key)
    sidecar.close_run(sidecar.open_run("proved"))

    def proof(kind, **query):
        given = sidecar.api.get(f"/v1/proofs/{kind}", params=query).raise_for_status().json()
        head = Checkpoint.open(given["checkpoint"].encode(), key)
        return given, ([*map(b64decode, given["hashes"])], head.size, head.root)

    given, path = proof("consistency", old=old.size)
    assert given["size"] > old.size
    merkle.check_consistency(*path, old.size, old.root)
    for query in ({"row": old.size}, {"row": 0, "size": old.size}):
        given, path = proof("inclusion", **query)
        merkle.check_inclusion(*path, query["row"], merkle.leaf_hash(given["note"].encode()))
    assert path[1:] == (old.size, old.root)

    text = sidecar.api.get("/v1/proofs/inclusion", params=query | {"as": "tlog-proof"}).text
    lines, _, checkpoint = text.partition("\n\n")
    assert lines.split("\n") == ["c2sp.org/tlog-proof@v1", "index 0", *given["hashes"]]
    assert checkpoint == given["checkpoint"]

    far = 10**12
    for wrong in (f"inclusion?row={far}", f"inclusion?row=0&size={far}", f"consistency?old={far}"):
        assert sidecar.api.get(f"/v1/proofs/{wrong}").status_code == 404
