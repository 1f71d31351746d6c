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
    import resource
    from contextlib import closing, suppress

    import uvloop

    from seamwitness import asgi
    from seamwitness.hub import server
    from seamwitness.hub.state import Hub
    from seamwitness.service.logs import configure

    configure("hub", settings.log_format)
    with suppress(ValueError, OSError):  # Each sidecar keeps a connection open.
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 2**16) if most > 0 else 10240, most))
    with closing(Hub(settings)) as made:
        uvloop.run(server.serve(made, asgi.listen(settings.api_host, settings.api_port, "api-")))
