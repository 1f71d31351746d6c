"""The command line. Each command calls a library; heavy imports wait until one is run."""

import gc
import sqlite3
from collections import UserDict
from importlib import import_module
from typing import Any

import click

from seamwitness import __version__
from seamwitness.cli.common import BAD_INPUT, EXIT_CODES, printable
from seamwitness.errors import SeamwitnessError, TamperedError, describe
from seamwitness.faults import where

_MODULES = {
    "demo": "demo",
    "run": "run",
    "serve": "serve",
    "health": "serve",
    "agent": "agents",
    "env": "agents",
    "token": "tokens",
    "ca": "ca",
    "doctor": "doctor",
    "mcp": "mcp",
    "ledger": "ledger",
    "runs": "runs",
    "policy": "guards",
    "hold": "holds",
    "pin": "pins",
    "effect": "effects",
    "stop": "stops",
    "resume": "stops",
    "diff": "reports",
    "report": "reports",
    "usage": "usage",
    "workspace": "workspace",
    "kernel": "kernel",
    "show": "show",
    "provenance": "provenance",
    "feed": "feed",
    "person": "people",
    "attest": "attest",
    "receipt": "receipts",
    "spot": "spot",
    "erase": "erase",
    "rule": "rulings",
    "acknowledge": "rulings",
    "export": "export",
    "verify": "verify",
    "checkpoint": "verify",
    "backup": "backup",
    "restore": "backup",
    "cosign": "witness",
    "witness": "witness",
    "key": "keys",
    "clock": "clock",
}
"""Each command, in the order of use, and the module that has it."""


class _Commands(UserDict[str, Any]):
    """Imports only the command that is run, since a client waits while `mcp wrap` starts."""

    def __getitem__(self, name: str) -> Any:
        return getattr(import_module(f"{__name__}.{self.data[name]}"), name)


class _InOrderOfUse(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_InOrderOfUse,
    commands=_Commands(_MODULES),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="seamwitness")
def cli() -> None:
    """Is an AI agent's account of its work true? Record its traffic, and compare.

    Exit codes: 0 consistent or valid, 1 discrepant or tampered, 2 bad usage or input, 3 unknown.
    """


def main() -> Any:
    # A log is millions of objects that stay, which the default would walk again and again.
    gc.set_threshold(50_000)
    try:
        return cli.main(prog_name="seamwitness", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return BAD_INPUT
    except click.Abort:
        return 130
    except click.ClickException as error:
        return _fail(error.format_message().replace("\n\t", " "))  # As in a list of choices.
    except TamperedError as error:
        return _fail(str(error), EXIT_CODES["tampered"])
    except (SeamwitnessError, OSError) as error:
        return _fail(describe(error))
    except sqlite3.Error as error:
        return _fail(f"cannot use the data folder: {error}")
    except Exception as error:
        # Python's own status for a crash is 1, which would read as a verdict.
        return _fail(f"internal error: {where(error)}")


def _fail(message: str, status: int = BAD_INPUT) -> int:
    click.echo(f"seamwitness: {printable(message)}", err=True)
    return status
