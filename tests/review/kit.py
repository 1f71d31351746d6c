"""People with keys, and a reviewer's access to a `World`."""

import json
import shutil
import subprocess
from base64 import b64encode, urlsafe_b64encode
from datetime import timedelta
from hashlib import sha256

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from evidence.bundling import serving
from seamwitness import times
from seamwitness.audit.state_view import StateView
from seamwitness.evidence import lifecycle
from seamwitness.log import rows
from seamwitness.log.notes import Verifier
from seamwitness.log.store import Store
from seamwitness.log.verify import verify
from seamwitness.review import signing
from seamwitness.review.desk import Desk
from seamwitness.runs import receipts
from seamwitness.sink import client
from seamwitness.sink import messages as m

needs_ssh = pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
ORIGIN = "https://review.example"
ONE_CALL = {"response_id": "msg_1"}


class Passkey:
    """An authenticator and a browser, as the WebAuthn specification describes them."""

    def __init__(self, name="First Reviewer"):
        self.name, self._key = name, ec.generate_private_key(ec.SECP256R1())
        spki = self._key.public_key().public_bytes(
            serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
        )
        self.id = sha256(spki).digest()[:16]
        self.line = f"passkey {ORIGIN} {b64encode(self.id).decode()} {b64encode(spki).decode()}"

    def sign(self, receipt, statement, flags=5, host="review.example", **client):
        challenge = urlsafe_b64encode(sha256(statement.encode()).digest()).decode().rstrip("=")
        told = {"type": "webauthn.get", "challenge": challenge, "origin": ORIGIN} | client
        told, data = json.dumps(told).encode(), sha256(host.encode()).digest() + bytes([flags] * 5)
        signature = self._key.sign(data + sha256(told).digest(), ec.ECDSA(hashes.SHA256()))
        receipt.passkey = rows.Assertion(
            credential=self.id, authenticator_data=data, client_data=told, signature=signature
        )
        return receipt


class SshKey:
    def __init__(self, folder, name="First Reviewer", *kind):
        self.name, self.file = name, folder / name.replace(" ", "_")
        keygen("-q", "-N", "", "-f", self.file, *(kind or ("-t", "ed25519")))
        self.public = self.file.with_suffix(".pub")
        self.line = self.public.read_text()

    def signature(self, statement, namespace="seamwitness-receipt"):
        return keygen("-Y", "sign", "-n", namespace, "-f", self.file, input=statement)

    def sign(self, receipt, statement, **how):
        receipt.ssh = self.signature(statement, **how)
        return receipt


def keygen(*arguments, **options):
    command = ["ssh-keygen", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout


def desk(world):
    world.lifecycle.flush()
    return Desk(StateView(world.folder))


def frame(world, run=None):
    with desk(world) as own:
        return own.frame(own.standing(run or world.run))


def standing(world, run=None):
    return world.writer.state.signoffs.runs[run or world.run]


def write(world, row):
    with serving(world):
        return client.ask(world.folder, m.SignOff(row)).row


def granted(world, person=None, **terms):
    person = person or Passkey()
    person.grant = write(world, rows.Grant(person=person.name, key=person.line, **terms))
    return person


def signed(world, person, how=(), **ask):
    """A receipt that has not been sent."""
    with desk(world) as own:
        draft = signing.draft(
            own, signing.Ask(**ask if "agent" in ask else {"runs": [world.run]} | ask)
        )
    return person.sign(draft.receipt, draft.statement, **dict(how))


def signed_anew(world, person, receipt):
    return person.sign(receipt, receipts.statement(receipt, world.writer.verifier.name))


def send(world, receipt):
    """As the API does."""
    with desk(world) as own:
        signing.check_frames(own, receipt)
    return write(world, receipt)


def attest(world, person, **ask):
    return send(world, signed(world, person, **ask))


def verified(world, days_later=0):
    if world.writer.state.processes:
        world.lifecycle.flush()
    store = Store.for_reading(world.folder.log)
    result = verify(store, Verifier.load(world.folder.public_key), [])
    lifecycle.add_to_log(result, store, times.now() + timedelta(days=days_later))
    return result
