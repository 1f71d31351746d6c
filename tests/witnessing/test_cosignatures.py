"""Cosignatures as C2SP spells them, policies, and the table."""

import sqlite3
from base64 import b64decode, b64encode
from hashlib import sha256

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.mldsa import MLDSA44PublicKey

from seamwitness.errors import SeamwitnessError
from seamwitness.log.cosignatures import ED25519, ML_DSA_44, Cosigner, SignedCheckpoint, WitnessKey
from seamwitness.log.notes import Checkpoint, NoteError, Signer
from seamwitness.log.policy import Policy, chosen
from seamwitness.log.store import Store
from seamwitness.sink import messages as m

LOG = Signer.generate("log.example")
ROOT = bytes(range(32))
NOTE = Checkpoint(258, ROOT).sign(LOG)
A, B, C, D = (Cosigner.generate(f"{name}.example") for name in "abcd")


@pytest.mark.parametrize(
    ("kind", "algorithm", "length", "message"),
    [
        (
            ED25519,
            Ed25519PublicKey,
            64,
            b"cosignature/v1\ntime 513\nlog.example\n258\n" + b64encode(ROOT) + b"\n",
        ),
        (
            ML_DSA_44,
            MLDSA44PublicKey,
            2420,
            b"subtree/v1\n\0\x03w/1\0\0\0\0\0\0\x02\x01\x0blog.example"
            b"\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x01\x02" + ROOT,
        ),
    ],
    ids=["ed25519", "ml-dsa-44"],
)
def test_a_cosignature_has_the_bytes_of_the_specification(kind, algorithm, length, message):
    cosigner = Cosigner.parse(Cosigner.generate("w/1", kind).skey)
    name, key_id, encoded = cosigner.key.vkey.split("+", 2)
    typed = b64decode(encoded)
    assert (name, typed[:1]) == ("w/1", kind)
    assert key_id == sha256(b"w/1\n" + typed).hexdigest()[:8]

    line = cosigner.cosign(SignedCheckpoint.parse(NOTE), 513)
    dash, name, encoded = line.decode().removesuffix("\n").split(" ")
    payload = b64decode(encoded)
    assert (dash, name, len(payload)) == ("—", "w/1", 12 + length)
    assert payload[:12].hex() == f"{key_id}0000000000000201"
    algorithm.from_public_bytes(typed[1:]).verify(payload[12:], message)

    key = WitnessKey.parse(cosigner.key.vkey)
    assert key.cosignature(SignedCheckpoint.parse(NOTE + line)) == (513, line)
    assert Checkpoint.open(NOTE + line, LOG.verifier).size == 258
    namesake = Cosigner.generate("w/1", kind).key
    assert namesake.cosignature(SignedCheckpoint.parse(NOTE + line)) is None
    forged = [NOTE.replace(b"258", b"259") + line, Checkpoint(258, bytes(32)).sign(LOG) + line]
    for at in (4, 11, 12, len(payload) - 1):
        flipped = payload[:at] + bytes([payload[at] ^ 0x80]) + payload[at + 1 :]
        forged.append(NOTE + key.prefix + b64encode(flipped) + b"\n")
    forged.append(NOTE + line + key.prefix + b64encode(payload[:9]) + b"\n")
    for note in forged:
        with pytest.raises(NoteError):
            key.cosignature(SignedCheckpoint.parse(note))


def reach(policy, **sizes):
    return policy.reach({globals()[name].key.vkey: size for name, size in sizes.items()})


def test_a_quorum_reaches_as_far_as_enough_distinct_keys_do():
    policy = chosen([A.key.vkey, B.key.vkey, C.key.vkey], 2, None)
    assert (reach(policy, A=9), reach(policy, A=9, B=4), reach(policy, A=9, B=4, C=7)) == (0, 4, 7)
    assert reach(chosen([A.key.vkey, B.key.vkey], None, None), A=9) == 0
    # An Ed25519 cosignature does not sign its name, so anyone can copy it under another.
    alias = WitnessKey("alias.example", ED25519, A.key.public).vkey
    with pytest.raises(SeamwitnessError, match="2 cannot be had of 1 distinct"):
        chosen([A.key.vkey, alias], 2, None)


POLICY = f"""# Two teams
log {LOG.verifier.vkey}
witness a {A.key.vkey} https://a.example/w/
\twitness  b {B.key.vkey}
witness c {C.key.vkey}
witness d {D.key.vkey}
group ours 2 a b c
group both all ours d
quorum both
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_policy_file_has_nested_groups(tmp_path, encoding):
    file = tmp_path / "policy"
    file.write_text(POLICY + "\n\n", encoding, newline="\n" if encoding == "utf-8" else "\r\n")
    policy = chosen([], None, file)
    assert str(policy) == "2 of (2 of (a.example, b.example, c.example), d.example)"
    assert [witness.url for witness in policy.witnesses[:2]] == ["https://a.example/w", None]
    assert reach(policy, A=9, B=9, C=9) == reach(policy, A=9, D=9) == 0
    assert reach(policy, A=9, C=5, D=7) == 5


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("quorum both", "", "exactly one `quorum`"),
        ("quorum both", "quorum both\nquorum none", "exactly one `quorum`"),
        ("quorum both", "quorum all", "line 9: no earlier line defines all"),
        ("2 a b c", "4 a b c", "from 1 to 3"),
        ("2 a b c", "0 a b c", "from 1 to 3"),
        ("2 a b c", "2 a a c", "a would count twice"),
        ("ours d", "ours a", "a would count twice"),
        ("ours d", "ours none", "defines none"),
        ("witness d", "witness a", "the name a is taken"),
        (D.key.vkey, WitnessKey("e", ED25519, A.key.public).vkey, "listed twice"),
        (D.key.vkey, LOG.verifier.vkey, "a log's key"),
        (D.key.id, "d.example+00000000", "id does not match"),
        ("https://a.example", "ftp://a.example", "http:// or https://"),
        ("group ours", "groups ours", "line 7: expected"),
    ],
    ids=range(14),
)
def test_a_faulty_policy_is_refused_with_its_cause(old, new, cause):
    with pytest.raises(ValueError, match=cause):
        Policy.parse(POLICY.replace(old, new))


def test_the_sink_keeps_only_a_cosignature_that_verifies(world):
    world.writer.checkpoint()
    size, note = Store.for_reading(world.folder.log).checkpoint(None)
    first, later = (A.cosign(SignedCheckpoint.parse(note), time) for time in (5, 6))
    for wrong in [
        (size, A.key.vkey, A.cosign(SignedCheckpoint.parse(NOTE), 5)),
        (size, B.key.vkey, first),
        (size + 1, A.key.vkey, first),
        (2**63, A.key.vkey, first),
        (size, "junk", first),
        (size, A.key.vkey, b"junk"),
    ]:
        assert isinstance(world.operator.handle(m.AddCosignature(*wrong)), m.Denied)
    for line in (first + "— other AAAAAAAA\n".encode(), later):
        assert isinstance(world.operator.handle(m.AddCosignature(size, A.key.vkey, line)), m.Done)
    assert list(world.writer.cosignatures.notes()) == [(size, note + first)]
    db = sqlite3.connect(world.folder.log, isolation_level=None)
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        db.execute("DELETE FROM cosignatures")


def test_a_key_file_in_an_unknown_home_folder_is_bad_input():
    with pytest.raises(SeamwitnessError, match="bad --witness"):
        chosen(["~no-such-user/witness.vkey"], None, None)
