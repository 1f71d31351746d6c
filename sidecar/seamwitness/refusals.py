"""Why the proxy turns something away: the reason in the row, the status, and what to do."""

from typing import NamedTuple


class Reason(NamedTuple):
    status: int | None
    """None where no HTTP answer can be given."""
    advice: str


REASONS = {
    "no_token": Reason(
        407,
        "this proxy needs a token: use the proxy URL from `seamwitness env NAME`, or a base URL"
        " from `seamwitness env NAME --base-urls`",
    ),
    "wrong_token": Reason(
        407, "the proxy URL's name or token is wrong or revoked; `seamwitness env NAME` makes one"
    ),
    "run_closed": Reason(407, "this token's run is closed; open another with POST /v1/runs"),
    "no_run": Reason(407, "--require-run is set and no run is open; open one with POST /v1/runs"),
    "quota": Reason(
        429,
        "this agent has used its quota of rows for 24 hours; wait, or ask the operator to raise"
        " --agent-quota or to make room on the disk",
    ),
    "crowded": Reason(429, "this agent has too many calls at once; wait for some to end"),
    "guard": Reason(403, "a rule of the policy, or the stop switch, refuses it"),
    "private_destination": Reason(
        403, "the destination is a loopback, link-local or private address; name it with --allow"
    ),
    "unlisted_destination": Reason(403, "the destination is not listed; add it to --allow-public"),
    "own_port": Reason(
        403,
        "the sidecar's own ports are refused; `seamwitness env NAME --base-urls` gives base URLs",
    ),
    "name_mismatch": Reason(421, "the CONNECT host, the TLS server name and Host must be the same"),
    "upgrade": Reason(426, "the only upgrade that can be recorded is to WebSocket version 13"),
    "http2": Reason(505, "HTTP/2 needs --http2, and a CONNECT tunnel; or use HTTP/1.1"),
    "too_large": Reason(413, "a request's body or a message is limited to 128 MiB, also decoded"),
    "head_too_large": Reason(None, "a request's head is limited to 256 KiB"),
    "malformed": Reason(400, "the request was malformed or broke off"),
    "not_http": Reason(None, "only HTTP can be recorded, so SSH, DNS and raw TCP are refused"),
    "client_tls": Reason(None, "the TLS handshake failed; does the agent trust ca.pem?"),
    "ca_constraints": Reason(
        403, "the CA's name constraints do not permit this host; `seamwitness ca show` lists them"
    ),
    "ca_expired": Reason(503, "the proxy's CA has expired; `seamwitness ca rotate` replaces it"),
    "proxy_tls": Reason(None, "the proxy URL must be https:// with --proxy-tls-cert, else http://"),
    "intake": Reason(400, "the intake has no such route, or the query is wrong"),
    "ledger_malformed": Reason(400, "an OTLP export or a push of a ledger could not be decoded"),
    "ledger_too_large": Reason(413, "an export or a push is limited to 64 MiB, a ledger to 1 GiB"),
    "ledger_unwritable": Reason(503, "the ledger cannot be written just now; try again shortly"),
    "sink_down": Reason(503, "the log cannot be written, so nothing passes; try again shortly"),
    "misfit": Reason(503, "the proxy and the sink do not fit each other; install one release"),
    "unrecordable": Reason(503, "the sink did not accept this exchange's rows"),
    "fault": Reason(None, "the proxy failed on this connection, and reset it"),
}
