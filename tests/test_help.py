"""`--help` lists the commands from a table, which must stay true to them."""

import re
from importlib import import_module
from pkgutil import iter_modules

import click
import pytest

import seamwitness.cli
from harness import cli

ROOT = seamwitness.cli.cli
HEAVY = {"rich", "cryptography", "pydantic", "msgspec", "httpx2", "asyncio", "ssl", "mitmproxy"}


def completing(words):
    return {
        "_SEAMWITNESS_COMPLETE": "bash_complete",
        "COMP_WORDS": f"seamwitness {words}",
        "COMP_CWORD": str(words.count(" ") + 1),
    }


def test_each_command_has_one_line_with_the_first_words_of_its_own_help():
    jobs = cli("--commands", COLUMNS="80").stdout
    lines = re.findall(r"^  (\w+)  +(.+)$", jobs, re.MULTILINE)
    assert [name for name, _ in lines] == list(ROOT.commands)
    assert not re.search(r"^   ", jobs, re.MULTILINE), "a line is too long"
    for name, does in lines:
        command = ROOT.commands[name]
        assert command.name == name
        assert re.match(rf"{re.escape(does)}[ .,:;]", " ".join(command.help.split())), name


def test_the_help_names_every_command_on_one_screen():
    text = cli("--help", COLUMNS="80").stdout
    assert set(ROOT.commands) <= set(text.partition("Start here:")[2].split())
    assert len(text.splitlines()) <= 30


def test_no_command_is_left_out():
    def reached(command):
        return {command}.union(*map(reached, getattr(command, "commands", {}).values()))

    names = [module.name for module in iter_modules(seamwitness.cli.__path__, "seamwitness.cli.")]
    values = [value for name in names for value in vars(import_module(name)).values()]
    assert {value for value in values if isinstance(value, click.Command)} == reached(ROOT) - {ROOT}


@pytest.mark.parametrize(
    ("arguments", "variables"),
    [(["--help"], {}), (["--version"], {}), ([], {}), (["serv"], {}), ([], completing(""))],
)
def test_no_command_is_imported_until_it_is_named(arguments, variables):
    result = cli(*arguments, PYTHONPROFILEIMPORTTIME="1", **variables)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "seamwitness.cli" in imported
    assert not imported & HEAVY


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ("ru", ["run", "runs", "rule"]),
        ("--v", ["--version"]),
        ("mcp ", ["host", "wrap"]),
        ("mcp wrap --n", ["--name"]),
    ],
)
def test_a_shell_completes_commands_and_flags(words, offered):
    assert cli(**completing(words)).stdout.split() == [f"plain,{word}" for word in offered]
