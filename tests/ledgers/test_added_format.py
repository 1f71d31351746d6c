"""The reader in the manual, installed as another package would install it."""

import re
from pathlib import Path

import pytest

from harness import jsonl
from replies import message, tool_use
from seamwitness import ledgers
from seamwitness.errors import SeamwitnessError
from seamwitness.ledgers import formats
from world import says

MANUAL = (Path(__file__).parents[2] / "docs" / "formats.md").read_text()


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(module, source):
        (tmp_path / f"{module}.py").write_text(source)
        info = tmp_path / "added-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text("Name: added\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[{formats.GROUP}]\nmy-agent = {module}\n")
        monkeypatch.syspath_prepend(tmp_path)
        formats._added.cache_clear()

    yield install
    formats._added.cache_clear()


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (b"msg_1 40", []),
        (b"msg_1 4", ["contradicted llm output_tokens"]),
        (b"msg_1 40\nsecret", ["gap unreadable"]),
    ],
)
def test_the_manuals_reader(world, install, lines, expected):
    install("manuals_reader", re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1])
    world.call(message("msg_1", tool_use()))
    report = world.report(files={"own.log": b"my-agent log\n" + lines})
    assert (report.ledger.format, says(report)) == ("my-agent", expected)
    assert "secret" not in repr(report)


def test_a_broken_package_is_named_and_can_be_left_out(install):
    install("broken_reader", "def recognises(name, data): ...")
    sources = ledgers.Sources([ledgers.Source("l", jsonl({"response_id": "msg_1"}))])
    with pytest.raises(SeamwitnessError, match=r"my-agent.*lines"):
        ledgers.read(sources)
    assert ledgers.read(sources, format="native").claims
