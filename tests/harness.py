"""Runs the real `seamwitness` command, and talks to it as agents and operators do."""

import json
import os
import socket
import sqlite3
import ssl
import subprocess
import sys
import time
from base64 import b64encode
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import psutil
from websockets.sync.client import ClientConnection, connect

from replies import ASK
from seamwitness.addresses import agent_variables
from seamwitness.layout import DataFolder
from seamwitness.log.content import Content
from tls_threads import Shared

COMMAND = str(Path(sys.executable).with_name("seamwitness"))
API_TOKEN = "token-for-the-tests"


def clean_environment(**extra):
    """Nothing of the machine's own proxies, CAs or settings."""
    kept = ("PATH", "HOME", "LANG", "TMPDIR")
    return {**{name: os.environ[name] for name in kept if name in os.environ}, **extra}


def cli(*arguments, cwd=None, input=None, **variables):
    return subprocess.run(
        [COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
        input=input,
        env=clean_environment(**variables),
        timeout=60,
    )


def wait_for(condition, seconds=30):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as sock:
        return sock.getsockname()[1]


def jsonl(*lines):
    return "".join(json.dumps(line) + "\n" for line in lines).encode()


class Sidecar:
    """`seamwitness serve` in `folder`, on free ports. Later flags override earlier ones."""

    def __init__(self, folder, *flags, prefix=(), api_ca=None):
        self.folder = Path(folder)
        self.data, self.certs = self.folder / "data", self.folder / "certs"
        self.ca, self.key = self.certs / "ca.pem", self.certs / "log.vkey"
        self.flags = [str(flag) for flag in flags]
        self._prefix, self._api_ca = prefix, api_ca
        self._output = self.folder / "output.txt"
        self.process = None
        self.start()

    def start(self):
        self.folder.mkdir(exist_ok=True)
        starts = self.output.count("serve: ready")
        fixed = ["--data", self.data, "--certs", self.certs, "--workers", "1"]
        with self._output.open("a") as output:
            self.process = subprocess.Popen(
                [
                    *self._prefix,
                    COMMAND,
                    "serve",
                    *fixed,
                    "--proxy-port=0",
                    "--api-port=0",
                    *self.flags,
                ],
                stdout=output,
                stderr=output,
                cwd=self.folder,
                env=clean_environment(SEAMWITNESS_API_TOKEN=API_TOKEN),
            )
        wait_for(
            lambda: self.process.poll() is not None or self.output.count("serve: ready") > starts,
            60,
        )
        assert self.process.poll() is None, self.output
        found = json.loads((self.data / "addresses.json").read_text())
        self.proxy_url, self.api_url = found["proxy"], found["api"]
        self.proxy_port, self.api_port = (urlsplit(found[n]).port for n in ("proxy", "api"))
        # A restart keeps the ports.
        self.flags += [f"--proxy-port={self.proxy_port}", f"--api-port={self.api_port}"]
        self.api = httpx2.Client(
            base_url=self.api_url,
            headers={"authorization": f"Bearer {API_TOKEN}"},
            verify=ssl.create_default_context(cafile=self._api_ca or self.ca),
            trust_env=False,
            timeout=30,
        )

    def stop(self):
        """The exit status."""
        self.api.close()
        if self.process.poll() is None:
            for child in self.children():
                with suppress(psutil.NoSuchProcess):
                    child.resume()
            self.process.terminate()
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def output(self):
        return self._output.read_text() if self._output.exists() else ""

    def children(self, role=None):
        found = []
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.NoSuchProcess):
                if role is None or role in child.cmdline():
                    found.append(child)
        return found

    def healthy(self):
        with suppress(httpx2.TransportError):
            return self.api.get("/healthz").status_code == 200

    # As an operator

    def open_run(self, agent="coder"):
        response = self.api.post("/v1/runs", json={"agent": agent})
        assert response.status_code == 201, response.text
        return response.json()

    def close_run(self, run):
        assert self.api.post(f"/v1/runs/{run['id']}/close").status_code == 200

    def items(self, route, **query):
        items, page = [], {}
        while True:
            body = self.api.get(route, params={**query, **page}).raise_for_status().json()
            items += body["items"]
            if body["next"] is None:
                return items
            page = {"cursor": body["next"]}

    def exchanges(self, run=None):
        return self.items("/v1/exchanges", **({"run": run["id"]} if run else {}))

    def report(self, run, ledger, **query):
        response = self.api.post("/v1/reports", params={"run": run["id"], **query}, content=ledger)
        assert response.status_code == 201, response.text
        return response.json()

    def rows(self, kind=None, run=None):
        """Straight from the database, so they are rows that are committed."""
        with closing(sqlite3.connect(f"file:{self.data / 'log.db'}?mode=ro", uri=True)) as db:
            found = [json.loads(body) for (body,) in db.execute("SELECT body FROM rows")]
        return [
            r for r in found if kind in (None, r["kind"]) and (not run or r.get("run") == run["id"])
        ]

    def content(self):
        return Content.for_reading(DataFolder(self.data))

    def verify(self, *flags):
        return cli("verify", self.data, "--key", self.key, *flags)

    # As an agent

    def environment(self, run=None):
        url = run["proxy_url"] if run else self.proxy_url
        return clean_environment(**agent_variables(url, self.ca))

    def client(self, run=None):
        return httpx2.Client(
            proxy=run["proxy_url"] if run else self.proxy_url,
            verify=ssl.create_default_context(cafile=self.ca),
            trust_env=False,
            timeout=30,
        )

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.proxy_port), timeout=30)

    def tunnel(self, target, run=None, server_name=None):
        """A socket inside CONNECT, and inside TLS too if there is a `server_name`."""
        sock = self.connect()
        sock.sendall(f"CONNECT {target} HTTP/1.1\r\n{proxy_authorization(run)}\r\n".encode())
        assert read_until(sock, b"\r\n\r\n").startswith(b"HTTP/1.1 200")
        if not server_name:
            return sock
        context = ssl.create_default_context(cafile=self.ca)
        return context.wrap_socket(sock, server_hostname=server_name)

    def websocket(self, run=None, url="wss://a.example/", **options):
        context = ssl.create_default_context(cafile=self.ca) if url.startswith("wss") else None
        proxy = run["proxy_url"] if run else self.proxy_url
        options |= {"max_size": None, "create_connection": shared_connection}
        return connect(url, proxy=proxy, ssl=context, **options)

    def post(self, run=None, path="/v1/messages", host="api.anthropic.com", body=ASK):
        """A request on a raw socket, for tests that watch single bytes arrive."""
        sock, data = self.tunnel(f"{host}:443", run, host), json.dumps(body)
        start = f"POST {path} HTTP/1.1\r\nHost: {host}\r\nContent-Length: {len(data)}"
        sock.sendall(f"{start}\r\n\r\n{data}".encode())
        return sock


def proxy_authorization(run):
    if not run:
        return ""
    url = urlsplit(run["proxy_url"])
    credentials = b64encode(f"{url.username}:{url.password}".encode()).decode()
    return f"Proxy-Authorization: Basic {credentials}\r\n"


def read_until(sock, end):
    data = b""
    while end not in data:
        chunk = sock.recv(65536)
        assert chunk, f"closed after {data!r}"
        data += chunk
    return data


def read_rest(sock):
    """Everything up to the close or the reset."""
    data = b""
    with suppress(ConnectionError, ssl.SSLError):
        while chunk := sock.recv(65536):
            data += chunk
    return data


def shared_connection(sock, protocol, **options):
    return ClientConnection(Shared(sock), protocol, **options)
