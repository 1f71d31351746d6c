"""The command line. Each command calls a library; heavy imports wait until one is run."""

import gc
import sqlite3
from collections import UserDict
from importlib import import_module
from typing import TYPE_CHECKING, Any

import click

from seamwitness import __version__
from seamwitness.cli.common import BAD_INPUT, EXIT_CODES, printable
from seamwitness.errors import SeamwitnessError, TamperedError, describe
from seamwitness.faults import where

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_JOBS = {
    "Start here": [
        ("demo", "demo", "See a lying agent caught: offline, with no API key"),
        ("run", "run", "Run an agent through a sidecar"),
    ],
    "Record agents": [
        ("serve", "serve", "Run the sidecar"),
        ("agent", "agents", "Name agents, and give or revoke their tokens"),
        ("env", "agents", "Print the variables that send an agent through the proxy"),
        ("doctor", "doctor", "Check, from the agent's side, that its traffic is recorded"),
        ("runs", "runs", "Open, close, list and read runs"),
        ("mcp", "mcp", "Record MCP servers that speak over stdio"),
        ("workspace", "workspace", "Observe what changes in a folder during runs"),
        ("kernel", "kernel", "Observe a cgroup's processes and connections"),
    ],
    "Guard them": [
        ("policy", "guards", "Check and try a policy of guards"),
        ("hold", "holds", "Read, approve and deny the actions that wait for a person"),
        ("pin", "pins", "Read and accept changes to MCP servers' tools"),
        ("effect", "effects", "List and settle effects whose answer never came"),
        ("stop", "stops", "Cut an agent's streams, and refuse its requests"),
        ("resume", "stops", "End a stop"),
    ],
    "Check their account": [
        ("ledger", "ledger", "Hand an agent's ledger over to the sidecar"),
        ("diff", "reports", "Compare a ledger's files or folders with the log"),
        ("report", "reports", "Show a recorded report"),
        ("show", "show", "Print an exchange, and check its content"),
        ("provenance", "provenance", "Check a fact against a run's rows"),
        ("usage", "usage", "Compare a provider's usage records with the wire"),
        ("feed", "feed", "Print rows as they are committed"),
    ],
    "Review, sign off": [
        ("acknowledge", "rulings", "Accept findings"),
        ("rule", "rulings", "Excuse a client's quirk, up to a cap for each run"),
        ("person", "people", "Say who may sign receipts, and with which key"),
        ("attest", "attest", "Read a run's frame, and sign with your SSH key"),
        ("receipt", "receipts", "List receipts, and export them"),
        ("spot", "spot", "Check a random sample of consistent runs by hand"),
    ],
    "Prove it to others": [
        ("export", "export", "Write one file from which an auditor can check a run"),
        ("verify", "verify", "Check a log or a bundle with its public key alone"),
        ("checkpoint", "verify", "Print the log's newest checkpoint"),
        ("cosign", "witness", "Take the log's newest checkpoint to the witnesses now"),
        ("witness", "witness", "Be a witness: cosign other teams' logs"),
    ],
    "Run a fleet": [
        ("hub", "hub", "Run a fleet's hub: one place for many sidecars' logs"),
    ],
    "Look after it": [
        ("health", "serve", "Say whether the sidecar, or one role of it, is ready"),
        ("token", "tokens", "Give, list and revoke the API's tokens"),
        ("ca", "ca", "Show and rotate the CA with which the proxy signs"),
        ("key", "keys", "Rotate, retire and list the keys that sign the log"),
        ("backup", "backup", "Write a checked copy of the data folder"),
        ("restore", "backup", "Go on from a backup, as a new log with a new key"),
        ("erase", "erase", "Erase a run's content for good"),
        ("clock", "clock", "See and mend what jumps of the machine's clock did"),
    ],
}
"""In the order of use: each command, the module that has it, and the first words of its help."""


class _Commands(UserDict[str, Any]):
    """Imports only the command that is run, since a client waits while `mcp wrap` starts."""

    def __getitem__(self, name: str) -> Any:
        return getattr(import_module(f"{__name__}.{self.data[name]}"), name)


class _ByJob(click.Group):
    """Lists and completes the commands from the table. Click would import each for its help."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        (start, first), *others = _JOBS.items()
        with formatter.section(start):
            formatter.write_dl([(name, does) for name, _, does in first])
        with formatter.section("Then, by job"):
            formatter.write_dl([(job, " ".join(name for name, *_ in its)) for job, its in others])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> "list[CompletionItem]":
        from click.shell_completion import CompletionItem

        names = [
            CompletionItem(name, help=does)
            for commands in _JOBS.values()
            for name, _, does in commands
            if name.startswith(incomplete)
        ]
        return names + click.Command.shell_complete(self, ctx, incomplete)


def _list_commands(ctx: click.Context, _: object, is_asked: bool) -> None:
    if is_asked and not ctx.resilient_parsing:
        formatter = ctx.make_formatter()
        for job, commands in _JOBS.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(11), does) for name, _, does in commands])
        click.echo(formatter.getvalue(), nl=False)
        ctx.exit()


@click.group(
    cls=_ByJob,
    commands=_Commands({name: module for job in _JOBS.values() for name, module, _ in job}),
    epilog="`seamwitness COMMAND --help` gives a command's options and an example.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option(
    "--commands",
    is_flag=True,
    expose_value=False,
    callback=_list_commands,
    help="Say what each command does.",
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
