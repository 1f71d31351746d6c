"""What a load can be sent through. Each is started in a folder of its own, beside root.pem."""

import asyncio
import json
import secrets
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx2

from rig.client import Route
from rig.machine import Family, free_port, started
from rig.replies import MODEL, SOCKET_MODEL

STOCK, OURS = "Stock mitmdump", "Seamwitness"
_BIN, _ADDONS = Path(sys.executable).parent, Path(__file__).resolve().with_name("addons")
_PRICES = "".join(
    f'[[price]]\nhost = "localhost"\nmodel = "{model}"\nprovider = "{provider}"\n'
    for model, provider in ((MODEL, "anthropic"), (SOCKET_MODEL, "openai"))
)
"""The stand-in's models are looked up in the table, as on their providers' own hosts."""


@dataclass(frozen=True)
class Log:
    path: Path
    exchange: str
    """SQL that is true of one row of each exchange."""
    table: str = "rows"
    has_socket_calls: bool = True

    def number(self, query: str) -> int:
        with closing(sqlite3.connect(f"{self.path.as_uri()}?mode=ro", uri=True)) as db:
            return db.execute(query).fetchone()[0] or 0

    def end(self) -> int:
        return self.number(f"SELECT max(rowid) FROM {self.table}")

    def count(self, after: int = -1) -> int:
        where = f"rowid > {after} AND ({self.exchange})"
        return self.number(f"SELECT count(*) FROM {self.table} WHERE {where}")

    async def check(self, after: int, exchanges: int) -> None:
        """An exchange's last row may come a moment after its last byte."""
        for _ in range(100):
            if (found := self.count(after)) >= exchanges:
                break
            await asyncio.sleep(0.1)
        if found != exchanges:
            raise SystemExit(f"{self.path} holds {found} of {exchanges} exchanges")


def our_log(home: Path) -> Log:
    """A model call counts only if it was read and priced, and an MCP call if its result was."""
    return Log(
        home / "data" / "log.db",
        "body ->> 'kind' = 'response' AND body ->> 'outcome' = 'complete'"
        " AND body ->> '$.call.cost.usd' NOTNULL"
        " OR body ->> 'kind' = 'mcp_result' AND body ->> 'outcome' = 'ok'",
    )


@dataclass(frozen=True)
class Contender:
    name: str
    route: Route
    family: Family | None = None
    log: Log | None = None
    lacks: dict[str, str] = field(default_factory=dict)
    """Why it is not given an API's load."""


@dataclass(frozen=True, kw_only=True)
class Sidecar(Contender):
    home: Path
    api_url: str
    api_token: str

    def api(self) -> httpx2.Client:
        return api_client(self.api_url, self.api_token)

    def for_new_agent(self, name: str) -> Route:
        command = [_BIN / "seamwitness", "agent", "add", f"{name}-{secrets.token_hex(4)}"]
        url = urlsplit(subprocess.check_output(command, cwd=self.home, env={}, text=True).strip())
        return replace(self.route, login=f"{url.username}:{url.password}")


def api_client(url: str, token: str) -> httpx2.Client:
    headers = {"authorization": f"Bearer {token}"}
    return httpx2.Client(base_url=url, headers=headers, trust_env=False, timeout=600)


def direct(folder: Path, upstream: int) -> Contender:
    return Contender("Direct", Route(upstream, folder / "root.pem"))


@contextmanager
def _mitmdump(folder: Path, upstream: int, addon: str) -> Iterator[tuple[Route, Family]]:
    home, port = folder / addon, free_port()
    command = [_BIN / "mitmdump", "-q", "-s", _ADDONS / f"{addon}.py", "--listen-host=127.0.0.1"]
    command += ["--set=confdir=.", "--set=ssl_verify_upstream_trusted_ca=../root.pem", "-p", port]
    with started(command, home, port) as family:
        yield Route(upstream, home / "mitmproxy-ca-cert.pem", port), family


@contextmanager
def stock(folder: Path, upstream: int) -> Iterator[Contender]:
    with _mitmdump(folder, upstream, "streaming") as running:
        yield Contender(STOCK, *running)


