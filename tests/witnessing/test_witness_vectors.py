"""Cosignatures and requests that other implementations made."""

import json
from base64 import b64encode
from hashlib import sha256
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from seamwitness.evidence.witnessing.protocol import Submission
from seamwitness.evidence.witnessing.trusted import TrustedLogs
from seamwitness.evidence.witnessing.witness import Witness
from seamwitness.log.cosignatures import ED25519, SignedCheckpoint, WitnessKey
from seamwitness.log.notes import Verifier
from witnessing.kit import status

VECTORS = Path(__file__).resolve().parents[3] / "shared" / "facts" / "witness-vectors.json"


@pytest.fixture
def vectors():
    if not VECTORS.exists():
        pytest.skip("the vectors in ../shared/facts are not part of a clone")
    return json.loads(VECTORS.read_text())


def test_cosignatures_of_public_witnesses_verify(vectors):
    head = vectors["cosigned"]
    root = b64encode(bytes.fromhex(head["root"])).decode()
    text = f"{head['origin']}\n{head['size']}\n{root}\n".encode()
    assert len(head["witnesses"]) == 5
    for name, public in head["witnesses"]:
        key = WitnessKey(name, ED25519, bytes.fromhex(public))
        signature = bytes.fromhex(head["signature_by_key_sha256"][sha256(key.public).hexdigest()])
        line = key.prefix + b64encode(key.key_id + head["time"].to_bytes(8) + signature) + b"\n"
        assert key.cosignature(SignedCheckpoint.parse(text + b"\n" + line)) == (head["time"], line)


def test_another_logs_requests_get_the_same_statuses(vectors, tmp_path):
    public = Ed25519PublicKey.from_public_bytes(bytes.fromhex(vectors["log"]["key"]))
    (tmp_path / "log.vkey").write_text(Verifier(vectors["log"]["origin"], public).vkey)
    witness = Witness(tmp_path / "data", TrustedLogs([tmp_path]))
    bodies = [body.encode() for _, body in vectors["requests"]]
    assert [status(witness, body) for body in bodies] == [want for want, _ in vectors["requests"]]
    assert [Submission.parse(body).body for body in bodies] == bodies
