"""`serve` and `health`."""

import ssl
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urlsplit

import click

from seamwitness import addresses
from seamwitness.cli.common import with_settings
from seamwitness.errors import SinkDownError
from seamwitness.settings import Settings


@click.command()
@with_settings(*Settings.model_fields)
def serve(settings: Settings) -> None:
    """Run the sidecar: the proxy, the sink and the API.

    Each option is also a SEAMWITNESS_* variable and a key in seamwitness.toml.

    \b
    Example:
      seamwitness serve --data data --certs certs --ledgers ledgers
    """
    from seamwitness.service import supervisor

    supervisor.run(settings)


@click.command()
@with_settings("data", "role", "api_port")
def health(settings: Settings) -> int:
    """Say whether the sidecar, or one role of it, is ready.

    The exit code is 0 if it is, else 1.

    \b
    Example:
      seamwitness health --data data --role proxy
    """
    try:
        problem = _api_problem(settings) if settings.role == "api" else _sink_problem(settings)
    except (SinkDownError, OSError) as error:
        problem = str(error)
    click.echo(problem or "ready")
    return 1 if problem else 0


def _sink_problem(settings: Settings) -> str | None:
    from seamwitness.sink import client, messages

    workers = client.ask(settings.folder, messages.Status(), timeout=3, observer="proxy").workers
    return None if workers or settings.role == "sink" else "no proxy worker is connected"


def _api_problem(settings: Settings) -> str | None:
    address = urlsplit(addresses.api_url(settings)).netloc
    connection = HTTPConnection(address, timeout=3)
    if settings.api_tls_cert:
        # Its certificate is for its public name, and nothing secret is sent or believed.
        context = ssl.create_default_context()
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        connection = HTTPSConnection(address, timeout=3, context=context)
    connection.request("GET", "/healthz")
    return None if connection.getresponse().status == 200 else "the proxy cannot record"
