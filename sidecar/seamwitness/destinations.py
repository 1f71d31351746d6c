"""Where agents may connect to. Addresses are judged, not names, which anyone can point anywhere."""

import errno
import socket
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, IPv6Network

from seamwitness.hosts import Address, ConnectTo, HostRule, UpstreamProxy, authority, literal
from seamwitness.settings import Settings

_CARRIES_IPV4 = [IPv6Network(n) for n in ("::ffff:0:0/96", "64:ff9b::/96")]


@dataclass(frozen=True, slots=True)
class Route:
    """What the agent asked for, and what is dialled."""

    host: str
    port: int
    dial_host: str
    dial_port: int
    rule: ConnectTo | None = None

    @property
    def connect_to(self) -> str | None:
        return authority(self.dial_host, self.dial_port) if self.rule else None

    @property
    def operator_chose_host(self) -> bool:
        return bool(self.rule and self.rule.to_host)


class Destinations:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._allow = [HostRule.parse(text) for text in settings.allow]
        self._public = [HostRule.parse(text) for text in settings.allow_public]
        self._providers = [HostRule.parse(text) for text in settings.provider]
        self._connect_to = [ConnectTo.parse(text) for text in settings.connect_to]
        self._direct = [HostRule.parse(text) for text in settings.upstream_direct]
        url = settings.upstream_proxy
        self.proxy = UpstreamProxy.parse(url) if url else None

    def route(self, host: str, port: int) -> Route:
        for rule in self._connect_to:
            if rule.matches(host, port):
                return Route(host, port, rule.to_host or host, rule.to_port or port, rule)
        return Route(host, port, host, port)

    def refuse_name(self, route: Route) -> str | None:
        """What can be said without a DNS lookup, which is itself a way out."""
        if address := literal(route.dial_host):
            return self.refuse_address(route, address)
        if not self._public or route.operator_chose_host:
            return None
        rules = (*self._public, *self._allow)
        listed = any(r.name and r.matches(route.host, route.dial_port) for r in rules)
        return None if listed else "unlisted_destination"

    def refuse_address(self, route: Route, address: Address) -> str | None:
        address = _unwrapped(address)
        if self._is_own(address, route.dial_port):
            return "own_port"
        if route.operator_chose_host:
            return None
        if not _is_public(address):
            return None if _any_match(self._allow, route, address) else "private_destination"
        listed = [*self._public, *(rule for rule in self._allow if rule.name or rule.network)]
        if self._public and not _any_match(listed, route, address):
            return "unlisted_destination"
        return None

    def proxy_for(self, route: Route) -> UpstreamProxy | None:
        names = {route.host, route.dial_host}
        direct = any(rule.matches(n, route.dial_port) for rule in self._direct for n in names)
        return None if direct else self.proxy

    def is_inside(self, route: Route, address: Address) -> bool:
        """A private address that `--allow` admits is dialled without the upstream proxy."""
        return not route.operator_chose_host and not _is_public(_unwrapped(address))

    def refuse_for_proxy(self, route: Route) -> str | None:
        """It may resolve a name to this machine, where we could not."""
        return "own_port" if route.dial_port == self._settings.api_port else None

    def is_named(self, route: Route, address: Address | None) -> bool:
        """Whether the operator named this very host, rather than a range that it is in."""
        rules = [*self._providers, *(rule for rule in self._allow if rule.is_one_host)]
        return bool(route.rule and route.rule.host) or _any_match(rules, route, address)

    def _is_own(self, address: Address, port: int) -> bool:
        if port == self._settings.api_port and self._settings.role == "proxy":
            return True  # The API runs elsewhere, at an address that this process cannot know.
        return port in (self._settings.api_port, self._settings.proxy_port) and _is_local(address)


def _any_match(rules: list[HostRule], route: Route, address: Address | None) -> bool:
    return any(rule.matches(route.host, route.dial_port, address) for rule in rules)


def _unwrapped(address: Address) -> Address:
    if any(address in network for network in _CARRIES_IPV4):
        return IPv4Address(address.packed[-4:])
    return address


def _is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address) and (address.is_site_local or address.sixtofour):
        return False
    return address.is_global and not address.is_multicast and not address.is_reserved


def _is_local(address: Address) -> bool:
    """Only an address of this machine can be bound. Nothing is sent."""
    if address.is_loopback or address.is_unspecified or address.is_link_local:
        return True
    try:
        family = socket.AF_INET if address.version == 4 else socket.AF_INET6
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.bind((str(address), 0))
    except OSError as error:
        # Any other failure, such as running out of descriptors, must not open the port.
        return error.errno not in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)
    return True
