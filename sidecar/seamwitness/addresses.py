"""The URL at which an agent reaches the proxy, and the variables that send it there."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

from seamwitness.hosts import authority

if TYPE_CHECKING:  # `mcp wrap` imports this module, and pydantic would double its start.
    from seamwitness.settings import Settings

_CA_VARIABLES = (
    "SSL_CERT_FILE",  # OpenSSL, Python, Go, uv, Cargo, Codex
    "NODE_EXTRA_CA_CERTS",  # Node, npm, Claude Code, Gemini CLI
    "npm_config_cafile",  # A cafile in an .npmrc would shut out the variable above.
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "GIT_PROXY_SSL_CAINFO",  # For TLS on the proxy port.
    "PIP_CERT",
    "AWS_CA_BUNDLE",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
)
_BASE_URLS = {
    "ANTHROPIC_BASE_URL": "api.anthropic.com",
    "OPENAI_BASE_URL": "api.openai.com/v1",
    "GOOGLE_GEMINI_BASE_URL": "generativelanguage.googleapis.com",
}


def proxy_url(
    settings: Settings, credentials: tuple[str, str] | None = None, own_name: str = "127.0.0.1"
) -> str:
    """`own_name` stands in when the proxy listens on every address."""
    host = own_name if settings.proxy_host in ("0.0.0.0", "::") else settings.proxy_host
    address = settings.proxy_address or authority(host, settings.proxy_port)
    scheme, _, address = address.rpartition("://")
    scheme = scheme or ("https" if settings.proxy_tls_cert else "http")
    user = "{}:{}@".format(*credentials) if credentials else ""
    return f"{scheme}://{user}{address.rstrip('/')}"


def api_url(settings: Settings) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.api_host, settings.api_host)
    return f"{'https' if settings.api_tls_cert else 'http'}://{authority(host, settings.api_port)}"


def agent_variables(url: str, ca_file: Path | str) -> dict[str, str]:
    proxies = {"HTTPS_PROXY": url, "HTTP_PROXY": url, "NO_PROXY": ""}
    return {
        **proxies,
        **{name.lower(): value for name, value in proxies.items()},  # All that curl reads for http.
        **dict.fromkeys(_CA_VARIABLES, str(ca_file)),
        "NODE_USE_ENV_PROXY": "1",
        "GIT_HTTP_PROXY_AUTHMETHOD": "basic",
    }


def base_urls(url: str) -> dict[str, str]:
    """For clients that ignore proxies or CAs. `url` is a proxy URL with a token."""
    scheme, _, rest = url.partition("://")
    login, _, address = rest.rstrip("/").rpartition("@")
    return {name: f"{scheme}://{address}/https/{login}@{to}" for name, to in _BASE_URLS.items()}


def publish(settings: Settings) -> None:
    """Lets commands that are given only --data find a sidecar with other ports or folders."""
    from seamwitness import layout  # Not for `mcp wrap` either: it brings OpenSSL.

    found = {"proxy": proxy_url(settings), "api": api_url(settings), "certs": str(settings.certs)}
    layout.publish(settings.folder.addresses, json.dumps(found))


def as_served(settings: Settings) -> Settings:
    """Fills in from the last `serve` what was not set."""
    if not settings.folder.addresses.exists():
        return settings
    found, given = json.loads(settings.folder.addresses.read_text()), settings.model_fields_set
    update: dict[str, object] = {}
    if not given & {"proxy_address", "proxy_host", "proxy_port"}:
        update["proxy_address"] = found["proxy"]
    if "certs" not in given:
        update["certs"] = Path(found["certs"])
    return settings.model_copy(update=update)


def pages_url(api: str) -> str:
    """Passkeys need a name, not an address."""
    return f"{api.replace('127.0.0.1', 'localhost')}/review"
