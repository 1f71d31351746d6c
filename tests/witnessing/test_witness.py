"""`seamwitness witness`."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from seamwitness.errors import SeamwitnessError
from seamwitness.evidence.witnessing import forks
from seamwitness.evidence.witnessing.protocol import MAX_BYTES, Submission
from seamwitness.evidence.witnessing.trusted import TrustedLogs
from seamwitness.evidence.witnessing.witness import Witness
from seamwitness.log.cosignatures import SignedCheckpoint, WitnessKey
from seamwitness.log.notes import Checkpoint, Signer
from witnessing.kit import History, WitnessProcess, status

LOG = History()
FORK = History(LOG.signer, forks_at=2)
VKEY = LOG.signer.verifier.vkey


def test_the_protocol_from_a_first_start_to_a_fork_and_past_a_kill(tmp_path):
    with WitnessProcess(tmp_path, "--name=w.example") as witness, witness.client() as http:

        def add(body):
            return http.post("/add-checkpoint", content=body)

        vkey = witness.key.read_text()
        assert vkey.startswith("w.example+") and vkey in witness.output
        assert (witness.data / "witness.key").stat().st_mode & 0o077 == 0
        assert add(LOG.request(0, 3)).status_code == http.get(LOG.route).status_code == 404
        (witness.logs / "team.vkey").write_text(f"# Ours\n{VKEY}\n\n", "utf-8-sig", newline="\r\n")

        impostor = History(Signer.generate("log.example"))
        hash_line = b"A" * 43 + b"=\n"
        bad_line = LOG.note(4).rpartition(b"\n\n")[2]
        for expected, body in [
            (400, b""),
            (400, LOG.note(3)),
            (400, b"old 00\n\n" + LOG.note(3)),
            (400, b"old 0\n" + hash_line * 64 + b"\n" + LOG.note(3)),
            (400, LOG.request(0, 3)[:-1]),
            (400, LOG.request(4, 3)),
            (403, impostor.request(0, 3)),
            (403, LOG.request(0, 3) + bad_line),
            (404, History(Signer.generate("other.example")).request(0, 3)),
            (409, LOG.request(2, 3)),
            (413, b"x" * (MAX_BYTES + 1)),
            (413, iter([b"x" * MAX_BYTES, b"x"])),
            (422, b"old 0\n" + hash_line + b"\n" + LOG.note(3)),
            (422, b"old 0\n\n" + Checkpoint(0, bytes(32)).sign(LOG.signer)),
            (200, LOG.request(0, 0)),
        ]:
            assert add(body).status_code == expected, body
        assert http.get("/add-checkpoint").status_code == 405

        line = add(LOG.request(0, 3) + "— stranger.example AAAAAAAA\n".encode()).content
        assert WitnessKey.parse(vkey).cosignature(SignedCheckpoint.parse(LOG.note(3) + line)).time
        assert http.get(LOG.route).content == LOG.note(3) + line
        stale = add(LOG.request(0, 5))
        assert (stale.status_code, stale.content) == (409, b"3\n")
        assert stale.headers["content-type"] == "text/x.tlog.size"
        assert add(LOG.request(3, 3)).status_code == 200
        assert http.get("/healthz").json() == {"status": "ok", "forks": 0, "unproven": 0}

        wrong_proof = b"old 3\n" + hash_line + b"\n" + LOG.note(7)
        for body in [FORK.request(3, 3), FORK.request(3, 6), FORK.request(3, 6), wrong_proof]:
            assert add(body).status_code == 422
        assert http.get("/healthz").json() == {"status": "ok", "forks": 2, "unproven": 1}
        assert witness.output.count("ALARM: FORK of log.example") == 2
        (case,) = witness.data.glob("forks/*/6-*")
        assert (case / "refused.checkpoint").read_bytes() == FORK.note(6)
        assert (case / "held.checkpoint").read_bytes() == LOG.note(3) + line
        assert (case / "request").read_bytes() == FORK.request(3, 6)

        with closing(sqlite3.connect(witness.data / "witness.db", isolation_level=None)) as db:
            db.execute("CREATE TRIGGER t BEFORE INSERT ON held BEGIN SELECT RAISE(ABORT, ''); END")
            unstored = add(LOG.request(3, 4))
            assert unstored.status_code == 503 and "—" not in unstored.text
            db.execute("DROP TRIGGER t")

        # Each extends what is held, and no two extend each other.
        rivals = [History(LOG.signer, forks_at=at) for at in range(3, 19)]
        with ThreadPoolExecutor(16) as pool:
            statuses = [a.status_code for a in pool.map(add, [r.request(3, 20) for r in rivals])]
        assert sorted(statuses) == [200] + [409] * 15
        witness.kill()
        witness.start()
        assert witness.key.read_text() == vkey and "evidence of 2 refusals" in witness.output
        with witness.client() as again:
            assert again.get(LOG.route).content.startswith(rivals[statuses.index(200)].note(20))


def test_a_fork_is_proven_only_by_the_logs_own_signatures():
    for old in range(3, 18):
        held = SignedCheckpoint.parse(LOG.note(old))
        for size in range(old, 20):
            forked, honest = (Submission.parse(log.request(old, size)) for log in (FORK, LOG))
            assert forks.is_fork(held, forked) == (size == old or old.bit_count() > 1)
            for proof in (honest.proof, forked.proof, honest.proof[1:], honest.proof[::-1], []):
                assert not forks.is_fork(held, honest._replace(proof=proof))


def test_a_log_changes_its_key_and_the_evidence_has_a_limit(tmp_path, monkeypatch, caplog):
    keys = tmp_path / "log.vkey"
    keys.write_text(VKEY)
    witness = Witness(tmp_path / "data", TrustedLogs([keys]))
    new = History(Signer.generate("log.example"))
    new_line = new.note(3).rpartition(b"\n\n")[2]
    assert status(witness, LOG.request(0, 3) + new_line) == 200
    assert new_line in witness.held(LOG.route.split("/")[1])
    assert status(witness, new.request(3, 5)) == 403
    keys.write_text(f"{VKEY}\njunk\n{new.signer.verifier.vkey}\n")
    assert (status(witness, new.request(3, 5)), status(witness, LOG.request(5, 6))) == (200, 200)
    assert "line 2 of" in caplog.text
    keys.write_text(new.signer.verifier.vkey)
    assert status(witness, LOG.request(6, 7)) == 403

    monkeypatch.setattr(forks, "MAX_KEPT", 2)
    fork = History(new.signer, forks_at=1)
    assert {status(witness, fork.request(6, size)) for size in range(6, 12)} == {422}
    assert witness.evidence.counts() == {"forks": 2, "unproven": 0}


def test_it_does_not_start_on_what_would_mislead(tmp_path):
    logs, data = TrustedLogs([tmp_path]), tmp_path / "data"
    Witness(data, logs, "w.example").close()
    with pytest.raises(SeamwitnessError, match=r"line 1 of .* is not a log's public key"):
        TrustedLogs([data])
    with pytest.raises(SeamwitnessError, match="No such file"):
        TrustedLogs([tmp_path / "mistyped"])
    with pytest.raises(SeamwitnessError, match="without spaces"):
        Witness(data, logs, "a b")
    with pytest.raises(SeamwitnessError, match="cannot change"):
        Witness(data, logs, "other.example")
    (data / "witness.db").unlink()
    with pytest.raises(SeamwitnessError, match="would cosign a fork"):
        Witness(data, logs)
    (data / "witness.key").unlink()
    with pytest.raises(SeamwitnessError, match=r"witness\.key is missing"):
        Witness(data, logs)
