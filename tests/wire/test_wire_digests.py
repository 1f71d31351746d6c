"""The canonical rules, held to the vectors on their page."""

import hashlib
import re
from pathlib import Path

import pytest

from seamwitness.wire import canonical

PAGE = Path(__file__).parents[2] / "docs" / "digests.md"
VECTORS = re.findall(r"(?m)^\| (.+) \| (\w+) \| `(.+)` \| `(.+)` \| `(\w+)` \|$", PAGE.read_text())
RULES = {
    "value": canonical.digest,
    "arguments": lambda value: canonical.arguments(value).digest,
    "result": canonical.result,
}


def test_every_line_of_the_table_is_a_vector():
    table = PAGE.read_text().rpartition("---|\n")[2]
    assert len(VECTORS) == len(table.splitlines()) > 20


@pytest.mark.parametrize(("case", "rule", "given", "written", "begins"), VECTORS)
def test_vector(case, rule, given, written, begins):
    expected = hashlib.sha256(written.encode()).hexdigest()
    assert expected.startswith(begins)
    for spelling in (given, given.encode(), "\ufeff" + given, given.encode("utf-16")):
        assert RULES[rule](canonical.parse(spelling)) == expected


def test_bad_utf8_reads_as_servers_read_it():
    assert canonical.parse(b'{"a": "\xff"}') == {"a": "\ufffd"}


@pytest.mark.parametrize("depth", [201, 100_000])
def test_nesting_past_the_limit_is_not_json(depth):
    assert canonical.digest(canonical.parse("[" * 200 + "]" * 200))
    with pytest.raises(ValueError, match="nested"):
        canonical.parse("[" * depth + "]" * depth)


def test_members_are_named_only_in_small_objects():
    assert canonical.arguments({"a": 1.0}).each == {"a": canonical.digest(1)}
    assert canonical.arguments({str(n): n for n in range(65)}).each == {}
