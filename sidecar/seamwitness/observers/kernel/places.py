"""Which peers an agent may reach. Only addresses count: the name in a hello is its own word."""

import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from ipaddress import ip_network
from pathlib import Path
from typing import Literal

from seamwitness.errors import SeamwitnessError
from seamwitness.hosts import Address, HostRule
from seamwitness.observers.kernel.events import Peer

type Place = Literal["proxy", "direct", "lookup", "elsewhere"]

_DOCKERS_RESOLVER = HostRule.parse("127.0.0.11")
"""On any port, since Docker translates it."""
_LOOK_AGAIN_SECONDS = 1


class Places:
    def __init__(self, proxies: Sequence[str], direct: Sequence[str]) -> None:
        self._rules: dict[Place, list[HostRule]] = {
            "proxy": [_rule("--proxy", text) for text in proxies],
            "direct": [_rule("--direct", text) for text in direct],
        }
        if not all(rule.is_one_host and rule.port for rule in self._rules["proxy"]):
            raise SeamwitnessError("--proxy takes HOST:PORT")
        self._resolved: dict[Place, set[HostRule]] = {"proxy": set(), "direct": set()}
        self._resolvers: list[HostRule] = []
        self._looked = 0.0
        self._look()

    def of(self, peer: Peer) -> Place:
        place = self._known(peer)
        # A container that is made anew has another address.
        if place == "elsewhere" and time.monotonic() > self._looked + _LOOK_AGAIN_SECONDS:
            self._look()
            return self._known(peer)
        return place

    def has_a_proxy(self, address: Address) -> bool:
        networks = (rule.network for rule in self._resolved["proxy"] if rule.network)
        return any(address in one or (one.is_loopback and address.is_loopback) for one in networks)

    def _known(self, peer: Peer) -> Place:
        def fits(rule: HostRule) -> bool:
            return rule.matches("", peer.port, peer.address)

        if peer.protocol == "tcp" and not peer.inbound and any(map(fits, self._resolved["proxy"])):
            return "proxy"
        if peer.protocol != "other" and not peer.inbound and any(map(fits, self._resolvers)):
            return "lookup"
        return "direct" if any(map(fits, self._resolved["direct"])) else "elsewhere"

    def _look(self) -> None:
        """Earlier addresses stay, since a name may give a few of many each time."""
        for place, rules in self._rules.items():
            self._resolved[place].update(one for rule in rules for one in _by_address(rule))
        self._resolvers = [_DOCKERS_RESOLVER]
        with suppress(OSError):
            for words in map(str.split, Path("/etc/resolv.conf").read_text().splitlines()):
                if words[:1] == ["nameserver"]:
                    with suppress(ValueError, IndexError):
                        address = words[1].partition("%")[0]
                        self._resolvers.append(HostRule(network=ip_network(address), port=53))
        self._looked = time.monotonic()


def _rule(flag: str, text: str) -> HostRule:
    try:
        rule = HostRule.parse(text)
    except ValueError:
        rule = None
    if not rule or (rule.name or "").startswith("*"):
        raise SeamwitnessError(f"{flag} takes HOST, HOST:PORT, :PORT or a network, not {text!r}")
    return rule


def _by_address(rule: HostRule) -> list[HostRule]:
    if not rule.name:
        return [rule]
    try:
        found = socket.getaddrinfo(rule.name, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []
    return [replace(rule, name=None, network=ip_network(one[4][0])) for one in found]
