"""The manual names everything that a user can meet."""

import re
from pathlib import Path

import click
import pytest

from seamwitness import cli, refusals, settings
from seamwitness.diff import rules
from seamwitness.log import rows

ROOT = Path(__file__).resolve().parents[1]


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def commands(group=cli.cli, prefix=""):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, f"{name} ")
        else:
            yield prefix + name, command


@pytest.mark.parametrize(("name", "command"), list(commands()))
def test_each_command_is_documented_and_has_an_example(name, command):
    assert f"| `{name}" in page("commands")
    assert f"seamwitness {name}" in command.help


def test_each_setting_is_documented():
    documented = set(re.findall(r"`(--[a-z0-9-]+)", page("commands").partition("## Settings")[2]))
    assert documented - {"--config"} == set(map(settings.flag, settings.Settings.model_fields))


def test_each_refusal_is_documented():
    assert [reason for reason in refusals.REASONS if f"`{reason}`" not in page("proxy")] == []


def test_each_rule_is_documented_with_its_cap():
    table = re.findall(r"^\| `(\w+)` \|(.*)\| ([\d,]+)[^|]*\|$", page("rules"), re.MULTILINE)
    documented = {(rule, int(cap.replace(",", ""))) for rule, _, cap in table}
    chores = [chore for some in rules.HOUSEKEEPING.values() for chore in some]
    caps = {*rules.CAPS.items(), *((chore.rule, chore.cap) for chore in chores)}
    assert caps | {("nested_action", rules.MAX_NESTED)} <= documented


def test_each_route_is_documented(sidecar):
    paths = sidecar.api.get("/openapi.json").json()["paths"]
    routes = {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}
    assert routes == set(re.findall(r"`((?:GET|POST) /[^`]+)`", page("api")))


def test_each_kind_and_field_of_a_row_is_documented():
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", page("log-format")))))
    shapes = [
        s
        for s in vars(rows).values()
        if isinstance(s, type) and issubclass(s, rows.Row | rows.Part)
    ]
    names = {name for shape in shapes for name in shape.__struct_fields__}
    names |= {kind.__struct_config__.tag for kind in rows.AnyRow.__value__.__args__}
    assert names - words == set()


def test_links_lead_somewhere():
    for path in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", path.read_text()):
            assert (path.parent / target).exists(), f"{path.name} links to {target}"
