"""`seamwitness run`: one command as one run, from the sidecar's start to the report."""

ROUTING = (
    *("allow", "allow_public", "connect_to", "upstream_ca", "upstream_proxy", "upstream_direct"),
    *("http2", "prices", "policy"),
)
"""The settings that belong to a sidecar, and not to one run."""
