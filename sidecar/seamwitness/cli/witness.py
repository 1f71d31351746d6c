"""`witness` and `cosign`."""

from pathlib import Path

import click

from seamwitness.cli.common import EXIT_CODES, PATH, printable, with_settings
from seamwitness.errors import SeamwitnessError
from seamwitness.settings import Settings

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.option(
    "--log",
    "logs",
    required=True,
    multiple=True,
    type=PATH,
    help="A log's public keys, one a line, as in log.vkey; or a folder of *.vkey files.",
)
@click.option(
    "--data",
    type=PATH,
    default="witness-data",
    show_default=True,
    help="The private folder for its key and what it has cosigned.",
)
@click.option("--name", help="The name of a new key, such as witness.example.com; else random.")
@click.option(
    "--algorithm",
    type=click.Choice(["ed25519", "ml-dsa-44"]),
    help="That of a new key.  [default: ed25519]",
)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8472, show_default=True, help="0 takes any."
)
@click.option("--tls-cert", type=_FILE, help="Serve over TLS, with this chain.")
@click.option("--tls-key", type=_FILE, help="Its key, unless that file holds it.")
@click.option(
    "--log-format", type=click.Choice(["text", "json"]), default="text", help="Of its output."
)
def witness(
    logs: tuple[Path, ...],
    data: Path,
    name: str | None,
    algorithm: str | None,
    host: str,
    port: int,
    tls_cert: Path | None,
    tls_key: Path | None,
    log_format: str,
) -> None:
    """Be a witness: cosign other teams' logs for as long as they only grow.

    It prints its public key, which it makes on first start and keeps in witness.vkey.

    \b
    Example:
      seamwitness witness --name witness.example.com --log log.vkey
    """
    import asyncio

    from seamwitness import asgi, authority
    from seamwitness.evidence.witnessing import server
    from seamwitness.evidence.witnessing.trusted import TrustedLogs
    from seamwitness.evidence.witnessing.witness import Witness
    from seamwitness.log.cosignatures import ED25519, ML_DSA_44
    from seamwitness.service.logs import configure

    configure("witness", log_format)
    if tls_cert:
        authority.Identity.load(tls_cert, tls_key)  # For its messages.
    elif tls_key:
        raise SeamwitnessError("--tls-key needs --tls-cert")
    if name and "," in name:
        raise SeamwitnessError("--name takes no comma, which separates the witnesses of `serve`")
    kind = {"ed25519": ED25519, "ml-dsa-44": ML_DSA_44, None: None}[algorithm]
    trusted, listener = TrustedLogs(logs), asgi.listen(host, port)
    made = Witness(data, trusted, name, kind)
    click.echo(made.key.vkey)
    asyncio.run(server.serve(made, listener, tls_cert, tls_key))


@click.command()
@with_settings("data", "witness", "witness_quorum", "witness_policy")
def cosign(settings: Settings) -> int:
    """Take the log's newest checkpoint to the witnesses now, and print it as cosigned.

    The sidecar may be running or stopped. The exit code is 3 if no quorum cosigned it.

    \b
    Example:
      seamwitness cosign --witness witness.vkey@https://witness.example.com > last.checkpoint
    """
    import asyncio

    from seamwitness.evidence.witnessing import once

    if not (policy := settings.witnesses()):
        raise SeamwitnessError("give --witness KEY@URL or --witness-policy")
    note, status = asyncio.run(once.cosign(settings.folder, policy))
    click.echo(note, nl=False)
    click.echo(printable(str(status)), err=True)
    return EXIT_CODES["unknown" if status.tail else "valid"]
