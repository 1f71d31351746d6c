"""Runs inside a container, and says what it can see or reach from there."""

import json
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path


def files():
    folders = [Path(name) for name in ("/data", "/certs", "/ledger", "/ledgers")]
    return sorted(str(p) for folder in folders for p in folder.rglob("*") if not p.is_dir())


def connects(*targets):
    def attempt(target):
        host, port = target.split(":")
        with socket.socket() as sock:
            sock.settimeout(3)
            return sock.connect_ex((host, int(port))) == 0

    with ThreadPoolExecutor(len(targets)) as pool:
        return [t for t, ok in zip(targets, pool.map(attempt, targets), strict=True) if ok]


def through_proxy(*targets):
    """For each target, the status of a plain request and of one in a tunnel."""

    def status(target, tunnel):
        connection = HTTPConnection("proxy", 8080, timeout=10)
        if tunnel:
            connection.set_tunnel(target)
        connection.request("GET", "/healthz" if tunnel else f"http://{target}/healthz")
        return connection.getresponse().status

    return {target: [status(target, False), status(target, True)] for target in targets}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
