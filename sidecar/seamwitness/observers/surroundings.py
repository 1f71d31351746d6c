"""What an agent's variables say about its proxy."""

import os
import re
from base64 import b64encode
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import unquote_to_bytes, urlsplit

from seamwitness import addresses
from seamwitness.errors import SeamwitnessError
from seamwitness.hosts import DEFAULT_PORTS, authority

type Variables = Mapping[str, str]

PROXY_VARIABLES = ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy")
CA_VARIABLES = tuple(
    name for name, value in addresses.agent_variables("", "ca").items() if value == "ca"
)
_BASE_URL = re.compile(r"(https?://)([^/@]+)/https?/([^/@]+@)?[^/@]+(/.*)?")


class Proxy(NamedTuple):
    tls: bool
    host: str
    port: int
    login: str
    """NAME:TOKEN as a URL spells it, or nothing."""

    @classmethod
    def parse(cls, url: str, source: str) -> Self:
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            port = parts.port or DEFAULT_PORTS.get(parts.scheme)
            usable = parts.scheme in ("http", "https") and not parts.path.strip("/")
            if usable and port and parts.hostname and re.fullmatch("[!-~]+", url):
                parts.hostname.encode("idna")
                login = parts.netloc.rpartition("@")[0]
                return cls(parts.scheme == "https", parts.hostname, port, login)
        except ValueError:
            pass  # Its message may quote the token.
        raise SeamwitnessError(f"{source} is not of the form http[s]://[NAME:TOKEN@]HOST:PORT")

    def __repr__(self) -> str:
        """Without the token."""
        return self._replace(login="").url

    @property
    def url(self) -> str:
        login = self.login and f"{self.login}@"
        return f"{'https' if self.tls else 'http'}://{login}{authority(self.host, self.port)}"

    @property
    def headers(self) -> dict[str, str]:
        login = unquote_to_bytes(self.login if ":" in self.login else f"{self.login}:")
        return {"Proxy-Authorization": f"Basic {b64encode(login).decode()}"} if self.login else {}


def base_urls(variables: Variables) -> dict[str, str]:
    """The variables that name the proxy as a client's server, each with the proxy's own URL."""
    return {
        name: f"{parts[1]}{parts[3] or ''}{parts[2]}"
        for name, value in sorted(variables.items())
        if is_base_url_variable(name) and (parts := _BASE_URL.fullmatch(value))
    }


def is_base_url_variable(name: str) -> bool:
    return any(word in name for word in ("BASE_URL", "API_BASE", "API_URL", "ENDPOINT", "OLLAMA_"))


def proxy_in(variables: Variables) -> Proxy | None:
    urls = {name: variables[name] for name in PROXY_VARIABLES if variables.get(name)}
    for name, url in (urls or base_urls(variables)).items():
        return Proxy.parse(url, name)
    return None


def ca_files(variables: Variables) -> dict[str, str]:
    return {name: variables[name] for name in CA_VARIABLES if variables.get(name)}


def inherited() -> Iterator[Variables]:
    """This process's variables, and then each ancestor's as far as /proc shows them."""
    yield os.environ
    pid = os.getppid()
    while pid:
        try:
            entries = os.fsdecode(Path(f"/proc/{pid}/environ").read_bytes()).split("\0")
            pid = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
        except OSError:
            return  # Another user's, or not Linux.
        yield dict(entry.partition("=")[::2] for entry in entries)
