"""Reading a policy, and following its file."""

from pathlib import Path

import pytest

from guards.kit import parsed
from seamwitness import policies
from seamwitness.errors import SeamwitnessError
from seamwitness.guards import policy, rules
from seamwitness.sink.guarding import Guarding
from seamwitness.sink.policy_file import PolicyFile

ROOT = Path(__file__).parents[2]
SPEND = '[[spend]]\nname = "s"\nper = "run"\n'
EFFECT = '[[effect]]\nname = "e"\n'


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("", "is empty"),
        ("[[spend]\n", "not valid UTF-8 TOML"),
        ("[[spends]]\n", "unknown key 'spends'; did you mean spend?"),
        ('[spend]\nname = "s"', "double brackets"),
        (SPEND, "[[spend]] 's': it limits nothing"),
        (SPEND + "token = 5", "did you mean tokens?"),
        (SPEND + 'usd = "5"', "usd: write a plain number"),
        (SPEND + "usd = nan", "usd: write a plain number"),
        (SPEND + "usd = 1e9999999999999999999", "not valid UTF-8 TOML"),
        (EFFECT + 'tool = "Bash(git push:*)"', "the rest in arguments"),
        (EFFECT + 'mcp = "^drop_.*$"', "with * and ?"),
        (EFFECT + 'mcp = "mcp__db__drop"', "a client's prefix"),
        (EFFECT + 'method = "DELTE"', "give a method"),
        (EFFECT + 'method = "GET"\npath = "/a?force=true"', "has no query"),
        (SPEND + "calls = true", "calls:"),
        (SPEND + "calls = -1", "calls:"),
        (SPEND + "calls = 1\nwindow = 60", "window: give a span"),
        (SPEND + 'calls = 1\nagents = "a, b"', 'write several as ["a", "b"]'),
        (SPEND + 'calls = 1\nhost = "https://a.example"', "leave out the scheme"),
        (SPEND + "calls = 1\n" + SPEND + "calls = 2", "that name is taken"),
        ('[[spend]]\nper = "run"\ncalls = 1', "number 1: it needs name"),
        (EFFECT, "exactly one of mcp, tool and method"),
        (EFFECT + 'mcp = "a"\npath = "/a"', "path goes only with method"),
        (EFFECT + 'method = "DELETE"\npath = "repos"', "a path starts with /"),
        (EFFECT + 'method = "POST DELETE"', "give a method"),
        ('[[irreversibility]]\nname = "i"\nlimit = 1', "no [[effect]] gives"),
        (EFFECT + 'mcp = "a"\n[[irreversibility]]\nname = "i"\nlimit = 1\neffects = "f"', "'f'"),
        ('[[key]]\nname = "k"\nhost = "*.example"\nfile = "k"', "named in full"),
        ('[[hold]]\nname = "h"\nmcp = "a"\ntimeout = "2h"', "limited to 50m"),
        ("[reserve]\noutput_token = 1", "did you mean output_tokens?"),
        pytest.param("#" * (policy.MAX_BYTES + 1), "limit of 1 MiB", id="large"),
    ],
)
def test_a_mistake_is_named(text, why):
    with pytest.raises(SeamwitnessError, match=r"^policy\.toml") as raised:
        parsed(text)
    assert why in str(raised.value)


def test_a_file_as_windows_saves_it_means_the_same():
    text = EFFECT + 'mcp = " drop_* "\nread-only-weight = 0\n'
    saved = policy.read(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(), "p")
    assert saved.rules["e"].mcp.fit("DROP_table")
    assert saved.rules["e"].read_only_weight == 0


def test_observe_at_the_top_is_each_rules_default():
    found = parsed(
        "observe = true\n" + SPEND + "calls = 1\n" + EFFECT + 'mcp = "a"\nobserve = false'
    )
    assert [rule.observe for rule in found.rules.values()] == [True, False]


def test_the_example_has_every_kind_and_the_manual_every_key():
    example = policies.load(ROOT / "examples" / "policy.toml")
    assert {type(rule) for rule in example.rules.values()} == set(rules.KINDS.values())
    manual = (ROOT / "docs" / "policy.md").read_text()
    keys = {key for kind in (*rules.KINDS.values(), rules.Reserve) for key in kind.model_fields}
    assert {key for key in keys if f"`{key}`" not in manual} == set()


class Followed:
    def __init__(self, world, path):
        self.guarding = Guarding(world.writer)
        settings = world.settings.model_copy(update={"policy": path})
        self.file = PolicyFile(world.writer, self.guarding, settings)

    @property
    def calls(self):
        return self.guarding.policy.rules["s"].calls


def test_a_file_is_taken_once_it_is_still_and_a_bad_one_never(world, tmp_path):
    (path := tmp_path / "policy.toml").write_text(SPEND + "calls = 1")
    followed = Followed(world, path)
    path.write_text(SPEND + "calls = 2")  # On its way to 200.
    assert not followed.file.refreshed()
    path.write_text(SPEND + "calls = 200")
    assert [followed.file.refreshed() for _ in range(3)] == [False, True, False]
    for harm in (lambda: path.write_text(SPEND + "calls = "), path.unlink):
        harm()
        assert not any(followed.file.refreshed() for _ in range(3))
        assert followed.calls == 200
        assert "policy.toml" in followed.file.problem
        assert Followed(world, path).calls == 200  # As after a restart.
    path.write_text(SPEND + "calls = 200")
    assert any(followed.file.refreshed() for _ in range(2))
    assert followed.file.problem is None


def test_a_first_policy_must_be_good_and_none_is_a_row_too(world, tmp_path):
    (path := tmp_path / "policy.toml").write_text(SPEND)
    with pytest.raises(SeamwitnessError, match="limits nothing"):
        Followed(world, path)
    path.write_text(SPEND + "calls = 1")
    Followed(world, path)
    assert world.writer.state.guards.policy.rules == 1
    Followed(world, None)
    assert world.writer.state.guards.policy is None
