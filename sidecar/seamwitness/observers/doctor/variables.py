"""The checks that need no network."""

import re
from collections import defaultdict
from collections.abc import Iterator
from ipaddress import ip_network

from seamwitness.errors import SeamwitnessError
from seamwitness.observers.doctor.checks import USE_ENV, Check, Status, listed
from seamwitness.observers.surroundings import PROXY_VARIABLES, Proxy, Variables
from seamwitness.wire.providers import is_provider

# One of each shape that `is_provider` knows, for entries that are only a suffix.
_PROVIDERS = (
    "api.anthropic.com",
    "api.mistral.ai",
    "bedrock-runtime.us-east-1.amazonaws.com",
    "generativelanguage.googleapis.com",
    "resource.openai.azure.com",
)
# Python and npm take these in any case.
_EXEMPTING = ("no_proxy", "no_grpc_proxy", "npm_config_noproxy")
_HOLES: dict[str, tuple[Status, str]] = {
    "all": ("problem", "exempts every host, so nothing is recorded; set it empty"),
    "provider": ("problem", "lets model calls go around the proxy; take that out"),
    "other": (
        "problem",
        "goes around the proxy; take that out, and admit private hosts with `serve --allow`",
    ),
    "loopback": (
        "warning",
        "leaves calls to a model or an MCP server on this machine unrecorded; if the agent has"
        " one, take that out and use `serve --allow`",
    ),
}


def parse_proxies(urls: Variables) -> tuple[dict[Proxy, list[str]], list[Check]]:
    """Each distinct proxy with the variables that name it, and the URLs that are unusable."""
    proxies: dict[Proxy, list[str]] = defaultdict(list)
    problems = []
    for name, url in urls.items():
        try:
            proxies[Proxy.parse(url, name)].append(name)
        except SeamwitnessError as error:
            problems.append(Check("variables", "problem", f"{error}; {USE_ENV}"))
    return proxies, problems


def check_agreement(variables: Variables, proxies: dict[Proxy, list[str]]) -> Iterator[Check]:
    if missing := [name for name in PROXY_VARIABLES if not variables.get(name)]:
        text = f"not set: {listed(missing)}, so clients that read no other go direct; {USE_ENV}"
        yield Check("variables", "problem", text)
    if len(proxies) > 1:
        groups = "; ".join(f"{listed(names)}: {proxy}" for proxy, names in proxies.items())
        text = f"they differ in address, name or token ({groups}); {USE_ENV}"
        yield Check("variables", "problem", text)
    for proxy, names in proxies.items():
        if len(names) == len(PROXY_VARIABLES):
            yield Check("variables", "ok", f"{listed(names)} all name {proxy}")
    if proxies and variables.get("NODE_USE_ENV_PROXY") != "1":
        text = "NODE_USE_ENV_PROXY is not 1, so Node's own fetch goes direct; set it"
        yield Check("variables", "warning", text)


def check_exemptions(variables: Variables) -> Iterator[Check]:
    holes: dict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
    for name in sorted(name for name in variables if name.lower() in _EXEMPTING):
        kinds = defaultdict(list)
        for entry in re.findall(r"[^,\s]+", variables[name]):
            kinds[_kind(entry)].append(entry.rpartition("@")[2])
        for kind, entries in kinds.items():
            holes[kind, tuple(entries)].append(name)
    for (kind, hosts), names in holes.items():
        status, text = _HOLES[kind]
        yield Check("no_proxy", status, f"{listed(hosts)} in {' and '.join(names)} {text}")
    if not holes:
        yield Check("no_proxy", "ok", "no host is exempt")


def _kind(entry: str) -> str:
    host = entry.lower().rpartition("://")[2]
    if parts := re.fullmatch(r"\[(.*)\](?::\d+)?|([^:]*):\d+", host):
        host = parts[1] or parts[2] or ""
    host = host.lstrip("*.").rstrip("./")
    try:
        network = ip_network(host, strict=False)
    except ValueError:
        pass
    else:
        if not network.prefixlen:
            return "all"
        return "loopback" if network.is_loopback or network.is_unspecified else "other"
    if not host:
        return "all"
    if host == "localhost" or host.endswith(".localhost"):
        return "loopback"
    known = is_provider(host) or is_provider(f"api.{host}")
    return "provider" if known or any(p.endswith(f".{host}") for p in _PROVIDERS) else "other"
