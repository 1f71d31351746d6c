import json
from base64 import b64decode
from pathlib import Path

import pytest

from seamwitness.log import merkle
from seamwitness.log.notes import NoteError, Signer, Verifier

VECTORS = Path(__file__).resolve().parents[3] / "shared" / "facts" / "merkle-vectors.json"
LEAVES = [merkle.leaf_hash(bytes([n])) for n in range(33)]


@pytest.fixture(scope="module")
def vectors():
    if not VECTORS.exists():
        pytest.skip("the vectors in ../shared/facts are not part of a clone")
    return json.loads(VECTORS.read_text())


def rejects(check, *arguments):
    try:
        check(*arguments)
    except merkle.ProofError:
        return True
    return False


def spoiled(proof):
    """With a bit flipped in each hash, one hash fewer, and one more."""
    for index, own in enumerate(proof):
        yield [*proof[:index], bytes([own[0] ^ 1]) + own[1:], *proof[index + 1 :]]
    if proof:
        yield proof[:-1]
    yield [*proof, LEAVES[0]]


def test_roots_match_the_vectors(vectors):
    leaves = [merkle.leaf_hash(bytes.fromhex(leaf)) for leaf in vectors["tree"]["leaves"]]
    assert [leaf.hex() for leaf in leaves] == vectors["tree"]["leaf_hashes"]
    roots = [merkle.root_of(leaves[:size]).hex() for size in range(len(leaves) + 1)]
    assert roots == vectors["tree"]["roots_by_size"]


def test_inclusion_checks_match_the_vectors(vectors):
    for case in vectors["inclusion"]:
        proof, root = [*map(b64decode, case["proof"])], b64decode(case["root"])
        arguments = (proof, case["treeSize"], root, case["leafIdx"], b64decode(case["leafHash"]))
        assert rejects(merkle.check_inclusion, *arguments) == case["wantErr"], case["name"]


def test_consistency_checks_match_the_vectors(vectors):
    for case in vectors["consistency"]:
        new, old = ((case[f"size{n}"], b64decode(case[f"root{n}"])) for n in (2, 1))
        proof = [*map(b64decode, case["proof"])]
        assert rejects(merkle.check_consistency, proof, *new, *old) == case["wantErr"], case["name"]


def test_the_specifications_note_opens(vectors):
    note = vectors["signed_note"]["note"].encode()
    assert Verifier.parse(vectors["signed_note"]["vkey"]).open(note) == note.split(b"\n")[0] + b"\n"


def test_an_odd_leaf_is_not_duplicated():
    a, b, c = LEAVES[:3]
    assert merkle.root_of([a, b, c]) == merkle.node_hash(merkle.node_hash(a, b), c)


@pytest.mark.parametrize("size", [*range(1, 18), 31, 32, 33])
def test_every_proof_checks_and_no_spoiled_one_does(size):
    leaves = LEAVES[:size]
    root, roots = merkle.root_of(leaves), merkle.roots_of(leaves)
    for index in range(size):
        old = (index + 1, merkle.root_of(leaves[: index + 1]))
        for check, proof, rest in (
            (
                merkle.check_inclusion,
                merkle.prove_inclusion(roots, size, index),
                (index, leaves[index]),
            ),
            (merkle.check_consistency, merkle.prove_consistency(roots, size, index + 1), old),
        ):
            assert not rejects(check, proof, size, root, *rest)
            assert rejects(check, proof, size, root, rest[0], merkle.EMPTY_ROOT)
            assert all(rejects(check, bad, size, root, *rest) for bad in spoiled(proof))


def test_no_byte_of_a_note_can_change():
    signer = Signer.generate("log.example")
    note = b"text\n\n" + signer.signature(b"text\n")
    assert Verifier.parse(Signer.parse(signer.skey).verifier.vkey).open(note) == b"text\n"
    for index in range(len(note)):
        with pytest.raises(NoteError):
            signer.verifier.open(note[:index] + bytes([note[index] ^ 1]) + note[index + 1 :])


def test_other_keys_signatures_are_ignored_but_do_not_suffice():
    own, other = Signer.generate("log.example"), Signer.generate("log.example")
    foreign = b"text\n\n" + other.signature(b"text\n")
    assert own.verifier.open(foreign + own.signature(b"text\n")) == b"text\n"
    with pytest.raises(NoteError, match="no signature from this key"):
        own.verifier.open(foreign)
