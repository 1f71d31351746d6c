"""`hub`."""

import click

from seamwitness.cli.common import with_settings
from seamwitness.settings import Settings
from seamwitness.settings.model import OF_THE_HUB

_API = "api_host", "api_port", "api_token", "api_token_file", "api_tls_cert", "api_tls_key"


@click.command()
@with_settings(*OF_THE_HUB, *_API, "history_rows", "log_format")
def hub(settings: Settings) -> None:
    """Run a fleet's hub: one place for many sidecars' logs, and for the budgets that they share.

    All of its state is in PostgreSQL, so several copies may run. Sidecars join with `serve --hub`.

    \b
    Example:
      (umask 077; openssl rand -hex 24 > admin.token)
      seamwitness hub --database postgresql://localhost/fleet --api-token-file admin.token
    """
    from contextlib import closing

    import uvloop

    from seamwitness import asgi
    from seamwitness.hub import server
    from seamwitness.hub.state import Hub
    from seamwitness.service import descriptors
    from seamwitness.service.logs import configure

    configure("hub", settings.log_format)
    descriptors.raise_limit()  # Each sidecar keeps a connection open.
    with closing(Hub(settings)) as made:
        uvloop.run(server.serve(made, asgi.listen(settings.api_host, settings.api_port, "api-")))
