"""Names the HTTP requests that share one set of JSON-RPC ids."""

import posixpath
from dataclasses import dataclass
from urllib.parse import unquote, urljoin, urlsplit

from seamwitness import hosts
from seamwitness.log import rows
from seamwitness.wire import canonical


@dataclass(frozen=True, slots=True)
class Address:
    """Where a request went."""

    scheme: str
    host: str
    port: int
    target: str

    def session(self, session_id: str | None = None) -> rows.Digest:
        if session_id := (session_id or "").strip():
            return canonical.digest([self.host, self.port, session_id])
        # Clients differ in what they escape, and servers redirect to add a slash.
        path, _, query = self.target.partition("#")[0].partition("?")
        path = posixpath.normpath("/" + _unescape(path).lstrip("/"))
        return canonical.digest([self.host, self.port, path, _unescape(query)])

    def resolve(self, reference: str) -> "Address":
        """Where a client goes with a URI that it was given here. Raises ValueError."""
        here = f"{self.scheme}://{hosts.authority(self.host, self.port)}{self.target}"
        url = urlsplit(urljoin(here, reference))
        name = hosts.normal((url.hostname or "").encode("idna").decode())
        port = url.port or hosts.DEFAULT_PORTS.get(url.scheme, 0)
        return Address(url.scheme, name, port, f"{url.path}?{url.query}")


def _unescape(text: str) -> str:
    return unquote(text, errors="surrogateescape")
