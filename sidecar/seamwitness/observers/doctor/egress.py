"""Whether a connection can go around the proxy. Nothing is sent on one that can."""

import errno
import re
import socket
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Self

from seamwitness import hosts
from seamwitness.errors import SeamwitnessError
from seamwitness.observers.doctor.checks import Check, listed

type Outcome = Literal["open", "untried", "closed"]

_WORST_FIRST: tuple[Outcome, ...] = ("open", "untried", "closed")
_NO_ROUTE = (errno.ENETUNREACH, errno.EHOSTUNREACH, errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL)
_FILTERED = (errno.ECONNREFUSED, errno.EPERM, errno.EACCES)


class Target(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        parts = re.fullmatch(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+):([0-9]{1,5})", text)
        if not parts or not 0 < int(parts[2]) < 65536:
            raise SeamwitnessError(
                "--probe takes HOST:PORT with no scheme, such as example.com:443 or [::1]:443"
            )
        return cls(parts[1].strip("[]"), int(parts[2]))

    def __str__(self) -> str:
        return hosts.authority(self.host, self.port)


_NAMES = ("api.anthropic.com", "api.openai.com", "generativelanguage.googleapis.com")
# An agent that cannot look a name up can still dial an address. The first two are in Anthropic's
# fixed ranges, for a firewall that admits only providers; the others are Cloudflare's.
_ADDRESSES = ("160.79.104.10", "2607:6bc0::10", "1.1.1.1", "2606:4700:4700::1111")
DEFAULT_TARGETS = tuple(Target(host, 443) for host in (*_NAMES, *_ADDRESSES))


def check_egress(targets: Sequence[Target], seconds: float) -> Check:
    outcomes = _together(lambda target: _probe(target, seconds), targets, 2 * seconds + 1)
    return judge({t: outcome or "untried" for t, outcome in zip(targets, outcomes, strict=True)})


def judge(outcomes: dict[Target, Outcome]) -> Check:
    if reached := [target for target, outcome in outcomes.items() if outcome == "open"]:
        text = (
            f"direct egress is open: {listed(reached)} can be reached around the proxy; give the"
            " agent a network whose only way out is the proxy"
        )
        return Check("egress", "problem", text)
    untried = [target for target, outcome in outcomes.items() if outcome == "untried"]
    if untried and any(outcomes.get(Target(host, 443)) != "closed" for host in _ADDRESSES):
        text = (
            f"{listed(untried)} could not be looked up or tried, which does not show that the way"
            " is closed; give --probe with a provider's address"
        )
        return Check("egress", "unknown", text)
    tried = listed(target for target in outcomes if target not in untried)
    unnamed = f", and no address for {listed(untried)}" if untried else ""
    return Check("egress", "ok", f"no direct connection to {tried}{unnamed}")


def _probe(target: Target, seconds: float) -> Outcome:
    (found,) = _together(_look_up, [target], seconds)
    outcomes = _together(lambda address: _dial(address, seconds), found or [], seconds + 0.5)
    return min((o or "untried" for o in outcomes), key=_WORST_FIRST.index, default="untried")


def _look_up(target: Target) -> Sequence[Any]:
    try:
        return socket.getaddrinfo(*target, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []


def _dial(found: Any, seconds: float) -> Outcome:
    family, kind, protocol, _, address = found
    try:
        with socket.socket(family, kind, protocol) as sock:
            sock.settimeout(seconds)
            sock.connect(address)
    except TimeoutError:
        return "closed"
    except OSError as error:
        return "closed" if error.errno in (*_NO_ROUTE, *_FILTERED) else "untried"
    return "open"


def _together[T, R](work: Callable[[T], R], items: Sequence[T], seconds: float) -> list[R | None]:
    """None for what is late. A lookup cannot be interrupted, and a pool would wait for it."""
    results: dict[int, R] = {}

    def run(index: int) -> None:
        results[index] = work(items[index])

    threads = [threading.Thread(target=run, args=[i], daemon=True) for i in range(len(items))]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + seconds
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    return [results.get(index) for index in range(len(items))]
