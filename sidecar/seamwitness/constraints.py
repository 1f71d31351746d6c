"""A CA's name constraints, from and to what an operator writes."""

from collections.abc import Iterable
from ipaddress import ip_network

from cryptography import x509

from seamwitness import authority, intake
from seamwitness.errors import SeamwitnessError
from seamwitness.hosts import HostRule


def permitting(texts: Iterable[str]) -> x509.NameConstraints:
    """These and nothing else. X.509 leaves a kind of name free unless a constraint has it."""
    names = dict.fromkeys([*map(_name, texts), x509.DNSName(intake.HOST)])
    has_addresses = any(isinstance(name, x509.IPAddress) for name in names)
    everywhere = [x509.IPAddress(ip_network(all_)) for all_ in ("0.0.0.0/0", "::/0")]
    return x509.NameConstraints(list(names), None if has_addresses else everywhere)


def of_chain(chain: authority.Chain) -> x509.NameConstraints | None:
    """The nearest to the leaves, which as a rule are the narrowest."""
    return next(filter(None, (authority.extension(c, x509.NameConstraints) for c in chain)), None)


def in_words(constraints: x509.NameConstraints) -> str:
    lists = {"permits": constraints.permitted_subtrees, "excludes": constraints.excluded_subtrees}
    return "; ".join(
        f"{verb} {', '.join(str(name.value) for name in names)}"
        for verb, names in lists.items()
        if names
    )


def _name(text: str) -> x509.GeneralName:
    try:
        rule = HostRule.parse(text)
    except ValueError:
        rule = HostRule()
    if rule.network and not rule.port:
        return x509.IPAddress(rule.network)
    if rule.name and rule.is_one_host and not rule.port:
        return x509.DNSName(rule.name)
    raise SeamwitnessError(
        f"cannot permit {text!r}: give a domain, which covers its subdomains,"
        " or a network such as 10.0.0.0/8, without a port"
    )
