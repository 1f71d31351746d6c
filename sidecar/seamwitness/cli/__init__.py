"""The command line. Each command calls a library; heavy imports wait until one is run."""

import sqlite3
from typing import Any

import click

from seamwitness import __version__
from seamwitness.cli import agents, demo, reports, runs, serve, verify
from seamwitness.cli.common import BAD_INPUT, EXIT_CODES, printable
from seamwitness.errors import SeamwitnessError, TamperedError, describe
from seamwitness.faults import where


class _InOrderOfUse(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_InOrderOfUse,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="seamwitness")
def cli() -> None:
    """Is an AI agent's account of its work true? Record its traffic, and compare.

    Exit codes: 0 consistent or valid, 1 discrepant or tampered, 2 bad usage or input, 3 unknown.
    """


for _command in (
    demo.demo,
    serve.serve,
    serve.health,
    agents.agent,
    agents.env,
    runs.runs,
    reports.diff,
    reports.report,
    verify.verify,
    verify.checkpoint,
):
    cli.add_command(_command)


def main() -> Any:
    try:
        return cli.main(prog_name="seamwitness", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return BAD_INPUT
    except click.Abort:
        return 130
    except click.ClickException as error:
        return _fail(error.format_message())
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
