"""Every setting, with its default and its help."""

from hashlib import sha256
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    model_validator,
)

from seamwitness.errors import SeamwitnessError
from seamwitness.hosts import ConnectTo, UpstreamProxy
from seamwitness.layout import DataFolder
from seamwitness.log.report import Terms
from seamwitness.settings import values
from seamwitness.settings.values import (
    Count,
    File,
    Folder,
    Hosts,
    Pairs,
    Port,
    Seconds,
    comma_separated,
    parsed_by,
)

if TYPE_CHECKING:
    from seamwitness.log.policy import Policy

SECRET_VALUES = {
    "api_token": "api",
    "upstream_proxy": "proxy",
    "webhook_url": "api",
    "webhook_secret": "api",
    "hub_token": "api",
    "database": "hub",
}
"""Each with the one role that is told it. Each has a twin, NAME_file, which `load` reads."""
SECRETS = SECRET_VALUES | {f"{name}_file": role for name, role in SECRET_VALUES.items()}
OF_THE_HUB = ("database", "database_file", "hub_silent_seconds")
"""No sidecar reads these."""
_READERS = {
    "proxy": "allow allow_public connect_to upstream_ca ca_cert workers silent_seconds"
    " upstream_proxy upstream_proxy_file upstream_direct ca_overlap_days http2 prices"
    " keep_bodies body_size",
    "sink": "policy require_run allow_anonymous egress_enforced idle_seconds origin"
    " retain_days retain_size"
    " sign_off_days spot_percent spot_seed"
    " quota_rows agent_quota disk_warn_percent disk_warn_hours",
    "api": "api_token api_tls_cert ledgers format must_report require mcp_server column"
    " webhook_url webhook_url_file webhook_secret webhook_secret_file api_token_file"
    " witness witness_quorum witness_policy witness_seconds"
    " built_in_token history_rows hub hub_token hub_token_file hub_ca hub_seconds",
}


