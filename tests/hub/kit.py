"""A hub's process, and a load balancer that can be cut."""

import random
import secrets
import socket
import socketserver
import subprocess
import threading
from contextlib import closing, suppress

import httpx2
import msgspec
import psycopg

from harness import COMMAND, Sidecar, clean_environment, free_port, wait_for
from seamwitness.fleet import protocol
from seamwitness.fleet.pusher import push_from
from seamwitness.log.store import Store

ADMIN = "the-hubs-admin-token"


class Client:
    items = Sidecar.items

    def __init__(self, url, token):
        self.url, self.token = url, token
        headers = {"authorization": f"Bearer {token}"}
        self.api = httpx2.Client(base_url=url, headers=headers, trust_env=False, timeout=30)

    def get(self, route, **query):
        return self.api.get(route, params=query)

    def given(self, role, team=None):
        new = {"name": secrets.token_hex(4), "role": role, "team": team}
        made = self.api.post("/v1/tokens", json=new).raise_for_status().json()
        return Client(self.url, made["secret"])

    def send(self, message, path=protocol.PUSH):
        return self.api.post(path, content=msgspec.msgpack.encode(message))

    def ask(self, message, path=protocol.PUSH):
        answer = self.send(message, path)
        assert answer.status_code == 200, answer.text
        return msgspec.msgpack.decode(answer.content)

    def next_push(self, world):
        return push_of(world, self.ask(push_of(world, None))["size"])

    def push(self, world):
        """All of an in-process sink's log."""
        while (push := self.next_push(world)).rows:
            self.ask(push)

    def alarms(self, log, **query):
        return [one["kind"] for one in self.items("/v1/alarms", **query) if one["log"] == log]


def push_of(world, start):
    world.writer.checkpoint()
    with closing((store := Store.for_reading(world.folder.log)).db):
        return push_from(store, world.writer.verifier.vkey, start)


class Hub(Client):
    def __init__(self, folder, database, *flags):
        self.port, self.database = free_port(), database
        super().__init__(f"http://127.0.0.1:{self.port}", ADMIN)
        self._folder, self._flags = folder, [*map(str, flags)]
        self._output = folder / f"hub-{self.port}.txt"
        self.start()

    def start(self):
        command = [COMMAND, "hub", "--database", self.database, f"--api-port={self.port}"]
        variables = clean_environment(SEAMWITNESS_API_TOKEN=ADMIN, TMPDIR=str(self._folder))
        with self._output.open("a") as output:
            self.process = subprocess.Popen(
                command + self._flags, stderr=output, cwd=self._folder, env=variables
            )
        wait_for(self.is_up, 60)

    def is_up(self):
        assert self.process.poll() is None, self.output
        with suppress(httpx2.TransportError):
            return self.get("/healthz").status_code == 200

    def kill(self):
        self.process.kill()
        self.process.wait()

    @property
    def output(self):
        return self._output.read_text()

    def sql(self, query, *values):
        with psycopg.connect(self.database, autocommit=True) as db:
            cursor = db.execute(query, values or None)
            return cursor.fetchall() if cursor.description else None

    def notes(self, origin):
        query = "SELECT seq, body, signature FROM rows JOIN logs ON id = log WHERE origin = %s"
        return self.sql(f"{query} ORDER BY seq", origin)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        assert self.process.wait(30) == 0
        assert "Traceback" not in self.output and "failed with" not in self.output, self.output


def notes_in(data):
    with closing((store := Store.for_reading(data / "log.db")).db):
        return list(store.rows())


class Balancer(socketserver.ThreadingTCPServer):
    """`loses` is the chance that an answer is lost, after the hub has acted on its request."""

    daemon_threads = True

    def __init__(self, *hubs):
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.url, self._hubs = f"http://127.0.0.1:{self.server_address[1]}", hubs
        self.is_cut, self.loses, self._chance = False, 0, random.Random(1)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def finish_request(self, near, _):
        address = "127.0.0.1", self._chance.choice(self._hubs).port
        with suppress(OSError), socket.create_connection(address) as far:
            threading.Thread(target=self._pass, args=[near, far, False], daemon=True).start()
            self._pass(far, near, True)

    def _pass(self, source, target, is_answer):
        with suppress(OSError):
            while (data := source.recv(65536)) and not self.is_cut:
                if is_answer and self._chance.random() < self.loses:
                    break
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
