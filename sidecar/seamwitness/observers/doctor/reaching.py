"""The checks that ask the proxy. It answers for the intake itself, so nothing goes upstream."""

import ssl
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import httpx2

from seamwitness import intake
from seamwitness.observers import proxy_client
from seamwitness.observers.doctor.checks import USE_ENV, Check, Status, listed
from seamwitness.observers.surroundings import Proxy, Variables, ca_files
from seamwitness.refusals import REASONS

_STATUS = f"{intake.HOST}{intake.STATUS_PATH}"
_CONSTRAINED = "its CA may not sign for the intake"
_TIMEOUT_SECONDS = 10
"""More than the proxy waits for its sink, so that its own reason arrives."""

# Each family, and the variables that it reads, by precedence. The first two make model calls.
_FAMILIES = {
    "Python's SDKs, Codex, Go and uv": ("SSL_CERT_FILE",),
    "Node, Claude Code and Gemini CLI": ("NODE_EXTRA_CA_CERTS",),
    "npm": ("npm_config_cafile", "NODE_EXTRA_CA_CERTS"),
    "Requests": ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    "pip": ("PIP_CERT", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    "AWS's tools": ("AWS_CA_BUNDLE", "REQUESTS_CA_BUNDLE"),
    "curl": ("CURL_CA_BUNDLE", "SSL_CERT_FILE"),
    "git": ("GIT_SSL_CAINFO",),
    "gRPC": ("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",),
}
_ON_A_TLS_PORT = {"git on the proxy's port": ("GIT_PROXY_SSL_CAINFO",)}
_ESSENTIAL = set(list(_FAMILIES)[:2])


def check_proxy(proxy: Proxy, variables: Variables, *, as_base_url: bool = False) -> Check:
    context = _for_its_port(proxy, variables)
    if as_base_url:
        login = proxy.login and f"{proxy.login}@"
        problem = _ask(f"{proxy}/http/{login}{_STATUS}", None, context)
    else:
        problem = _ask(f"http://{_STATUS}", proxy, context)
    if problem:
        advice = "; add its CA to the agent's CA file" if proxy_client.UNTRUSTED in problem else ""
        return Check("proxy", "problem", f"{proxy}: {problem}{advice}")
    who = "accepts the token" if proxy.login else "admits traffic without a token"
    return Check("proxy", "ok", f"{proxy} answers, {who} and can record")


def check_trust(proxy: Proxy | None, variables: Variables) -> Iterator[Check]:
    """Without a proxy that answers, only whether the files are usable."""
    by_file: dict[str, dict[str, str]] = defaultdict(dict)
    for family, names in (_FAMILIES | (_ON_A_TLS_PORT if proxy and proxy.tls else {})).items():
        if name := next((name for name in names if variables.get(name)), None):
            by_file[variables[name]][family] = name
        else:
            status: Status = "problem" if family in _ESSENTIAL else "warning"
            text = f"{names[0]} is not set, so HTTPS is likely to fail for {family}; {USE_ENV}"
            yield Check("ca", status, text)
    told = httpx2.Headers()
    if proxy:
        _ask(f"http://{_STATUS}", proxy, _for_its_port(proxy, variables), told)
    for warning in told.get_list(intake.WARNING_HEADER):
        yield Check("ca", "warning", f"tell the sidecar's operator that {warning[:400]}")
    for file, readers in by_file.items():
        status, text = _judge(file, proxy, told)
        if status == "ok":
            yield Check("ca", status, f"{file} {text}: {'; '.join(readers)}")
        else:
            yield Check("ca", status, f"{file} ({listed(dict.fromkeys(readers.values()))}) {text}")


def _judge(file: str, proxy: Proxy | None, told: httpx2.Headers) -> tuple[Status, str]:
    advice = "point that at the sidecar's ca.pem"
    try:
        context = ssl.create_default_context(cafile=_regular(file))
    except ssl.SSLError:
        return "problem", f"holds no PEM certificate, or a damaged one; {advice}"
    except OSError as error:
        return "problem", f"cannot be read: {proxy_client.explain(error)}; {advice}"
    if not proxy:
        return "unknown", "is readable, but there is no working proxy to try it on"
    held = {sha256(certificate).hexdigest() for certificate in context.get_ca_certs(True)}
    is_current = told.get(intake.ROOT_HEADER) in held
    problem = _ask(f"https://{_STATUS}", proxy, context)
    if problem == _CONSTRAINED:  # No handshake can be tried, so the file is compared.
        problem = None if is_current else "it lacks the root of the current CA"
    if problem:
        port = ", with the CA of the proxy's port added" if proxy.tls else ""
        return "problem", f"fails with the proxy: {problem}; {advice}{port}"
    if not is_current and (until := told.get(intake.OVERLAP_HEADER)):
        return "warning", f"has only the old CA, which counts until {until[:30]}; {advice}"
    if not Path(file).is_absolute():
        return "warning", "works only in this folder; give an absolute path"
    return "ok", "makes these trust the proxy"


def _for_its_port(proxy: Proxy, variables: Variables) -> ssl.SSLContext:
    context = ssl.create_default_context()
    for file in set(ca_files(variables).values()) if proxy.tls else ():
        with suppress(OSError):  # The check of that file names it.
            context.load_verify_locations(_regular(file))
    return context


def _regular(file: str) -> str:
    if Path(file).exists() and not Path(file).is_file():
        raise OSError("it is not a regular file")
    return file


def _ask(
    url: str, proxy: Proxy | None, context: ssl.SSLContext, told: httpx2.Headers | None = None
) -> str | None:
    """What is wrong. It takes a client that can do TLS inside TLS, which `http.client` cannot."""
    through = proxy and httpx2.Proxy(
        str(proxy), headers=proxy.headers, ssl_context=context if proxy.tls else None
    )
    try:
        with (
            httpx2.Client(
                proxy=through, verify=context, trust_env=False, timeout=_TIMEOUT_SECONDS
            ) as client,
            client.stream("GET", url) as response,
        ):
            status, body = response.status_code, next(response.iter_raw(4096), b"")
            if told is not None:
                told.update(response.headers)
    except httpx2.ProxyError as error:
        is_constrained = REASONS["ca_constraints"].advice in str(error)
        return _CONSTRAINED if is_constrained else "it refuses CONNECT"
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        return _explain(error)
    return None if status == 204 else f"it answered {proxy_client.refusal(status, body)}"


def _explain(error: BaseException) -> str:
    """Not by the error's own text, which may quote a URL."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, OSError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        return proxy_client.explain(cause)
    reason = proxy_client.explain(cause) if cause else "no HTTP answer"
    return f"{reason}; is the sidecar running there, and is the URL's http:// or https:// right?"
