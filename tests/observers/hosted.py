"""Runs `seamwitness mcp host`, and talks to it."""

import json
import re
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import psutil

from harness import COMMAND, clean_environment

SCRIPTED = [sys.executable, "-IS", str(Path(__file__).with_name("scripted_server.py"))]
SDK_SERVER = [sys.executable, str(Path(__file__).with_name("sdk_server.py"))]
META = "io.modelcontextprotocol/"


def is_gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def request(id, method, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def events(response):
    return (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:"))


class Host:
    def __init__(self, *command, flags=()):
        self.process = subprocess.Popen(
            [COMMAND, "mcp", "host", "--port=0", *flags, "--", *command],
            stderr=subprocess.PIPE,
            text=True,
            env=clean_environment(),
        )
        self.url = re.search(r"ready at (\S+)", self.process.stderr.readline())[1]
        self.output = []
        self._reading = threading.Thread(target=self.output.extend, args=[self.process.stderr])
        self._reading.start()
        self.http = httpx2.Client(trust_env=False, timeout=60, verify=False)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()
        self.process.terminate()
        self.process.wait(30)
        self._reading.join()
        assert "Traceback" not in "".join(self.output)

    def post(self, body, headers=None):
        content = body if isinstance(body, bytes) else json.dumps(body)
        return self.http.post(self.url, content=content, headers=headers)

    @contextmanager
    def stream(self, body, headers):
        method = "POST" if body else "GET"
        with self.http.stream(method, self.url, json=body, headers=headers) as response:
            assert response.headers["content-type"] == "text/event-stream"
            yield events(response)

    def initialize(self):
        """The session's headers, and its process."""
        response = self.post(request(0, "initialize")).raise_for_status()
        session = {"mcp-session-id": response.headers["mcp-session-id"]}
        return session, response.json()["result"]["pid"]


def stateless(id, method, token=None, **params):
    """A body and its headers."""
    meta = {f"{META}protocolVersion": "2026-07-28", f"{META}clientCapabilities": {}}
    meta |= {} if token is None else {"progressToken": token}
    headers = {"mcp-protocol-version": "2026-07-28", "mcp-method": method}
    return request(id, method, _meta=meta, **params), headers
