"""Witnesses: the real command, the real routes in a thread, and stand-ins that misbehave."""

import re
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2

from harness import COMMAND, clean_environment, wait_for
from seamwitness import asgi
from seamwitness.evidence.witnessing import server
from seamwitness.evidence.witnessing.protocol import Submission, origin_hash
from seamwitness.evidence.witnessing.trusted import TrustedLogs
from seamwitness.evidence.witnessing.witness import RefusedError, Witness
from seamwitness.log import merkle
from seamwitness.log.cosignatures import SignedCheckpoint
from seamwitness.log.notes import Checkpoint, Signer


class History:
    """A log of made-up leaves, which differs from its signer's other ones from `forks_at` on."""

    def __init__(self, signer=None, forks_at=10**9):
        self.signer = signer or Signer.generate("log.example")
        self.route = f"/{origin_hash(self.signer.verifier.name)}/checkpoint"
        self._forks_at = forks_at

    def root(self, start, end):
        leaves = (b"%d %d" % (n, n >= self._forks_at) for n in range(start, end))
        return merkle.root_of([merkle.leaf_hash(leaf) for leaf in leaves])

    def note(self, size):
        return Checkpoint(size, self.root(0, size)).sign(self.signer)

    def request(self, old, size):
        proof = merkle.prove_consistency(self.root, size, old) if 0 < old <= size else []
        return Submission(old, proof, SignedCheckpoint.parse(self.note(size))).body


def status(witness, body):
    try:
        return witness.add_checkpoint(body) and 200
    except RefusedError as refusal:
        return refusal.status


class WitnessProcess:
    """`seamwitness witness` in `folder`. It trusts the keys that are put into `logs`."""

    def __init__(self, folder, *flags):
        self.data, self.logs, self._output = folder / "data", folder / "logs", folder / "output"
        self.logs.mkdir(parents=True, exist_ok=True)
        self.key = self.data / "witness.vkey"
        self._flags = ["--data", self.data, "--log", self.logs, "--port=0", *flags]
        self.start()

    def start(self):
        with self._output.open("w") as output:
            self.process = subprocess.Popen(
                [COMMAND, "witness", *self._flags],
                stdout=output,
                stderr=output,
                env=clean_environment(),
            )
        wait_for(lambda: self.process.poll() is not None or "its key is in" in self.output, 60)
        assert self.process.poll() is None, self.output
        self.url, port = re.search(r"ready at (\S+:(\d+));", self.output).groups()
        self._flags.append(f"--port={port}")
        self.flag = f"--witness={self.key}@{self.url}"

    def client(self, **options):
        return httpx2.Client(base_url=self.url, trust_env=False, timeout=30, **options)

    @property
    def output(self):
        return self._output.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


@contextmanager
def witness_in_a_thread(folder, logs, name, kind=None):
    """Gives its KEY@URL."""
    listener, made = asgi.listen("127.0.0.1", 0), []

    def serve():
        witness = Witness(folder, TrustedLogs([logs]), name, kind)
        made.extend([witness.key, asgi.Server(server.app(witness))])
        made[1].run([listener])

    threading.Thread(target=serve, daemon=True).start()
    wait_for(lambda: made)
    try:
        yield f"{made[0].vkey}@http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        made[1].should_exit = True


class StandIn(ThreadingHTTPServer):
    """Its `answer` takes a request's body, and gives a status and the pieces of a body."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answer = lambda _: (500, [])
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        status, pieces = self.server.answer(body)
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("location", "/elsewhere")
            self.end_headers()
            for piece in pieces:
                self.wfile.write(piece)

    do_GET = do_POST

    def log_message(self, *_):
        pass
