"""What `run` takes from its surroundings, so that it needs no set-up."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from seamwitness import authority
from seamwitness.errors import SeamwitnessError
from seamwitness.hosts import HostRule, UpstreamProxy
from seamwitness.settings import Settings

_CA_VARIABLES = ("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")
_LOOPBACK = ("localhost", "127.0.0.0/8", "::1")


def data_folder() -> Path:
    """Not the working folder, which is the agent's project."""
    base = Path(os.environ.get("XDG_DATA_HOME", ""))
    return (base if base.is_absolute() else Path.home() / ".local" / "share") / "seamwitness"


def agent_name(program: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "-", Path(program).name).strip("._-")[:64] or "agent"


def for_own_sidecar(settings: Settings) -> Settings:
    given = settings.model_dump(exclude_unset=True)
    # Resolved now, since the agent could point a symlink elsewhere.
    data = given["data"] = (given.get("data") or data_folder()).resolve()
    own = {"certs": data / "certs", "proxy_port": 0, "api_port": 0, "workers": 1}
    # Its runs are closed before it stops, so nothing is left to wait for.
    own["drain_seconds"] = 1
    # The settings may be meant for a `serve` in parts, or on another host.
    return Settings(**{**own, **_way_out(settings), **given, "role": "all", "proxy_address": None})


def _way_out(settings: Settings) -> dict[str, Any]:
    """The agent's variables are about to be replaced, so the sidecar takes them over."""
    found: dict[str, Any] = {}
    name = _first_set("https_proxy", "HTTPS_PROXY")
    if name and not settings.upstream_proxy:
        try:
            UpstreamProxy.parse(os.environ[name])
        except ValueError as error:
            raise SeamwitnessError(f"cannot go out through {name}: {error}, or unset it") from None
        found = {"upstream_proxy": os.environ[name], "upstream_direct": [*_LOOPBACK, *_exempt()]}
    for name in _CA_VARIABLES:
        # Clients, too, go on without a file that they cannot read.
        with suppress(KeyError, OSError, SeamwitnessError):
            authority.load_certificates(Path(os.environ[name]))
            return {**found, "upstream_ca": os.environ[name]}
    return found


def _exempt() -> Iterator[str]:
    """In NO_PROXY, a name stands for its subdomains too."""
    for item in re.findall(r"[^,\s]+", os.environ.get(_first_set("no_proxy", "NO_PROXY"), "")):
        host = item.lstrip("*.")
        for rule in (host, f"*.{host}") if host else ("0.0.0.0/0", ":443", ":80"):
            with suppress(ValueError):
                HostRule.parse(rule)
                yield rule


def _first_set(*names: str) -> str:
    return next((name for name in names if os.environ.get(name)), "")
