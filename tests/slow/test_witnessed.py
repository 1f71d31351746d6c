"""A sidecar with real witnesses, and a witness that is killed under load."""

import json
import random
import shutil
import socket
import threading
import time
from contextlib import suppress

import httpx2

from harness import cli, wait_for
from seamwitness import authority
from seamwitness.log.cosignatures import Cosigner, SignedCheckpoint
from witnessing.kit import History, WitnessProcess
from world import World


def test_witnesses_come_and_go_and_catch_a_rollback(serve, plain_upstream, tmp_path):
    with (
        WitnessProcess(tmp_path / "a", "--name=a") as a,
        WitnessProcess(tmp_path / "b", "--name=b", "--algorithm=ml-dsa-44") as b,
        socket.create_server(("127.0.0.1", 0)) as silent,
    ):
        mute = f"{Cosigner.generate('mute').key.vkey}@http://127.0.0.1:{silent.getsockname()[1]}"
        sidecar = serve(
            a.flag, b.flag, f"--witness={mute}", "--witness-quorum=2", "--witness-seconds=0.2"
        )

        def status():
            return sidecar.api.get("/v1/witnesses").json()

        def state(number):
            return status()["witnesses"][number]["state"]

        def traffic():
            with sidecar.client() as client:
                client.get("http://a.example/")
            wait_for(lambda: sidecar.exchanges()[-1]["outcome"] == "complete")
            return int(sidecar.api.get("/v1/checkpoint").text.split("\n")[1])

        wait_for(lambda: state(0) == "failing")
        assert "does not know this log" in status()["witnesses"][0]["error"]
        assert sidecar.api.get("/v1/checkpoint/witnessed").status_code == 404
        for witness in (a, b):
            shutil.copy(sidecar.key, witness.logs)
        size = traffic()
        wait_for(lambda: status()["witnessed"] >= size)

        b.kill()
        # The witnesses know only the old key, which signs through the overlap.
        new_key = cli("key", "rotate", "--data", sidecar.data).stdout
        later = traffic()
        wait_for(lambda: status()["witnesses"][0]["size"] >= later and state(1) == "failing")
        assert status()["tail"] > 0 and "witness b cannot be reached" in sidecar.output
        note = SignedCheckpoint.parse(sidecar.api.get("/v1/checkpoint/witnessed").content)
        assert size <= note.size < later and len(note.lines) == 3
        assert sidecar.verify(a.flag, "--ask-witnesses").returncode == 0
        assert sidecar.verify(a.flag, b.flag, "--max-tail-seconds=0").returncode == 3

        for witness in (a, b):
            (witness.logs / "new.vkey").write_text(new_key)
        assert cli("key", "retire", "--data", sidecar.data).returncode == 0
        b.start()
        silent.close()
        size = traffic()
        assert sidecar.api.post("/v1/witnesses/cosign").json()["witnessed"] >= size

        def stops_wholly_witnessed():
            assert sidecar.stop() == 0
            result = sidecar.verify(a.flag, b.flag, "--ask-witnesses", "--json")
            assert (result.returncode, json.loads(result.stdout)["witnessed"]["tail"]) == (0, 0)

        stops_wholly_witnessed()
        # The owner's copy has the marks too, so only the witnesses know better.
        no_sockets = shutil.ignore_patterns("*.sock")
        shutil.copytree(sidecar.folder, tmp_path / "older", ignore=no_sockets)
        sidecar.start()
        for _ in range(5):
            traffic()
        stops_wholly_witnessed()
        shutil.rmtree(sidecar.folder)
        shutil.copytree(tmp_path / "older", sidecar.folder)
        assert sidecar.verify(a.flag).returncode == 0
        assert sidecar.verify(a.flag, "--ask-witnesses").returncode == 1

        # Down at the start, so that it is the running sidecar that must find out.
        a.kill()
        b.kill()
        sidecar.start()
        a.start()
        wait_for(lambda: "is behind its mark" in sidecar.output, 60)
        assert "ALARM: witness a says" in sidecar.output and state(0) == "alarm"
        assert not sidecar.healthy() and "Traceback" not in sidecar.output + a.output


def test_a_witness_over_tls_from_a_policy_file(tmp_path):
    world, ca = World(tmp_path), authority.new_ca()
    world.stop()
    (tmp_path / "ca.pem").write_text(ca.public_pem())
    (tmp_path / "server.pem").write_text(authority.issue(ca, "localhost").pem())
    with WitnessProcess(tmp_path / "w", "--tls-cert", tmp_path / "server.pem") as witness:
        shutil.copy(world.folder.public_key, witness.logs)
        url, policy = witness.url.replace("127.0.0.1", "localhost"), tmp_path / "policy"
        policy.write_text(f"witness w {witness.key.read_text().strip()} {url}\nquorum w\n")
        cosign = ["cosign", "--data", world.folder.root, "--witness-policy", policy]
        untrusted = cli(*cosign)
        assert untrusted.returncode == 3 and "certificate that is not trusted" in untrusted.stderr
        assert cli(*cosign, SSL_CERT_FILE=str(tmp_path / "ca.pem")).returncode == 0
    verify = ["verify", world.folder.root, "--key", world.folder.public_key, "--policy", policy]
    assert cli(*verify, "--max-tail-seconds=0").returncode == 0


def test_a_killed_witness_never_forgets_what_it_cosigned(tmp_path):
    log, chance = History(), random.Random(1)
    cosigned = []

    def push(witness):
        old = 0
        with witness.client() as http, suppress(httpx2.TransportError):
            while True:
                answer = http.post("/add-checkpoint", content=log.request(old, old + 1))
                if answer.status_code == 200:
                    cosigned.append(old := old + 1)
                else:
                    old = int(answer.text)

    with WitnessProcess(tmp_path) as witness:
        (witness.logs / "log.vkey").write_text(log.signer.verifier.vkey)
        for _ in range(8):
            threads = [threading.Thread(target=push, args=[witness]) for _ in range(4)]
            goal = len(cosigned) + 5
            for thread in threads:
                thread.start()
            wait_for(lambda goal=goal: len(cosigned) > goal)
            time.sleep(chance.uniform(0, 0.05))
            witness.kill()
            for thread in threads:
                thread.join()
            witness.start()
            with witness.client() as http:
                assert SignedCheckpoint.parse(http.get(log.route).content).size >= max(cosigned)
    assert len(set(cosigned)) == len(cosigned)
