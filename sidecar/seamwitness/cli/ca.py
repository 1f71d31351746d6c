"""`ca`."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
from cryptography import x509

from seamwitness import addresses, authority, ca_rotation, constraints, expiry
from seamwitness.cli.common import PATH, json_option, print_json, printable, with_settings
from seamwitness.errors import SeamwitnessError
from seamwitness.settings import Settings, comma_separated

_IN_COMPOSE = "in compose, run this in the proxy container"


@click.group()
def ca() -> None:
    """Show and rotate the CA with which the proxy signs for the hosts that agents call."""


@ca.command()
@json_option
@with_settings("data")
def show(settings: Settings, as_json: bool) -> None:
    """Show the CA and its issuers, their constraints and ends, and any overlap.

    \b
    Example:
      seamwitness ca show
    """
    record = _recorded(settings)
    chain, overlap = authority.from_pem(record.current), record.running_overlap()
    previous = authority.from_pem(overlap.previous if overlap else "")
    shown = expiry.of_ca(chain, previous)
    warnings = expiry.warnings(shown)
    if as_json:
        until = overlap and overlap.until
        return print_json({"certificates": shown, "overlap_until": until, "warnings": warnings})
    for about, certificate in zip(shown, (*chain, *previous), strict=False):
        click.echo(f"{about.use:<12} {printable(about.subject)}")
        lines = [f"expires {about.not_after:%F}", f"SHA-256 {about.sha256}"]
        if limits := authority.extension(certificate, x509.NameConstraints):
            lines.append(constraints.in_words(limits))
        for line in lines:
            click.echo(f"{'':<12} {printable(line)}")
    if overlap:
        _say(ca_rotation.in_words(record), err=False)
    for warning in warnings:
        click.echo(f"Warning: {warning}.")


@ca.command()
@click.option(
    "--permit", multiple=True, metavar="NAME", help="A domain or network that it may sign for."
)
@click.option("--unconstrained", is_flag=True, help="Drop the constraints that the CA has now.")
@click.option("--from", "chain", type=PATH, help="Your own CA instead, with its chain to the root.")
@click.option("--key", type=PATH, help="Its key, unless that file holds it.")
@with_settings("ca_overlap_days", "data", "certs")
def rotate(
    settings: Settings,
    permit: tuple[str, ...],
    unconstrained: bool,
    chain: Path | None,
    key: Path | None,
) -> None:
    """Replace the CA. Running workers follow, and no connection is dropped.

    During the overlap, an agent may trust the old CA, the new one or both. A CA that is made here
    keeps the name constraints of the one before, unless you say otherwise.

    \b
    Examples:
      seamwitness ca rotate
      seamwitness ca rotate --permit anthropic.com,openai.com --permit 10.0.0.0/8
      seamwitness ca rotate --from chain.pem --key ca.key
      seamwitness ca rotate --ca-overlap-days 0    # The key has leaked.
    """
    if sum(map(bool, (permit, unconstrained, chain))) > 1:
        raise click.UsageError("give only one of --permit, --unconstrained and --from")
    if key and not chain:
        raise click.UsageError("--key needs --from")
    if permit and not comma_separated(permit):
        raise click.UsageError("--permit needs a domain or a network")
    settings = addresses.as_served(settings)
    before = ca_rotation.read_record(settings.folder)
    if chain:
        new = authority.load_ca(chain, key)
    elif permit:
        new = authority.new_ca(constraints.permitting(comma_separated(permit)))
    else:
        kept = authority.from_pem(before.current if before and not unconstrained else "")
        new = authority.new_ca(constraints.of_chain(kept))
    with _writing():
        record = ca_rotation.rotate(settings, new)
    if not before:
        _say(f"no proxy has run on {settings.data} yet, so this is its first CA ({_IN_COMPOSE})")
    _say(ca_rotation.in_words(record))
    if limits := constraints.of_chain(new.chain):
        _say(f"it {constraints.in_words(limits)}")
    _say(f"give agents {settings.certs / 'ca.pem'}")


@ca.command()
@with_settings("data", "certs")
def retire(settings: Settings) -> None:
    """End the overlap now. An agent that trusts only the old CA can no longer connect.

    \b
    Example:
      seamwitness ca retire
    """
    settings = addresses.as_served(settings)
    _recorded(settings)
    with _writing():
        ended = ca_rotation.retire(settings)
    _say(
        f"retired the old CA from {settings.certs / 'ca.pem'}" if ended else "no overlap is running"
    )


def _recorded(settings: Settings) -> ca_rotation.Record:
    if record := ca_rotation.read_record(settings.folder):
        return record
    raise SeamwitnessError(f"{settings.data} has no CA until `serve` has run on it; {_IN_COMPOSE}")


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno != errno.EROFS:
            raise
        raise SeamwitnessError(f"{error.filename} is read-only; {_IN_COMPOSE}") from None


def _say(text: str, err: bool = True) -> None:
    click.echo(printable(f"{text[0].upper()}{text[1:]}."), err=err)
