"""Finds the proxy for a wrapped server, and makes the server's variables."""

import os
from pathlib import Path
from typing import NamedTuple

from seamwitness import addresses
from seamwitness.errors import SeamwitnessError
from seamwitness.observers import surroundings
from seamwitness.observers.surroundings import CA_VARIABLES, Proxy

_NO_PROXY_FOUND = (
    "no proxy to record through: HTTPS_PROXY is not set here, nor in any parent process that can"
    " be read. Start the client with the variables from `seamwitness env`, and name HTTPS_PROXY and"
    " SSL_CERT_FILE in this server's `env`; or give --proxy-url and --ca-file"
)


class Route(NamedTuple):
    proxy: Proxy
    ca_files: dict[str, str]

    @property
    def ca_file(self) -> str | None:
        return next(iter(self.ca_files.values()), None)

    def variables(self) -> dict[str, str]:
        given = addresses.agent_variables(self.proxy.url, self.ca_file or "")
        if not self.ca_file:
            given = {name: value for name, value in given.items() if name not in CA_VARIABLES}
        return {**os.environ, **given, **self.ca_files}


def find_route(url: str | None, ca_file: str | None) -> Route:
    """Some clients give a server only a few of their variables, so the parents' count too."""
    proxy = Proxy.parse(url, "--proxy-url") if url else None
    ca_files = dict.fromkeys(CA_VARIABLES, str(Path(ca_file).absolute())) if ca_file else {}
    for variables in surroundings.inherited():
        proxy = proxy or surroundings.proxy_in(variables)
        ca_files = surroundings.ca_files(variables) | ca_files
        if proxy and ca_files:
            break
    if not proxy:
        raise SeamwitnessError(_NO_PROXY_FOUND)
    return Route(proxy, ca_files)
