"""The stage in examples/demo, and the processes of its containers.

In place of a person who starts an agent with a run's proxy URL, each agent's container waits for
that URL on a Unix socket.
"""

import signal
import socket
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Client, Listener
from pathlib import Path

from seamwitness.demo import processes, stand_ins
from seamwitness.demo.stage import Stage, failure, variables
from seamwitness.layout import DataFolder

_SOCKETS = _CERTIFICATES = Path("/demo")


@contextmanager
def stage() -> Iterator[Stage]:
    with tempfile.TemporaryDirectory() as scratch:
        yield Stage("http://api:8471", DataFolder(Path("/data")), Path(scratch), _start_agent)


def _start_agent(name: str, proxy_url: str) -> Callable[[], bool]:
    connection = Client(str(_SOCKETS / name))
    connection.send_bytes(proxy_url.encode())

    def has_finished() -> bool:
        if not connection.poll():
            return False
        with connection:
            status, _, output = connection.recv_bytes().decode(errors="replace").partition(" ")
        if status != "0":
            raise failure(f"{name}-agent", output)
        return True

    return has_finished


def _serve_agent(name: str) -> None:
    ca, ledgers, mcp_url = Path("/certs/ca.pem"), Path("/ledger"), "http://stand-ins:8000/mcp"
    (_SOCKETS / name).unlink(missing_ok=True)
    with Listener(str(_SOCKETS / name)) as listener:
        while True:
            with listener.accept() as connection:
                told = variables(name, connection.recv_bytes().decode(), ca, mcp_url, ledgers)
                with processes.running(name, ["seamwitness.demo.agent"], Path("/tmp"), told) as run:
                    connection.send_bytes(b"%d %s" % (run.popen.wait(), run.output.read_bytes()))


def _serve_stand_ins() -> None:
    stand_ins.make_certificates(_CERTIFICATES)
    provider_at, mcp_at = (socket.create_server(("0.0.0.0", port)) for port in (8443, 8000))
    with stand_ins.serving(_CERTIFICATES, provider_at, mcp_at):
        signal.pause()


if __name__ == "__main__":
    if sys.argv[1] == "stand-ins":
        _serve_stand_ins()
    else:
        _serve_agent(sys.argv[1])
