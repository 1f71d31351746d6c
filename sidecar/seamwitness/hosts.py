"""How the settings name hosts, ports and networks."""

import re
from base64 import b64encode
from dataclasses import dataclass, field
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Self
from urllib.parse import unquote_to_bytes, urlsplit

type Address = IPv4Address | IPv6Address

DEFAULT_PORTS = {"http": 80, "https": 443}

_HOST = r"\[[0-9a-fA-F:.]+\]|[^:\[\]\s/]*"
_NAME = re.compile(r"(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*")


def normal(host: str) -> str:
    host = host.strip("[]").lower().removesuffix(".")
    return str(address) if ":" in host and (address := literal(host)) else host


@lru_cache(1024)
def literal(host: str) -> Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def short_authority(scheme: str, host: str, port: int) -> str:
    """Without the scheme's usual port."""
    return authority(host, port).removesuffix(f":{DEFAULT_PORTS.get(scheme, 0)}")


def _port(text: str | None) -> int | None:
    if text and not 0 < int(text) < 65536:
        raise ValueError("a port is from 1 to 65535")
    return int(text) if text else None


@dataclass(frozen=True)
class HostRule:
    """A name, `*.suffix`, address or network, with or without a port; or `:PORT` alone."""

    name: str | None = None
    network: IPv4Network | IPv6Network | None = None
    port: int | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        if text.isdecimal():
            return cls(port=_port(text))
        parts = re.fullmatch(r"(\[.*\]|[^:]*):(\d+)", text)
        host, port = (normal(parts[1]), _port(parts[2])) if parts else (normal(text), None)
        if port and not host:
            return cls(port=port)
        try:
            return cls(network=ip_network(host, strict=False), port=port)
        except ValueError:
            if not _NAME.fullmatch(host) or re.fullmatch(r"[\d.]+", host):
                raise ValueError(
                    "give HOST, HOST:PORT, *.DOMAIN or a network such as 10.0.0.0/8"
                ) from None
        return cls(name=host, port=port)

    @property
    def is_one_host(self) -> bool:
        if self.network:
            return self.network.num_addresses == 1
        return self.name is not None and not self.name.startswith("*")

    def matches(self, host: str, port: int, address: Address | None = None) -> bool:
        if self.port not in (None, port):
            return False
        if self.network:
            address = address or literal(host)
            return address is not None and address in self.network
        if self.name and self.name.startswith("*"):
            return host.endswith(self.name[1:])
        return self.name in (None, host)


@dataclass(frozen=True)
class ConnectTo:
    host: str
    port: int | None
    to_host: str
    to_port: int | None

    @classmethod
    def parse(cls, text: str) -> Self:
        parts = re.fullmatch(rf"({_HOST}):(\d*):({_HOST}):(\d*)", text)
        if not parts:
            raise ValueError("give HOST:PORT:ADDR:PORT, such as api.openai.com:443:127.0.0.1:9000")
        return cls(normal(parts[1]), _port(parts[2]), normal(parts[3]), _port(parts[4]))

    def matches(self, host: str, port: int) -> bool:
        return self.host in ("", host) and self.port in (None, port)


@dataclass(frozen=True)
class UpstreamProxy:
    tls: bool
    host: str
    port: int
    authorization: bytes | None = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> Self:
        advice = "give http[s]://[USER:PASSWORD@]HOST:PORT, with the password percent-encoded"
        try:
            url = urlsplit(text if "://" in text else f"http://{text}")
            port = url.port or DEFAULT_PORTS[url.scheme]
        except (ValueError, KeyError):
            raise ValueError(advice) from None  # Python's message may quote the password.
        rest = url.path.strip("/") or url.query or url.fragment
        if url.scheme not in ("http", "https") or not url.hostname or rest:
            raise ValueError(advice)
        login = unquote_to_bytes(f"{url.username}:{url.password or ''}")
        authorization = b"Basic " + b64encode(login) if url.username else None
        return cls(url.scheme == "https", url.hostname, port, authorization)

    @property
    def url(self) -> str:
        return f"{'https' if self.tls else 'http'}://{authority(self.host, self.port)}"