def _setting(default: Any, description: str, **limits: Any) -> Any:
    return Field(default, description=description, **limits)


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, validate_default=True, hide_input_in_errors=True
    )

    data: Folder = _setting("data", "The private folder for the log and the keys.")
    certs: Folder = _setting("certs", "The public folder for ca.pem and log.vkey.")
    role: Literal["all", "proxy", "sink", "api"] = _setting("all", "Run one part only.")
    origin: str | None = _setting(
        None, "The name of a new log; random if not given.", pattern=r"^[!-*,-~]{1,100}$"
    )

    keep_bodies: bool = _setting(False, "Keep whole bodies too, encrypted and not masked.")
    body_size: ByteSize = _setting("128MiB", "Of a longer body, only this much is kept.", gt=0)
    retain_days: float | None = _setting(
        None, "Erase a run's content this long after it closed.", gt=0, le=36500
    )
    retain_size: ByteSize | None = _setting(
        None, "Erase the oldest runs' content while all of it takes more, such as 20GB.", gt=0
    )
    content_key_file: Folder | None = _setting(
        None, "The key that encrypts content; made in the data folder if not given."
    )

    proxy_host: str = _setting("127.0.0.1", "The address that the proxy listens on.")
    proxy_port: Port = _setting(8080, "The proxy's port; 0 takes a free one.")
    proxy_address: str | None = _setting(
        None,
        "[https://]HOST:PORT at which agents reach the proxy, for the URLs handed out.",
        pattern=r"^(https?://)?[\w.:\[\]-]+/?$",
    )
    proxy_tls_cert: File | None = _setting(None, "Require TLS on the proxy port, with this chain.")
    proxy_tls_key: File | None = _setting(None, "Its key, unless that file holds it.")
    workers: int = _setting(2, "Proxy processes.", ge=1, le=256)
    ca_cert: File | None = _setting(None, "Your own CA for the proxy, with its chain to the root.")
    ca_key: File | None = _setting(None, "Its key, unless that file holds it.")
    ca_overlap_days: float = _setting(
        30, "When the CA is replaced, how long the old one still counts.", ge=0, le=3650
    )
    upstream_ca: File | None = _setting(None, "A further CA to trust upstream.")

    allow: Hosts = _setting([], "A private destination to admit: HOST, HOST:PORT or a network.")
    allow_public: Hosts = _setting([], "If given, the only public hosts that are admitted.")
    connect_to: Annotated[
        list[Annotated[str, parsed_by(ConnectTo.parse)]], BeforeValidator(comma_separated)
    ] = _setting([], "HOST:PORT:ADDR:PORT dials elsewhere, as in curl; an empty field matches all.")
    upstream_proxy: Annotated[str, parsed_by(UpstreamProxy.parse)] | None = _setting(
        None, "http[s]://[USER:PASSWORD@]HOST:PORT of a proxy to go out through.", repr=False
    )
    upstream_proxy_file: Folder | None = _setting(None, "A file that holds that URL.")
    upstream_direct: Hosts = _setting([], "A public host to reach without that proxy.")
    http2: bool = _setting(False, "Speak HTTP/2 with clients that offer nothing else, like gRPC.")
    prices: File | None = _setting(None, "A TOML file of your own prices for models.")
    policy: Folder | None = _setting(
        None, "A TOML file of guards; it is read again when it changes."
    )
    require_run: bool = _setting(False, "Refuse traffic outside a run that you opened.")
    allow_anonymous: bool = _setting(False, "Admit traffic without a token once agents are named.")
    egress_enforced: bool = _setting(False, "Declare that agents have no other way out.")
    idle_seconds: Seconds = _setting(900, "A run that traffic opened closes after this silence.")
    sign_off_days: float = _setting(
        7, "The time to sign off a run that has no deadline of its own.", gt=0, le=3650
    )
    spot_percent: float = _setting(5, "The share of runs drawn for a spot check.", ge=0, le=100)
    spot_seed: str = _setting("", "The seed of that draw.", pattern=r"^[ -~]{0,200}$")
    commit_seconds: Seconds = _setting(5, "Fail closed if the sink takes longer than this.")
    silent_seconds: Seconds = _setting(3600, "Close a connection that is silent for this long.")
    drain_seconds: Seconds = _setting(20, "On SIGTERM, the time for exchanges to finish.")
    quota_rows: Count = _setting(
        500_000, "The rows that an agent may add in 24 hours, each KiB as one; 0 for no limit."
    )
    agent_quota: Annotated[dict[str, Count], BeforeValidator(values.to_pairs)] = _setting(
        {}, "NAME=ROWS gives an agent a quota of its own."
    )
    disk_warn_percent: float = _setting(
        10, "Warn when less of the log's disk is free.", ge=0, le=100
    )
    disk_warn_hours: float = _setting(24, "Warn when it will be full sooner.", ge=0, le=8760)
    log_format: Literal["text", "json"] = _setting("text", "The sidecar's output: text or json.")

    history_rows: int = _setting(
        2_000_000, "The largest log that the API loads for reports and lists.", ge=1
    )
    api_host: str = _setting("127.0.0.1", "The address that the API listens on.")
    api_port: Port = _setting(8471, "The API's port; 0 takes a free one.")
    api_token: str | None = _setting(
        None, "The API's built-in admin token; a sidecar makes one if not given.", repr=False
    )
    api_token_file: Folder | None = _setting(None, "A file that holds that token.")
    built_in_token: bool = _setting(True, "Accept that token, beside those of `token add`.")
    api_tls_cert: File | None = _setting(None, "Serve the API over TLS, with this chain.")
    api_tls_key: File | None = _setting(None, "Its key, unless that file holds it.")

    ledgers: Folder | None = _setting(
        None, "Also read ledgers from DIR/<agent>/, and expect one of every agent."
    )
    report_seconds: Seconds = _setting(
        60, "The least time between reports on a run, its closing apart."
    )
    format: Annotated[str, parsed_by(values.known_format)] | None = _setting(
        None, "The ledgers' format; detected if not given."
    )
    must_report: Annotated[
        list[Literal["llm", "tool", "mcp", "http"]], BeforeValidator(comma_separated)
    ] = _setting([], "What a ledger must report, of llm, tool, mcp, http; else as its format does.")
    require: Annotated[
        list[Annotated[str, parsed_by(values.requirable)]], BeforeValidator(comma_separated)
    ] = _setting([], "A field that claims must carry, such as llm.model.")
    provider: Hosts = _setting([], "A host to trust as a model provider, beside the known ones.")
    mcp_server: Pairs = _setting({}, "NAME=HOST maps a ledger's name for an MCP server.")
    column: Annotated[Pairs, AfterValidator(values.known_columns)] = _setting(
        {}, "THEIRS=OURS maps a ledger's name for a column."
    )
    settle_seconds: float = _setting(
        60, "In an open run, the time that a ledger has to report a call.", ge=0, le=86400
    )

    webhook_url: Annotated[str, AfterValidator(values.http_url)] | None = _setting(
        None, "Announce each new discrepancy with a signed POST to this URL.", repr=False
    )
    webhook_url_file: Folder | None = _setting(None, "A file that holds that URL.")
    webhook_secret: Annotated[str, parsed_by(values.webhook_key)] | None = _setting(
        None, "The key that signs it: whsec_ and base64.", repr=False
    )
    webhook_secret_file: Folder | None = _setting(None, "A file that holds that key.")

    witness: Annotated[
        list[Annotated[str, AfterValidator(values.witness_with_key)]],
        BeforeValidator(comma_separated),
    ] = _setting([], "KEY@URL of a witness to cosign checkpoints; KEY may be a file.")
    witness_quorum: int | None = _setting(
        None, "How many of them make a checkpoint witnessed; else all.", ge=1
    )
    witness_policy: Folder | None = _setting(None, "Instead of those, a C2SP tlog-policy file.")
    witness_seconds: Seconds = _setting(30, "The least time between rounds with the witnesses.")

    hub: Annotated[str, AfterValidator(values.http_url)] | None = _setting(
        None, "The URL of a hub to send the log to."
    )
    hub_token: str | None = _setting(None, "Its token of the role enrol, or admin.", repr=False)
    hub_token_file: Folder | None = _setting(None, "A file that holds that token.")
    hub_ca: File | None = _setting(None, "A further CA to trust for the hub.")
    hub_seconds: Seconds = _setting(1, "The time between two pushes to the hub.", le=30)
    database: str | None = _setting(None, "The hub's postgresql://USER@HOST/NAME.", repr=False)
    database_file: Folder | None = _setting(None, "A file that holds that URL.")
    hub_silent_seconds: Seconds = _setting(120, "A hub raises an alarm after such a silence.")

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        for name in ("proxy_tls", "api_tls", "ca"):
            if getattr(self, f"{name}_key") and not getattr(self, f"{name}_cert"):
                raise ValueError(f"{flag(name)}-key needs {flag(name)}-cert")
        if self.webhook_url and not (self.webhook_secret or self.webhook_secret_file):
            raise ValueError("--webhook-url needs either --webhook-secret or --webhook-secret-file")
        if self.proxy_port == self.api_port != 0:
            raise ValueError("--proxy-port and --api-port must differ")
        for name in ("certs", "ledgers"):
            shared = getattr(self, name)
            if shared and self.data.resolve().is_relative_to(shared.resolve()):
                raise ValueError(f"--data must lie outside --{name}, which agents can see")
            if shared and self.folder.content_key.resolve().is_relative_to(shared.resolve()):
                raise ValueError(f"--content-key-file must lie outside --{name}, which agents see")
        return self

    @property
    def folder(self) -> DataFolder:
        return DataFolder(self.data, self.content_key_file)

    def witnesses(self) -> "Policy | None":
        from seamwitness.log import policy

        chosen = policy.chosen(self.witness, self.witness_quorum, self.witness_policy)
        if chosen and not any(witness.url for witness in chosen.witnesses):
            raise SeamwitnessError(f"{self.witness_policy} gives no witness's URL")
        return chosen

    def webhook_key(self) -> bytes:
        return values.webhook_key(self.webhook_secret or "")

    def meant_for_another_role(self) -> list[str]:
        """Those that were given, and have no effect in this process."""
        return [
            name
            for role, names in _READERS.items()
            for name in names.split()
            if self.role not in ("all", role) and name in self.model_fields_set
        ]

    def sha256(self) -> str:
        """Without the secrets, since a digest reveals a guessable value."""
        proxy = self.upstream_proxy and UpstreamProxy.parse(self.upstream_proxy).url
        shown = self.model_copy(update=dict.fromkeys(SECRETS) | {"upstream_proxy": proxy})
        return sha256(shown.model_dump_json().encode()).hexdigest()

    def terms(self) -> Terms:
        return Terms(
            must_report=list(self.must_report),
            require=self.require,
            providers=self.provider,
            mcp_servers=self.mcp_server,
            columns=self.column,
            settle_seconds=self.settle_seconds,
        )


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def is_repeatable(name: str) -> bool:
    return get_origin(Settings.model_fields[name].annotation) in (list, dict)