@contextmanager
def plain_addon(folder: Path, upstream: int) -> Iterator[Contender]:
    with _mitmdump(folder, upstream, "signing") as running:
        log = Log(folder / "signing" / "log.db", "body ->> 'kind' IN ('response', 'sent')")
        yield Contender("Plain signing addon", *running, log)


@contextmanager
def seamwitness(folder: Path, upstream: int, *flags: str, **options: Any) -> Iterator[Sidecar]:
    """With a named agent, whose token its route carries."""
    with serving(folder, upstream, *flags, **options) as sidecar:
        yield replace(sidecar, route=sidecar.for_new_agent("agent"))


@contextmanager
def serving(
    folder: Path, upstream: int, *flags: str, home: Path | None = None, name: str = OURS
) -> Iterator[Sidecar]:
    """Its settings are the defaults, but for the quota, which a long load would use up."""
    home, port, api_port = home or folder / "seamwitness", free_port(), free_port()
    (folder / "prices.toml").write_text(_PRICES)
    command = [_BIN / "seamwitness", "serve", f"--proxy-port={port}", f"--api-port={api_port}"]
    command += ["--allow=localhost", f"--upstream-ca={folder / 'root.pem'}", "--quota-rows=0"]
    command += [f"--prices={folder / 'prices.toml'}", *flags]
    token = secrets.token_urlsafe()
    with started(command, home, api_port, SEAMWITNESS_API_TOKEN=token) as family:
        sidecar = Sidecar(
            name,
            Route(upstream, home / "certs" / "ca.pem", port),
            family,
            our_log(home),
            home=home,
            api_url=f"http://127.0.0.1:{api_port}",
            api_token=token,
        )
        _wait_until_healthy(sidecar)
        yield sidecar


def _wait_until_healthy(sidecar: Sidecar) -> None:
    """Without a snapshot, the sink first verifies every row."""
    with sidecar.api() as api:
        while sidecar.family.root.poll() is None:
            with suppress(httpx2.TransportError):
                if api.get("/healthz").status_code == 200:
                    return
            time.sleep(0.1)
    raise SystemExit((sidecar.home / "output.txt").read_text())


@contextmanager
def claude_tap(folder: Path, upstream: int, program: Path) -> Iterator[Contender]:
    """As a forward proxy that ends TLS, like the others, and without its viewer."""
    home, port = folder / "claude-tap", free_port()
    command = [program, "--tap-no-launch", "--tap-no-live", "--tap-no-open"]
    command += ["--tap-proxy-mode=forward", "--tap-host=127.0.0.1", f"--tap-port={port}"]
    variables = {"SSL_CERT_FILE": str(folder / "root.pem"), "CLOUDTAP_DB": str(home / "traces.db")}
    with started(command, home, port, **variables) as family:
        log = Log(home / "traces.db", "true", "records", has_socket_calls=False)
        route = Route(upstream, home / ".claude-tap" / "ca.pem", port)
        yield Contender("claude-tap", route, family, log)


@contextmanager
def litellm(folder: Path, upstream: int, program: Path) -> Iterator[Contender]:
    """A gateway, which the client calls over TLS. Without a database it records nothing."""
    home, port, key = folder / "litellm", free_port(), f"sk-{secrets.token_hex(24)}"
    model = {"model": f"anthropic/{MODEL}", "api_base": f"https://localhost:{upstream}"}
    entry = {"model_name": MODEL, "litellm_params": model | {"api_key": Route.key}}
    (folder / "litellm.yaml").write_text(json.dumps({"model_list": [entry]}))
    command = [program, "--config=../litellm.yaml", "--host=127.0.0.1", f"--port={port}"]
    command += ["--ssl_certfile_path=../server.pem", "--ssl_keyfile_path=../server.pem"]
    command += ["--keepalive_timeout=600"]
    variables = {
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_MASTER_KEY": key,
        "LITELLM_LOG": "ERROR",
        "SSL_CERT_FILE": str(folder / "root.pem"),
    }
    with started(command, home, port, **variables) as family:
        why = "it is a gateway, and is set up here for Anthropic Messages only"
        route = Route(port, folder / "root.pem", key=key)
        yield Contender("LiteLLM", route, family, lacks={"mcp": why, "socket": why})


PEERS = {"claude-tap": claude_tap, "litellm": litellm}
"""Others' programs, which run only where there is no network."""
