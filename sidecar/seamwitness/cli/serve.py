"""`serve` and `health`."""

import logging
import ssl
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urlsplit

import click

from seamwitness import addresses
from seamwitness.cli.common import BAD_INPUT, printable, with_settings
from seamwitness.errors import SeamwitnessError, SinkDownError, describe
from seamwitness.settings import Settings
from seamwitness.settings.model import OF_THE_HUB

logger = logging.getLogger(__name__)


@click.command()
@with_settings(*(name for name in Settings.model_fields if name not in OF_THE_HUB))
def serve(settings: Settings) -> int:
    """Run the sidecar: the proxy, the sink and the API.

    Each option is also a SEAMWITNESS_* variable and a key in seamwitness.toml.

    \b
    Example:
      seamwitness serve --data data --certs certs --ledgers ledgers
    """
    from seamwitness.service import supervisor

    try:
        supervisor.run(settings)
    except (SeamwitnessError, OSError) as error:
        if settings.log_format == "text":
            raise
        logger.critical("%s", describe(error))
        return BAD_INPUT
    return 0


@click.command()
@with_settings("data", "role", "api_port")
@click.option("--strict", is_flag=True, help="A warning counts as not ready.")
def health(settings: Settings, strict: bool) -> int:
    """Say whether the sidecar, or one role of it, is ready, and what it warns of.

    The exit code is 0 if it is ready, else 1.

    \b
    Example:
      seamwitness health --data data --role proxy
    """
    try:
        problem, warnings = _examine(settings)
    except (SinkDownError, OSError) as error:
        problem, warnings = str(error), []
    for warning in warnings:
        click.echo(f"warning: {printable(warning)}", err=True)
    if strict and warnings:
        problem = problem or "not ready, since it warns"
    click.echo(printable(problem or "ready"))
    return 1 if problem else 0


def _examine(settings: Settings) -> tuple[str | None, list[str]]:
    from seamwitness.sink import client, messages

    if settings.role == "proxy":  # Its socket tells nothing of other agents.
        status = client.ask(settings.folder, messages.Status(), timeout=3, observer="proxy")
        return None if status.workers else "no proxy worker is connected", []
    vitals = client.vitals(settings.folder)
    warnings = [text for _, text in vitals.warnings]
    if settings.role == "sink":
        return None, warnings
    return vitals.problem or (_api_problem(settings) if settings.role == "api" else None), warnings


def _api_problem(settings: Settings) -> str | None:
    address = urlsplit(addresses.api_url(settings)).netloc
    connection = HTTPConnection(address, timeout=3)
    if settings.api_tls_cert:
        # Its certificate is for its public name, and nothing secret is sent or believed.
        context = ssl.create_default_context()
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        connection = HTTPSConnection(address, timeout=3, context=context)
    try:
        connection.request("GET", "/healthz")
        status = connection.getresponse().status
    except OSError as error:
        return f"the API at {address} does not answer ({describe(error)})"
    return None if status == 200 else "the API cannot use the sink; its output says why"
