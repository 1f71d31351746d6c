"""Which checks apply, and their order."""

from collections.abc import Iterator, Sequence

from seamwitness.observers import surroundings
from seamwitness.observers.doctor import egress, reaching
from seamwitness.observers.doctor.checks import USE_ENV, Check, listed
from seamwitness.observers.doctor.variables import check_agreement, check_exemptions, parse_proxies
from seamwitness.observers.surroundings import PROXY_VARIABLES, Variables


def examine(
    variables: Variables, targets: Sequence[egress.Target], seconds: float
) -> Iterator[Check]:
    urls = {name: variables[name] for name in PROXY_VARIABLES if variables.get(name)}
    base_urls = surroundings.base_urls(variables)
    if urls:
        yield from _through_the_proxy(variables, urls)
    if base_urls:
        yield from _by_base_url(variables, base_urls, also_proxied=bool(urls))
    if not urls and not base_urls:
        text = f"HTTPS_PROXY is not set, and no base URL names the proxy; {USE_ENV}"
        yield Check("variables", "problem", text)
    yield egress.check_egress(targets, seconds)


def _through_the_proxy(variables: Variables, urls: Variables) -> Iterator[Check]:
    proxies, problems = parse_proxies(urls)
    yield from problems
    yield from check_agreement(variables, proxies)
    working = None
    for proxy in proxies:
        yield (check := reaching.check_proxy(proxy, variables))
        working = working or (proxy if check.status == "ok" else None)
    yield from reaching.check_trust(working, variables)
    yield from check_exemptions(variables)


def _by_base_url(variables: Variables, urls: Variables, also_proxied: bool) -> Iterator[Check]:
    proxies, problems = parse_proxies(urls)
    yield from problems
    if not also_proxied:
        text = (
            f"only the clients that read {listed(urls)} are recorded; other providers, MCP"
            " servers and tools are not, unless you also set the variables that `seamwitness env`"
            " prints"
        )
        yield Check("variables", "warning", text)
    for proxy in proxies:
        yield reaching.check_proxy(proxy, variables, as_base_url=True)
