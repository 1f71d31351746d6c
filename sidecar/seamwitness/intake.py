"""The write-only intake: how the agent's side tells the sidecar of what no proxy can see.

The proxy answers for this host itself. Nobody can register the name, so a request that misses the
proxy reaches no one.
"""

import re

HOST = "intake.seamwitness.invalid"
STATUS_PATH = "/v1/status"
"""GET: 204 if the caller's traffic can be recorded."""
ROOT_HEADER, OVERLAP_HEADER, WARNING_HEADER = (
    f"Seamwitness-{name}" for name in ("Root-Sha256", "Overlap-Until", "Warning")
)
"""In that answer, for `doctor`: the current CA's root, and what is about to end."""
STDIO_PATH = "/v1/mcp/stdio"
"""POST one message, with `server`, `session` and `sender` in the query; 204 once it is durable.

One connection carries one session. DELETE says that the server has gone.
"""
INSTEAD_HEADER = "Seamwitness-Instead"
"""On a 403: a guard refuses the message, and the body is what the client gets in its place."""
NAME = re.compile(r"[A-Za-z0-9._-]{1,64}")
"""What `server` and `session` may be."""
OTLP_PATHS = {f"/v1/{signal}": signal for signal in ("traces", "logs", "metrics")}
LEDGER_PATH = "/v1/ledger"
"""POST a push; 204 once it is durable, or 409 with those of its versions that must be sent."""
MAX_BODY_BYTES = 64 << 20
"""Of an export or a push, also after decoding."""


def otlp_variables(proxy_url: str) -> dict[str, str]:
    """With a token, the endpoint is a base URL, since many exporters ignore proxies."""
    scheme, _, rest = proxy_url.partition("://")
    login, _, address = rest.rstrip("/").rpartition("@")
    endpoint = f"{scheme}://{address}/http/{login}@{HOST}" if login else f"http://{HOST}"
    return {"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf"}
